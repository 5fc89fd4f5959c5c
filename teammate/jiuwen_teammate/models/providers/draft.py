"""A reply while it arrives: what the readers of the three APIs have in common."""

from abc import ABC, abstractmethod
from typing import TypeVar

from jiuwen_teammate.models.errors import MalformedResponse, ModelError, OversizedResponse, TransientError
from jiuwen_teammate.models.messages import Json, ModelResponse
from jiuwen_teammate.models.receipt import Receipt, Reported

MAX_CHARACTERS = 16_000_000  # of text, reasoning and arguments: some four million tokens
MAX_PARTS = 2_000  # tool calls, content blocks or output items

T = TypeVar("T", str, int, list[object], Json)


class Draft(ABC):
    """A subclass checks the shape of all that it reads, so any other exception than a ModelError is our own bug."""

    def __init__(self, origin: str, receipt: Receipt) -> None:
        self.origin, self.receipt = origin, receipt
        self.saw_foreign_event = False  # one that is not of this API at all
        self._usage: Json = {}
        self._characters = 0

    @abstractmethod
    def take(self, event: Json) -> str:
        """Add an event, and return the text in it that a person may be shown."""

    @abstractmethod
    def reply(self) -> ModelResponse:
        """Return the whole reply, without its usage. Raises a ModelError if the stream did not hold one."""

    @abstractmethod
    def read_usage(self, usage: Json) -> Reported: ...

    def take_usage(self, usage: object) -> None:
        """Figures are totals so far, so a later one replaces an earlier one, unless it is empty."""
        if usage and isinstance(usage, dict):
            known = self._usage
            self._usage = known | {key: n for key, n in usage.items() if n or not known.get(key)} if known else usage
            self.receipt.reported, self.receipt.outdated = self.read_usage(self._usage), False

    def wrote(self, text: str) -> None:
        """Note a piece of the model's output."""
        self.receipt.written.append(text)
        self.receipt.outdated = True
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise OversizedResponse("model_calls.too_long", limit=MAX_CHARACTERS)

    def unfinished(self) -> ModelError:
        if self.saw_foreign_event:
            return MalformedResponse("model_calls.foreign_events")
        return TransientError("model_calls.ended_early")


def check_parts(count: int) -> None:
    if count > MAX_PARTS:
        raise OversizedResponse("model_calls.too_many_parts", limit=MAX_PARTS)


def field_of(data: Json, key: str, kind: type[T]) -> T:
    """Return a field of an event. One that is missing or null is empty, and one of another type is malformed."""
    value = data.get(key)
    if type(value) is kind:
        return value
    if value:
        raise MalformedResponse("model_calls.wrong_type", field=key, type=type(value).__name__)
    return kind()


def objects_in(data: Json, key: str) -> list[Json]:
    """Return a field of an event that holds a list of objects."""
    values = data.get(key) or []
    if type(values) is not list:
        raise MalformedResponse("model_calls.not_a_list", field=key)
    for value in values:
        if type(value) is not dict:
            raise MalformedResponse("model_calls.not_objects", field=key)
    return values
