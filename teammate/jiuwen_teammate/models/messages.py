"""Requests and replies, in no provider's terms."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from pydantic import Field

from jiuwen_bus.events import new_id
from jiuwen_bus.types import Usage, Value
from jiuwen_teammate.models.receipt import Receipt
from jiuwen_teammate.text.unicode import fix_surrogates

Json = dict[str, Any]


class ToolCall(Value):
    id: str
    name: str
    arguments: str  # always a JSON object, so that it can be sent back
    fault: str | None = None  # why it must not run

    @classmethod
    def parse(cls, id: str | None, name: str | None, arguments: object) -> "ToolCall":
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
        fault = None
        try:
            if not isinstance(json.loads(text), dict):
                raise ValueError("they are not an object")
        except (ValueError, RecursionError) as error:
            if not (repaired := _object_in(text)):
                fault = f"The arguments are not valid JSON ({error}). Nothing was run; call again."
            text = repaired or "{}"
        legal = "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in (name or "")[:64])
        return cls(id=id or f"call_{new_id()}", name=legal or "unnamed", arguments=fix_surrogates(text), fault=fault)


def _object_in(text: str) -> str | None:
    """Repair arguments that are empty, in a code fence, encoded twice, or have raw line breaks. Else return None."""
    try:
        value = json.loads(text.strip().removeprefix("```json").strip("`") or "{}", strict=False)
        value = json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else None


class ModelResponse(Value):
    id: str = Field(default_factory=new_id)
    text: str = ""
    calls: list[ToolCall] = []
    stop: Literal["end", "cut", "pause", "refusal"] = "end"
    usage: Usage = Field(default_factory=Usage)
    cache_writes: int = 0  # input tokens that the provider put in its cache, at a price of their own
    input_estimated: bool = False  # the provider did not count the input
    model: str = ""
    origin: str = ""  # who alone may be sent `opaque`
    opaque: Any = None  # the provider's reasoning state

    @property
    def reported_input_tokens(self) -> int:
        """The size of the request by the provider's own count, or zero if it gave none."""
        return 0 if self.input_estimated else self.usage.input_tokens

    def call_ids(self, origin: str) -> list[str]:
        """Return the call ids to send to `origin`. Another provider's are replaced: they may be illegal or repeat."""
        return [call.id if origin == self.origin else f"call_{self.id}_{n}" for n, call in enumerate(self.calls)]


class TextPart(Value):
    kind: Literal["text"] = "text"
    text: str


class PicturePart(Value):
    kind: Literal["picture"] = "picture"
    blob: str
    media_type: str


Part = Annotated[TextPart | PicturePart, Field(discriminator="kind")]


def text_parts(*texts: str) -> list[Part]:
    """Make a part of each text that is not empty."""
    return [TextPart(text=text) for text in texts if text]


def text_in(parts: Sequence[Part]) -> str:
    """Join the text parts, each as a paragraph."""
    return "\n\n".join([part.text for part in parts if isinstance(part, TextPart)])


class UserMessage(NamedTuple):
    parts: Sequence[Part]

    @property
    def text(self) -> str:
        return text_in(self.parts)


class ToolResult(NamedTuple):
    call: int  # its position in the last response
    parts: Sequence[Part]
    error: bool

    @property
    def text(self) -> str:
        return text_in(self.parts)


Message = UserMessage | ModelResponse | ToolResult
NO_TEXT = "(no reply)"  # providers refuse an empty message


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: Json


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    must_call: bool = False  # enforced only where a schema can do it
    json_schema: Json | None = None
    on_text: Callable[[str], None] | None = None


class Adapter(Protocol):
    async def ask(self, request: Request, receipt: Receipt) -> ModelResponse:
        """Make one call. What it uses goes on the receipt, also if it fails or is cancelled."""

    async def close(self) -> None: ...
