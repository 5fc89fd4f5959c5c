"""Everything that can happen to a team. These models are the stored format."""

import hashlib
import secrets
import time
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from jiuwen_bus.values import Finding, Handoff, Profile, Report, Setup, Sighting, Task, Usage, Value

FORMAT = 1

Ending = Literal["done", "partial", "failed", "stopped"]


def new_id() -> str:
    return secrets.token_hex(8)


class Stamped(Value):
    id: str = Field(default_factory=new_id)
    at: float = Field(default_factory=time.time)
    expects: dict[str, int] = {}  # the versions that the writer relied on; see Board.version


class Led(Stamped):
    """A process took the lead. The claims of the last leader's process are released."""

    kind: Literal["led"] = "led"
    process: str
    host: str
    setup: Setup
    members: list[Profile] = []
    timed: bool = False  # it writes Timed events


class Left(Stamped):
    """The leading process gave the lead up. An open round pauses, and all its claims are released."""

    kind: Literal["left"] = "left"
    reason: str = ""


class Bound(Stamped):
    """The round follows a team skill, and keeps to its limits."""

    kind: Literal["bound"] = "bound"
    skill: str
    parallel: int | None = None
    tokens: int | None = None
    minutes: float | None = None


class Started(Stamped):
    kind: Literal["started"] = "started"
    round: int
    goal: str
    background: str = ""
    solo: bool = False  # one agent and no plan
    review_plan: bool = False
    temporary: bool = False
    members: list[Profile] = []  # this and the next two: the plan, if a program gave it
    tasks: list[Task] = []
    report: Report | None = None
    bound: Bound | None = None  # the team skill that the user asked for


class Planned(Stamped):
    """Adds members and tasks. A task whose id exists replaces the old one."""

    kind: Literal["planned"] = "planned"
    members: list[Profile] = []
    tasks: list[Task] = []
    cancel: list[str] = []
    report: Report | None = None


class Claimed(Stamped):
    kind: Literal["claimed"] = "claimed"
    task: str
    member: str
    process: str


class Released(Stamped):
    """A claim ended with the work unfinished. The next owner carries the same attempt on."""

    kind: Literal["released"] = "released"
    task: str
    reason: str


class Completed(Stamped):
    kind: Literal["completed"] = "completed"
    task: str
    summary: str


class Failed(Stamped):
    kind: Literal["failed"] = "failed"
    task: str
    reason: str
    final: bool


class Reviewed(Stamped):
    kind: Literal["reviewed"] = "reviewed"
    task: str
    accepted: bool
    feedback: str


class Redone(Stamped):
    """Opens a task, all that depends on it and their round again."""

    kind: Literal["redone"] = "redone"
    task: str
    feedback: str


class Sent(Stamped):
    kind: Literal["sent"] = "sent"
    sender: str
    to: list[str]
    text: str


class Asked(Stamped):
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


class Answered(Stamped):
    kind: Literal["answered"] = "answered"
    question: str
    sender: str
    text: str
    approved: bool | None = None
    arguments: str | None = None  # JSON: the person changed the call that they approved


class Written(Stamped):
    """A version of a file in the team's folder."""

    kind: Literal["written"] = "written"
    path: str
    blob: str | None  # None: deleted
    size: int
    author: str
    previous: int  # the position of the version that it was based on, or 0
    task: str | None = None
    attempt: int | None = None


class Indexed(Stamped):
    kind: Literal["indexed"] = "indexed"
    paths: list[str]
    manifest: str  # a blob


class Fetched(Stamped):
    kind: Literal["fetched"] = "fetched"
    url: str
    origin: str
    document: str


class Found(Stamped):
    """Passages were retrieved. The new ones get the ledger's next ids."""

    kind: Literal["found"] = "found"
    passages: list[Sighting]


class Seen(Stamped):
    """Web addresses came from the user's files or tools, so they are not invented."""

    kind: Literal["seen"] = "seen"
    addresses: list[str]


class Spent(Stamped):
    kind: Literal["spent"] = "spent"
    member: str
    task: str | None = None
    model: str
    usage: Usage


class Timed(Stamped):
    """How long the round has run, by the leader's count, which a sleep or a jump of the clock adds nothing to."""

    kind: Literal["timed"] = "timed"
    worked: float


class Ended(Stamped):
    kind: Literal["ended"] = "ended"
    status: Ending
    answer: str
    artifacts: list[str] = []
    unverified: int = 0
    digest: str | None = None  # a blob: what the memory extractor is to read


class Remembered(Stamped):
    kind: Literal["remembered"] = "remembered"
    digest: str


class Acted(Stamped):
    """A swarm agent's part ended: with a handoff, or with a reply to the user."""

    kind: Literal["acted"] = "acted"
    sender: str
    findings: list[Finding] = []
    handoff: Handoff | None = None
    reply: str | None = None
    finished: bool = False  # control goes back to the agent that asked for it


class Stored(Stamped):
    """A thread's typed state changed."""

    kind: Literal["stored"] = "stored"
    state: str


class Flagged(Stamped):
    """A thread needs a person. With no reason: one has answered."""

    kind: Literal["flagged"] = "flagged"
    reason: str | None


ThreadEvent = Acted | Stored | Flagged
TaskEvent = Claimed | Released | Completed | Failed | Reviewed | Redone
RoundEvent = TaskEvent | Planned | Sent | Asked | Answered | Bound | Spent | Timed | Ended
Event = RoundEvent | ThreadEvent | Led | Left | Started | Written | Indexed | Fetched | Found | Seen | Remembered


@cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="kind")])


def decode(data: bytes) -> Event:
    return _events().validate_json(data)


def encode(event: Event) -> bytes:
    return _events().dump_json(event)
