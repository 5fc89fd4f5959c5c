"""A connection to NATS, and the streams that teams have on it."""

import asyncio
import json
import os
import re
import ssl
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import nats
import nats.errors
from nats.aio.client import Client
from nats.js import api
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.format import FORMAT, check_format
from jiuwen_bus.log.blobs import NoSpace
from jiuwen_bus.phrases import phrase
from jiuwen_bus.urls import public_address, server_addresses

T = TypeVar("T")

OUTAGE_TIMEOUT_S = 90  # seconds without a bus before a command gives up
REQUEST_TIMEOUT_S = 2
_STREAM = "JIUWEN_"
_PROBE = "JIUWEN-SPACE-PROBE"
_NO_MESSAGE = {10037, 10043, 10057}  # how the releases of the server refuse to delete what is not there
_NO_STORAGE = {10005, 10023, 10047}
_LASTING = {10023, 10028, 10047, 10054, 10077}  # out of memory or storage, a message too large, a failed store
_NOT_ENABLED = {10039, 10076}
_TOO_FEW_NODES = {10005, 10023}
_NO_CLUSTER = 10074
# A server that refuses the credentials hangs up, often before the client has read why. Its next write then fails.
_REFUSED = re.compile("authoriz|authentication|broken pipe|connection lost", re.I)


class StoredTeam(NamedTuple):
    id: str
    name: str
    format: str = str(FORMAT)


def stream_name(team_id: str) -> str:
    return _STREAM + team_id


def subject(team_id: str, topic: str) -> str:
    return f"jiuwen.{team_id}.log.{topic}"


def _description(team: StoredTeam) -> str:
    return f"format {team.format}, team {team.name}"


def _credentials(addresses: list[str]) -> dict[str, Any]:
    names = {"user": "NATS_USER", "password": "NATS_PASSWORD", "token": "NATS_TOKEN", "user_credentials": "NATS_CREDS"}
    options: dict[str, Any] = {option: os.environ[name] for option, name in names.items() if os.environ.get(name)}
    if addresses[0].startswith("tls:") or os.environ.get("NATS_CA"):
        try:
            options["tls"] = context = ssl.create_default_context(cafile=os.environ.get("NATS_CA"))
            if certificate := os.environ.get("NATS_CERT"):
                context.load_cert_chain(certificate, os.environ.get("NATS_KEY"))
        except OSError as error:
            raise UsageError("bus.bad_certificate", cause=error) from error
        options["tls_hostname"] = urlsplit(addresses[0]).hostname if len(addresses) == 1 else None
    return options


async def cancellable(request: Awaitable[T]) -> T:
    """Await a request and keep its cancellation, which nats-py drops on Python 3.11 if it comes with the reply."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        return await request
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


class NatsConnection:
    def __init__(self, client: Client, address: str, reconnected: asyncio.Event) -> None:
        self.client = client
        self.address = address
        self.jetstream = client.jetstream(timeout=REQUEST_TIMEOUT_S)
        self._known: dict[str, StoredTeam] = {}
        self.reconnected = reconnected  # set at each new connection

    @classmethod
    async def connect(cls, url: str) -> "NatsConnection":
        addresses, address = server_addresses(url), public_address(url)
        reconnected = asyncio.Event()
        errors: deque[Exception] = deque(maxlen=2 * len(addresses))

        async def note(error: Exception) -> None:
            errors.append(error)

        async def note_reconnect() -> None:
            reconnected.set()

        try:
            client = await nats.connect(
                addresses,
                error_cb=note,
                reconnected_cb=note_reconnect,
                pending_size=0,  # nothing is kept for a server that is away: it may come back with less than it had
                connect_timeout=REQUEST_TIMEOUT_S,
                max_reconnect_attempts=1,
                reconnect_time_wait=0.2,
                ping_interval=2,
                max_outstanding_pings=2,
                **_credentials(addresses),
            )
        except (nats.errors.Error, OSError) as error:
            cause = errors[-1] if errors else error
            if any(_REFUSED.search(str(each)) for each in (*errors, error)):
                raise UsageError("bus.credentials_refused", bus=address) from error
            raise TeamError("bus.unreachable", bus=address, cause=str(cause) or phrase("bus.no_answer")) from error
        client.options[
            "max_reconnect_attempts"
        ] = -1  # a bus that was there is waited for; `with_retries` has the deadline
        connection = cls(client, address, reconnected)
        try:
            await connection._check_jetstream()
        except BaseException:
            await connection.close()
            raise
        return connection

    async def _check_jetstream(self) -> None:
        try:
            await self.jetstream.account_info()
        except nats.errors.TimeoutError:
            pass  # a cluster in mid-election
        except APIError as error:
            alone = not self.client.discovered_servers and len(self.client.servers) == 1
            if error.err_code in _NOT_ENABLED or (error.err_code is None and alone):
                raise UsageError("bus.no_jetstream", bus=self.address) from error

    async def with_retries(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat a request through reconnects and elections."""
        deadline = time.monotonic() + OUTAGE_TIMEOUT_S
        while True:
            try:
                return await cancellable(request())
            except NotFoundError:
                raise
            except nats.errors.Error as error:
                is_transient = not isinstance(error, APIError | nats.errors.MaxPayloadError) or (
                    isinstance(error, ServiceUnavailableError) and error.err_code not in _LASTING
                )
                if not is_transient:
                    raise TeamError("bus.refused", bus=self.address, cause=str(error)) from error
                if time.monotonic() > deadline or self.client.is_closed:
                    raise TeamError("bus.lost", bus=self.address, cause=str(error)) from error
            await asyncio.sleep(0.1)

    async def until_connected(self) -> None:
        async def check() -> None:
            if not self.client.is_connected:
                raise nats.errors.ConnectionReconnectingError

        await self.with_retries(check)

    async def settle(self) -> None:
        """Return once the server has read all that was sent. nats-py's flush overtakes what is still buffered."""
        for _ in range(2):
            await self.with_retries(self.client.flush)

    async def teams(self) -> list[StoredTeam]:
        """Return the teams of any format. Names are asked for first, since a detailed list waits for dead nodes too."""
        names: list[str] = []
        while page := await self.with_retries(partial(self._stream_names, len(names))):
            names += page
        ids = [name.removeprefix(_STREAM) for name in names if name.startswith(_STREAM)]
        for id in ids:
            if id not in self._known:
                await self._stream(id)
        return [self._known[id] for id in ids if id in self._known]

    async def _stream_names(self, offset: int) -> list[str]:
        return list((await self._request("NAMES", {"offset": offset})).get("streams") or ())

    async def _request(self, operation: str, body: dict[str, int], allow: Collection[int] = ()) -> dict[str, Any]:
        """Call JetStream's API for streams. `allow` holds the codes of errors that do no harm."""
        address = f"{api.DEFAULT_PREFIX}.STREAM.{operation}"
        message = await self.client.request(address, json.dumps(body).encode(), REQUEST_TIMEOUT_S)
        reply: dict[str, Any] = json.loads(message.data)
        if "error" in reply and reply["error"].get("err_code") not in allow:
            APIError.from_error(reply["error"])
        return reply

    async def _stream(self, team_id: str) -> api.StreamInfo | None:
        try:
            stream = await self.with_retries(lambda: self.jetstream.stream_info(stream_name(team_id)))
        except NotFoundError:
            return None
        found, _, name = (stream.config.description or "").removeprefix("format ").partition(", team ")
        self._known[team_id] = StoredTeam(team_id, name or team_id, found)
        return stream

    async def end(self, team_id: str) -> int | None:
        """Return the last position of a team's log, or None if it has no stream here."""
        if not (stream := await self._stream(team_id)):
            return None
        check_format(
            self._known[team_id].format, phrase("bus.team_at", team=self._known[team_id].name, bus=self.address)
        )
        return stream.state.last_seq

    async def create(self, team: StoredTeam) -> None:
        """Create a team's stream: with three replicas, unless the server says that it is no cluster."""
        config = api.StreamConfig(
            name=stream_name(team.id),
            description=_description(team),
            subjects=[subject(team.id, ">")],
            storage=api.StorageType.FILE,
        )

        async def add() -> None:
            try:
                await self.jetstream.add_stream(config, num_replicas=3)
            except APIError as error:
                if error.err_code in _TOO_FEW_NODES and time.monotonic() < deadline:
                    raise nats.errors.TimeoutError from error  # a cluster that has just started
                if error.err_code in _TOO_FEW_NODES:
                    raise TeamError("bus.too_few_nodes", bus=self.address, cause=str(error)) from error
                if error.err_code != _NO_CLUSTER:
                    raise
                await self.jetstream.add_stream(config, num_replicas=1)

        deadline = time.monotonic() + 10
        await self.with_retries(add)

    async def rename(self, team_id: str, name: str) -> None:
        await self._describe(team_id, name=name)

    async def raise_format(self, team_id: str) -> None:
        """Mark a stream with this release's format before its first new record, so that older releases refuse it."""
        if team_id not in self._known or self._known[team_id].format != str(FORMAT):
            await self._describe(team_id, format=str(FORMAT))

    async def _describe(self, team_id: str, **changes: str) -> None:
        if (stream := await self._stream(team_id)) and (
            team := self._known[team_id]._replace(**changes)
        ) != self._known[team_id]:
            check_format(self._known[team_id].format, team.name)
            await self.with_retries(
                partial(self.jetstream.update_stream, stream.config, description=_description(team))
            )
            self._known[team_id] = team

    async def delete_record(self, team_id: str, position: int) -> None:
        """Delete one record, if it is still there.

        Purging by subject would take fewer requests, but a node of nats-server 2.9 that recovers from a crash repeats
        a purge without its subject, and so empties the stream.
        """
        request = {"seq": position, "no_erase": True}  # nats-py cannot ask for that, and erasing rewrites whole blocks
        await self.with_retries(
            partial(self._request, f"MSG.DELETE.{stream_name(team_id)}", request, allow=_NO_MESSAGE)
        )

    async def require_space(self, team_id: str, size: int) -> None:
        """Raise NoSpace unless the server, with so many more bytes, keeps as much free as the team's stream then takes.

        A server that is full refuses every team's writes. It tells its capacity to no client, but it refuses a stream
        that reserves more, so an empty one is made and deleted. Without a clear answer, the write may go on.
        """
        if not (stream := await self._stream(team_id)):
            return
        replicas = stream.config.num_replicas or 1
        used = (await self.with_retries(self.jetstream.account_info)).storage // replicas
        probe = api.StreamConfig(name=_PROBE, max_bytes=used + stream.state.bytes + 2 * size, num_replicas=replicas)
        try:
            await self._delete_probe()  # a process may have died before it could
            await cancellable(self.jetstream.add_stream(probe))
        except nats.errors.Error as error:
            if isinstance(error, APIError) and error.err_code in _NO_STORAGE:
                raise NoSpace("bus.no_space", size=size / 1e6, bus=self.address) from error
        finally:
            await self._delete_probe()

    async def _delete_probe(self) -> None:
        with suppress(nats.errors.Error):
            await cancellable(self.jetstream.delete_stream(_PROBE))

    async def delete(self, team_id: str) -> None:
        if await self.end(team_id) is not None:
            await self.with_retries(lambda: self.jetstream.delete_stream(stream_name(team_id)))

    async def close(self) -> None:
        await self.client.close()
