"""Looking after a team as a whole: importing, moving, checking and pruning it."""

from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import DATABASE, bus_url_of, move, no_such_team
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import HistoryPruned
from jiuwen_bus.log.sqlite.database import Database
from jiuwen_bus.log.sqlite.log import ReadOnlyLog
from jiuwen_bus.types import Fence
from jiuwen_bus.urls import public_address
from jiuwen_leader.lease import acquire_lease, hold_lease, require_free_lease
from jiuwen_team.client.access import Access
from jiuwen_team.client.boards import open_for_writing
from jiuwen_team.views.models import PrunePlan
from jiuwen_team.views.text import brief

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
                name, actor = self._folder.name, self._access.actor
                free = await require_free_lease(live, name, remedy="wait")
                if live.board.lead:  # a dead leader's workers must stop first
                    async with hold_lease(live, await acquire_lease(live, name, actor, free, live.board.setup, [])):
                        pass
        await move(self._folder, to, from_copy=from_copy)
        return public_address(to)

    def examine(self) -> AsyncIterator["Check"]:
        """Check the models, the bus, the log and the tools. Each model gets one tiny call."""
        from jiuwen_team.client.doctor import examine
        from jiuwen_team.runs.nesting import configure_team

        return examine(configure_team(self._folder.name, self._access.options))

    async def prune(self, keep: int, confirm: Callable[[PrunePlan], bool]) -> PrunePlan | None:
        """Drop all but the steps of the latest `keep` rounds and the latest `keep` versions of each file.

        `confirm` is asked first, if there is anything to drop. Return what was dropped, or None if it said no.
        """
        from jiuwen_team.resources.workspace import editing

        if not bus_url_of(self._folder):
            raise no_such_team(self._folder)
        async with editing(self._folder, self._access.options.bus_url) as workspace:  # so the latest versions are known
            fence, plan = await self._plan_prune(workspace.files.live, keep)
            if not plan.drops:
                await workspace.files.live.log.drop({})  # an earlier prune may have ended before it freed the space
                return plan
        if not confirm(plan):
            return None
        async with open_for_writing(self._folder, self._access.options.bus_url) as live:
            if not await live.commit(
                HistoryPruned(expects=fence, actor=self._access.actor, keep=keep, pages=plan.pages, pinned=plan.pinned)
            ):
                raise UsageError("team.changed_meanwhile")
            await live.log.drop(plan.drops)
        return plan

    async def _plan_prune(self, live: LiveBoard, keep: int) -> tuple[Fence, PrunePlan]:
        """Return the plan, and the versions of the board that it relies on. Nobody may be at work."""
        from jiuwen_team.resources.pruning import plan_prune

        team, board = self._folder.name, live.board
        fence = await require_free_lease(live, team, remedy="wait") | board.expect("files", "round", "pruned")
        if board.lead and board.round and board.round.open:  # a dead leader's workers may go on
            raise UsageError("round.unfinished", remedy="resume_or_stop", team=team, goal=brief(board.round.goal))
        await live.log.flush()
        await live.log.complete_copy()
        log = ReadOnlyLog(Database.for_reading(self._folder / DATABASE))
        async with LiveBoard.open(log) as local:
            return fence, await plan_prune(local, log.database, keep)
