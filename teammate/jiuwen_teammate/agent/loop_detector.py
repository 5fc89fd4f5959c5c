"""Noticing an agent that makes no progress."""

from collections import Counter

from jiuwen_bus.errors import PhrasedError
from jiuwen_teammate.agent.steps import History, InputStep, ModelStep, ToolResultStep, TurnEnded
from jiuwen_teammate.models.messages import ToolCall, text_in

WARN_AT, STOP_AT = 3, 8  # the same call with the same result
MAX_FAULTS = 6  # replies in a row of which nothing worked
MAX_CRASHES = 3  # of the process, during one and the same call
CRASHED = f"The program crashed {MAX_CRASHES} times during this call, so it is not run again."
_WARNING = "You keep making this same call, with this same result. Do something else, or you will be stopped."


class AgentStuck(PhrasedError):
    """An agent cannot finish its turn. The message is the reason."""


class LoopDetector:
    """Counts from the recorded steps of the present turn, so that a crash resets nothing."""

    def __init__(self, history: History, max_replies: int) -> None:
        self._history, self._max_replies = history, max_replies
        self._counted = 0
        self._reset()

    def _reset(self) -> None:
        self._replies = self._faults = 0
        self._calls: list[ToolCall] = []
        self._repeats: Counter[int] = Counter()
        self._repeated_tool = self._last_fault = self._crashing_call = ""

    def check(self) -> None:
        """Raise AgentStuck if the agent must be stopped."""
        self._count()
        if self._crashing_call:
            raise AgentStuck("stuck.crashed", count=MAX_CRASHES, call=self._crashing_call)
        if self._faults >= MAX_FAULTS:
            raise AgentStuck("stuck.replies_failed", count=MAX_FAULTS, fault=self._last_fault[:300])
        if self._repeated_tool:
            raise AgentStuck("stuck.repeated_call", tool=self._repeated_tool, count=STOP_AT)
        if self._replies >= self._max_replies:
            raise AgentStuck("stuck.too_many_steps", count=self._max_replies)

    def warning(self, call: ToolCall, result: str) -> str:
        """Return a warning for the model if it keeps making this call with this result, or else nothing."""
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
                    self._repeated_tool = call.name if self._repeats[key] >= STOP_AT else self._repeated_tool
                    if step.reason == "crashed":
                        self._crashing_call = f"{call.name}({call.arguments[:200]})"
                    if not step.error:
                        self._faults = 0
                    elif step.reason != "skipped":
                        self._last_fault = result
        self._counted = len(self._history.steps)
