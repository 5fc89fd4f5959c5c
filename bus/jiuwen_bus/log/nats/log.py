"""The log as a NATS JetStream stream, shared by any number of machines."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import TypeVar

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import api
from nats.js.errors import NotFoundError

from jiuwen_bus.errors import TeamError
from jiuwen_bus.log.log import Liveness, Log, Pending
from jiuwen_bus.log.nats.connection import NatsConnection, cancellable, stream_name, subject
from jiuwen_bus.log.nats.replication import holds, repair
from jiuwen_bus.log.records import BOARD, DROPPED, Drops, Record
from jiuwen_bus.log.sqlite.database import Database

T = TypeVar("T")
EVERYTHING = ">"
_REFILL_SECONDS = 30
_HEARTBEAT = 1.0
_CHECKED_BYTES = 1024 * 1024
_TOPICS_IN_A_RECORD = 3000
_WINDOW = 64  # publishes in flight
_WINDOW_BYTES = 1024 * 1024


class JetStreamLog(Log):
    reconnects = True

    def __init__(self, connection: NatsConnection, team_id: str) -> None:
        super().__init__(team_id)
        self.connection = connection
        self._client = connection.client
        self._stream = stream_name(team_id)
        self._writer: asyncio.Task[None] | None = None
        self._copier: asyncio.Task[None] | None = None
        self._copy: Database | None = None
        self._newest: Record | None = None  # of all that this process has read or written
        self._connections = self._client.stats["reconnects"]  # when the stream was last known to hold that
        self._unchecked_bytes = 0  # written since the server was last asked for its space
        self._hears = False  # it has subscribed to the signals
        self._checking = asyncio.Lock()
        self._watcher = asyncio.create_task(self._check_each_connection())

    @classmethod
    async def open(cls, connection: NatsConnection, team_id: str) -> "JetStreamLog":
        """Open a team's log. It takes the connection over, and closes it in the end."""
        log = cls(connection, team_id)

        async def answer(ping: Msg) -> None:
            await ping.respond(b"")

        await connection.client.subscribe(f"jiuwen.{team_id}.ping.{log.process}", cb=answer)
        await connection.settle()  # until the server knows of that, this process counts as gone
        return log

    def keep_copy(self, database: Database) -> None:
        """Copy every record to team.db as it comes, and close that file in the end."""

        async def copy() -> None:
            async with aclosing(self._follow(EVERYTHING, database.end())) as batches:
                async for batch in batches:
                    database.copy(batch)

        self._copy, self._copier = database, asyncio.create_task(copy())

    async def _check_each_connection(self) -> None:
        """Check the stream at each reconnect, so that it is refilled before a process unaware of a loss writes."""
        with suppress(TeamError):  # whoever uses the log next is told
            while await self.connection.reconnected.wait():
                self.connection.reconnected.clear()
                await self._check_history()

    async def _check_history(self) -> None:
        """Restore what a server lost with its power, before it gives those positions to other records."""
        async with self._checking:
            while self._connections != (connections := self._client.stats["reconnects"]):
                if self._failure:
                    raise self._failure
                try:
                    if self._newest:
                        await self._restore(self._newest)
                except TeamError as error:
                    self._give_up([], error)
                    raise
                self._connections = connections

    async def _restore(self, newest: Record) -> None:
        """Refill the stream from team.db. A process without that waits for one that has it."""
        for _ in range(2 if self._copy else _REFILL_SECONDS * 4):
            end = await self.connection.end(self.team_id) or 0
            if await holds(self.connection, self.team_id, newest):
                return
            if end >= newest.position:  # its position has gone to another
                break
            await (repair(self._copy, self.connection) if self._copy else asyncio.sleep(0.25))
        raise self._rolled_back()

    def _rolled_back(self) -> TeamError:
        return TeamError("bus.rolled_back", bus=self.connection.address)

    async def _with_retries(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a request through reconnects, but never on a stream that has lost records."""

        async def checked() -> T:
            if self._connections != self._client.stats["reconnects"]:
                await self._check_history()
            return await request()

        return await self.connection.with_retries(checked)

    def _note(self, record: Record) -> Record:
        if not self._newest or record.position > self._newest.position:
            self._newest = record
        return record

    async def complete_copy(self) -> None:
        if self._copy and self._copier:
            await self._check_history()
            end = await self.connection.end(self.team_id) or 0
            while self._copy.end() < end:
                if (await asyncio.wait([self._copier], timeout=0.002))[0]:
                    self._copier.result()

    def topics(self, prefix: str) -> list[str]:
        return self._copy.topics(prefix) if self._copy else []

    async def require_space(self, size: int) -> None:
        if self._unchecked_bytes + size >= _CHECKED_BYTES:
            await self.flush()
            await self.connection.require_space(self.team_id, size)
            self._unchecked_bytes = -size

    async def drop(self, drops: Drops) -> None:
        """Delete from the stream first, so that after a crash the copy still shows what is left to do."""
        assert self._copy, "only the copy knows a topic's positions"
        await self.complete_copy()
        if items := list(drops.items()):
            await self.append(DROPPED, b"{}")  # from here on, an earlier record that is missing is no damage
        for topic, before in items:
            positions = self._copy.positions(topic, before)
            for start in range(0, len(positions), _WINDOW):
                some = positions[start : start + _WINDOW]
                await asyncio.gather(*(self.connection.delete_record(self.team_id, position) for position in some))
        for start in range(0, len(items), _TOPICS_IN_A_RECORD):
            await self.append(DROPPED, json.dumps(dict(items[start : start + _TOPICS_IN_A_RECORD])).encode())
        await self.complete_copy()
        self._copy.vacuum()

    def _write_soon(self) -> None:
        self._writer = self._writer or asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._queue:
            batch, self._queue = self._queue, []
            try:
                await self.connection.raise_format(self.team_id)
                await self._publish([pending for pending in batch if not pending.topic.startswith(BOARD)])
                await self._publish([pending for pending in batch if pending.topic.startswith(BOARD)])
            except TeamError as error:
                self._give_up(batch, error)
        self._writer = None

    async def _publish(self, records: list[Pending]) -> None:
        start = size = 0
        for end, pending in enumerate(records, 1):
            size += len(pending.data)
            if end == len(records) or end - start == _WINDOW or size >= _WINDOW_BYTES:
                for outcome in await asyncio.gather(*map(self._store, records[start:end]), return_exceptions=True):
                    if outcome:
                        raise outcome
                start, size = end, 0

    async def _store(self, pending: Pending) -> None:
        publish = partial(self.connection.jetstream.publish, subject(self.team_id, pending.topic), pending.data)
        known = self._newest.position if self._newest else 0
        ack = await self._with_retries(publish)
        if ack.seq <= known:  # a cluster can lose records while our own node stays up
            raise self._rolled_back()
        self._unchecked_bytes += len(pending.data)
        self._note(Record(ack.seq, pending.topic, pending.data))
        if pending.stored and not pending.stored.done():
            pending.stored.set_result(ack.seq)

    async def flush(self) -> None:
        if self._writer:
            await asyncio.shield(self._writer)
        if self._failure:
            raise self._failure

    async def _follow(self, topic: str, after: int) -> AsyncGenerator[list[Record]]:
        while True:
            async with aclosing(self._consume(topic, after)) as batches:
                async for batch in batches:
                    after = batch[-1].position
                    yield batch

    async def _subscribe(self, topic: str, after: int) -> tuple[Subscription, asyncio.Queue[Msg]]:
        """Make a new consumer with a new inbox on each try, since a cluster may put one on a node that has died."""
        arrived: asyncio.Queue[Msg] = asyncio.Queue()
        subscription = await self._client.subscribe(self._client.new_inbox(), cb=arrived.put)
        config = api.ConsumerConfig(
            deliver_subject=subscription.subject,
            filter_subject=subject(self.team_id, topic),
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=after + 1,
            ack_policy=api.AckPolicy.NONE,
            flow_control=True,
            idle_heartbeat=_HEARTBEAT,
            inactive_threshold=5,
            mem_storage=True,
            num_replicas=1,
        )
        try:
            await self.connection.jetstream.add_consumer(self._stream, config)
        except BaseException:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()
            raise
        return subscription, arrived

    async def _consume(self, topic: str, after: int) -> AsyncGenerator[list[Record]]:
        """Read through one consumer, until it skips a message or its heartbeat stops."""
        try:
            subscription, arrived = await self._with_retries(partial(self._subscribe, topic, after))
        except NotFoundError:
            raise TeamError("bus.stream_gone", bus=self.connection.address) from None
        try:
            delivered, whole = 0, True
            while whole:
                try:
                    async with asyncio.timeout(2 * _HEARTBEAT):
                        messages = [await arrived.get()]
                except TimeoutError:
                    return
                messages += [arrived.get_nowait() for _ in range(arrived.qsize())]
                batch = []
                for message in messages:
                    if message.headers and message.headers.get(api.Header.STATUS) == "100":
                        whole = int(message.headers.get("Nats-Last-Consumer", delivered)) == delivered
                        if reply := message.reply or message.headers.get("Nats-Consumer-Stalled"):
                            with suppress(nats.errors.Error):  # without a connection, the heartbeat stops
                                await self._client.publish(reply)
                    elif whole := message.metadata.sequence.consumer == delivered + 1:
                        delivered += 1
                        batch.append(self._record(message.metadata.sequence.stream, message.subject, message.data))
                    if not whole:
                        break
                if batch:
                    yield batch
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    def _record(self, position: int | None, full_subject: str | None, data: bytes | None) -> Record:
        return self._note(Record(position or 0, (full_subject or "").split(".", 3)[3], data or b""))

    async def last_raw(self, topic: str) -> Record | None:
        try:
            found = await self._with_retries(
                partial(self.connection.jetstream.get_last_msg, self._stream, subject(self.team_id, topic))
            )
        except NotFoundError:
            return None
        return self._record(found.seq, found.subject, found.data)

    async def _at(self, position: int) -> Record:
        try:
            found = await self._with_retries(partial(self.connection.jetstream.get_msg, self._stream, position))
        except NotFoundError:
            raise TeamError("bus.lacks_record", bus=self.connection.address, position=position) from None
        return self._record(found.seq, found.subject, found.data)

    def signal(self, data: bytes) -> None:
        async def send() -> None:
            with suppress(nats.errors.Error):
                await self._client.publish(f"jiuwen.{self.team_id}.signal", data)

        if self._client.is_connected:
            asyncio.ensure_future(send())  # noqa: RUF006 - a lost signal does no harm

    async def hear(self, listener: Callable[[bytes], None]) -> None:
        async def pass_on(message: Msg) -> None:
            self._heard(message.data)

        await super().hear(listener)
        if not self._hears:
            self._hears = True
            await self._client.subscribe(f"jiuwen.{self.team_id}.signal", cb=pass_on)
            await self.connection.settle()

    async def ping(self, process: str) -> Liveness:
        while True:
            try:
                await cancellable(self._client.request(f"jiuwen.{self.team_id}.ping.{process}", timeout=1))
            except nats.errors.NoRespondersError:
                return "gone"
            except nats.errors.Error:
                if self._client.is_connected:
                    return "silent"
                await self.connection.until_connected()  # we are the ones who are cut off
            else:
                return "alive"

    async def close(self) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if self._client.is_connected else 2):
                    await self.flush()
                    await self.complete_copy()
        finally:
            tasks = [task for task in (self._writer, self._copier, self._watcher) if task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.connection.close()
            if self._copy:
                self._copy.close()
