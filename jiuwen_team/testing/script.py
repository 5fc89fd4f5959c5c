"""What a script is given, and what it returns."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypedDict, Unpack

from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.models.settings import Api

_ROLES = {
    "plan": "leader",
    "complete_task": "teammate",
    "update_memory": "extractor",
    "review": "reviewer",
    "handoff": "swarm",
}


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Message(NamedTuple):
    """One message of a request."""

    role: str  # system, user, assistant or tool
    text: str = ""
    calls: Sequence[ToolCall] = ()
    answers: str = ""  # the call that a tool message is the result of
    reasoning: str = ""


@dataclass
class Ask:
    """A request, in the same terms for every API."""

    api: Api
    system: str
    messages: list[Message]
    tools: dict[str, Json]  # their schemas
    body: Json
    size: int  # in bytes
    key: str

    @property
    def role(self) -> str:
        """Who is asking: leader, teammate, extractor, reviewer, swarm or other."""
        return next((role for tool, role in _ROLES.items() if tool in self.tools), "other")

    @property
    def task(self) -> str | None:
        """The id of the task that a teammate or a reviewer works on."""
        found = re.search(r"^# (?:Your task|The task to review)\n(.+?): ", self.messages[0].text, re.M)
        return found[1] if found else None

    @property
    def outputs(self) -> list[str]:
        """The files that its task must leave."""
        found = re.search(r"^Files to leave: (.*)", self.messages[0].text, re.M)
        return found[1].split(", ") if found else []

    @property
    def member(self) -> str | None:
        """The name of the member that is asking."""
        found = re.search(r"^You are (.+?)\.", f"{self.messages[0].text}\n{self.system}", re.M)
        return found[1] if found else None

    @property
    def step(self) -> int:
        """How many replies the agent has given before."""
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def news(self) -> str:
        """All that the agent was told since its last reply."""
        start = max((n for n, message in enumerate(self.messages) if message.role == "assistant"), default=-1)
        return "\n".join(message.text for message in self.messages[start + 1 :])

    @property
    def text(self) -> str:
        """The system prompt and all messages, as one text."""
        return "\n".join([self.system, *(message.text for message in self.messages)])

    @property
    def tokens(self) -> int:
        """The request's size: one token for each Chinese character, and one for every four others."""
        calls = "".join(call.arguments for message in self.messages for call in message.calls)
        text = self.text + calls + json.dumps(self.tools, ensure_ascii=False)
        plain = len(text.encode("ascii", "ignore"))
        return plain // 4 + len(text) - plain


Stop = Literal["end", "cut", "pause", "refusal"]
Break = Literal["error", "drop", "unfinished"]


class Flaws(TypedDict, total=False):
    stop: Stop
    breaks: Break | None
    input_tokens: int | None
    events: Sequence[Json] | None


@dataclass(frozen=True)
class Answer:
    """Answers add up: `say("Saving.") + call("write_file", …) + call("complete_task", …)`."""

    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    stop: Stop = "end"
    breaks: Break | None = None  # how the stream goes wrong near its end
    input_tokens: int | None = None  # what to report, if not the count
    events: Sequence[Json] | None = None  # sent as they are, in place of all the above

    def __add__(self, other: "Answer") -> "Answer":
        return replace(other, text=self.text + other.text, calls=self.calls + other.calls)

    def but(self, **changes: Unpack[Flaws]) -> "Answer":
        """Return the answer with something wrong about it, such as `stop="cut"`."""
        return replace(self, **changes)


@dataclass(frozen=True)
class Fault:
    """An HTTP error in place of an answer."""

    status: int
    message: str
    headers: dict[str, str] = field(default_factory=dict)


def say(text: str) -> Answer:
    """Answer in words."""
    return Answer(text)


def call(tool: str, raw: str | None = None, /, **arguments: object) -> Answer:
    """Answer with a tool call. If `raw` is given, it is sent as the arguments, whatever it holds."""
    return Answer(calls=((tool, json.dumps(arguments, ensure_ascii=False) if raw is None else raw),))


def fail(status: int, message: str = "Something went wrong", retry_after: float | None = None) -> Fault:
    """Answer with an HTTP error."""
    return Fault(status, message, {} if retry_after is None else {"Retry-After": f"{retry_after:g}"})


Outcome = Answer | Fault | str
Script = Callable[[Ask], Outcome | Awaitable[Outcome]]
