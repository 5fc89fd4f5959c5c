"""The values that events carry."""

import json
import unicodedata
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

LEADER = "leader"
USER = "user"
SYSTEM = "system"  # the actor of what code does unasked

Fence = dict[str, int]  # things on the board, each with the version that a writer relies on; see Board.version


def name_key(name: str) -> str:
    """Return one key for all the spellings of a name or path that a file system may take as equal."""
    return unicodedata.normalize("NFC", name).casefold()


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Usage(Value):
    """What model calls have used."""

    calls: int = 0
    input_tokens: int = 0  # includes the cached ones
    cached_tokens: int = 0
    output_tokens: int = 0
    estimated_tokens: int = 0  # those of the input and output that no provider reported
    cost_usd: float | None = None  # of the calls whose price is known

    @property
    def tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Self) -> "Usage":
        priced = self.cost_usd is not None or other.cost_usd is not None
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            estimated_tokens=self.estimated_tokens + other.estimated_tokens,
            cost_usd=(self.cost_usd or 0) + (other.cost_usd or 0) if priced else None,
        )


Count = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Limits(Value):
    """The `[limits]` table of team.toml."""

    parallel: int = Field(default=8, ge=0)  # tasks at once in one process
    tokens: Count = 5_000_000  # this and the next two: a round, all members together
    cost_usd: Amount = 25
    minutes: Amount = 240
    tasks: Count = 1000
    members: Count = 50
    replans: int = Field(default=10, ge=0)
    attempts: Count = 3
    reworks: int = Field(default=2, ge=0)
    steps: Count = 250  # model replies in one attempt, or in one turn of the leader
    step_minutes: Amount = 20  # one model call with its retries, or one tool call
    wait_minutes: Amount = 60  # for a person's answer
    file_mb: Amount = 100


class MemberProfile(Value):
    """A member as the roster knows it."""

    name: str
    role: str = ""
    model: str | None = None
    effort: str | None = None
    instructions: str = ""  # from the settings; those of AGENT.md come on top
    tools: tuple[str, ...] = ()  # the user's tools that it was granted
    fixed_tools: bool = False  # the user has listed them, so the leader cannot change them
    swarm: bool = False  # a swarm does its tasks


class Task(Value):
    """A piece of work, as planned."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    title: str
    description: str
    member: str | None = None
    depends_on: list[str] = []
    outputs: list[str] = Field(default=[], description="Files it must leave")
    min_length: int | None = Field(default=None, description="Least words (Chinese: characters) in its outputs")
    approval: bool = Field(default=False, description="You approve its approach first")
    reviewer: str | None = Field(default=None, description="Member who must accept the result")


class Report(Value):
    """A document that code assembles from section files."""

    title: str
    path: str
    sections: list[str] = Field(description="Tasks' output files, in order")


class RoundConfig(Value):
    """What the leading process tells the workers. It holds names only: no address and no key."""

    model: str = ""
    limits: Limits = Field(default_factory=Limits)
    standing_limits: dict[str, float] = {}  # those that settings and arguments gave, before any was raised
    needs_prices: bool = False  # the user has set the dollar limit, so a model without a price may not be used
    web: bool = False
    web_setting: bool | None = None  # what team.toml said
    tools: tuple[str, ...] = ()  # those that the leader may grant
    approvals: dict[str, Literal["leader", "user"]] = {}  # by tool


class PassageRef(Value):
    """Where a retrieved passage stands."""

    origin: str
    document: str  # the blob that holds the document's passages
    number: int
    original: str | None = None  # the blob that holds the file or page itself, if it was kept


class Handoff(Value):
    """The contract with which one agent of a swarm passes the conversation to another."""

    target: str
    reason: str
    completed: list[str] = []
    evidence_ids: list[str] = []
    open_questions: list[str] = []
    allowed_scopes: list[str] | None = None
    return_to: str | None = None


class Finding(Value):
    """A swarm agent's tool call, and its result."""

    call: str
    text: str
    passed_on: bool = False  # it was made in the same reply as the handoff


class TextDelta(NamedTuple):
    """A piece of a reply that is being written. It is sent to whoever listens, and never stored."""

    member: str
    task: str | None
    step: int
    text: str

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(**json.loads(data))
