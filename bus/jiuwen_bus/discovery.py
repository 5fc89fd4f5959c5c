"""Finding the teams in a folder or on a bus, and learning that one's board has moved, without keeping them open."""

import os
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from jiuwen_bus.connect import DATABASE, bus_url_of, connection_to, open_log
from jiuwen_bus.log.log import Log
from jiuwen_bus.log.records import BOARD
from jiuwen_bus.log.sqlite.stale_journal import journal_of
from jiuwen_bus.urls import EMBEDDED

if TYPE_CHECKING:
    from nats.aio.msg import Msg

    from jiuwen_bus.log.nats.connection import NatsConnection

TEMPORARY = ".temporary"


def team_folders(root: str | os.PathLike[str]) -> list[Path]:
    """Return the folders of all teams below a root, the temporary ones too."""
    found = [*Path(root).glob(f"[!.]*/{DATABASE}"), *Path(root).glob(f"{TEMPORARY}/*/{DATABASE}")]
    return sorted(path.parent.absolute() for path in found)


def change_stamp(folder: Path) -> tuple[tuple[int, int], ...]:
    """Return something that changes when team.db does. Opening and closing it leaves its journal empty."""
    stamps = []
    for file in (folder / DATABASE, journal_of(folder / DATABASE)):
        with suppress(OSError):
            if (found := file.stat()).st_size:
                stamps.append((found.st_size, found.st_mtime_ns))
    return tuple(stamps)


class TeamFinder(Protocol):
    """The teams of one bus. A team's key is its id, or its folder."""

    async def names(self) -> dict[str, str]:
        """Return each team's name by its key."""

    async def listen(self) -> None:
        """Begin to notice changes, for `stamp`."""

    def stamp(self, key: str) -> object:
        """Return something that changes when the team's board does."""

    async def open(self, key: str) -> Log | None:
        """Open a team's log. Return None for a team whose home is another bus."""


@asynccontextmanager
async def find_teams(root: Path, bus_url: str) -> AsyncIterator[TeamFinder]:
    """Look for teams on a NATS server, or below `root` if the bus is the embedded one."""
    if bus_url == EMBEDDED:
        yield _TeamsInFolder(root)
    else:
        async with connection_to(bus_url) as connection:
            yield _TeamsOnServer(connection, bus_url)


class _TeamsInFolder:
    def __init__(self, root: Path) -> None:
        self._root = root

    async def names(self) -> dict[str, str]:
        return {str(folder): folder.name for folder in team_folders(self._root)}

    async def listen(self) -> None:
        pass

    def stamp(self, key: str) -> object:
        return change_stamp(Path(key))

    async def open(self, key: str) -> Log | None:
        return await open_log(Path(key), None) if bus_url_of(Path(key)) == EMBEDDED else None


class _TeamsOnServer:
    def __init__(self, connection: "NatsConnection", bus_url: str) -> None:
        self._connection, self._bus_url = connection, bus_url
        self._events: Counter[str] = Counter()

    async def names(self) -> dict[str, str]:
        return {team.id: team.name for team in await self._connection.teams()}

    async def listen(self) -> None:
        from jiuwen_bus.log.nats.connection import subject

        async def count(message: "Msg") -> None:
            self._events[message.subject.split(".")[1]] += 1

        await self._connection.client.subscribe(subject("*", BOARD), cb=count)
        await self._connection.settle()

    def stamp(self, key: str) -> object:
        """Count reconnects too, since any board may have moved while the connection was away."""
        return self._events[key], self._connection.client.stats["reconnects"]

    async def open(self, key: str) -> Log:
        from jiuwen_bus.log.nats.connection import NatsConnection
        from jiuwen_bus.log.nats.log import JetStreamLog

        await self._connection.end(key)  # it refuses a newer format
        connection = await NatsConnection.connect(self._bus_url)
        try:
            return await JetStreamLog.open(connection, key)
        except BaseException:
            await connection.close()
            raise
