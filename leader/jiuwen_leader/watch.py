"""The leading process's watch over workers and deadlines. It calls no model."""

import asyncio
from collections import Counter

from jiuwen_bus.bus import Bus
from jiuwen_bus.events import Answered, Released
from jiuwen_leader.timekeeping import PERIOD, Stopwatch
from jiuwen_teammate.budget import BudgetSpent, out_of_time

# Rounds of the watch, not seconds: a leader that was frozen itself must not blame the others for the lost time.
_DEAD_AT = 20
_WEIGHT = {"gone": 4, "silent": 2}  # gone for 2.5 seconds, or silent for 15
CLOCK = "clock"


async def watch(bus: Bus, lead: dict[str, int]) -> None:
    """Runs for ever. Raises BudgetSpent when the round's time is."""
    suspicion: Counter[str] = Counter()
    stopwatch, waited = Stopwatch(), dict[str, float]()  # by request
    while True:
        await asyncio.sleep(PERIOD)
        round = bus.board.current
        if round.open and (reason := out_of_time(bus.board)):
            raise BudgetSpent(reason)
        lap = stopwatch.lap()
        waited = {asked.id: waited.get(asked.id, 0) + lap for asked in bus.board.requests}
        await _expire_questions(bus, waited)
        owners = list(set(round.owned.values()) - {bus.log.process})
        answers = dict(zip(owners, await asyncio.gather(*map(bus.log.ping, owners)), strict=True))
        suspicion = Counter({p: suspicion[p] + _WEIGHT[answer] for p, answer in answers.items() if answer != "alive"})
        releases = [
            Released(
                expects=lead | bus.board.expect(f"task:{task}"), task=task, reason=f"its worker is {answers[process]}"
            )
            for task, process in round.owned.items()
            if suspicion[process] >= _DEAD_AT
        ]
        await asyncio.gather(*map(bus.commit, releases))


async def _expire_questions(bus: Bus, waited: dict[str, float]) -> None:
    """Silence approves nothing."""
    minutes = bus.board.setup.limits.wait_minutes
    for asked in bus.board.requests:
        if waited.get(asked.id, 0) > minutes * 60:
            text = f"The user gave no answer in {minutes:g} minutes."
            text += "" if asked.approval else " Decide yourself, and state your assumption in the answer."
            expects = {f"question:{asked.id}": 0, **bus.board.expect("round")}
            await bus.commit(Answered(expects=expects, question=asked.id, sender=CLOCK, text=text, approved=False))
