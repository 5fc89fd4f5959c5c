"""The Python interface to a team."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jiuwen_bus.connect import DATABASE, bus_url_of, move
from jiuwen_bus.errors import UsageError
from jiuwen_bus.privacy import ROOT
from jiuwen_bus.types import Limits
from jiuwen_bus.urls import public_address
from jiuwen_leader import steering
from jiuwen_leader.lease import acquire_lease, hold_lease, require_free_lease
from jiuwen_leader.requests import Decision
from jiuwen_team.config.equipment import Equipment, standing_members
from jiuwen_team.config.members import Member, ToolLike, tool
from jiuwen_team.config.paths import connected, inspected, team_folder
from jiuwen_team.config.settings import Settings, load_settings, validated
from jiuwen_team.runs.job import Job
from jiuwen_team.runs.request import RunRequest
from jiuwen_team.views.result import Result, result_of
from jiuwen_teammate.concurrency import run_to_end
from jiuwen_teammate.models.settings import ModelSettings
from jiuwen_teammate.tools.functions import FunctionTool

PathLike = str | os.PathLike[str]


def limits_from(settings: Settings, limits: Limits | Mapping[str, Any] | None) -> Limits:
    given = limits.model_dump(exclude_unset=True) if isinstance(limits, Limits) else dict(limits or {})
    return validated(Limits, settings.limits.model_dump(exclude_unset=True) | given, "Limits: ")


class Team:
    """Arguments overrule team.toml. `tools` are those that the leader may grant to the members that it recruits."""

    def __init__(
        self,
        name: str = "default",
        *,
        model: str | ModelSettings | None = None,
        bus: str | None = None,
        sources: Sequence[PathLike] | PathLike = (),
        members: Sequence[Member] = (),
        tools: Sequence[ToolLike] = (),
        web: bool | None = None,
        limits: Limits | Mapping[str, Any] | None = None,
        parallel: int | None = None,
        temporary: bool = False,
        config: PathLike | Settings | None = None,
        root: PathLike = ROOT,
    ) -> None:
        settings = config if isinstance(config, Settings) else load_settings(Path(config) if config else None)
        self.root, self.folder = Path(root).absolute(), team_folder(root, name, temporary)
        self.name, self.temporary = self.folder.name, temporary
        self.bus = bus or settings.bus
        self.shown: set[str] = set()  # the requests that the program has had, from `status` or a job's `events`
        self.web = web
        self.sources = [
            *(source if "://" in source else settings.path(source) for source in settings.sources),
            *([sources] if isinstance(sources, str | os.PathLike) else sources),
        ]
        self.limits = limits_from(settings, limits)
        if parallel is not None:
            self.limits = limits_from(settings, self.limits.model_dump(exclude_unset=True) | {"parallel": parallel})
        standing = [*standing_members(settings), *_swarm_members(settings, model)]
        named = {member.name for member in members}
        self.equipment = Equipment(settings, model, [*(m for m in standing if m.name not in named), *members], tools)

    def start(self, goal: str | None = None, **options: Any) -> Job:
        """`async with team.start(goal) as job`. With no goal, the unfinished round goes on.

        Options: `tasks` and `report` (skip planning), `skill`, `review_plan`, `attended` (the program answers the
        leader's questions), `take_over`, `background`, `budget` (`tokens`, `cost_usd` and `minutes` for this round).
        """
        return Job(self, RunRequest(goal, **options))

    async def run(self, goal: str, **options: Any) -> Result:
        async with self.start(goal, **options) as job:
            return await job.result()

    async def resume(self, **options: Any) -> Result:
        async with self.start(**options) as job:
            return await job.result()

    async def redo(self, task: str, feedback: str = "", **options: Any) -> Result:
        """Do a finished task of the last round again, and then only what depends on it."""
        return await self.resume(redo=(task, feedback), **options)

    def run_sync(self, goal: str, **options: Any) -> Result:
        return run_to_end(self.run(goal, **options))

    def resume_sync(self, **options: Any) -> Result:
        return run_to_end(self.resume(**options))

    def redo_sync(self, task: str, feedback: str = "", **options: Any) -> Result:
        return run_to_end(self.redo(task, feedback, **options))

    async def status(self) -> Result | None:
        """The latest round, with no model and no server."""
        if not (self.folder / DATABASE).exists():
            return None
        async with inspected(self.folder) as bus:
            result = result_of(bus.board, self.folder) if bus.board.round else None
        self.shown.update(waiting.request for waiting in (result.requests if result else ()))
        return result

    async def send(self, text: str, *, request: str | None = None) -> str:
        """This and the next three steer a round that any process leads."""
        shown = set(self.shown)
        async with connected(self.folder, self.bus) as bus:
            return await steering.send(bus, text, request, shown)

    async def approve(
        self,
        text: str = "",
        task: str | None = None,
        arguments: dict[str, Any] | None = None,
        *,
        request: str | None = None,
    ) -> str:
        return await self._decide(Decision(True, text, request, task, arguments, set(self.shown)))

    async def deny(self, text: str = "", task: str | None = None, *, request: str | None = None) -> str:
        return await self._decide(Decision(False, text, request, task, shown=set(self.shown)))

    async def _decide(self, decision: Decision) -> str:
        async with connected(self.folder, self.bus) as bus:
            return await steering.decide(bus, decision)

    async def stop(self) -> str:
        async with connected(self.folder, self.bus) as bus:
            return await steering.stop(bus)

    async def move(self, to: str, *, from_copy: bool = False) -> None:
        """Make another bus the team's home. `from_copy` does without the old one, which may hold newer events."""
        old = bus_url_of(self.folder)
        if not from_copy and old != public_address(to):
            async with connected(self.folder) as bus:
                free = await require_free_lease(bus, self.name, take_over=False)
                if bus.board.lead:  # a dead leader's workers must stop first
                    async with hold_lease(bus, await acquire_lease(bus, self.name, free, bus.board.setup, [])):
                        pass
        if not old:
            raise UsageError(f"There is no team `{self.name}` here.")
        await move(self.folder, to, from_copy=from_copy)
        self.bus = to

    def as_tool(self, name: str = "ask_team") -> FunctionTool:
        """A tool with which an agent, such as a swarm's, gives this team a goal and gets its answer."""
        turn = asyncio.Lock()

        async def ask_team(goal: str) -> str:
            """Give a goal that needs research or long work to a team, and get its answer."""
            async with turn:
                result = await self.run(goal)
            files = "".join(f"\n- {path}" for path in result.artifacts)
            return f"The team's round is {result.status}. {result.reason}\n{result.answer}{files}"

        return tool(ask_team, name=name, repeatable=True)  # the same goal again resumes the round


def _swarm_members(settings: Settings, model: str | ModelSettings | None) -> list[Member]:
    if not (tables := {name: table for name, table in settings.members.items() if table.swarm}):
        return []
    from jiuwen_team.swarm import Swarm

    return [Member(name, table.role or "", swarm=Swarm(model=model, config=settings)) for name, table in tables.items()]
