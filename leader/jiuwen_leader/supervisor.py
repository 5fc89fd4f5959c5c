"""The leading process's check on workers and deadlines. It calls no model."""

import asyncio
from collections import Counter

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.events import QuestionAnswered, TaskReleased
from jiuwen_bus.phrases import phrase
from jiuwen_bus.types import SYSTEM, Fence
from jiuwen_leader.timekeeping import PERIOD, Stopwatch
from jiuwen_teammate.budget import BudgetSpent, out_of_time

# Suspicion counts checks, not seconds: a leader that was suspended must not blame the others for the lost time.
_DEAD_AT = 20
_WEIGHT = {"gone": 4, "silent": 2}  # gone for 2.5 seconds, or silent for 15
CLOCK = "clock"


async def supervise(live: LiveBoard, fence: Fence) -> None:
    """Release dead workers' tasks and expire questions, for ever. Raise BudgetSpent when the round's time is up."""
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
            _release(task, fence | live.board.expect(f"task:{task}"), answers[process])
            for task, process in round.owned.items()
            if suspicion[process] >= _DEAD_AT
        ]
        await asyncio.gather(*map(live.commit, releases))


def _release(task: str, expects: Fence, answer: str) -> TaskReleased:
    """Make the event that takes a task from a worker whose answer to the last ping was `gone` or `silent`."""
    cause = phrase("attempt.worker_gone" if answer == "gone" else "attempt.worker_silent")
    return TaskReleased(expects=expects, actor=SYSTEM, task=task, reason=str(cause), cause=cause)


async def _expire_questions(live: LiveBoard, waited: dict[str, float]) -> None:
    """Answer each request that the user has left waiting too long. A request for approval is denied."""
    minutes = live.board.setup.limits.wait_minutes
    for asked in live.board.requests:
        if waited.get(asked.id, 0) > minutes * 60:
            text = f"The user gave no answer in {minutes:g} minutes."
            if not asked.approval:
                text += " Decide yourself, and state your assumption in the answer."
            expects = {f"question:{asked.id}": 0, **live.board.expect("round")}
            await live.commit(
                QuestionAnswered(
                    expects=expects, actor=SYSTEM, question=asked.id, sender=CLOCK, text=text, approved=False
                )
            )
