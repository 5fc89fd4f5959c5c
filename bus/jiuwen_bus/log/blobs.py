"""Large values, such as files and documents. Each is named by its hash, and stored in records of its own."""

import asyncio
import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from jiuwen_bus.errors import TeamError
from jiuwen_bus.log.records import BLOB, DELTA, RECORD_BYTES, Record

if TYPE_CHECKING:
    from jiuwen_bus.log.deltas import Delta

_CACHE_BYTES = 32 * 1024 * 1024
_SMALL_BYTES = 4096  # storing a value this small again is cheaper than looking for it
_MAX_DELTAS = 200  # a longer chain is damaged


class BlobMissing(TeamError):
    """The log does not hold the blob: it was pruned, or the log is damaged."""


class NoSpace(TeamError):
    """The value would take more than the team's share of a server. Nothing was stored."""


def blob_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Records(Protocol):
    """What blobs need of the log that holds them."""

    def post(self, topic: str, data: bytes) -> None: ...
    def post_raw(self, topic: str, data: bytes) -> None: ...
    async def last(self, topic: str) -> Record | None: ...
    async def last_raw(self, topic: str) -> Record | None: ...
    async def flush(self) -> None: ...
    async def require_space(self, size: int) -> None: ...


class Blobs:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._cache: dict[str, bytes] = {}
        self._cached_bytes = 0
        self._written: set[str] = set()  # those in the cache that this process has stored since the last prune
        self._pruned_at = 0

    def note_prune(self, position: int) -> None:
        """Note that blobs before this position may be dropped, so that one which is stored again is written again."""
        if position > self._pruned_at:
            self._pruned_at, self._written = position, set()

    def put(self, data: bytes) -> str:
        """Store a value whole, without waiting, and return its id."""
        self._put(name := blob_id(data), data)
        return name

    async def store(self, data: bytes, like: str | None = None) -> str:
        """Store a value that may be large in as little space as can be, and return its id.

        `like` is the latest version of the same thing. Raises NoSpace if a server has too little left.
        """
        name = blob_id(data)
        if len(data) > _SMALL_BYTES and name not in self._written:
            # Choose the base before looking for the blob: one that is missing then cannot be a base of its base.
            base = await self._base_after(like) if like else None
            position = await self._position_of(name)
            if position > self._pruned_at:
                return name
            if base and not position and (delta := await self._delta_from(*base, data)):
                await self._records.require_space(len(delta.patch))
                self._records.post(f"{DELTA}.{name}", delta.encode())
                self._remember(name, data, written=True)
                return name
            await self._records.require_space(len(data))
        self._put(name, data)
        return name

    async def get(self, name: str) -> bytes:
        """Return a value. Raises BlobMissing if the log does not hold it whole."""
        if (data := self._cache.get(name)) is None:
            await self._records.flush()  # it may be our own, and too large for the cache
            self._remember(name, data := await self._load(name), written=False)
        return data

    async def delta(self, name: str) -> "Delta | None":
        """Return the delta that a blob is stored as, if it is."""
        if not (record := await self._records.last(f"{DELTA}.{name}")):
            return None
        from jiuwen_bus.log.deltas import Delta

        return Delta.decode(record.data)

    def _put(self, name: str, data: bytes) -> None:
        if name not in self._written:
            for part, start in enumerate(range(0, len(data) + 1, RECORD_BYTES)):  # the last part is never full
                self._records.post_raw(f"{BLOB}.{name}.{part}", data[start : start + RECORD_BYTES])
            self._remember(name, data, written=True)

    async def _base_after(self, latest: str) -> tuple[str, int]:
        """Return the blob that the next version's delta is based on, and that version's number."""
        from jiuwen_bus.log.deltas import base_number

        base, delta = latest, await self._delta_in_use(latest)
        number = delta.number + 1 if delta else 1
        for _ in range(_MAX_DELTAS):
            if not delta or delta.number <= base_number(number):
                break
            base, delta = delta.base, await self._delta_in_use(delta.base)
        return base, number

    async def _delta_in_use(self, name: str) -> "Delta | None":
        """Return None also for a blob that was stored whole since, whose old delta a prune may be about to drop."""
        with suppress(BlobMissing):
            if (delta := await self.delta(name)) and not await self._records.last_raw(f"{BLOB}.{name}.0"):
                return delta
        return None

    async def _delta_from(self, base: str, number: int, data: bytes) -> "Delta | None":
        """Return None if a delta would save less than half, or keep a much larger base from being pruned."""
        from jiuwen_bus.log.deltas import Delta

        try:
            old = await self.get(base)
        except BlobMissing:  # a damaged version must not keep a new one from being written
            return None
        if not _SMALL_BYTES / 2 < len(old) < 2 * len(data):
            return None
        delta = await asyncio.to_thread(Delta.between, base, number, old, data)
        return delta if len(delta.patch) < len(data) / 2 else None

    async def _position_of(self, name: str) -> int:
        """Return where a blob begins in the log, or 0 if it is not there whole."""
        if record := await self._records.last_raw(f"{DELTA}.{name}"):
            return record.position
        first = await self._records.last_raw(f"{BLOB}.{name}.0")
        return first.position if first and await self._joined(name) is not None else 0

    async def _joined(self, name: str) -> bytes | None:
        parts: list[bytes] = []
        while record := await self._records.last_raw(f"{BLOB}.{name}.{len(parts)}"):
            parts.append(record.data)
            if len(record.data) < RECORD_BYTES:
                break
        return data if parts and blob_id(data := b"".join(parts)) == name else None

    async def _load(self, name: str) -> bytes:
        missing = BlobMissing("log.blob_missing", remedy="restore_backup", blob=name[:12])
        base, deltas = name, list["Delta"]()
        try:
            while (data := self._cache.get(base) or await self._joined(base)) is None:
                if not (delta := await self.delta(base)) or len(deltas) > _MAX_DELTAS:
                    raise missing
                deltas.append(delta)
                base = delta.base
            for delta in reversed(deltas):
                data = await asyncio.to_thread(delta.apply, data)
        except ValueError as error:
            raise missing from error
        if deltas and blob_id(data) != name:
            raise missing
        return data

    def _remember(self, name: str, data: bytes, *, written: bool) -> None:
        if name not in self._cache:
            self._cache[name] = data
            self._cached_bytes += len(data)
        if written:
            self._written.add(name)
        while self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes -= len(self._cache.pop(oldest := next(iter(self._cache))))
            self._written.discard(oldest)
