"""Notices an agent that gets nowhere."""

from collections import Counter

from jiuwen_teammate.agent.steps import History, Replied, Rested, Returned, Told
from jiuwen_teammate.models.messages import Call

WARN_AT, STOP_AT = 3, 8  # the same call with the same result
MOST_FAULTS = 6  # replies in a row of which nothing worked
MOST_CRASHES = 3  # of the process, during one and the same call
CRASHED = f"The program crashed {MOST_CRASHES} times during this call, so it is not run again."
_WARNING = "\n\nYou keep making this same call, with this same result. Do something else, or you will be stopped."


class Stuck(Exception):
    """An agent cannot finish its turn. The message is the reason."""


class Guard:
    """Counts from the recorded steps of the present turn, so that a crash resets nothing."""

    def __init__(self, history: History, most_replies: int) -> None:
        self._history, self._most = history, most_replies
        self._counted = 0
        self._reset()

    def _reset(self) -> None:
        self._replies = self._faults = 0
        self._calls: list[Call] = []
        self._repeats: Counter[int] = Counter()
        self._looping = self._last_fault = self._fatal = ""

    def check(self) -> None:
        self._count()
        if self._fatal:
            raise Stuck(f"the program crashed {MOST_CRASHES} times during the call {self._fatal}")
        if self._faults >= MOST_FAULTS:
            raise Stuck(f"{MOST_FAULTS} replies in a row failed, the last with: {self._last_fault[:300]}")
        if self._looping:
            raise Stuck(f"it repeated the same `{self._looping}` call {STOP_AT} times")
        if self._replies >= self._most:
            raise Stuck(f"it did not finish in {self._most} steps (limits.steps)")

    def warning(self, call: Call, result: str) -> str:
        self._count()
        return _WARNING if self._repeats[hash((call.name, call.arguments, result))] + 1 >= WARN_AT else ""

    def _count(self) -> None:
        for step in self._history.steps[self._counted :]:
            match step:
                case Rested() | Returned(final=True):
                    self._reset()
                case Replied():
                    self._replies, self._faults, self._calls = self._replies + 1, self._faults + 1, step.reply.calls
                case Told(error=True):
                    self._last_fault = step.text
                case Returned() if self._calls:
                    call = self._calls[step.call]
                    self._repeats[key := hash((call.name, call.arguments, step.text.removesuffix(_WARNING)))] += 1
                    self._looping = call.name if self._repeats[key] >= STOP_AT else self._looping
                    if step.error and step.text.startswith(CRASHED):
                        self._fatal = f"{call.name}({call.arguments[:200]})"
                    if not step.error:
                        self._faults = 0
                    elif not step.text.startswith("Not run"):
                        self._last_fault = step.text.removesuffix(_WARNING)
        self._counted = len(self._history.steps)
