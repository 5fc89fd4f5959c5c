"""A thread's messages, taken one at a time across processes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from jiuwen_bus.bus import Bus, Lost
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import Started
from jiuwen_bus.values import USER, Profile, Setup
from jiuwen_leader.lead import Busy, holding, require_free_lead, take_lead
from jiuwen_leader.swarm.turn import Turn
from jiuwen_leader.timekeeping import keep_time
from jiuwen_teammate.concurrency import first_of

_SILENT_TRIES = 8


@asynccontextmanager
async def holding_thread(bus: Bus, setup: Setup, agents: list[Profile]) -> AsyncIterator[dict[str, int]]:
    """Wait for the thread's lead. It is taken from a process that is dead, or has long been silent."""
    silent = 0
    while True:
        try:
            free = await require_free_lead(bus, "thread", take_over=silent >= _SILENT_TRIES)
            lead = await take_lead(bus, "thread", free, setup, agents)
            break
        except Busy as busy:
            silent = silent + 1 if busy.silent else 0
            with suppress(TimeoutError):
                await asyncio.wait_for(bus.until(lambda: not bus.board.lead), 1)
    async with holding(bus, lead):
        yield lead


async def begin(bus: Bus, lead: dict[str, int], message: str) -> None:
    number = bus.board.round.number + 1 if bus.board.round else 1
    if not await bus.commit(Started(expects=lead, round=number, goal=message)):
        raise TeamError("Another process has taken the thread over.")


async def carry_on(turn: Turn) -> None:
    """Until the open round has its reply, or waits for a person."""
    bus, round = turn.place.bus, turn.place.bus.board.current
    with suppress(Lost):
        if round.open and not round.unanswered(USER):
            pausing = bus.until(lambda: not round.open or round.unanswered(USER))
            await first_of(turn.run(), pausing, keep_time(bus, turn.lead))
    if not bus.board.stands(turn.lead):
        raise TeamError("Another process has taken the thread over.")
