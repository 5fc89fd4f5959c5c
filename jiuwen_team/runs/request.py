"""What a user asks of a team."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import Report, Task

MAX_GOAL_CHARACTERS = 200_000


@dataclass(frozen=True)
class RunRequest:
    """A goal; or a task to do again, with feedback; or neither, which resumes the round."""

    goal: str | None = None
    redo: str | None = None
    feedback: str = ""
    tasks: Sequence[Task] = ()
    report: Report | None = None
    skill: str | None = None
    background: str = ""
    solo: bool = False  # one agent answers, with no plan
    review_plan: bool = False
    attended: bool = False  # somebody will answer the leader's questions
    take_over: bool = False
    only_unfinished: bool = False  # do not give a finished round's answer again
    budget: Mapping[str, float] = field(default_factory=dict)  # limits for this round, which overrule the team's
    private: bool = False  # it comes from where the web is off, so only the user's own word turns the web on
    on_progress: Callable[[int, int], None] = lambda read, total: None  # of reading the sources

    def check(self) -> None:
        if self.goal is not None and not self.goal.strip():
            raise UsageError("round.empty_goal")
        if len(self.goal or "") > MAX_GOAL_CHARACTERS:
            raise UsageError("round.long_goal", limit=MAX_GOAL_CHARACTERS)
