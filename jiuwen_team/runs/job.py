"""A round in progress, as a program or a front end sees it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from types import TracebackType
from typing import Any, Self

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Event, QuestionAsked, RoundEnded
from jiuwen_bus.types import USER
from jiuwen_leader import steering
from jiuwen_leader.requests import Decision
from jiuwen_team.runs.runner import Run, run_round
from jiuwen_team.views.models import RoundView, round_view
from jiuwen_team.views.result import Result
from jiuwen_team.views.streaming import TextStreams
from jiuwen_team.views.text import is_for_user


class Job:
    """A round that this process leads.

    Entering it starts the round. Leaving waits for its end; leaving by an exception pauses it for `resume`.
    """

    def __init__(self, run: Run, seen: set[str] | None = None) -> None:
        self._run = run
        self._seen = set() if seen is None else seen  # the requests that the program has had from `events`
        self._task: asyncio.Task[Result] | None = None

    async def __aenter__(self) -> Self:
        task = self.launch()
        try:
            await self._until(lambda: self._run.started)
        except BaseException:
            await self.pause()
            raise
        if not self._run.started:
            task.result()
        return self

    async def __aexit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        try:
            if error is None:
                await self.result()
        finally:
            await self.pause()

    def launch(self, after: "Job | None" = None) -> asyncio.Task[Result]:
        """Set the work going without waiting for it, if it is not going yet. It begins once `after` has ended."""

        async def work() -> Result:
            if after:
                await asyncio.wait([after.launch()])
            return await run_round(self._run)

        if not self._task:
            self._task = asyncio.create_task(work())
            self._task.add_done_callback(lambda _: self._run.notify())
        return self._task

    @property
    def started(self) -> bool:
        """Whether the sources are read and the round is under way, or was."""
        return self._run.started

    @property
    def done(self) -> bool:
        """Whether the job has ended: with a result, an error or a pause."""
        return bool(self._task and self._task.done())

    @property
    def running(self) -> bool:
        """Whether the round has started, and has no answer yet."""
        return self.started and not self.done and self.board.current.open

    @property
    def has_work(self) -> bool:
        """Whether any task is ready or under way. If none is, it is the leader's turn."""
        return bool(self.board.current.active)

    @property
    def board(self) -> Board:
        """The state of the team, which changes as events come. It is for reading only."""
        return self._run.live.board

    @property
    def live(self) -> LiveBoard:
        """The board together with its log, for as long as the job has not ended."""
        if self.done:
            raise UsageError("round.job_ended")
        return self._run.live

    def status(self) -> RoundView:
        """Return the round as it stands now."""
        return round_view(self.board, self._run.team.folder, None if self.done else "alive")

    async def events(self) -> AsyncIterator[Event]:
        """Yield every event that the board has accepted since the job began, until it ends."""
        events, count = self._run.events, 0
        while count < len(events) or not self.done:
            if count == len(events):
                await self._run.changed.wait()
                continue
            event, count = events[count], count + 1
            if isinstance(event, QuestionAsked):
                self._seen.add(event.request)
            yield event

    async def events_for_user(self) -> AsyncIterator[Event]:
        """Yield the requests that wait for the user, and then new requests and messages, until the round ends."""
        for asked in (waiting := self.board.requests):
            yield asked
        async for event in self.events():
            if isinstance(event, RoundEnded) and not self.board.current.open:
                return
            if is_for_user(event) and event not in waiting:
                yield event

    async def next_request(self) -> QuestionAsked:
        """Wait until something waits for the user, and return the oldest such request."""
        await self._run.live.until(lambda: self.board.requests)
        return self.board.requests[0]

    async def until_settled(self, request: QuestionAsked) -> None:
        """Wait until a request no longer waits, whoever has answered it."""
        await self._run.live.until(lambda: request not in self.board.current.unanswered(USER))

    async def drafts(self, on_change: Callable[[], None] = lambda: None) -> TextStreams:
        """Return the replies that the agents are writing. They grow from now on."""
        streams = TextStreams(on_change)
        await self._run.live.log.hear(streams.hear)
        return streams

    async def answer(self) -> Result:
        """Return the result as soon as it is delivered. The team's memory is extracted after that."""
        await self._until(lambda: self._run.answer)
        return self._run.answer or self.launch().result()

    async def result(self) -> Result:
        """Return the result once the team's memory is written too."""
        return await asyncio.shield(self.launch())

    async def send(self, text: str, *, request: str | None = None) -> str:
        """Send a correction to the leader or to `@member`, or answer the leader's question."""
        return str(await steering.send(self.live, self._run.actor, text, request, self._seen))

    async def approve(
        self,
        text: str = "",
        task: str | None = None,
        arguments: dict[str, Any] | None = None,
        *,
        request: str | None = None,
    ) -> str:
        """Allow what waits. `request` is that of its event, and makes sure that nothing else is allowed."""
        return await self._decide(Decision(True, text, request, task, arguments, self._seen))

    async def deny(self, text: str = "", task: str | None = None, *, request: str | None = None) -> str:
        """Refuse what waits, and say why."""
        return await self._decide(Decision(False, text, request, task, seen=self._seen))

    async def stop(self) -> str:
        """Give the round up, and keep what it has done."""
        return str(await steering.stop(self.live, self._run.actor))

    async def redo(self, task: str, feedback: str = "") -> str:
        """Have a finished task of this round done again, and then what depends on it."""
        return str(await steering.redo(self.live, self._run.actor, task, feedback))

    async def pause(self) -> None:
        """Stop working, and keep the round for `resume`."""
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _decide(self, decision: Decision) -> str:
        return str(await steering.answer(self.live, self._run.actor, decision))

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition() and not self.done:
            await self._run.changed.wait()
