"""What an agent and its tools have at hand."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from jiuwen_bus.board import Board
from jiuwen_bus.bus import Bus, Lost
from jiuwen_bus.events import Answered, Asked, Event
from jiuwen_bus.state import Round, TaskState
from jiuwen_teammate.agent.steps import History
from jiuwen_teammate.budget import Account
from jiuwen_teammate.models.catalog import Models
from jiuwen_teammate.models.model import Model
from jiuwen_teammate.redaction import Secrets
from jiuwen_teammate.research.library import Library
from jiuwen_teammate.research.web.settings import WebSettings
from jiuwen_teammate.tools.toolbox import Toolbox
from jiuwen_teammate.workspace.files import Files


@dataclass
class Workplace:
    """One process's access to one team."""

    bus: Bus
    files: Files
    library: Library
    models: Models
    toolbox: Toolbox
    web: WebSettings
    secrets: Secrets
    offline: bool = False  # this process keeps off the web, whatever the round allows
    model: str | None = None  # a worker's own choice, in place of the leader's
    payer: Account | None = None  # the task that a swarm is working on
    attended: bool = False  # a person is there to answer questions
    delegates: dict[str, Callable[["Work"], Awaitable[None]]] = field(default_factory=dict)  # members that are swarms

    @property
    def has_web(self) -> bool:
        return self.bus.board.setup.web and not self.offline

    def model_name(self, member: str) -> str:
        profile = self.bus.board.members.get(member)
        return (profile and profile.model) or self.model or self.bus.board.setup.model

    async def model_of(self, member: str) -> Model:
        profile = self.bus.board.members.get(member)
        return await self.models.get(self.model_name(member), profile.effort if profile else None)


@dataclass
class Work:
    """One agent at work. Each tool call gets a copy with its own `effect`, `room` and `read`."""

    place: Workplace
    member: str
    model: Model
    history: History
    held: dict[str, int]  # the claim, or the lead
    task: TaskState | None = None
    effect: str = ""  # the same each time that this call is run
    room: int = 0  # tokens for the result
    read: dict[str, int] = field(default_factory=dict)

    @property
    def bus(self) -> Bus:
        return self.place.bus

    @property
    def board(self) -> Board:
        return self.place.bus.board

    @property
    def round(self) -> Round:
        return self.place.bus.board.current

    @property
    def files(self) -> Files:
        return self.place.files

    @property
    def account(self) -> Account:
        return self.place.payer or Account(self.bus, self.member, self.task.id if self.task else None)

    async def decide(self, decision: Callable[[], Event]) -> None:
        """Commit what `decision` makes of the board: once for this call, and only while the claim stands."""

        def stamped() -> Event | None:
            if self.effect in self.board.seen:
                return None
            self.bus.require(self.held)
            event = decision()
            return event.model_copy(update={"id": self.effect, "expects": event.expects | self.held})

        await self.bus.decide(stamped)

    async def ask(self, to: str, text: str, *, approval: bool = False, tool: str | None = None) -> Answered:
        """A task gives its claim up while it waits. Its next owner runs this call again, and finds the answer."""
        id, task = f"{self.effect}?", self.task.id if self.task else None
        asked = Asked(
            id=id, expects=self.held, sender=self.member, to=to, text=text, approval=approval, task=task, tool=tool
        )
        if id not in self.round.questions and (not await self.bus.commit(asked) or task):
            raise Lost
        question = self.round.questions[id]
        await self.bus.until(lambda: question.answer or not self.board.stands(self.held))
        self.bus.require(self.held)
        assert question.answer
        return question.answer
