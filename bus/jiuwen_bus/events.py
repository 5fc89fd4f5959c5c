"""Everything that can happen to a team. These models are the stored format, so each `kind` and field name lasts."""

import hashlib
import secrets
import time
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from jiuwen_bus.phrases import Phrase
from jiuwen_bus.types import Fence, Finding, Handoff, MemberProfile, PassageRef, Report, RoundConfig, Task, Usage, Value

Ending = Literal["done", "partial", "failed", "stopped"]


def new_id() -> str:
    return secrets.token_hex(8)


class EventBase(Value):
    id: str = Field(default_factory=new_id)
    at: float = Field(default_factory=time.time)
    expects: Fence = {}
    actor: str = ""  # a member's name, `system`, `user` or `user:WHERE`; format 1 did not record it


class Explained(EventBase):
    """An event that says why. `cause` is the reason as a phrase, so that any front end can word it."""

    cause: Phrase | None = None


class LeadAcquired(EventBase):
    """A process took the lead. The claims of the last leader's process are released."""

    kind: Literal["led"] = "led"
    process: str
    host: str
    setup: RoundConfig
    members: list[MemberProfile] = []
    timed: bool = False  # it writes TimeRecorded events


class LeadReleased(Explained):
    """The leading process gave the lead up. An open round pauses, and all its claims are released."""

    kind: Literal["left"] = "left"
    reason: str = ""


class SkillApplied(EventBase):
    """The round follows a team skill, and keeps to its limits."""

    kind: Literal["bound"] = "bound"
    skill: str
    parallel: int | None = None
    tokens: int | None = None
    minutes: float | None = None


class RoundStarted(EventBase):
    kind: Literal["started"] = "started"
    round: int
    goal: str
    background: str = ""
    solo: bool = False  # one agent and no plan
    review_plan: bool = False
    temporary: bool = False
    members: list[MemberProfile] = []  # this and the next two: the plan, if a program gave it
    tasks: list[Task] = []
    report: Report | None = None
    bound: SkillApplied | None = None  # the team skill that the user asked for


class PlanUpdated(EventBase):
    """Adds members and tasks. A task whose id exists replaces the old one."""

    kind: Literal["planned"] = "planned"
    members: list[MemberProfile] = []
    tasks: list[Task] = []
    cancel: list[str] = []
    report: Report | None = None


class TaskClaimed(EventBase):
    kind: Literal["claimed"] = "claimed"
    task: str
    member: str
    process: str


class TaskReleased(Explained):
    """A claim ended with the work unfinished. The next owner carries the same attempt on."""

    kind: Literal["released"] = "released"
    task: str
    reason: str


class TaskCompleted(EventBase):
    kind: Literal["completed"] = "completed"
    task: str
    summary: str


class TaskFailed(Explained):
    kind: Literal["failed"] = "failed"
    task: str
    reason: str
    final: bool


class TaskReviewed(EventBase):
    kind: Literal["reviewed"] = "reviewed"
    task: str
    accepted: bool
    feedback: str


class TaskReopened(EventBase):
    """Opens a task, all that depends on it and their round again."""

    kind: Literal["redone"] = "redone"
    task: str
    feedback: str


class MessageSent(EventBase):
    kind: Literal["sent"] = "sent"
    sender: str
    to: list[str]
    text: str


class QuestionAsked(EventBase):
    """A question or a request for approval. Its task waits, and holds no slot."""

    kind: Literal["asked"] = "asked"
    sender: str
    to: str
    text: str
    approval: bool = False
    task: str | None = None
    tool: str | None = None  # the tool whose call waits for this approval

    @property
    def request(self) -> str:
        """A name for this one request that is short enough to type."""
        return "r-" + hashlib.sha256(f"{self.id} {self.at}".encode()).hexdigest()[:6]


class QuestionAnswered(EventBase):
    kind: Literal["answered"] = "answered"
    question: str
    sender: str
    text: str
    approved: bool | None = None
    arguments: str | None = None  # JSON: the person changed the call that they approved


class FileWritten(EventBase):
    """A version of a file in the team's folder."""

    kind: Literal["written"] = "written"
    path: str
    blob: str | None  # None: deleted
    size: int
    author: str
    previous: int  # the position of the version that it was based on, or 0
    task: str | None = None
    attempt: int | None = None


class SourcesIndexed(EventBase):
    kind: Literal["indexed"] = "indexed"
    paths: list[str]
    manifest: str  # a blob


class PageFetched(EventBase):
    kind: Literal["fetched"] = "fetched"
    url: str
    origin: str
    document: str
    original: str | None = None  # a blob: the page as it was downloaded


class PassagesRetrieved(EventBase):
    """Passages were retrieved. The new ones get the ledger's next ids."""

    kind: Literal["found"] = "found"
    passages: list[PassageRef]


class UrlsTrusted(EventBase):
    """Web addresses came from the user's files or tools, so they are not invented."""

    kind: Literal["seen"] = "seen"
    addresses: list[str]


class UsageRecorded(EventBase):
    kind: Literal["spent"] = "spent"
    member: str
    task: str | None = None
    model: str
    usage: Usage


class TimeRecorded(EventBase):
    """How long the round has run, by the leader's count, which a sleep or a jump of the clock adds nothing to."""

    kind: Literal["timed"] = "timed"
    worked: float


class RoundEnded(EventBase):
    kind: Literal["ended"] = "ended"
    status: Ending
    answer: str
    artifacts: list[str] = []
    unverified: int = 0
    digest: str | None = None  # a blob: what the memory extractor is to read


class MemoryExtracted(EventBase):
    kind: Literal["remembered"] = "remembered"
    digest: str


class HistoryPruned(EventBase):
    """Old steps and blobs before this event are dropped. Each file keeps its latest `keep` versions."""

    kind: Literal["pruned"] = "pruned"
    keep: int
    pages: list[str] = []  # the fetched pages that are dropped
    pinned: list[str] = []  # blobs that no prune may drop, since a running swarm would not store them again


class SwarmTurnEnded(EventBase):
    """A swarm agent's part ended: with a handoff, or with a reply to the user."""

    kind: Literal["acted"] = "acted"
    sender: str
    findings: list[Finding] = []
    handoff: Handoff | None = None
    reply: str | None = None
    finished: bool = False  # control goes back to the agent that asked for it


class ThreadStateChanged(EventBase):
    """A thread's typed state changed."""

    kind: Literal["stored"] = "stored"
    state: str


class ThreadEscalated(Explained):
    """A thread needs a person. With no reason: one has answered."""

    kind: Literal["flagged"] = "flagged"
    reason: str | None


ThreadEvent = SwarmTurnEnded | ThreadStateChanged | ThreadEscalated
TaskEvent = TaskClaimed | TaskReleased | TaskCompleted | TaskFailed | TaskReviewed | TaskReopened
RoundEvent = (
    TaskEvent
    | PlanUpdated
    | MessageSent
    | QuestionAsked
    | QuestionAnswered
    | SkillApplied
    | UsageRecorded
    | TimeRecorded
    | RoundEnded
)
Event = (
    RoundEvent
    | ThreadEvent
    | LeadAcquired
    | LeadReleased
    | RoundStarted
    | FileWritten
    | SourcesIndexed
    | PageFetched
    | PassagesRetrieved
    | UrlsTrusted
    | MemoryExtracted
    | HistoryPruned
)


@cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="kind")])


def decode(data: bytes) -> Event:
    return _events().validate_json(data)


def encode(event: Event) -> bytes:
    return _events().dump_json(event)
