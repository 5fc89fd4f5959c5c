"""The Python interface to a swarm: agents that hand a conversation to each other."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self
from weakref import WeakValueDictionary

from pydantic import BaseModel

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.thread import thread_topic
from jiuwen_bus.connect import open_log
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import RoundEnded, SwarmTurnEnded, ThreadEscalated, new_id
from jiuwen_bus.log.log import Log
from jiuwen_bus.privacy import ROOT
from jiuwen_bus.types import Limits, RoundConfig, Usage
from jiuwen_leader import steering
from jiuwen_leader.requests import Decision
from jiuwen_leader.swarm.rules import SwarmRules
from jiuwen_leader.swarm.state import with_state
from jiuwen_leader.swarm.threads import begin, carry_on, holding_thread
from jiuwen_leader.swarm.turn import Turn
from jiuwen_leader.swarm.unattended import do_task, run_unattended
from jiuwen_team.config.equipment import Equipment, standing_members
from jiuwen_team.config.members import Member
from jiuwen_team.config.paths import team_folder
from jiuwen_team.config.settings import Settings, load_settings, validated
from jiuwen_team.runs.request import MAX_GOAL_CHARACTERS
from jiuwen_team.team import PathLike, limits_from
from jiuwen_teammate.agent.work import Runtime, Work
from jiuwen_teammate.budget import Account
from jiuwen_teammate.concurrency import run_to_end
from jiuwen_teammate.models.messages import fix_surrogates
from jiuwen_teammate.models.registry import Models
from jiuwen_teammate.models.settings import ModelSettings, default_model
from jiuwen_teammate.retrieval.library import Library
from jiuwen_teammate.text.language import is_chinese
from jiuwen_teammate.workspace.files import Files

_WAITING = (
    "A person has to approve the next step. I will go on once they have.",
    "下一步需要人工批准，批准后我会继续处理。",
)


@dataclass(frozen=True)
class SwarmReply:
    thread: str
    text: str
    agent: str | None  # who replied
    status: Literal["done", "waiting", "needs_person"]
    reason: str  # what waits for approval, or why a person is needed
    handoffs: list[SwarmTurnEnded]
    state: Any
    usage: Usage
    request: str | None = None  # the name of what waits, for `approve` and `deny`

    def __str__(self) -> str:
        return self.text


class Swarm:
    """`rules` are the keys of the `[swarm]` table. With no agents, those of team.toml are used.

    `state` is a pydantic model: a tool with a parameter of that type gets the thread's own, and may change it.
    `on_person` is called with the reply whenever a thread comes to need a person.
    """

    def __init__(
        self,
        agents: Sequence[Member] | None = None,
        *,
        name: str = "default",
        model: str | ModelSettings | None = None,
        bus: str | None = None,
        state: type[BaseModel] | None = None,
        on_person: Callable[[SwarmReply], object] | None = None,
        limits: Limits | Mapping[str, Any] | None = None,
        config: PathLike | Settings | None = None,
        root: PathLike = ROOT,
        **rules: Any,
    ) -> None:
        settings = config if isinstance(config, Settings) else load_settings(Path(config) if config else None)
        stated = settings.swarm.model_dump(exclude_unset=True) if agents is None else {}
        self.rules = validated(SwarmRules, stated | rules, "Swarm: ")
        self.equipment = Equipment(settings, model, standing_members(settings) if agents is None else agents)
        self.rules.check(self.equipment.members)
        self.folder, self.bus = team_folder(root, name), bus or settings.bus
        self._limits, self._state, self._on_person = limits_from(settings, limits), state, on_person
        if state and any(field.is_required() for field in state.model_fields.values()):
            raise UsageError(f"Every field of {state.__name__} needs a default: a new thread starts with those.")
        self._users = 0
        self._shown: dict[str, str] = {}  # by thread: the request that its latest reply told the program of
        self._log: Log | None = None
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __aenter__(self) -> Self:
        """Optional: keeps the log, the connections and the tools open between messages."""
        if not self._users:
            self._opening = asyncio.ensure_future(self._open())
        self._users += 1
        try:
            await asyncio.shield(self._opening)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            opening = self._opening
            if not opening.done():  # a cancellation during a needless wait would leave everything open
                await asyncio.wait([opening])
            if not opening.cancelled() and not opening.exception():
                await opening.result().aclose()

    async def _open(self) -> AsyncExitStack:
        async with AsyncExitStack() as stack:
            self._setup = RoundConfig(
                model=self.equipment.model or default_model(),
                limits=self._limits,
                needs_prices="cost_usd" in self._limits.model_fields_set,
                approvals=self.equipment.approvals,
            )
            self._models = await stack.enter_async_context(Models(self.equipment.models))
            for name in {self._setup.model, *(p.model for p in self.equipment.profiles if p.model)}:
                self._models.check(name, needs_prices=self._setup.needs_prices)
            self._toolbox = with_state(self.equipment.toolbox(), self._state)
            stack.push_async_callback(self._toolbox.close)
            self._stack, self._log, self._log_lock = stack.pop_all(), None, asyncio.Lock()
            return self._stack

    async def _own_log(self) -> Log:
        async with self._log_lock:
            if self._log is None:
                self._log = await open_log(self.folder, self.bus, create=True, copy=True)
                self._stack.push_async_callback(self._log.close)
        return self._log

    @asynccontextmanager
    async def _turn(self, thread: str, log: Log | None = None, payer: Account | None = None) -> AsyncIterator[Turn]:
        async with (
            self._queues.setdefault(thread, asyncio.Lock()),
            self,
            LiveBoard.following(log or await self._own_log(), thread_topic(thread)) as bus,
            holding_thread(bus, self._setup, self.equipment.profiles) as lead,
        ):
            web, secrets = self.equipment.settings.web, self.equipment.secrets
            runtime = Runtime(
                bus, Files(bus), Library(bus, None), self._models, self._toolbox, web, secrets, payer=payer
            )
            yield Turn(runtime, self.rules, list(self.equipment.members), lead)

    async def reply(self, message: str, thread: str = "default") -> SwarmReply:
        """The reply to a user's message. A turn that a crash cut short is finished first."""
        if not (message := fix_surrogates(message).strip()) or len(message) > MAX_GOAL_CHARACTERS:
            raise UsageError(f"A message holds 1 to {MAX_GOAL_CHARACTERS:,} characters.")
        async with self._turn(thread) as turn:
            bus, before = turn.runtime.live, ""
            cut_short = bus.board.round if bus.board.round and bus.board.round.open else None
            if cut_short:
                await carry_on(turn)
                if cut_short.open and cut_short.goal != message:
                    await steering.send(bus, message)  # it is read when the turn goes on
                before = "" if cut_short.open or cut_short.goal == message else f"{cut_short.answer}\n\n"
            if before or not cut_short:
                await begin(bus, turn.fence, message)
                await carry_on(turn)
        reply = self._reply_of(bus, thread)
        return await self._announced(replace(reply, text=before + reply.text))

    async def run(self, task: str, thread: str | None = None) -> SwarmReply:
        """With no user in the loop: until a reply holds the termination pattern, or `max_turns` are used up."""
        async with self._turn(thread := thread or new_id()) as turn:
            await run_unattended(turn, task)
        return await self._announced(self._reply_of(turn.runtime.live, thread))

    async def approve(
        self, thread: str = "default", arguments: dict[str, Any] | None = None, *, request: str | None = None
    ) -> SwarmReply:
        """Let the call or handoff that waits go ahead, with other `arguments` if they are given."""
        return await self.decide(thread, Decision(True, request=request, arguments=arguments))

    async def deny(self, thread: str = "default", reason: str = "", *, request: str | None = None) -> SwarmReply:
        return await self.decide(thread, Decision(False, reason, request))

    async def decide(self, thread: str, decision: Decision) -> SwarmReply:
        """A decision waits for the thread's turn, and is not for a request that is made meanwhile."""
        decision = replace(decision, shown=[self._shown.get(thread, "")])
        async with self._turn(thread) as turn:
            await steering.decide(turn.runtime.live, decision)
            await carry_on(turn)
        return await self._announced(self._reply_of(turn.runtime.live, thread))

    async def answer(self, text: str, thread: str = "default") -> SwarmReply:
        """A person answers in the thread. The agents see it, and the thread no longer needs a person."""
        async with self._turn(thread) as turn:
            bus = turn.runtime.live
            if bus.board.round and bus.board.round.open:
                await steering.stop(bus)
            await begin(bus, turn.fence, "[A person from the team answers the user.]")
            await bus.commit(ThreadEscalated(expects=turn.fence, reason=None))
            await bus.commit(RoundEnded(expects=turn.fence, status="done", answer=text))
        return self._reply_of(bus, thread)

    async def stop(self, thread: str = "default") -> None:
        """Give up the message that is being answered, or that waits for approval."""
        async with self._turn(thread) as turn:
            if (round := turn.runtime.live.board.round) and round.open:
                await steering.stop(turn.runtime.live)

    def reply_sync(self, message: str, thread: str = "default") -> SwarmReply:
        return run_to_end(self.reply(message, thread))

    def run_sync(self, task: str, thread: str | None = None) -> SwarmReply:
        return run_to_end(self.run(task, thread))

    async def do_task(self, work: Work) -> None:
        """Do a task of a team's round, in a thread of that team's log and on that round's budget."""
        self.equipment.model = self.equipment.model or work.runtime.model_name(work.member)
        self.equipment.models = work.runtime.models.known | self.equipment.models
        async with self._turn(work.history.topic, work.live.log, work.account) as turn:
            for name in self.equipment.members if work.board.setup.needs_prices else ():
                self._models.check_priced(turn.runtime.model_name(name))
            await do_task(turn, work)

    def _reply_of(self, bus: LiveBoard, thread: str) -> SwarmReply:
        board, round = bus.board, bus.board.current
        parts, waiting = board.thread.parts.get(round.number, []), board.requests
        return SwarmReply(
            thread=thread,
            text=_WAITING[is_chinese(round.goal)] if round.open else round.answer,
            agent=parts[-1].sender if parts and parts[-1].reply else board.thread.active,
            status="waiting" if round.open else "needs_person" if board.thread.flagged else "done",
            reason=waiting[0].text if waiting else str(board.thread.flagged or ""),
            handoffs=[part for part in parts if part.handoff],
            state=self._state.model_validate_json(board.thread.state or "{}") if self._state else None,
            usage=round.usage,
            request=waiting[0].request if waiting else None,
        )

    async def _announced(self, reply: SwarmReply) -> SwarmReply:
        if reply.request:
            self._shown[reply.thread] = reply.request
        else:
            self._shown.pop(reply.thread, None)
        if self._on_person and reply.status != "done" and inspect.isawaitable(told := self._on_person(reply)):
            await told
        return reply
