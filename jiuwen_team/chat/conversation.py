"""A conversation with one agent, a team or a swarm. It knows nothing of terminals, pages or chat platforms."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from jiuwen_team import Job, Result, SwarmReply
from jiuwen_team.basics import (
    Language,
    Phrase,
    TeamError,
    UsageError,
    Voice,
    first_of,
    is_chinese,
    language_of,
    make_private,
    phrase,
)
from jiuwen_team.chat.queue import WorkQueue
from jiuwen_team.chat.state import CHATS, ChatState, ChatStore, Mode
from jiuwen_team.client import Decision, RunRequest, TeamClient, Teams, ThreadClient, request_owner
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.config.paths import check_file_name
from jiuwen_team.views.text import how_to_decide, request_line, summary_line

logger = logging.getLogger("jiuwen_team")

# Who wrote the message that is being handled. Work that it starts in the background inherits this.
SENDER: ContextVar[str | None] = ContextVar("sender", default=None)
_WORDS_OF_A_SENTENCE = 3  # fewer, such as "ok" or an order's number, say nothing of the user's language


class Surface(Protocol):
    """Where a conversation takes place."""

    async def say(self, text: str, files: Sequence[Path] = ()) -> None:
        """Deliver a reply, in Markdown."""

    async def show(self, job: Job, voice: Voice) -> None:
        """Show a job's progress. This is cancelled when the job has its answer."""


class Conversation:
    """Routes each message to whoever answers in the present mode. With no `team`, it has one of its own."""

    def __init__(
        self, thread: str, surface: Surface, teams: Teams, actor: str, *, team: str | None = None, attended: bool = True
    ) -> None:
        self.surface, self._teams, self._named_team, self._attended = surface, teams, team, attended
        self._actor = actor  # of what no message asks for
        self.root = teams.options.root
        self.store = ChatStore(self.root, thread)
        self.queue = WorkQueue(self.store, self._notify)
        self.chosen_language: Language | None = None  # without one, that of the user's messages is used
        self.jobs: dict[Mode, Job] = {}  # those whose round has started
        self.failed = False
        self.seen: set[str] = set()  # the requests that /status has listed
        self._followed: set[Job] = set()
        self._held: set[asyncio.Task[None]] = set()  # messages for a round that is still starting
        self._asking, self._changed = asyncio.Event(), asyncio.Event()

    @property
    def state(self) -> ChatState:
        return self.store.state

    @property
    def voice(self) -> Voice:
        return Voice(self.chosen_language or self.state.language, "chat")

    @property
    def team_name(self) -> str:
        return self._named_team or self.state.own_team

    @property
    def options(self) -> TeamOptions:
        return self._teams.options

    @property
    def subject(self) -> Mode:
        """The mode that a command means: a team that is at work, or one that was while the single agent is idle."""
        mode = self.state.mode
        if self.is_busy("team") or (mode == "agent" and not self.is_busy(mode) and self.client().is_here):
            return "team"
        return mode

    # Clients

    def client(self, mode: Mode = "team") -> TeamClient:
        """Return the team's client. The single agent keeps its rounds like a team, in the conversation's folder."""
        name, options = self.team_name, self.options
        options = replace(options, sources=[*options.sources, *self.state.sources])
        if mode == "agent":
            name = f"agent-{self.state.generation}"
            options = replace(options, root=self.state.folder(self.root), bus="embedded", temporary=False)
        return self._teams.client(name, SENDER.get() or self._actor, options)

    def thread(self) -> ThreadClient:
        return self.client().thread(self.state.swarm_thread)

    # Messages

    async def say(self, what: object) -> None:
        """Word a phrase or an error, and deliver it."""
        await self.surface.say(self.voice.say(what))

    def set_mode(self, mode: Mode) -> None:
        if mode == "swarm":
            self.thread().check()
        self.store.change(mode=mode)

    def note_language(self, message: str) -> None:
        tells = is_chinese(message) or len(message.split()) >= _WORDS_OF_A_SENTENCE
        if tells and (language := language_of(message)) != self.state.language:
            self.store.change(language=language)

    async def take(self, message: str) -> None:
        """Take a message for the present mode. While a team's round runs, it steers that round."""
        self.note_language(message)
        if self.state.mode != "team":
            self.begin(self.state.mode, message)
        elif self._is_starting("team"):  # reading the sources may take minutes
            self._held.add(task := asyncio.create_task(self._steer(message)))
            task.add_done_callback(self._held.remove)
        else:
            await self._steer(message)

    async def _steer(self, message: str) -> None:
        while self._is_starting("team"):
            await self._changed.wait()
        try:
            if self._is_running("team") or (not self.queue.count("team") and await self.client().is_led()):
                await self.say(await self.client().send(message, seen=self.seen))
            else:
                self.begin("team", message)
        except TeamError as error:
            await self.say(error)

    async def decide(self, decision: Decision) -> Phrase | None:
        """Pass a decision to whoever waits for it: the team, the single agent or the swarm, which replies later."""
        owner = await request_owner(decision, [self.client("team"), self.client("agent"), self.thread()])
        if isinstance(owner, TeamClient):
            return await owner.answer(decision)
        pinned = await owner.pin(decision)
        self._in_thread("", lambda thread: thread.answer(pinned))
        return None

    def add_source(self, name: str, data: bytes) -> Path:
        """Keep a file that the user sent, for the next message to draw on."""
        check_file_name(name := name.replace("\\", "/").rpartition("/")[2].lstrip("."))
        make_private(self.root / CHATS)
        folder = self.state.folder(self.root) / f"sent-{self.state.generation}" / "uploads"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        self.store.change(sources=[str(folder)])
        return folder / name

    # Work in the background

    def begin(self, mode: Mode, message: str, *, had_begun: bool = False) -> None:
        """Work on a message once the mode's earlier ones are answered. With no message, resume."""
        if mode == "swarm":
            self._in_thread(message, lambda thread: thread.reply(message))
        else:
            self._enqueue(mode, message, lambda: self._lead(mode, message, had_begun))

    async def submit(self, request: RunRequest) -> Phrase | None:
        """Resume or redo. Return what the leader elsewhere will do, or None if the answer will come here."""
        if self.is_busy("team") and not self._is_running("team"):
            raise UsageError("round.starting")
        client = self.client()
        try:
            outcome = await client.submit(replace(request, attended=self._attended, private=self._note_privacy(client)))
        except TeamError as error:
            self.failed |= error.code not in ("round.none_unfinished", "round.running")  # nothing was left to do
            raise
        if isinstance(outcome, Phrase):
            return outcome
        self.follow(outcome)
        return None

    def follow(self, job: Job) -> None:
        """Show the progress of a job of the team here, and deliver its answer."""
        self._followed.add(job)
        job.launch().add_done_callback(lambda _: self._followed.discard(job))
        self._enqueue("team", "", lambda: self._see_through(job, "team"))

    def recover(self) -> None:
        """After a restart, finish the work whose answers the user has not had."""
        for mode, message, had_begun in self.queue.unfinished():
            if message or mode != "swarm":
                self.begin(mode, message, had_begun=had_begun)
            else:  # an approval, whose turn goes on with the next message
                self.queue.settle(mode)

    def is_busy(self, mode: Mode) -> bool:
        """Return whether a message in that mode has no answer yet."""
        return self._is_starting(mode) or self._is_running(mode) or self.queue.count(mode) > 1

    async def settled(self) -> None:
        """Wait until all is answered, or the user is asked something."""
        self._asking.clear()
        if self.queue.tasks and not any(job.status().requests for job in self.jobs.values()):
            await first_of(asyncio.wait(list(self.queue.tasks)), self._asking.wait())

    async def cancel(self, mode: Mode | None = None) -> None:
        """Pause the work of one mode, or of all."""
        tasks = [task for task, its_mode in self.queue.tasks.items() if mode in (None, its_mode)]
        jobs = list(self._followed) if mode in (None, "team") else []
        tasks += self._held if mode in (None, "team") else ()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(job.pause() for job in jobs))

    def _is_running(self, mode: Mode) -> bool:
        return mode in self.jobs and self.jobs[mode].running

    def _is_starting(self, mode: Mode) -> bool:
        return bool(self.queue.count(mode)) and mode not in self.jobs

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _enqueue(self, mode: Mode, message: str, work: Callable[[], Awaitable[None]]) -> None:
        async def reporting_errors() -> None:
            """Report any error, so that the user is not left waiting and a restart does not meet it again."""
            try:
                self.queue.take_up(mode, message, self.team_name)
                await work()
            except (TeamError, OSError) as error:
                self.failed = True
                await self.say(error)
            except Exception as error:
                self.failed = True
                logger.exception(phrase("chat.fault_logged", thread=self.state.thread, fault=repr(error)))
                await self.say(phrase("chat.fault", fault=repr(error)))

        self.queue.add(mode, message, reporting_errors)

    def _in_thread(self, message: str, act: Callable[[ThreadClient], Awaitable[SwarmReply]]) -> None:
        async def work() -> None:
            reply = await act(self.thread())
            text = f"{reply.agent or 'swarm'}: {reply.text}"
            if reply.request:
                text += f"\n\n{reply.reason}\n{self.voice.say(how_to_decide(reply.request))}"
            await self.surface.say(text)

        self._enqueue("swarm", message, work)

    async def _lead(self, mode: Mode, message: str, had_begun: bool) -> None:
        client, goal = self.client(mode), message or None
        if had_begun and (last := await client.latest()) and last.goal == goal:
            goal = None
        background, was_private = "", False
        if mode == "team" and goal and (agent := self.client("agent")).is_here:
            background, was_private = await agent.memory.for_team()
        private = self._note_privacy(client) or was_private
        request = RunRequest(
            goal, solo=mode == "agent", attended=self._attended, background=background, private=private
        )
        outcome = await client.submit(request)
        await (self.say(outcome) if isinstance(outcome, Phrase) else self._see_through(outcome, mode))

    async def _see_through(self, job: Job, mode: Mode) -> None:
        async with job:
            self.jobs[mode] = job
            self._notify()
            try:
                if job.running:
                    await first_of(self._relay(job), self._show(job))
                result = await job.answer()
                await self.surface.say(self._reply(result, mode), result.files)
                self.queue.settle(mode)
                await job.result()
            finally:
                del self.jobs[mode]

    async def _show(self, job: Job) -> None:
        await self.surface.show(job, self.voice)
        await asyncio.Event().wait()

    async def _relay(self, job: Job) -> None:
        """Pass on what is meant for the user, up to the round's end."""
        async for event in job.events_for_user():
            if event.kind == "asked":
                await self.say(request_line(event))
                self._asking.set()
            elif event.kind == "sent":
                await self.surface.say(event.text)

    def _reply(self, result: Result, mode: Mode) -> str:
        if mode == "agent" and result.status == "done":
            return result.answer
        summary = self.voice.join(self.voice.say(summary_line(result)), self.voice.say(result.cause or ""))
        return f"{result.answer}\n\n{summary}".strip()

    def _note_privacy(self, client: TeamClient) -> bool:
        """Return whether the conversation keeps off the web. That lasts when it is opened again with other options."""
        options = client.options
        has_sources = bool(self.options.sources) and not options.settings.web.enabled
        private = self.state.private or has_sources if options.web is None else not options.web
        if private != self.state.private:
            self.store.change(private=private)
        return private
