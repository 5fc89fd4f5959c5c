"""The interface that both implementations of a team's log offer."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Literal, NamedTuple

from jiuwen_bus.events import new_id
from jiuwen_bus.log.blobs import Blobs
from jiuwen_bus.log.records import POINTER, RECORD_BYTES, Drops, Record

Liveness = Literal["alive", "gone", "silent"]


class Pending(NamedTuple):
    topic: str
    data: bytes
    stored: asyncio.Future[int] | None


class Log(ABC):
    """One sequence of records, numbered from 1, each on a topic.

    A record may be stored twice. A record on a `board` topic is stored after all that this process posted before
    it on other topics, so an event never names a blob that is missing.
    """

    reconnects = False  # a living process may be `gone` for a moment

    def __init__(self, team_id: str) -> None:
        self.team_id = team_id
        self.process = new_id()
        self._queue: list[Pending] = []
        self._listeners: list[Callable[[bytes], None]] = []
        self.blobs = Blobs(self)
        self._failure: BaseException | None = None

    @abstractmethod
    def _write_soon(self) -> None:
        """Schedule the queue to be stored. All that is waiting by then is stored together."""

    @abstractmethod
    async def flush(self) -> None:
        """Return once all that was posted is stored."""

    @abstractmethod
    def _follow(self, topic: str, after: int) -> AsyncGenerator[list[Record]]: ...

    @abstractmethod
    async def last_raw(self, topic: str) -> Record | None:
        """Return a topic's last record as it is stored, which may be a pointer to a blob."""

    @abstractmethod
    async def _at(self, position: int) -> Record: ...

    @abstractmethod
    def signal(self, data: bytes) -> None:
        """Tell whoever listens now. Nothing is stored."""

    async def hear(self, listener: Callable[[bytes], None]) -> None:
        """Call the listener with each signal from now on."""
        self._listeners.append(listener)

    def stop_hearing(self, listener: Callable[[bytes], None]) -> None:
        self._listeners.remove(listener)

    def _heard(self, data: bytes) -> None:
        for listener in self._listeners:
            listener(data)

    @abstractmethod
    async def ping(self, process: str) -> Liveness:
        """Ask whether a process lives. `gone`: it has no connection. `silent`: it gave no answer within a second."""

    @abstractmethod
    def topics(self, prefix: str) -> list[str]:
        """Return the topics that begin so, the oldest first. Only team.db can list them: without it, there are none."""

    @abstractmethod
    async def drop(self, drops: Drops) -> None:
        """Remove records for good, and free their space. The other records keep their positions."""

    @abstractmethod
    async def close(self) -> None: ...

    def post(self, topic: str, data: bytes) -> None:
        """Append without waiting."""
        self._enqueue(topic, self._shrink(data), None)

    def post_raw(self, topic: str, data: bytes) -> None:
        """Append data that fits into one record, as it is."""
        self._enqueue(topic, data, None)

    async def append(self, topic: str, data: bytes) -> int:
        """Append, and return the position once the record is safely stored."""
        stored: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._enqueue(topic, self._shrink(data), stored)
        return await stored

    async def follow(self, topic: str, after: int = 0) -> AsyncGenerator[list[Record]]:
        """Yield the topic's records past a position, in batches, for ever."""
        async with aclosing(self._follow(topic, after)) as batches:
            async for batch in batches:
                yield [await self._whole(record) for record in batch]

    async def read(self, topic: str, after: int = 0) -> AsyncGenerator[Record]:
        """Yield the topic's records past a position, up to the present."""
        if (end := await self.end(topic)) <= after:
            return
        async with aclosing(self.follow(topic, after)) as batches:
            async for batch in batches:
                for record in batch:
                    yield record
                if batch[-1].position >= end:
                    return

    async def end(self, topic: str) -> int:
        return record.position if (record := await self.last_raw(topic)) else 0

    async def last(self, topic: str) -> Record | None:
        return await self._whole(record) if (record := await self.last_raw(topic)) else None

    async def at(self, position: int) -> Record:
        return await self._whole(await self._at(position))

    async def require_space(self, size: int) -> None:  # noqa: B027
        """Raise NoSpace if so many more bytes would take more than this team's share of a server."""

    async def complete_copy(self) -> None:  # noqa: B027
        """Return once team.db holds all that the log does, if the log keeps a copy there."""

    def _shrink(self, data: bytes) -> bytes:
        fits = len(data) <= RECORD_BYTES and not data.startswith(POINTER)
        return data if fits else POINTER + self.blobs.put(data).encode()

    async def _whole(self, record: Record) -> Record:
        return record._replace(data=await self.blobs.get(blob)) if (blob := record.points_to) else record

    def _enqueue(self, topic: str, data: bytes, stored: asyncio.Future[int] | None) -> None:
        if self._failure:
            raise self._failure
        self._queue.append(Pending(topic, data, stored))
        self._write_soon()

    def _give_up(self, batch: list[Pending], error: BaseException) -> None:
        """Fail a batch, and all later writes too, since one of them might name a blob that was lost here."""
        self._failure = error
        for pending in batch + self._queue:
            if pending.stored and not pending.stored.done():
                pending.stored.set_exception(error)
        self._queue = []
