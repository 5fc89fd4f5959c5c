"""What the board holds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jiuwen_bus.events import Ending, QuestionAnswered, QuestionAsked, RoundStarted, SkillApplied
from jiuwen_bus.phrases import Phrase
from jiuwen_bus.types import PassageRef, Report, Task, Usage

Status = Literal["blocked", "ready", "running", "waiting", "review", "done", "failed", "cancelled"]
HOLDING: frozenset[Status] = frozenset({"running", "waiting", "review"})  # the task holds its outputs
ACTIVE: frozenset[Status] = HOLDING | {"ready"}
OPEN: frozenset[Status] = ACTIVE | {"blocked"}
TIMED_SECONDS = 60


class Notice(NamedTuple):
    """An item in an inbox."""

    kind: Literal["message", "question", "failure", "settled"]
    sender: str = ""
    text: str = ""
    about: str = ""  # a question's id or a task's


class RetryCause(NamedTuple):
    """Why a task failed or is being done again. Prompts and front ends each put it in their own words."""

    kind: Literal["failed", "retry", "replanned", "rework", "redo", "dependency_redone", "round_ended"]
    detail: Phrase | str = ""  # the reason for the failure, or the feedback
    source: str = ""  # the reviewer, or the dependency


class Setback(NamedTuple):
    """An attempt that failed, or that its reviewer sent back."""

    task: str
    member: str
    attempt: int
    cause: RetryCause


class Correction(NamedTuple):
    """Something that the user said after the goal."""

    text: str
    redo: str | None = None  # the task that is to be done again with it


class Version(NamedTuple):
    path: str
    blob: str | None
    size: int
    author: str
    task: str | None
    at: float
    number: int
    position: int


class LedgerLine(NamedTuple):
    passage: PassageRef
    at: float


class PastRound(NamedTuple):
    number: int
    goal: str
    status: str
    answer: str
    artifacts: list[str]


@dataclass(slots=True)
class Question:
    asked: QuestionAsked
    answer: QuestionAnswered | None = None


@dataclass(slots=True)
class TaskState:
    spec: Task
    status: Status = "blocked"
    member: str | None = None
    process: str | None = None  # the owner of the claim
    attempt: int = 0
    begun: bool = False  # this attempt has been claimed before, so it may have steps
    resumed: bool = False  # the present claim is not this attempt's first
    reviewing: bool = False  # this attempt is complete, and its review is not
    failures: int = 0
    reworks: int = 0
    summary: str = ""
    verdict: str | None = None  # what its reviewer said in accepting it
    retry_cause: RetryCause | None = None
    question: str | None = None  # the latest that it asked
    unmet: int = 0  # dependencies that are not done
    path_length: int = 1  # tasks on the longest chain that starts here
    inbox: list[Notice] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    started: float | None = None
    ended: float | None = None

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def under_way(self) -> bool:
        """Its member is in the middle of it, and will read its inbox."""
        return self.begun and self.status in ACTIVE and not self.reviewing

    @property
    def claimable(self) -> bool:
        return self.process is None and self.status in ("ready", "review")


@dataclass(slots=True)
class Round:
    start: RoundStarted
    status: Ending | Literal["unfinished"] = "unfinished"
    tasks: dict[str, TaskState] = field(default_factory=dict)
    dependents: dict[str, list[str]] = field(default_factory=dict)
    declared: dict[str, list[str]] = field(default_factory=dict)  # output's key -> tasks
    ready_queue: list[str] = field(default_factory=list)  # tasks in the order that they became claimable
    owned: dict[str, str] = field(default_factory=dict)  # task -> process
    active: int = 0
    plans: int = 0
    bound: SkillApplied | None = None
    searched: bool = False
    report: Report | None = None
    inbox: list[Notice] = field(default_factory=list)  # the leader's
    corrections: list[Correction] = field(default_factory=list)
    setbacks: list[Setback] = field(default_factory=list)
    questions: dict[str, Question] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)  # key -> path, of what the agents wrote
    usage: Usage = field(default_factory=Usage)
    usage_by_member: dict[str, Usage] = field(default_factory=dict)
    worked: float = 0  # seconds, as last recorded
    since: float | None = None  # when that was, if the round is being led
    timed: bool = False  # its leader records them every TIMED_SECONDS
    answer: str = ""
    artifacts: list[str] = field(default_factory=list)
    unverified: int = 0

    @property
    def number(self) -> int:
        return self.start.round

    @property
    def goal(self) -> str:
        return self.start.goal

    @property
    def open(self) -> bool:
        return self.status == "unfinished"

    def as_past(self) -> PastRound:
        return PastRound(self.number, self.goal, self.status, self.answer, self.artifacts)

    def seconds(self, now: float) -> float:
        """Return the time worked, without pauses. `now` may be by another machine's clock, or one that has jumped."""
        unrecorded = 0 if self.since is None else max(0, now - self.since)
        return self.worked + (min(unrecorded, TIMED_SECONDS) if self.timed else unrecorded)

    def unanswered(self, to: str) -> list[QuestionAsked]:
        """Return the questions that wait for somebody. Those of a task that was cancelled or redone no longer do."""

        def waits(asked: QuestionAsked) -> bool:
            task = self.tasks[asked.task] if asked.task else None
            return not task or (task.status == "waiting" and task.question == asked.id)

        return [q.asked for q in self.questions.values() if q.answer is None and q.asked.to == to and waits(q.asked)]

    def downstream(self, task: str) -> list[str]:
        """Return all tasks that depend on a task, directly or not."""
        found = dict.fromkeys(self.dependents.get(task, ()))
        queue = list(found)
        for current in queue:
            for dependent in self.dependents.get(current, ()):
                if dependent not in found:
                    found[dependent] = None
                    queue.append(dependent)
        return queue
