"""The log in team.db, shared by the processes of one machine."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterable

from jiuwen_bus.errors import TeamError
from jiuwen_bus.log.log import Liveness, Log
from jiuwen_bus.log.records import Drops, Record
from jiuwen_bus.log.sqlite.database import BATCH, Database, Locked
from jiuwen_bus.log.sqlite.peers import LocalPeers

LOCK_TIMEOUT_S = 60
SYNC_DELAY = 0.02
GATHERING = 0.005


class ReadOnlyLog(Log):
    """The log as team.db has it. That is all that inspection needs, whichever bus is the team's home."""

    def __init__(self, database: Database) -> None:
        super().__init__(database.team_id)
        self.database = database
        self._followers: dict[str, set[asyncio.Event]] = {}
        self._peers = LocalPeers(database.path.parent / ".run", database.team_id, self.process)

    def _write_soon(self) -> None:
        self._queue.clear()
        raise TeamError("log.read_only")

    async def flush(self) -> None:
        pass

    async def _follow(self, topic: str, after: int) -> AsyncGenerator[list[Record]]:
        news = asyncio.Event()
        self._followers.setdefault(topic, set()).add(news)
        try:
            while True:
                news.clear()
                if batch := self.database.after(topic, after):
                    after = batch[-1].position
                    yield batch
                if len(batch) < BATCH:
                    await news.wait()
        finally:
            self._followers[topic].remove(news)
            if not self._followers[topic]:
                del self._followers[topic]

    async def last_raw(self, topic: str) -> Record | None:
        return self.database.last(topic)

    async def _at(self, position: int) -> Record:
        return self.database.at(position)

    def topics(self, prefix: str) -> list[str]:
        return self.database.topics(prefix)

    async def drop(self, drops: Drops) -> None:
        raise TeamError("log.read_only")

    def signal(self, data: bytes) -> None:
        self._heard(data)
        self._peers.signal(data)

    async def ping(self, process: str) -> Liveness:
        return await self._peers.ping(process)

    async def close(self) -> None:
        self._peers.leave()
        self.database.close()


class EmbeddedLog(ReadOnlyLog):
    """The log that team.db is the home of. A commit that somebody waits for is synced at once, any other soon after."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._due: asyncio.Handle | None = None
        self._sync_due: asyncio.Handle | None = None
        self._must_sync = False
        self._blocked_since: float | None = None

    @classmethod
    async def open(cls, database: Database) -> "EmbeddedLog":
        log = cls(database)
        database.wait_briefly()
        await log._peers.join(log._wake, log._heard)
        return log

    def _write_soon(self) -> None:
        self._due = self._due or asyncio.get_running_loop().call_soon(self._gather, time.monotonic(), 0, 0)

    def _gather(self, since: float, earlier: int, before: int) -> None:
        """Wait a few more turns of the event loop while records keep coming, so that one commit stores them all."""
        if len(self._queue) > earlier and time.monotonic() - since < GATHERING:
            self._due = asyncio.get_running_loop().call_soon(self._gather, since, before, len(self._queue))
        else:
            self._commit()

    def _commit(self) -> None:
        batch, self._queue, self._due = self._queue, [], None
        sync = self._must_sync or any(pending.stored for pending in batch)
        try:
            first = self.database.append([(pending.topic, pending.data) for pending in batch], sync=sync)
        except TeamError as error:
            self._blocked_since = self._blocked_since or time.monotonic()
            if isinstance(error, Locked) and time.monotonic() - self._blocked_since < LOCK_TIMEOUT_S:
                self._queue, self._due = batch, asyncio.get_running_loop().call_later(0.01, self._commit)
            else:
                self._give_up(batch, error)
            return
        self._blocked_since, self._must_sync = None, False
        if not sync:
            self._sync_due = self._sync_due or asyncio.get_running_loop().call_later(SYNC_DELAY, self._sync)
        elif self._sync_due:
            self._sync_due.cancel()
            self._sync_due = None
        self._wake({pending.topic for pending in batch})  # first, so that a writer who wakes finds its event folded
        for position, pending in enumerate(batch, first):
            if pending.stored and not pending.stored.done():
                pending.stored.set_result(position)
        self._peers.wake()

    def _wake(self, topics: Iterable[str] | None = None) -> None:
        for topic in self._followers if topics is None else topics:
            for news in self._followers.get(topic, ()):
                news.set()

    def _sync(self) -> None:
        self._must_sync = True
        self._write_soon()

    async def flush(self) -> None:
        if (self._due or self._sync_due) and not self._failure:
            self._sync()
        while self._due:
            await asyncio.sleep(0.01 if self._blocked_since else 0)
        if self._failure:
            raise self._failure

    async def drop(self, drops: Drops) -> None:
        await self.flush()
        self.database.drop(drops)
        self.database.vacuum()

    async def close(self) -> None:
        try:
            await self.flush()
        finally:
            if self._sync_due:
                self._sync_due.cancel()
            await super().close()
