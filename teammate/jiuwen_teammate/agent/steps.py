"""An agent's steps: recorded on a topic of their own, and rendered into its prompt. They are stored format."""

import hashlib
import time
from collections import Counter
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from jiuwen_bus.format import unreadable
from jiuwen_bus.log.log import Log
from jiuwen_bus.log.records import Record
from jiuwen_bus.types import Value
from jiuwen_teammate.models.messages import (
    Message,
    ModelResponse,
    Part,
    ToolCall,
    ToolResult,
    UserMessage,
    text_in,
    text_parts,
)
from jiuwen_teammate.text.tokens import count_tokens

STEPS = "steps"

# Why a step was added, for code that counts such steps. Nothing may depend on a step's wording.
Reason = Literal["from_user", "nudge", "reminder", "citation_check", "skipped", "crashed"]


class _Content(Value):
    """A step that a model reads."""

    parts: list[Part]
    error: bool = False
    reason: Reason | None = None
    read: dict[str, int] = {}  # the file versions that the agent knows once it has read this

    @property
    def text(self) -> str:
        return text_in(self.parts)

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Format 1 held one text in place of parts."""
        if isinstance(stored, dict) and "text" in stored:
            stored = dict(stored)
            stored["parts"] = [{"kind": "text", "text": stored.pop("text")}]
        return stored


class InputStep(_Content):
    """Something said to the agent: its briefing, its inbox, or why its reply was not accepted."""

    kind: Literal["told"] = "told"
    system: str | None = None  # a blob; the first step has it
    heard: int | None = None  # how much of the inbox has been read with this


class ModelStep(Value):
    kind: Literal["replied"] = "replied"
    reply: ModelResponse


class ToolStarted(Value):
    """A call is about to run that is unsafe to repeat, or that may have ended the last process."""

    kind: Literal["began"] = "began"
    call: int


class ToolInterrupted(Value):
    """A call that began was given up in good order, as on Ctrl-C. So it did not end its process."""

    kind: Literal["interrupted"] = "interrupted"
    call: int


class ToolResultStep(_Content):
    """What a call returned. The first part is the result itself."""

    kind: Literal["returned"] = "returned"
    call: int
    final: bool = False  # it ends the turn


class TurnEnded(Value):
    """A plain reply ended the turn."""

    kind: Literal["rested"] = "rested"


class CompactionStep(Value):
    """This text stands for all earlier steps."""

    kind: Literal["compacted"] = "compacted"
    text: str


Step = InputStep | ModelStep | ToolStarted | ToolInterrupted | ToolResultStep | TurnEnded | CompactionStep


class StepRecord(Value):
    """A step names the claim that made it and that of the step before, so a stale owner's steps are a dead end."""

    claim: int
    number: int
    after: int
    at: float | None = None  # format 1 did not record it
    has_cut_text: bool = False  # by this step, the agent has been pointed to a stored text that it can read on in
    step: Annotated[Step, Field(discriminator="kind")]


@cache
def _records() -> TypeAdapter[StepRecord]:
    return TypeAdapter(StepRecord)


def steps_topic(round: int, agent: str, attempt: int = 0) -> str:
    """Return the topic of an agent's steps. The agent's name is hashed, since a topic must be ASCII."""
    return f"{STEPS}.{round}.{agent_key(agent)}.{attempt}"


def agent_key(agent: str) -> str:
    return hashlib.sha256(agent.encode()).hexdigest()[:16]


def split_steps_topic(topic: str) -> tuple[int, str]:
    """Return the round and the agent's key of a topic of steps."""
    _, round, key, _ = topic.split(".")
    return int(round), key


def read_step(record: Record) -> StepRecord:
    try:
        return _records().validate_json(record.data)
    except ValidationError as error:
        raise unreadable(error, record.position) from error


async def read_steps(log: Log, topic: str) -> list[StepRecord]:
    """Return the unbroken chain of steps that leads up to the latest claim's last one."""
    records = [read_step(stored) async for stored in log.read(topic)]
    whole: dict[tuple[int, int], StepRecord] = {}
    for record in sorted(records, key=lambda record: record.number):
        if record.number == 0 or (record.after, record.number - 1) in whole:
            whole[record.claim, record.number] = record
    chain = [whole[max(whole)]] if whole else []
    while chain and chain[-1].number:
        chain.append(whole[chain[-1].after, chain[-1].number - 1])
    return chain[::-1]


class History:
    """One agent's recorded steps, and the messages and state that follow from them."""

    def __init__(self, log: Log, topic: str, claim: int) -> None:
        self.log, self.topic, self._claim = log, topic, claim
        self._after = claim
        self.steps: list[Step] = []
        self.system = ""
        self.messages: list[Message] = []
        self.tokens = 0  # of the messages, estimated
        self.inbox_cursor = 0
        self.read: dict[str, int] = {}
        self.reply: ModelResponse | None = None  # the one that is still being acted on
        self.reply_number = 0
        self.began: set[int] = set()
        self.results: dict[int, ToolResultStep] = {}
        self.resting = False
        self.has_cut_text = False  # a text was too long to show, and the agent needs read_file for the rest
        self.just_resumed = False  # it was loaded in mid-turn, and no reply's calls have all returned since
        self._running: dict[int, ToolCall] = {}  # those that began under the present claim
        self._crashes: Counter[tuple[str, str]] = Counter()

    async def load(self) -> None:
        for record in await read_steps(self.log, self.topic):
            if record.claim != self._after:
                self._count_crashes()
            if isinstance(record.step, InputStep) and record.step.system:
                self.system = (await self.log.blobs.get(record.step.system)).decode()
            self._take(record.step)
            self._after, self.has_cut_text = record.claim, record.has_cut_text
        self._count_crashes()
        self.just_resumed = bool(self.steps) and not self.resting

    def crashes(self, call: ToolCall) -> int:
        """Return how often in this turn a process has crashed during such a call."""
        return self._crashes[call.name, call.arguments]

    def _count_crashes(self) -> None:
        self._crashes.update((call.name, call.arguments) for call in self._running.values())
        self._running = {}

    def begin(self, system: str, briefing: str, heard: int = 0, read: dict[str, int] | None = None) -> None:
        self.system = system
        blob = self.log.blobs.put(system.encode())
        self.add(InputStep(parts=text_parts(briefing), system=blob, heard=heard, read=read or {}))

    def tell(self, text: str, *, heard: int | None = None, error: bool = False, reason: Reason | None = None) -> None:
        """Add an input that is only text."""
        self.add(InputStep(parts=text_parts(text), heard=heard, error=error, reason=reason))

    def count(self, reason: Reason) -> int:
        """Return how many steps were added for this reason."""
        return sum(isinstance(step, _Content) and step.reason == reason for step in self.steps)

    def add(self, step: Step) -> None:
        record = StepRecord(
            claim=self._claim,
            number=len(self.steps),
            after=self._after,
            at=time.time(),
            has_cut_text=self.has_cut_text,
            step=step,
        )
        self.log.post(self.topic, _records().dump_json(record))
        self._after = self._claim
        self._take(step)

    def preface(self, exchanges: list[tuple[str, str]]) -> None:
        """Put earlier turns of a conversation first. The board holds them, so they are not recorded again."""
        for said, answer in exchanges:
            self._say(text_parts(said))
            self.messages.append(ModelResponse(text=answer))
            self.tokens += count_tokens(answer) + 10

    def calls(self) -> list[ToolCall]:
        return [call for step in self.steps if isinstance(step, ModelStep) for call in step.reply.calls]

    def _take(self, step: Step) -> None:
        self.steps.append(step)
        match step:
            case InputStep():
                self.inbox_cursor = step.heard or self.inbox_cursor
                self.read |= step.read
                self.reply, self.resting = None, False
                self._say(step.parts)
            case ModelStep(reply=reply):
                self.reply, self.reply_number, self.began, self.results = reply, len(self.steps), set(), {}
                self.messages.append(reply)
                written = count_tokens(reply.text) + sum(count_tokens(call.arguments) + 20 for call in reply.calls)
                self.tokens += max(written, reply.usage.output_tokens if reply.opaque else 0) + 10
            case ToolStarted():
                assert self.reply
                self.began.add(step.call)
                self._running[step.call] = self.reply.calls[step.call]
            case ToolInterrupted():
                self._running.pop(step.call, None)
            case ToolResultStep():
                self._return(step)
            case TurnEnded():
                self.reply, self.resting = None, True
                self._crashes.clear()
            case CompactionStep():
                self.messages, self.tokens = [], 0
                self._say(text_parts(step.text))

    def _say(self, parts: list[Part]) -> None:
        self.tokens += count_tokens(text_in(parts)) + 10
        if self.messages and isinstance(last := self.messages[-1], UserMessage):  # some servers refuse two in a row
            self.messages[-1] = UserMessage([*last.parts, *parts])
        else:
            self.messages.append(UserMessage(parts))

    def _return(self, step: ToolResultStep) -> None:
        assert self.reply
        self.results[step.call] = step
        if call := self._running.pop(step.call, None):  # it ran to its end this time
            self._crashes.pop((call.name, call.arguments), None)
        self.read |= step.read
        if len(self.results) == len(self.reply.calls):
            for _, result in sorted(self.results.items()):
                self.messages.append(ToolResult(result.call, result.parts, result.error))
                self.tokens += count_tokens(result.text) + 20
            self.just_resumed = False
            self.reply, self.resting = None, any(result.final for result in self.results.values())
