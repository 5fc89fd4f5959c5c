"""Configuring teams and swarms, which may contain each other: a team as a tool, and a swarm as a member."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import BaseModel

from jiuwen_bus.types import SYSTEM
from jiuwen_team.config.members import Member, tool
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.config.resolve import SwarmConfig, TeamConfig, resolve_swarm, resolve_team
from jiuwen_team.runs.job import Job
from jiuwen_team.runs.request import RunRequest
from jiuwen_team.runs.runner import Run
from jiuwen_team.runs.swarm import SwarmRunner
from jiuwen_teammate.tools.functions import FunctionTool


def configure_team(name: str, options: TeamOptions) -> TeamConfig:
    """Resolve a team's options. A member of team.toml that has `swarm = true` gets the file's swarm."""
    settings, named = options.settings, {member.name for member in options.members}
    swarm_options = TeamOptions(model=options.model, config=settings)
    swarms = [
        Member(member, table.role or "", swarm=SwarmRunner(configure_swarm("default", swarm_options), SYSTEM))
        for member, table in settings.members.items()
        if table.swarm and member not in named
    ]
    return resolve_team(name, replace(options, config=settings, members=[*swarms, *options.members]), _named_team_tool)


def configure_swarm(
    name: str,
    options: TeamOptions,
    agents: Sequence[Member] | None = None,
    rules: Mapping[str, object] | None = None,
    state: type[BaseModel] | None = None,
) -> SwarmConfig:
    """Resolve a swarm's options."""
    return resolve_swarm(name, options, _named_team_tool, agents, rules or {}, state)


def team_tool(team: TeamConfig, name: str = "ask_team") -> FunctionTool:
    """Make a tool with which an agent gives a team a goal, and gets its answer."""
    turn = asyncio.Lock()

    async def ask_team(goal: str) -> str:
        """Give a goal that needs research or long work to a team, and get its answer."""
        async with turn, Job(Run(team, RunRequest(goal), SYSTEM)) as job:
            result = await job.result()
        files = "".join(f"\n- {path}" for path in result.artifacts)
        return f"The team's round is {result.status}. {result.reason}\n{result.answer}{files}"

    return tool(ask_team, name=name, repeatable=True)  # the same goal again resumes the round


def _named_team_tool(name: str, options: TeamOptions) -> FunctionTool:
    return team_tool(configure_team(name, options))
