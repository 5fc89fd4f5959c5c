"""A live board: follows the log, and tells a writer whether its event was accepted."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from functools import cache

from pydantic import TypeAdapter, ValidationError

from jiuwen_bus.board.board import Board
from jiuwen_bus.events import Event, HistoryPruned, decode, encode
from jiuwen_bus.format import unreadable
from jiuwen_bus.log.log import Log
from jiuwen_bus.log.records import BOARD, Record
from jiuwen_bus.types import Fence

SNAPSHOT = "snapshot.3"  # only a cache: a release whose Board differs uses the next number, and folds afresh
_SNAPSHOT_BYTES = 32 * 1024


class ClaimLost(BaseException):
    """The claim or the lead that some work relied on has passed to another process. No handler may swallow this."""


@cache
def _boards() -> TypeAdapter[Board]:
    return TypeAdapter(Board)


def read_event(record: Record) -> Event:
    try:
        return decode(record.data)
    except ValidationError as error:
        raise unreadable(error, record.position) from error


async def latest_snapshot(log: Log, topic: str) -> tuple[Board, int]:
    """Return the latest snapshot and its size in bytes, or an empty board if none can be read."""
    if snapshot := await log.last(f"{SNAPSHOT}.{topic}"):
        with suppress(ValidationError):
            return _boards().validate_json(snapshot.data), len(snapshot.data)
    return Board(), 0


class LiveBoard:
    def __init__(self, log: Log, topic: str) -> None:
        self.log, self.topic = log, topic
        self.board = Board()
        self.posted: dict[str, Event] = {}  # on their way, and not yet folded
        self._listeners: list[Callable[[Event], None]] = []
        self._waiters: list[tuple[Callable[[], object], asyncio.Future[None]]] = []
        self._outcomes: dict[str, bool] = {}
        self._failure: Exception | None = None
        self._snapshot_bytes = self._folded_bytes = 0

    @classmethod
    @asynccontextmanager
    async def open(cls, log: Log) -> AsyncIterator["LiveBoard"]:
        """Follow the team's board, and close the log in the end."""
        try:
            async with cls.following(log, BOARD) as live:
                yield live
        finally:
            await log.close()

    @classmethod
    @asynccontextmanager
    async def following(cls, log: Log, topic: str) -> AsyncIterator["LiveBoard"]:
        """Fold a topic up to the present, and keep following it."""
        live = cls(log, topic)
        live.board, live._snapshot_bytes = await latest_snapshot(log, topic)
        log.blobs.note_prune(live.board.version("pruned"))
        follower = asyncio.create_task(live._follow())
        try:
            await live.catch_up()
            yield live
        finally:
            follower.cancel()
            await asyncio.wait([follower])

    async def catch_up(self) -> None:
        await self._reach(await self.log.end(self.topic))

    def post(self, event: Event) -> None:
        """Append an event that relies on nothing, without waiting."""
        self.posted[event.id] = event
        self.log.post(self.topic, encode(event))

    async def commit(self, event: Event) -> bool:
        """Append an event, and say whether it, or an earlier one with its id, was accepted."""
        self._outcomes[event.id] = False
        try:
            await self._reach(await self.log.append(self.topic, encode(event)))
            return self._outcomes.get(event.id, False) or event.id in self.board.seen
        finally:
            self._outcomes.pop(event.id, None)

    async def transact(self, decision: Callable[[], Event | None]) -> Event | None:
        """Commit what `decision` makes of the board. If the board moved first, decide again."""
        while (event := decision()) and not await self.commit(event):
            pass
        return event

    def require(self, fence: Fence) -> None:
        if not self.board.is_current(fence):
            raise ClaimLost

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait until the board has made the condition true."""
        while not condition():
            if self._failure:
                raise self._failure
            waiter = (condition, asyncio.get_running_loop().create_future())
            self._waiters.append(waiter)
            try:
                await waiter[1]
            finally:
                self._waiters.remove(waiter)

    def listen(self, listener: Callable[[Event], None]) -> None:
        """Call the listener after each accepted event."""
        self._listeners.append(listener)

    def stop_listening(self, listener: Callable[[Event], None]) -> None:
        self._listeners.remove(listener)

    @contextmanager
    def listening(self, listener: Callable[[Event], None]) -> Iterator[None]:
        self.listen(listener)
        try:
            yield
        finally:
            self.stop_listening(listener)

    def snapshot(self) -> None:
        """Store the board if loading it would be less work than folding. So snapshots never outgrow the events."""
        if self._folded_bytes > max(_SNAPSHOT_BYTES, self._snapshot_bytes // 4):
            data = _boards().dump_json(self.board)
            self.log.post(f"{SNAPSHOT}.{self.topic}", data)
            self._snapshot_bytes, self._folded_bytes = len(data), 0

    async def _reach(self, position: int) -> None:
        if self.board.position < position:
            await self.until(lambda: self.board.position >= position)

    async def _follow(self) -> None:
        try:
            async with aclosing(self.log.follow(self.topic, self.board.position)) as batches:
                async for batch in batches:
                    for record in batch:
                        self._fold(record)
                    self._wake()
        except Exception as error:
            self._failure = error
            self._wake()

    def _fold(self, record: Record) -> None:
        event = read_event(record)
        self._folded_bytes += len(record.data)
        self.posted.pop(event.id, None)
        if self.board.apply(event, record.position):
            if isinstance(event, HistoryPruned):
                self.log.blobs.note_prune(record.position)
            if event.id in self._outcomes:
                self._outcomes[event.id] = True
            for listener in self._listeners:
                listener(event)

    def _wake(self) -> None:
        for condition, future in self._waiters:
            if not future.done() and (self._failure or condition()):
                future.set_result(None)
