"""The leading process's watch over workers and deadlines. It calls no model."""

import asyncio
from collections import Counter

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.events import QuestionAnswered, TaskReleased
from jiuwen_bus.types import Fence
from jiuwen_leader.timekeeping import PERIOD, Stopwatch
from jiuwen_teammate.budget import BudgetSpent, out_of_time

# Rounds of the watch, not seconds: a leader that was frozen itself must not blame the others for the lost time.
_DEAD_AT = 20
_WEIGHT = {"gone": 4, "silent": 2}  # gone for 2.5 seconds, or silent for 15
CLOCK = "clock"


async def supervise(live: LiveBoard, fence: Fence) -> None:
    """Runs for ever. Raises BudgetSpent when the round's time is."""
    suspicion: Counter[str] = Counter()
    stopwatch, waited = Stopwatch(), dict[str, float]()  # by request
    while True:
        await asyncio.sleep(PERIOD)
        round = live.board.current
        if round.open and (reason := out_of_time(live.board)):
            raise BudgetSpent(reason)
        lap = stopwatch.lap()
        waited = {asked.id: waited.get(asked.id, 0) + lap for asked in live.board.requests}
        await _expire_questions(live, waited)
        owners = list(set(round.owned.values()) - {live.log.process})
        answers = dict(zip(owners, await asyncio.gather(*map(live.log.ping, owners)), strict=True))
        suspicion = Counter({p: suspicion[p] + _WEIGHT[answer] for p, answer in answers.items() if answer != "alive"})
        releases = [
            TaskReleased(
                expects=fence | live.board.expect(f"task:{task}"), task=task, reason=f"its worker is {answers[process]}"
            )
            for task, process in round.owned.items()
            if suspicion[process] >= _DEAD_AT
        ]
        await asyncio.gather(*map(live.commit, releases))


async def _expire_questions(live: LiveBoard, waited: dict[str, float]) -> None:
    """Silence approves nothing."""
    minutes = live.board.setup.limits.wait_minutes
    for asked in live.board.requests:
        if waited.get(asked.id, 0) > minutes * 60:
            text = f"The user gave no answer in {minutes:g} minutes."
            text += "" if asked.approval else " Decide yourself, and state your assumption in the answer."
            expects = {f"question:{asked.id}": 0, **live.board.expect("round")}
            await live.commit(
                QuestionAnswered(expects=expects, question=asked.id, sender=CLOCK, text=text, approved=False)
            )
