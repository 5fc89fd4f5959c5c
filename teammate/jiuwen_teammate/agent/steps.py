"""An agent's steps: recorded on a topic of their own, and rendered into its prompt. They are stored format."""

import hashlib
from collections import Counter
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from jiuwen_bus.errors import TeamError
from jiuwen_bus.log import Log
from jiuwen_bus.values import Value
from jiuwen_teammate.models.messages import Call, Message, Outcome, Reply, Said
from jiuwen_teammate.models.tokens import count_tokens


class Told(Value):
    """Something said to the agent: its briefing, its inbox, or why its reply was not accepted."""

    kind: Literal["told"] = "told"
    text: str
    system: str | None = None  # a blob; the first step has it
    heard: int | None = None  # how much of the inbox has been read with this
    error: bool = False
    read: dict[str, int] = {}  # the file versions that the text was made from


class Replied(Value):
    kind: Literal["replied"] = "replied"
    reply: Reply


class Began(Value):
    """A call is about to run that is unsafe to repeat, or that may have ended the last process."""

    kind: Literal["began"] = "began"
    call: int


class Interrupted(Value):
    """A call that began was given up in good order, as on Ctrl-C. So it did not end its process."""

    kind: Literal["interrupted"] = "interrupted"
    call: int


class Returned(Value):
    kind: Literal["returned"] = "returned"
    call: int
    text: str
    error: bool = False
    final: bool = False  # it ends the turn
    read: dict[str, int] = {}  # the file versions that the agent now knows


class Rested(Value):
    """A plain reply ended the turn."""

    kind: Literal["rested"] = "rested"


class Compacted(Value):
    """This text stands for all earlier steps."""

    kind: Literal["compacted"] = "compacted"
    text: str


Step = Told | Replied | Began | Interrupted | Returned | Rested | Compacted


class Link(Value):
    """A step names the claim that made it and that of the step before, so a stale owner's steps are a dead end."""

    claim: int
    number: int
    after: int
    step: Annotated[Step, Field(discriminator="kind")]


@cache
def _links() -> TypeAdapter[Link]:
    return TypeAdapter(Link)


def steps_topic(round: int, agent: str, attempt: int = 0) -> str:
    """`agent` may be in any script, and a topic may not."""
    return f"steps.{round}.{hashlib.sha256(agent.encode()).hexdigest()[:16]}.{attempt}"


async def read_steps(log: Log, topic: str) -> list[Link]:
    """The unbroken chain of the latest claim."""
    try:
        links = [_links().validate_json(record.data) async for record in log.read(topic)]
    except ValidationError as error:
        raise TeamError(f"The team's log is damaged in {topic}. Restore a backup.") from error
    whole: dict[tuple[int, int], Link] = {}
    for link in sorted(links, key=lambda link: link.number):
        if link.number == 0 or (link.after, link.number - 1) in whole:
            whole[link.claim, link.number] = link
    chain = [whole[max(whole)]] if whole else []
    while chain and chain[-1].number:
        chain.append(whole[chain[-1].after, chain[-1].number - 1])
    return chain[::-1]


class History:
    def __init__(self, log: Log, topic: str, claim: int) -> None:
        self.log, self.topic, self._claim = log, topic, claim
        self._after = claim
        self.steps: list[Step] = []
        self.system = ""
        self.messages: list[Message] = []
        self.tokens = 0  # of the messages, estimated
        self.heard = 0
        self.read: dict[str, int] = {}
        self.reply: Reply | None = None  # the one that is still being acted on
        self.reply_number = 0
        self.began: set[int] = set()
        self.results: dict[int, Returned] = {}
        self.resting = False
        self.just_resumed = False  # it was loaded in mid-turn, and no reply's calls have all returned since
        self._running: dict[int, Call] = {}  # those that began under the present claim
        self._crashes: Counter[tuple[str, str]] = Counter()

    async def load(self) -> None:
        for link in await read_steps(self.log, self.topic):
            if link.claim != self._after:
                self._count_crashes()
            if isinstance(link.step, Told) and link.step.system:
                self.system = (await self.log.get_blob(link.step.system)).decode()
            self._take(link.step)
            self._after = link.claim
        self._count_crashes()
        self.just_resumed = bool(self.steps) and not self.resting

    def crashes(self, call: Call) -> int:
        """How often in this turn a process has ended while it ran such a call."""
        return self._crashes[call.name, call.arguments]

    def _count_crashes(self) -> None:
        self._crashes.update((call.name, call.arguments) for call in self._running.values())
        self._running = {}

    def begin(self, system: str, briefing: str, heard: int = 0, read: dict[str, int] | None = None) -> None:
        self.system = system
        self.add(Told(text=briefing, system=self.log.put_blob(system.encode()), heard=heard, read=read or {}))

    def add(self, step: Step) -> None:
        link = Link(claim=self._claim, number=len(self.steps), after=self._after, step=step)
        self.log.post(self.topic, _links().dump_json(link))
        self._after = self._claim
        self._take(step)

    def preface(self, exchanges: list[tuple[str, str]]) -> None:
        """Earlier turns of a conversation. The board holds them, so they are not recorded again."""
        for said, answer in exchanges:
            self._say(said)
            self.messages.append(Reply(text=answer))
            self.tokens += count_tokens(answer) + 10

    def calls(self) -> list[Call]:
        return [call for step in self.steps if isinstance(step, Replied) for call in step.reply.calls]

    def _take(self, step: Step) -> None:
        self.steps.append(step)
        match step:
            case Told():
                self.heard = step.heard or self.heard
                self.read |= step.read
                self.reply, self.resting = None, False
                self._say(step.text)
            case Replied(reply=reply):
                self.reply, self.reply_number, self.began, self.results = reply, len(self.steps), set(), {}
                self.messages.append(reply)
                written = count_tokens(reply.text) + sum(count_tokens(call.arguments) + 20 for call in reply.calls)
                self.tokens += max(written, reply.usage.output_tokens if reply.opaque else 0) + 10
            case Began():
                assert self.reply
                self.began.add(step.call)
                self._running[step.call] = self.reply.calls[step.call]
            case Interrupted():
                self._running.pop(step.call, None)
            case Returned():
                self._return(step)
            case Rested():
                self.reply, self.resting = None, True
                self._crashes.clear()
            case Compacted():
                self.messages, self.tokens = [], 0
                self._say(step.text)

    def _say(self, text: str) -> None:
        self.tokens += count_tokens(text) + 10
        if self.messages and isinstance(self.messages[-1], Said):  # some servers refuse two in a row
            text = f"{self.messages.pop().text}\n\n{text}"
        self.messages.append(Said(text))

    def _return(self, step: Returned) -> None:
        assert self.reply
        self.results[step.call] = step
        if call := self._running.pop(step.call, None):  # it ran to its end this time
            self._crashes.pop((call.name, call.arguments), None)
        self.read |= step.read
        if len(self.results) == len(self.reply.calls):
            for _, result in sorted(self.results.items()):
                self.messages.append(Outcome(result.call, result.text, result.error))
                self.tokens += count_tokens(result.text) + 20
            self.just_resumed = False
            self.reply, self.resting = None, any(result.final for result in self.results.values())
