"""All that a team or a swarm runs with, once the options and team.toml are put together and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import Limits
from jiuwen_leader.swarm.rules import SwarmRules
from jiuwen_team.config.equipment import Equipment, TeamTool, standing_members
from jiuwen_team.config.members import Member
from jiuwen_team.config.options import PathLike, TeamOptions
from jiuwen_team.config.paths import team_folder
from jiuwen_team.config.settings import validated


@dataclass(frozen=True)
class TeamConfig:
    root: Path
    folder: Path
    temporary: bool
    bus_url: str | None
    web: bool | None
    sources: Sequence[PathLike]
    limits: Limits
    equipment: Equipment

    @property
    def name(self) -> str:
        return self.folder.name


@dataclass(frozen=True)
class SwarmConfig:
    folder: Path
    bus_url: str | None
    limits: Limits
    rules: SwarmRules
    state: type[BaseModel] | None
    equipment: Equipment


def resolve_team(name: str, options: TeamOptions, team_tool: TeamTool) -> TeamConfig:
    """Raise UsageError for a wrong name, option or setting."""
    settings, named = options.settings, {member.name for member in options.members}
    standing = [member for member in standing_members(settings) if member.name not in named]
    configured = [source if "://" in source else settings.path(source) for source in settings.sources]
    return TeamConfig(
        root=options.root,
        folder=team_folder(options.root, name, options.temporary),
        temporary=options.temporary,
        bus_url=options.bus_url,
        web=options.web,
        sources=[*configured, *options.sources],
        limits=_limits(options),
        equipment=Equipment(settings, options.model, [*standing, *options.members], options.tools, team_tool),
    )


def resolve_swarm(
    name: str,
    options: TeamOptions,
    team_tool: TeamTool,
    agents: Sequence[Member] | None,
    rules: Mapping[str, object],
    state: type[BaseModel] | None,
) -> SwarmConfig:
    """Check a swarm's options. With no agents, take those of team.toml, and its rules as well."""
    settings = options.settings
    stated = settings.swarm.model_dump(exclude_unset=True) if agents is None else {}
    checked = validated(SwarmRules, {**stated, **rules}, "Swarm")
    equipment = Equipment(
        settings, options.model, standing_members(settings) if agents is None else agents, (), team_tool
    )
    checked.check(equipment.members)
    if state and any(field.is_required() for field in state.model_fields.values()):
        raise UsageError("settings.state_needs_defaults", state=state.__name__)
    return SwarmConfig(team_folder(options.root, name), options.bus_url, _limits(options), checked, state, equipment)


def stated_limits(limits: Limits | Mapping[str, float] | None) -> dict[str, float]:
    """Return only the limits that were given, without the defaults."""
    return limits.model_dump(exclude_unset=True) if isinstance(limits, Limits) else dict(limits or {})


def _limits(options: TeamOptions) -> Limits:
    return validated(Limits, stated_limits(options.settings.limits) | stated_limits(options.limits), "Limits")
