"""Running a swarm's threads: agents that hand a conversation to each other."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, Self
from weakref import WeakValueDictionary

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.thread import thread_topic
from jiuwen_bus.connect import open_log
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import RoundEnded, SwarmTurnEnded, ThreadEscalated, new_id
from jiuwen_bus.log.log import Log
from jiuwen_bus.types import RoundConfig, Usage
from jiuwen_leader import steering
from jiuwen_leader.requests import Decision
from jiuwen_leader.swarm.state import with_state
from jiuwen_leader.swarm.threads import begin, carry_on, holding_thread
from jiuwen_leader.swarm.turn import Turn
from jiuwen_leader.swarm.unattended import do_task, run_unattended
from jiuwen_team.config.resolve import SwarmConfig
from jiuwen_team.runs.request import MAX_GOAL_CHARACTERS
from jiuwen_teammate.agent.work import Runtime, Work
from jiuwen_teammate.budget import Account
from jiuwen_teammate.models.registry import Models
from jiuwen_teammate.models.settings import default_model
from jiuwen_teammate.retrieval.library import Library
from jiuwen_teammate.text.language import voice_of
from jiuwen_teammate.text.unicode import fix_surrogates
from jiuwen_teammate.workspace.files import Files


@dataclass(frozen=True)
class SwarmReply:
    """What a swarm made of one message. `str` gives its text."""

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


class SwarmRunner:
    """Takes the messages of a swarm's threads, each thread one at a time."""

    def __init__(
        self, config: SwarmConfig, actor: str, on_person: Callable[[SwarmReply], object] | None = None
    ) -> None:
        self._config, self._equipment, self._actor, self._on_person = config, config.equipment, actor, on_person
        self._users = 0
        self._seen: dict[str, str] = {}  # by thread: the request that its latest reply told the program of
        self._log: Log | None = None
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __aenter__(self) -> Self:
        """Keep the log, the connections and the tools open between messages. This is optional."""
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

    async def reply(self, message: str, thread: str = "default") -> SwarmReply:
        """Return the reply to a user's message. A turn that a crash cut short is finished first."""
        if not (message := fix_surrogates(message).strip()) or len(message) > MAX_GOAL_CHARACTERS:
            raise UsageError("round.message_length", limit=MAX_GOAL_CHARACTERS)
        async with self._turn(thread) as turn:
            live, before = turn.runtime.live, ""
            cut_short = live.board.round if live.board.round and live.board.round.open else None
            if cut_short:
                await carry_on(turn)
                if cut_short.open and cut_short.goal != message:
                    await steering.send(live, self._actor, message)  # it is read when the turn goes on
                before = "" if cut_short.open or cut_short.goal == message else f"{cut_short.answer}\n\n"
            if before or not cut_short:
                await begin(live, turn.fence, message, self._actor)
                await carry_on(turn)
        reply = self._reply_of(live, thread)
        return await self._announced(replace(reply, text=before + reply.text))

    async def run(self, task: str, thread: str | None = None) -> SwarmReply:
        """Work with no user in the loop, until a reply holds the termination pattern or `max_turns` are used up."""
        async with self._turn(thread := thread or new_id()) as turn:
            await run_unattended(turn, task)
        return await self._announced(self._reply_of(turn.runtime.live, thread))

    async def decide(self, thread: str, decision: Decision) -> SwarmReply:
        """Approve or deny what waits, and go on. A request that is made while this waits for its turn is not meant."""
        decision = replace(decision, seen=[self._seen.get(thread, "")])
        async with self._turn(thread) as turn:
            for asked in turn.runtime.live.board.requests:
                if asked.sender not in self._equipment.members:  # another agent would go on, and not make the call
                    raise UsageError("round.agent_not_here", agent=asked.sender)
            await steering.answer(turn.runtime.live, self._actor, decision)
            await carry_on(turn)
        return await self._announced(self._reply_of(turn.runtime.live, thread))

    async def answer(self, text: str, thread: str = "default") -> SwarmReply:
        """Answer in the thread as a person. The agents see it, and the thread no longer needs a person."""
        async with self._turn(thread) as turn:
            live, actor = turn.runtime.live, self._actor
            await self._stop(live)
            await begin(live, turn.fence, "[A person from the team answers the user.]", actor)
            await live.commit(ThreadEscalated(expects=turn.fence, actor=actor, reason=None))
            await live.commit(RoundEnded(expects=turn.fence, actor=actor, status="done", answer=text))
        return self._reply_of(live, thread)

    async def stop(self, thread: str = "default") -> None:
        """Give up the message that is being answered, or that waits for approval."""
        async with self._turn(thread) as turn:
            await self._stop(turn.runtime.live)

    async def do_task(self, work: Work) -> None:
        """Do a task of a team's round, in a thread of that team's log and on that round's budget."""
        self._equipment.model = self._equipment.model or work.runtime.model_name(work.member)
        self._equipment.models = work.runtime.models.known | self._equipment.models
        async with self._turn(work.history.topic, work.live.log, work.account) as turn:
            for name in self._equipment.members if work.board.setup.needs_prices else ():
                self._models.check_priced(turn.runtime.model_name(name))
            await do_task(turn, work)

    async def _stop(self, live: LiveBoard) -> None:
        if live.board.round and live.board.round.open:
            await steering.stop(live, self._actor)

    async def _open(self) -> AsyncExitStack:
        equipment, limits = self._equipment, self._config.limits
        async with AsyncExitStack() as stack:
            self._setup = RoundConfig(
                model=equipment.model or default_model(),
                limits=limits,
                needs_prices="cost_usd" in limits.model_fields_set,
                approvals=equipment.approvals,
            )
            self._models = await stack.enter_async_context(Models(equipment.models))
            for name in {self._setup.model, *(profile.model for profile in equipment.profiles if profile.model)}:
                self._models.check(name, needs_prices=self._setup.needs_prices)
            self._toolbox = with_state(equipment.toolbox(), self._config.state)
            stack.push_async_callback(self._toolbox.close)
            self._stack, self._log, self._log_lock = stack.pop_all(), None, asyncio.Lock()
            return self._stack

    async def _own_log(self) -> Log:
        async with self._log_lock:
            if self._log is None:
                self._log = await open_log(self._config.folder, self._config.bus_url, create=True, copy=True)
                self._stack.push_async_callback(self._log.close)
        return self._log

    @asynccontextmanager
    async def _turn(self, thread: str, log: Log | None = None, payer: Account | None = None) -> AsyncIterator[Turn]:
        equipment = self._equipment
        async with (
            self._queues.setdefault(thread, asyncio.Lock()),
            self,
            LiveBoard.following(log or await self._own_log(), thread_topic(thread)) as live,
            holding_thread(live, self._setup, equipment.profiles) as fence,
        ):
            files, library, web = Files(live), Library(live, None), equipment.settings.web
            runtime = Runtime(live, files, library, self._models, self._toolbox, web, equipment.secrets, payer=payer)
            yield Turn(runtime, self._config.rules, list(equipment.members), fence)

    def _reply_of(self, live: LiveBoard, thread: str) -> SwarmReply:
        board, round, state = live.board, live.board.current, self._config.state
        parts, waiting, voice = board.thread.parts.get(round.number, []), board.requests, voice_of(round.goal)
        return SwarmReply(
            thread=thread,
            text=voice("round.awaits_approval") if round.open else round.answer,
            agent=parts[-1].sender if parts and parts[-1].reply else board.thread.active,
            status="waiting" if round.open else "needs_person" if board.thread.flagged else "done",
            reason=waiting[0].text if waiting else str(board.thread.flagged or ""),
            handoffs=[part for part in parts if part.handoff],
            state=state.model_validate_json(board.thread.state or "{}") if state else None,
            usage=round.usage,
            request=waiting[0].request if waiting else None,
        )

    async def _announced(self, reply: SwarmReply) -> SwarmReply:
        if reply.request:
            self._seen[reply.thread] = reply.request
        else:
            self._seen.pop(reply.thread, None)
        if self._on_person and reply.status != "done" and inspect.isawaitable(told := self._on_person(reply)):
            await told
        return reply
