"""How a worker finds the teams on its bus, and learns that one's board has moved, without keeping them open."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from jiuwen_bus.addresses import EMBEDDED
from jiuwen_bus.home import DATABASE, home_of, open_log
from jiuwen_bus.log import BOARD, Log
from jiuwen_bus.stale_journal import journal_of
from jiuwen_team.folders import team_folders

if TYPE_CHECKING:
    from nats.aio.msg import Msg

    from jiuwen_bus.server import Server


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
        return await open_log(Path(key), None) if home_of(Path(key)) == EMBEDDED else None


class TeamsOnServer:
    def __init__(self, server: "Server", address: str) -> None:
        self._server, self._address = server, address
        self._events: Counter[str] = Counter()

    async def listen(self) -> None:
        from jiuwen_bus.server import subject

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
        from jiuwen_bus.jetstream import JetStreamLog
        from jiuwen_bus.server import Server

        await self._server.end(key)  # it refuses a newer format
        server = await Server.connect(self._address)
        try:
            return await JetStreamLog.open(server, key)
        except BaseException:
            await server.close()
            raise
