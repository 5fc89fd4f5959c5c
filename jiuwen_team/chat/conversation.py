"""A conversation with one agent, a team or a swarm. It knows nothing of terminals, pages or chat platforms."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, Protocol

from jiuwen_bus import events as ev
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.privacy import ROOT, make_private
from jiuwen_bus.types import USER
from jiuwen_leader import steering
from jiuwen_leader.single_agent import AGENT
from jiuwen_team.chat.state import CHATS, Mode, load_state
from jiuwen_team.config.paths import connected, inspected, is_led
from jiuwen_team.runs.job import Job
from jiuwen_team.swarm import Swarm, SwarmReply
from jiuwen_team.team import Team
from jiuwen_team.views.result import Result
from jiuwen_team.views.text import how_to_decide, progress_line, summary_line
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.models.messages import fix_surrogates
from jiuwen_teammate.prompts import sections
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import FileRefused, member_dir, name_fault

logger = logging.getLogger("jiuwen_team")


class Surface(Protocol):
    """Where a conversation takes place."""

    async def say(self, text: str, files: Sequence[Path] = ()) -> None:
        """Deliver a reply, in Markdown."""

    async def show(self, job: Job) -> None:
        """Show a job's progress. This is cancelled when the job has its answer."""


class Conversation:
    """`options` are those of `Team`. With no `team`, the conversation has one of its own."""

    def __init__(
        self, thread: str, surface: Surface, *, team: str | None = None, attended: bool = True, **options: Any
    ) -> None:
        self.surface, self._named_team, self._attended, self._options = surface, team, attended, options
        self.root = Path(options.get("root", ROOT)).absolute()
        self.state = load_state(self.root, thread)
        self.jobs: dict[Mode, Job] = {}
        self.failed = False
        self.shown: set[str] = set()  # the requests that /status has listed
        self._work: dict[asyncio.Task[None], Mode] = {}
        self._turns: dict[Mode, asyncio.Lock] = {}
        self._held: set[asyncio.Task[None]] = set()  # messages for a round that is still starting
        self._asking, self._moved = asyncio.Event(), asyncio.Event()

    async def handle(self, text: str) -> None:
        """Take one message. Commands are answered at once; other work goes on in the background."""
        from jiuwen_team.chat.commands import parse_command

        text = fix_surrogates(text)
        try:
            if command := parse_command(text):
                if reply := await command(self):
                    await self.surface.say(reply)
            elif text.strip():
                await self.take(text.strip())
        except (TeamError, OSError) as error:
            await self.surface.say(in_chat_words(str(error)))

    async def take(self, text: str) -> None:
        """A message for the present mode. While a team's round runs, it steers that round."""
        if self.state.mode != "team":
            self.begin(self.state.mode, text)
        elif self._starting("team"):  # reading the sources may take minutes
            self._held.add(task := asyncio.create_task(self._steer(text)))
            task.add_done_callback(self._held.remove)
        else:
            await self._steer(text)

    async def is_led_elsewhere(self) -> bool:
        team = self.team()
        if (team.folder / DATABASE).exists() or team.bus:
            with suppress(UsageError):  # there is no such team on the bus either
                async with inspected(team.folder, team.bus) as bus:
                    return await is_led(bus, team.folder)
        return False

    def board_of(self, job: Job | None) -> AbstractAsyncContextManager[LiveBoard]:
        """The live board of a job; with none, that of the team, wherever it is led."""
        return nullcontext(job.bus) if job else connected((team := self.team()).folder, team.bus)

    async def _steer(self, text: str) -> None:
        await self._started("team")
        job = self._open_job("team")
        if not job and ("team" in self._work.values() or not await self.is_led_elsewhere()):
            return self.begin("team", text)
        try:
            async with self.board_of(job) as bus:
                reply = await steering.send(bus, text, shown=self.shown)
        except TeamError as error:
            reply = in_chat_words(str(error))
        return await self.surface.say(reply)

    async def running(self, mode: Mode) -> Job | None:
        """The job whose round is open. One that is still starting is waited for, briefly."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._started(mode), 1)
        return self._open_job(mode)

    def busy(self, mode: Mode) -> bool:
        """Whether a message in that mode has no answer yet."""
        return bool(self._starting(mode) or self._open_job(mode) or list(self._work.values()).count(mode) > 1)

    def _open_job(self, mode: Mode) -> Job | None:
        job = self.jobs.get(mode)
        return job if job and not job.done and job.board.current.open else None

    def _starting(self, mode: Mode) -> bool:
        return mode in self._work.values() and mode not in self.jobs

    async def _started(self, mode: Mode) -> None:
        while self._starting(mode):
            await self._moved.wait()

    def _move(self) -> None:
        self._moved.set()
        self._moved.clear()

    def begin(self, mode: Mode, goal: str | None, **order: Any) -> None:
        """Work on a message once the mode's earlier ones are answered. With no goal, resume."""
        if mode == "swarm":
            self.in_swarm(lambda swarm, thread: swarm.reply(goal or "", thread), goal or "")
        else:
            self._start(mode, goal or "", lambda: self._run_job(mode, goal, order))

    def redo(self, task: str, feedback: str) -> None:
        """Lead the team again, for a task of its last round. The same order, sent twice, is carried out once."""
        if self.busy("team"):
            raise UsageError("The team is starting work already. Ask again once it runs.")
        self.begin("team", None, redo=(task, feedback))

    def in_swarm(self, act: Callable[[Swarm, str], Awaitable[SwarmReply]], message: str = "") -> None:
        async def work() -> None:
            reply = await act(self.swarm(), self.state.swarm_thread)
            hint = f"\n\n{reply.reason}\n{in_chat_words(how_to_decide(reply.request))}" if reply.request else ""
            await self.surface.say(f"{reply.agent or 'swarm'}: {reply.text}{hint}")

        self._start("swarm", message, work)

    def recover(self) -> None:
        """After a restart: finish the work whose answers the user has not had."""
        owed, queued = self.state.owed, self.state.queued
        self.change(queued=[])
        for mode, message in owed.items():
            if message or mode != "swarm":
                self.begin(mode, message or None, owed=True)
            else:  # an approval, whose turn goes on with the next message
                self.settle(mode)
        for mode, message in queued:
            self.begin(mode, message)

    async def settled(self) -> None:
        """Wait until all is answered, or the user is asked something."""
        self._asking.clear()
        waiting = any(job.board.requests for job in self.jobs.values())
        if self._work and not waiting:
            await first_of(asyncio.wait(list(self._work)), self._asking.wait())

    async def cancel(self, mode: Mode | None = None) -> bool:
        """Pause the work of one mode, or all. Returns whether there was any."""
        tasks = [task for task, its_mode in self._work.items() if mode in (None, its_mode)]
        tasks += self._held if mode in (None, "team") else ()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        return bool(tasks)

    def team(self, mode: Mode = "team") -> Team:
        """The single agent keeps its rounds and files like a team, in the conversation's own folder."""
        options = {**self._options, "sources": [*self._options.get("sources", ()), *self.state.sources]}
        if mode != "agent":
            return Team(self._named_team or self.state.own_team, **options)
        options |= {"root": self.state.folder(self.root), "bus": "embedded", "temporary": False}
        return Team(f"agent-{self.state.generation}", **options)

    def swarm(self) -> Swarm:
        shared = {key: value for key, value in self._options.items() if key in ("model", "bus", "config", "limits")}
        return Swarm(name=self._named_team or self.state.own_team, root=self.root, **shared)

    def add_source(self, name: str, data: bytes) -> Path:
        """Keep a file that the user sent, for the next message to draw on."""
        name = name.replace("\\", "/").rpartition("/")[2].lstrip(".")
        if fault := name_fault(name):
            raise UsageError(f"That file's name cannot be used: {fault}.")
        make_private(self.root / CHATS)
        (folder := self.state.folder(self.root) / f"sent-{self.state.generation}" / "uploads").mkdir(
            parents=True, exist_ok=True
        )
        (folder / name).write_bytes(data)
        self.change(sources=[str(folder)])
        return folder / name

    def change(self, **values: Any) -> None:
        self.state = self.state.model_copy(update=values)
        self.state.save(self.root)

    def _start(self, mode: Mode, message: str, work: Callable[[], Awaitable[None]]) -> None:
        async def in_turn() -> None:
            async with self._turns.setdefault(mode, asyncio.Lock()):
                try:
                    queued, team = list(self.state.queued), self._named_team or self.state.own_team
                    with suppress(ValueError):
                        queued.remove((mode, message))
                    self.change(owed={**self.state.owed, mode: message}, queued=queued, team=team)
                    await work()
                except Exception as error:  # the user must not be left waiting, nor the fault met again at each start
                    self.failed, known = True, isinstance(error, TeamError | OSError)
                    if not known:
                        logger.exception("The conversation %s met a fault: %r", self.state.thread, error)
                    await self.surface.say(in_chat_words(str(error)) if known else f"That failed: {error!r}")
                self.settle(mode)

        def ended(task: asyncio.Task[None]) -> None:
            del self._work[task]
            self._move()

        if message:
            self.change(queued=[*self.state.queued, (mode, message)])
        self._work[task := asyncio.create_task(in_turn())] = mode
        task.add_done_callback(ended)

    def settle(self, mode: Mode) -> None:
        if mode in self.state.owed:
            self.change(owed={other: text for other, text in self.state.owed.items() if other != mode})

    async def _run_job(self, mode: Mode, goal: str | None, order: dict[str, Any]) -> None:
        team = self.team(mode)
        if order.pop("owed", False) and (last := await team.status()) and last.goal == goal:
            goal = None
        background, was_private = await self._agent_knows() if mode == "team" and goal else ("", False)
        order["private"] = self._note_privacy(team) or was_private
        async with team.start(
            goal, solo=mode == "agent", attended=self._attended, background=background, **order
        ) as job:
            self.jobs[mode] = job
            self._move()
            try:
                if job.board.current.open:
                    await first_of(self._relay(job), self._show(job))
                result = await job.answer()
                await self.surface.say(_reply(result, mode), result.files)
                self.settle(mode)
                await job.result()
            finally:
                del self.jobs[mode]

    async def _show(self, job: Job) -> None:
        await self.surface.show(job)
        await asyncio.Event().wait()

    async def _relay(self, job: Job) -> None:
        """Pass on what is meant for the user, up to the round's end."""
        for asked in (waiting := job.board.current.unanswered(USER)):
            await self._ask(asked)
        async for event in job.events():
            if isinstance(event, ev.RoundEnded) and not job.board.current.open:
                return
            if isinstance(event, ev.QuestionAsked) and event.to == USER and event not in waiting:
                await self._ask(event)
            elif isinstance(event, ev.MessageSent) and USER in event.to:
                await self.surface.say(event.text)

    async def _ask(self, asked: ev.QuestionAsked) -> None:
        await self.surface.say(in_chat_words(progress_line(asked) or ""))
        self._asking.set()

    def _note_privacy(self, team: Team) -> bool:
        """Whether the conversation keeps off the web. That lasts when it is opened again with other options."""
        has_sources = bool(self._options.get("sources")) and not team.equipment.settings.web.enabled
        private = self.state.private or has_sources if team.web is None else not team.web
        if private != self.state.private:
            self.change(private=private)
        return private

    async def _agent_knows(self) -> tuple[str, bool]:
        """What the single agent has heard and kept, for a team to read; and whether that must stay off the web."""
        if not ((folder := self.team("agent").folder) / DATABASE).exists():
            return "", False
        async with inspected(folder) as bus:
            files, round, notes = Files(bus), bus.board.round, []
            for version in files.below(f"{member_dir(AGENT)}/memory"):
                with suppress(FileRefused):
                    notes.append(await files.text(version))
            said = [(past.goal, past.answer) for past in bus.board.past[-5:]] + (
                [(round.goal, round.answer)] if round else []
            )
        talk = "\n".join(f"User: {goal[:1000]}\nAssistant: {answer[:1000]}" for goal, answer in said)
        known = sections(("The assistant's memory", "\n".join(notes)[-6000:]), ("The conversation so far", talk))
        return known, not bus.board.setup.web or bool(bus.board.sources and not bus.board.setup.web_setting)


def in_chat_words(text: str) -> str:
    """The core's messages name the command line's commands."""
    text = re.sub(r"Answer with `send r-\w+ TEXT`\.", "Your next message is the answer.", text)
    text = re.sub(r" Start one with `run( GOAL)?`\.", "", text).replace(", or use another --team", "")
    text = re.sub(r"resume with a higher (--[a-z-]+)", r"raise it: /resume \1 N", text)
    return re.sub(r"`((?:resume|stop|approve|deny|redo)(?: r-\w+)?)`", r"/\1", text)


def _reply(result: Result, mode: Mode) -> str:
    if mode == "agent" and result.status == "done":
        return result.answer
    return sections(result.answer, in_chat_words(f"{summary_line(result)} {result.reason}".strip()))
