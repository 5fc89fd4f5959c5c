"""All the teams that one front end serves."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.replay import thread_topics
from jiuwen_bus.connect import bus_url_of
from jiuwen_bus.discovery import TeamFinder, change_stamp, find_teams, team_folders
from jiuwen_bus.errors import TeamError
from jiuwen_bus.format import NewerFormat
from jiuwen_bus.types import USER
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.client.access import Access, Shared
from jiuwen_team.client.boards import leader_of
from jiuwen_team.client.team import TeamClient
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.config.paths import is_only_temporary, team_folder
from jiuwen_team.runs.admission import allow_many_files
from jiuwen_team.views.models import TeamSummary, state_of


class Teams:
    """Makes clients that share their open boards and their jobs. `options` are those of a team that is new."""

    def __init__(self, options: TeamOptions) -> None:
        self.options = options
        self._shared = Shared()
        self._summaries: dict[Path, tuple[object, TeamSummary]] = {}
        self._finder: TeamFinder | None = None
        self._connecting, self._stack = asyncio.Lock(), AsyncExitStack()

    def client(self, name: str, actor: str = USER, options: TeamOptions | None = None) -> TeamClient:
        return TeamClient(name, options or self.options, actor, self._shared)

    def options_of(self, name: str) -> TeamOptions:
        """Return the options for a team of this name. One that exists keeps its folder and its home bus."""
        temporary = is_only_temporary(self.options.root, name)
        home, named = bus_url_of(team_folder(self.options.root, name, temporary)), self.options.bus_url
        if not home:
            return self.options
        # An address that the user gives may be another way to the same server, or hold its credentials.
        return replace(self.options, temporary=temporary, bus=home if EMBEDDED in (home, named) else named or home)

    async def in_folder(self) -> list[TeamSummary]:
        """Return the teams below the root. A log is read again only if it has changed, or its leader may have died."""
        summaries = []
        for folder in team_folders(self.options.root):
            stamp, (before, summary) = change_stamp(folder), self._summaries.get(folder) or (None, None)
            if not summary or stamp != before or summary.state in ("running", "waiting"):
                summary = await self._summary(folder)
                self._summaries[folder] = stamp, summary
            summaries.append(summary)
        return summaries

    async def on_bus(self) -> dict[str, str]:
        """Return the names of the teams on the options' NATS server, by their ids."""
        if (bus_url := self.options.bus_url or EMBEDDED) == EMBEDDED:
            return {}
        async with self._connecting:
            self._finder = self._finder or await self._stack.enter_async_context(find_teams(self.options.root, bus_url))
        return await self._finder.names()

    def prepare_for_many(self) -> None:
        """Raise the process's allowance of open files, as a server should before it takes connections."""
        allow_many_files()

    async def work(self, name: str | None) -> None:
        """Claim tasks for ever, for one team or for every team on the bus."""
        from jiuwen_team.runs.worker_process import work_for_teams

        await work_for_teams(self.client(name or "default").config, every_team=name is None)

    async def close(self) -> None:
        """Pause the jobs, and close what is open."""
        await asyncio.gather(*(job.pause() for jobs in self._shared.jobs.values() for job in jobs))
        await self._stack.aclose()
        await self._shared.boards.close()

    async def _summary(self, folder: Path) -> TeamSummary:
        access = Access(folder, replace(self.options, bus=None), USER, self._shared)
        try:
            if job := access.running_job:
                return await _summary_of(job.live, folder)
            async with access.reading() as live:
                return await _summary_of(live, folder)
        except TeamError as error:
            is_newer = isinstance(error, NewerFormat)
            return TeamSummary(
                folder.name, status="newer" if is_newer else "damaged", state="failed", cause=error.phrase
            )


async def _summary_of(live: LiveBoard, folder: Path) -> TeamSummary:
    if not (round := live.board.round):
        return TeamSummary(folder.name, status="swarm" if thread_topics(live.log) else "new", at=live.board.last_at)
    state = state_of(round, await leader_of(live, folder))
    return TeamSummary(folder.name, round.number, round.status, state, round.goal, round.start.at)
