"""How a worker finds the teams on its bus, and learns that one's board has moved, without keeping them open."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from jiuwen_bus.connect import DATABASE, bus_url_of, open_log
from jiuwen_bus.log.log import BOARD, Log
from jiuwen_bus.log.sqlite.stale_journal import journal_of
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.config.paths import team_folders

if TYPE_CHECKING:
    from nats.aio.msg import Msg

    from jiuwen_bus.log.nats.connection import NatsConnection


class Teams(Protocol):
    """A team's key is its id, or its folder."""

    async def names(self) -> dict[str, str]:
        """By key."""

    def stamp(self, key: str) -> object:
        """Something that changes when the team's board does."""

    async def open(self, key: str) -> Log | None:
        """None for a team whose home is another bus."""


class TeamsInFolder:
    def __init__(self, root: Path) -> None:
        self._root = root

    async def names(self) -> dict[str, str]:
        return {str(folder): folder.name for folder in team_folders(self._root)}

    def stamp(self, key: str) -> object:
        """Opening and closing the log changes nothing here: that leaves its journal empty."""
        times = [0]
        for file in (database := Path(key, DATABASE), journal_of(database)):
            with suppress(OSError):
                if (found := file.stat()).st_size:
                    times.append(found.st_mtime_ns)
        return max(times)

    async def open(self, key: str) -> Log | None:
        return await open_log(Path(key), None) if bus_url_of(Path(key)) == EMBEDDED else None


class TeamsOnServer:
    def __init__(self, server: "NatsConnection", address: str) -> None:
        self._server, self._address = server, address
        self._events: Counter[str] = Counter()

    async def listen(self) -> None:
        from jiuwen_bus.log.nats.connection import subject

        async def count(message: "Msg") -> None:
            self._events[message.subject.split(".")[1]] += 1

        await self._server.client.subscribe(subject("*", BOARD), cb=count)
        await self._server.settle()

    async def names(self) -> dict[str, str]:
        return {team.id: team.name for team in await self._server.teams()}

    def stamp(self, key: str) -> object:
        """While the connection was away, any board may have moved."""
        return self._events[key], self._server.client.stats["reconnects"]

    async def open(self, key: str) -> Log:
        from jiuwen_bus.log.nats.connection import NatsConnection
        from jiuwen_bus.log.nats.log import JetStreamLog

        await self._server.end(key)  # it refuses a newer format
        server = await NatsConnection.connect(self._address)
        try:
            return await JetStreamLog.open(server, key)
        except BaseException:
            await server.close()
            raise
