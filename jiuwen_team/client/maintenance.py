"""Looking after a team as a whole: importing, moving, checking and pruning it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import bus_url_of, move, no_such_team
from jiuwen_bus.types import Fence
from jiuwen_bus.urls import public_address
from jiuwen_leader.lease import acquire_lease, hold_lease, require_free_lease
from jiuwen_team.client.access import Access
from jiuwen_team.client.boards import open_for_writing

if TYPE_CHECKING:
    from jiuwen_team.client.doctor import Check
    from jiuwen_team.resources.jiuwenswarm import Imported


class Maintenance:
    def __init__(self, access: Access) -> None:
        self._access, self._folder = access, access.folder

    async def import_from(self, source: Path) -> "Imported":
        """Make this team, which must not exist, of a JiuwenSwarm team's folder."""
        from jiuwen_team.resources.jiuwenswarm import import_team

        return await import_team(source, self._folder, self._access.options.bus_url, self._access.actor)

    async def move(self, to: str, *, from_copy: bool = False) -> str:
        """Make another bus the team's home, and return its address without credentials."""
        self._access.options.loaded()  # for the credentials in .env
        if not (old := bus_url_of(self._folder)):
            raise no_such_team(self._folder)
        if not from_copy and old != public_address(to):
            async with open_for_writing(self._folder, None) as live:
                if live.board.lead:  # a living leader refuses this, and a dead one's workers stop
                    async with self._leading(live):
                        pass
        await move(self._folder, to, from_copy=from_copy)
        return public_address(to)

    def examine(self) -> AsyncIterator["Check"]:
        """Check the models, the bus, the log and the tools. Each model gets one tiny call."""
        from jiuwen_team.client.doctor import examine
        from jiuwen_team.runs.nesting import configure_team

        return examine(configure_team(self._folder.name, self._access.options))

    @asynccontextmanager
    async def _leading(self, live: LiveBoard) -> AsyncIterator[Fence]:
        """Hold the lead, so that no round runs meanwhile."""
        team = self._folder.name
        free = await require_free_lease(live, team, take_over=False)
        fence = await acquire_lease(live, team, self._access.actor, free, live.board.setup, [])
        async with hold_lease(live, fence):
            yield fence
