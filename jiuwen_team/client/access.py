"""One client's way to one team's board and workspace."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import bus_url_of
from jiuwen_bus.log.sqlite.database import Unwritable
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.client.boards import SharedBoards, open_for_reading, open_for_writing
from jiuwen_team.config.options import TeamOptions

if TYPE_CHECKING:
    from jiuwen_team.resources.workspace import Workspace
    from jiuwen_team.runs.job import Job


@dataclass
class Shared:
    """What the clients of one front end have in common."""

    boards: SharedBoards = field(default_factory=SharedBoards)
    jobs: "dict[Path, list[Job]]" = field(default_factory=dict)  # by team; each begins when the one before has ended


@dataclass(frozen=True)
class Access:
    folder: Path
    options: TeamOptions
    actor: str
    shared: Shared

    @property
    def running_job(self) -> "Job | None":
        return next((job for job in self.shared.jobs.get(self.folder, ()) if job.running), None)

    def reading(self) -> AbstractAsyncContextManager[LiveBoard]:
        """Open the board. That needs no server, unless the options name a bus or the team has no folder here."""
        return self._reusing(self._reader())

    def writing(self) -> AbstractAsyncContextManager[LiveBoard]:
        """Open the board on its home bus, or take that of the job that leads it."""
        if job := self.running_job:
            return nullcontext(job.live)
        return self._reusing(open_for_writing(self.folder, self.options.bus_url))

    def following(self) -> AbstractAsyncContextManager[LiveBoard]:
        """Open the board on its home bus for a long time. The front end's other calls use it meanwhile."""
        return self.shared.boards.use(self.folder, open_for_writing(self.folder, self.options.bus_url))

    @asynccontextmanager
    async def workspace(self, *, fresh: bool = False) -> AsyncIterator["Workspace"]:
        """Open the workspace for reading. With `fresh`, a person's edits are taken in, if that needs no server."""
        from jiuwen_team.resources.workspace import Workspace, editing, reading

        home = bus_url_of(self.folder)
        scans = self.folder.is_dir() and (home is None or (fresh and home == EMBEDDED))
        async with AsyncExitStack() as stack:
            workspace: Workspace | None = None
            if self.folder in self.shared.boards:
                workspace = stack.enter_context(reading(await stack.enter_async_context(self.reading())))
            if scans and not (workspace and workspace.board.lead):  # a leader watches the folder itself
                with suppress(Unwritable, OSError):  # on a full or read-only disk, the log can still be read
                    workspace = await stack.enter_async_context(editing(self.folder))
            yield workspace or stack.enter_context(reading(await stack.enter_async_context(self.reading())))

    def editing(self) -> AbstractAsyncContextManager["Workspace"]:
        """Open the workspace on the team's home bus, with a person's edits taken in."""
        from jiuwen_team.resources.workspace import editing

        return editing(self.folder, self.options.bus_url, self.actor)

    def _reader(self) -> AbstractAsyncContextManager[LiveBoard]:
        needs_bus = self.options.bus or not self.folder.exists()
        return open_for_reading(self.folder, self.options.bus_url if needs_bus else None)

    def _reusing(self, opener: AbstractAsyncContextManager[LiveBoard]) -> AbstractAsyncContextManager[LiveBoard]:
        """Return the board that is being followed, if there is one, and else the opener."""
        return self.shared.boards.use(self.folder, opener) if self.folder in self.shared.boards else opener
