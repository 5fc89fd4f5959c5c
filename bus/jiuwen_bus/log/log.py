"""The interface that both implementations of a team's log offer."""

import asyncio
import hashlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Literal, NamedTuple

from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import new_id

BOARD = "board"
RECORD_BYTES = 512 * 1024  # NATS refuses a message over 1 MB
_IN_BLOB = b"blob:"
_CACHE_BYTES = 32 * 1024 * 1024

Liveness = Literal["alive", "gone", "silent"]


class Record(NamedTuple):
    position: int
    topic: str
    data: bytes


class Pending(NamedTuple):
    topic: str
    data: bytes
    stored: asyncio.Future[int] | None


def blob_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Log(ABC):
    """One sequence of records, numbered from 1 without gaps, each on a topic.

    A record may be stored twice. A record on a `board` topic is stored after all that this process posted before
    it on other topics, so an event never names a blob that is missing.
    """

    reconnects = False  # a living process may be `gone` for a moment

    def __init__(self, team_id: str) -> None:
        self.team_id = team_id
        self.process = new_id()
        self._queue: list[Pending] = []
        self._listeners: list[Callable[[bytes], None]] = []
        self._blobs: dict[str, bytes] = {}
        self._blob_bytes = 0
        self._failure: BaseException | None = None

    @abstractmethod
    def _write_soon(self) -> None:
        """See that the queue gets stored. What is waiting by then is stored together."""

    @abstractmethod
    async def flush(self) -> None:
        """Return once all that was posted is stored."""

    @abstractmethod
    def _follow(self, topic: str, after: int) -> AsyncGenerator[list[Record]]: ...

    @abstractmethod
    async def _last(self, topic: str) -> Record | None: ...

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
        """`gone`: it has no connection. `silent`: it has one, but gave no answer within a second."""

    @abstractmethod
    async def close(self) -> None: ...

    def post(self, topic: str, data: bytes) -> None:
        """Append without waiting."""
        self._enqueue(topic, self._shrink(data), None)

    async def append(self, topic: str, data: bytes) -> int:
        """Append, and return the position once the record is safely stored."""
        stored: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._enqueue(topic, self._shrink(data), stored)
        return await stored

    async def follow(self, topic: str, after: int = 0) -> AsyncGenerator[list[Record]]:
        """The topic's records past a position, in batches, for ever."""
        async with aclosing(self._follow(topic, after)) as batches:
            async for batch in batches:
                yield [await self._whole(record) for record in batch]

    async def read(self, topic: str, after: int = 0) -> AsyncGenerator[Record]:
        """The topic's records past a position, up to the present."""
        if (end := await self.end(topic)) <= after:
            return
        async with aclosing(self.follow(topic, after)) as batches:
            async for batch in batches:
                for record in batch:
                    yield record
                if batch[-1].position >= end:
                    return

    async def end(self, topic: str) -> int:
        return record.position if (record := await self._last(topic)) else 0

    async def last(self, topic: str) -> Record | None:
        return await self._whole(record) if (record := await self._last(topic)) else None

    async def at(self, position: int) -> Record:
        return await self._whole(await self._at(position))

    def put_blob(self, data: bytes) -> str:
        name = blob_id(data)
        if name not in self._blobs:
            for part, start in enumerate(range(0, len(data) + 1, RECORD_BYTES)):  # the last part is never full
                self._enqueue(f"blob.{name}.{part}", data[start : start + RECORD_BYTES], None)
            self._cache(name, data)
        return name

    async def get_blob(self, name: str) -> bytes:
        if (data := self._blobs.get(name)) is not None:
            return data
        await self.flush()  # it may be our own, and too large for the cache
        parts: list[bytes] = []
        while record := await self._last(f"blob.{name}.{len(parts)}"):
            parts.append(record.data)
            if len(record.data) < RECORD_BYTES:
                break
        if blob_id(data := b"".join(parts)) != name:
            raise TeamError(f"The team's log is damaged: blob {name[:12]} is missing or altered. Restore a backup.")
        self._cache(name, data)
        return data

    def _cache(self, name: str, data: bytes) -> None:
        if name not in self._blobs:
            self._blobs[name] = data
            self._blob_bytes += len(data)
        while self._blob_bytes > _CACHE_BYTES:
            self._blob_bytes -= len(self._blobs.pop(next(iter(self._blobs))))

    def _shrink(self, data: bytes) -> bytes:
        fits = len(data) <= RECORD_BYTES and not data.startswith(_IN_BLOB)
        return data if fits else _IN_BLOB + self.put_blob(data).encode()

    async def _whole(self, record: Record) -> Record:
        if record.data.startswith(_IN_BLOB):
            return record._replace(data=await self.get_blob(record.data.removeprefix(_IN_BLOB).decode()))
        return record

    def _enqueue(self, topic: str, data: bytes, stored: asyncio.Future[int] | None) -> None:
        if self._failure:
            raise self._failure
        self._queue.append(Pending(topic, data, stored))
        self._write_soon()

    def _give_up(self, batch: list[Pending], error: BaseException) -> None:
        """Refuse all later writes too: one of them might name a blob that was lost here."""
        self._failure = error
        for pending in batch + self._queue:
            if pending.stored and not pending.stored.done():
                pending.stored.set_exception(error)
        self._queue = []
