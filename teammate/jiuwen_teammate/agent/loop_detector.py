"""Notices an agent that gets nowhere."""

from collections import Counter

from jiuwen_teammate.agent.steps import History, InputStep, ModelStep, ToolResultStep, TurnEnded
from jiuwen_teammate.models.messages import ToolCall, text_in

WARN_AT, STOP_AT = 3, 8  # the same call with the same result
MAX_FAULTS = 6  # replies in a row of which nothing worked
MAX_CRASHES = 3  # of the process, during one and the same call
CRASHED = f"The program crashed {MAX_CRASHES} times during this call, so it is not run again."
_WARNING = "You keep making this same call, with this same result. Do something else, or you will be stopped."


class AgentStuck(Exception):
    """An agent cannot finish its turn. The message is the reason."""


class LoopDetector:
    """Counts from the recorded steps of the present turn, so that a crash resets nothing."""

    def __init__(self, history: History, most_replies: int) -> None:
        self._history, self._most = history, most_replies
        self._counted = 0
        self._reset()

    def _reset(self) -> None:
        self._replies = self._faults = 0
        self._calls: list[ToolCall] = []
        self._repeats: Counter[int] = Counter()
        self._looping = self._last_fault = self._fatal = ""

    def check(self) -> None:
        self._count()
        if self._fatal:
            raise AgentStuck(f"the program crashed {MAX_CRASHES} times during the call {self._fatal}")
        if self._faults >= MAX_FAULTS:
            raise AgentStuck(f"{MAX_FAULTS} replies in a row failed, the last with: {self._last_fault[:300]}")
        if self._looping:
            raise AgentStuck(f"it repeated the same `{self._looping}` call {STOP_AT} times")
        if self._replies >= self._most:
            raise AgentStuck(f"it did not finish in {self._most} steps (limits.steps)")

    def warning(self, call: ToolCall, result: str) -> str:
        self._count()
        return _WARNING if self._repeats[hash((call.name, call.arguments, result))] + 1 >= WARN_AT else ""

    def _count(self) -> None:
        for step in self._history.steps[self._counted :]:
            match step:
                case TurnEnded() | ToolResultStep(final=True):
                    self._reset()
                case ModelStep():
                    self._replies, self._faults, self._calls = self._replies + 1, self._faults + 1, step.reply.calls
                case InputStep(error=True):
                    self._last_fault = step.text
                case ToolResultStep() if self._calls:
                    call, result = self._calls[step.call], text_in(step.parts[:1])
                    self._repeats[key := hash((call.name, call.arguments, result))] += 1
                    self._looping = call.name if self._repeats[key] >= STOP_AT else self._looping
                    if step.reason == "crashed":
                        self._fatal = f"{call.name}({call.arguments[:200]})"
                    if not step.error:
                        self._faults = 0
                    elif step.reason != "skipped":
                        self._last_fault = result
        self._counted = len(self._history.steps)
