"""A thread's messages, taken one at a time across processes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from jiuwen_bus.board.live import ClaimLost, LiveBoard
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import RoundStarted
from jiuwen_bus.types import SYSTEM, USER, Fence, MemberProfile, RoundConfig
from jiuwen_leader.lease import Busy, LeaderSilent, acquire_lease, hold_lease, require_free_lease
from jiuwen_leader.swarm.turn import Turn
from jiuwen_leader.timekeeping import keep_time
from jiuwen_teammate.concurrency import first_of

_SILENT_TRIES = 8


@asynccontextmanager
async def holding_thread(live: LiveBoard, setup: RoundConfig, agents: list[MemberProfile]) -> AsyncIterator[Fence]:
    """Wait for the thread's lead. It is taken from a process that is dead, or has long been silent."""
    silent = 0
    while True:
        try:
            free = await require_free_lease(live, "thread", take_over=silent >= _SILENT_TRIES)
            fence = await acquire_lease(live, "thread", SYSTEM, free, setup, agents)
            break
        except Busy as busy:
            silent = silent + 1 if isinstance(busy, LeaderSilent) else 0
            with suppress(TimeoutError):
                await asyncio.wait_for(live.until(lambda: not live.board.lead), 1)
    async with hold_lease(live, fence):
        yield fence


async def begin(live: LiveBoard, fence: Fence, message: str, actor: str = SYSTEM) -> None:
    """Start the thread's next round, with a message as its goal."""
    number = live.board.round.number + 1 if live.board.round else 1
    if not await live.commit(RoundStarted(expects=fence, actor=actor, round=number, goal=message)):
        raise TeamError("team.thread_taken")


async def carry_on(turn: Turn) -> None:
    """Run the turn until the open round has its reply, or waits for a person."""
    live, round = turn.runtime.live, turn.runtime.live.board.current
    with suppress(ClaimLost):
        if round.open and not round.unanswered(USER):
            pausing = live.until(lambda: not round.open or round.unanswered(USER))
            await first_of(turn.run(), pausing, keep_time(live, turn.fence))
    if not live.board.is_current(turn.fence):
        raise TeamError("team.thread_taken")
