"""A round in progress, as a program sees it."""

import asyncio
from collections.abc import AsyncIterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Event, QuestionAsked
from jiuwen_leader import steering
from jiuwen_leader.requests import Decision
from jiuwen_team.runs.request import RunRequest
from jiuwen_team.runs.runner import Leading
from jiuwen_team.views.result import Result

if TYPE_CHECKING:
    from jiuwen_team.team import Team


class Job:
    """Entering starts the round. Leaving waits for its end; leaving by an exception pauses it for `resume`."""

    bus: LiveBoard

    def __init__(self, team: "Team", order: RunRequest) -> None:
        self.team = team
        self._leading = Leading(team, order, self._opened, self._note_start, self._note_answer)
        self._events: list[Event] = []
        self._news = asyncio.Event()
        self._started = False
        self._answer: Result | None = None

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._leading.run())
        self._task.add_done_callback(lambda _: self._tell())
        try:
            while not self._started and not self._task.done():
                await self._news.wait()
        except BaseException:
            await self._pause()
            raise
        if not self._started:
            self._task.result()
        return self

    async def __aexit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        try:
            if error is None:
                await self.result()
        finally:
            await self._pause()

    @property
    def board(self) -> Board:
        return self.bus.board

    @property
    def done(self) -> bool:
        return self._task.done()

    async def events(self) -> AsyncIterator[Event]:
        """Every event that the board has accepted since the job began, until it ends."""
        seen = 0
        while seen < len(self._events) or not self._task.done():
            if seen == len(self._events):
                await self._news.wait()
            else:
                seen += 1
                if isinstance(event := self._events[seen - 1], QuestionAsked):
                    self.team.shown.add(event.request)
                yield event

    async def answer(self) -> Result:
        """The result as soon as it is delivered. The team's memory is extracted after that."""
        while not self._answer and not self._task.done():
            await self._news.wait()
        return self._answer or self._task.result()

    async def result(self) -> Result:
        return await asyncio.shield(self._task)

    async def send(self, text: str, *, request: str | None = None) -> str:
        """A correction for the leader, or for `@member`; or the answer to the leader's question."""
        return await steering.send(self._live(), text, request, self.team.shown)

    async def approve(
        self,
        text: str = "",
        task: str | None = None,
        arguments: dict[str, Any] | None = None,
        *,
        request: str | None = None,
    ) -> str:
        """Allow what waits. `request` is that of its event, and makes sure that nothing else is allowed."""
        return await steering.decide(self._live(), Decision(True, text, request, task, arguments, self.team.shown))

    async def deny(self, text: str = "", task: str | None = None, *, request: str | None = None) -> str:
        return await steering.decide(self._live(), Decision(False, text, request, task, shown=self.team.shown))

    async def stop(self) -> str:
        return await steering.stop(self._live())

    async def redo(self, task: str, feedback: str = "") -> str:
        return await steering.redo(self._live(), task, feedback)

    def _live(self) -> LiveBoard:
        if self._task.done():
            raise UsageError("The job has ended.")
        return self.bus

    async def _pause(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    def _opened(self, bus: LiveBoard) -> None:
        self.bus = bus
        bus.listen(self._note_event)

    def _note_event(self, event: Event) -> None:
        self._events.append(event)
        self._tell()

    def _note_start(self) -> None:
        self._started = True
        self._tell()

    def _note_answer(self, result: Result) -> None:
        self._answer = result
        self._tell()

    def _tell(self) -> None:
        self._news.set()
        self._news.clear()
