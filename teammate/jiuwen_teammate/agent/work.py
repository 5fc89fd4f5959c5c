"""What an agent and its tools have at hand."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import ClaimLost, LiveBoard
from jiuwen_bus.board.state import Round, TaskState
from jiuwen_bus.events import Event, QuestionAnswered, QuestionAsked
from jiuwen_bus.phrases import Voice
from jiuwen_bus.types import Fence
from jiuwen_teammate.agent.steps import History
from jiuwen_teammate.agent.toolbox import Toolbox
from jiuwen_teammate.budget import Account
from jiuwen_teammate.models.messages import PicturePart
from jiuwen_teammate.models.model import Model
from jiuwen_teammate.models.registry import Models
from jiuwen_teammate.retrieval.library import Library
from jiuwen_teammate.retrieval.web.settings import WebSettings
from jiuwen_teammate.text.language import voice_of
from jiuwen_teammate.text.redaction import Secrets
from jiuwen_teammate.workspace.files import Files


@dataclass
class Runtime:
    """One process's access to one team."""

    live: LiveBoard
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
        return self.live.board.setup.web and not self.offline

    def model_name(self, member: str) -> str:
        profile = self.live.board.members.get(member)
        return (profile and profile.model) or self.model or self.live.board.setup.model

    async def model_of(self, member: str) -> Model:
        profile = self.live.board.members.get(member)
        return await self.models.get(self.model_name(member), profile.effort if profile else None)


@dataclass(frozen=True)
class PromptSizes:
    """How much an agent is shown. Its profile sets this."""

    part_tokens: int | None = None  # for one part of a prompt; None means a tenth of the model's window
    first_passages: int = 4  # in a task's briefing
    repeat_passages: bool = True  # a failed citation check shows the cited passages again


@dataclass
class Work:
    """One agent at work. Each tool call gets a copy with its own idempotency key, result size, reads and pictures."""

    runtime: Runtime
    member: str
    model: Model
    history: History
    fence: Fence  # the claim, or the lead
    sizes: PromptSizes
    task: TaskState | None = None
    idempotency_key: str = ""  # the same each time that this call is run
    max_result_tokens: int = 0  # tokens for the result
    read: dict[str, int] = field(default_factory=dict)
    pictures: list[PicturePart] = field(default_factory=list)  # a tool adds those that belong to its result

    @property
    def live(self) -> LiveBoard:
        return self.runtime.live

    @property
    def board(self) -> Board:
        return self.runtime.live.board

    @property
    def round(self) -> Round:
        return self.runtime.live.board.current

    @property
    def files(self) -> Files:
        return self.runtime.files

    @property
    def account(self) -> Account:
        return self.runtime.payer or Account(self.live, self.member, self.task.id if self.task else None)

    @property
    def can_cite(self) -> bool:
        """Whether the team has sources, the web, or passages from earlier rounds."""
        return bool(self.board.sources or self.runtime.has_web or self.board.ledger)

    @property
    def voice(self) -> Voice:
        """The voice for words that become part of the round, in the language of its goal."""
        return voice_of(self.round.goal)

    def allowance(self, most: int) -> int:
        """Return the tokens that one part of a prompt may take, up to `most`."""
        return min(most, self.sizes.part_tokens or self.model.max_input_tokens // 10)

    async def commit_once(self, decision: Callable[[], Event]) -> None:
        """Commit what `decision` makes of the board: once for this call, and only while the claim stands."""

        def stamped() -> Event | None:
            if self.idempotency_key in self.board.seen:
                return None
            self.live.require(self.fence)
            event = decision()
            return event.model_copy(
                update={"id": self.idempotency_key, "actor": self.member, "expects": event.expects | self.fence}
            )

        await self.live.transact(stamped)

    async def ask(self, to: str, text: str, *, approval: bool = False, tool: str | None = None) -> QuestionAnswered:
        """Ask a question, and wait for the answer.

        A task gives its claim up while it waits. Its next owner runs this call again, and finds the answer.
        """
        id, task = f"{self.idempotency_key}?", self.task.id if self.task else None
        asked = QuestionAsked(
            id=id,
            expects=self.fence,
            actor=self.member,
            sender=self.member,
            to=to,
            text=text,
            approval=approval,
            task=task,
            tool=tool,
        )
        if id not in self.round.questions and (not await self.live.commit(asked) or task):
            raise ClaimLost
        question = self.round.questions[id]
        await self.live.until(lambda: question.answer or not self.board.is_current(self.fence))
        self.live.require(self.fence)
        assert question.answer
        return question.answer
