"""Agent teams on an event log. Programs import from here only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jiuwen_bus.errors import TeamError, UsageError
    from jiuwen_bus.events import Event
    from jiuwen_bus.types import Limits, Report, Task, Usage
    from jiuwen_team.config.members import Mcp, Member, tool
    from jiuwen_team.runs.job import Job
    from jiuwen_team.runs.swarm import SwarmReply
    from jiuwen_team.swarm import Swarm
    from jiuwen_team.team import Team
    from jiuwen_team.views.result import Result
    from jiuwen_teammate.agent.tool import TryAgain
    from jiuwen_teammate.models.settings import ModelSettings

__all__ = [
    "Event",
    "Job",
    "Limits",
    "Mcp",
    "Member",
    "ModelSettings",
    "Report",
    "Result",
    "Swarm",
    "SwarmReply",
    "Task",
    "Team",
    "TeamError",
    "TryAgain",
    "Usage",
    "UsageError",
    "tool",
]

_MODULES = {
    "jiuwen_bus.errors": ("TeamError", "UsageError"),
    "jiuwen_bus.events": ("Event",),
    "jiuwen_bus.types": ("Limits", "Report", "Task", "Usage"),
    "jiuwen_team.config.members": ("Mcp", "Member", "tool"),
    "jiuwen_team.runs.job": ("Job",),
    "jiuwen_team.runs.swarm": ("SwarmReply",),
    "jiuwen_team.swarm": ("Swarm",),
    "jiuwen_team.team": ("Team",),
    "jiuwen_team.views.result": ("Result",),
    "jiuwen_teammate.agent.tool": ("TryAgain",),
    "jiuwen_teammate.models.settings": ("ModelSettings",),
}


def __getattr__(name: str) -> Any:
    """Import a name on its first use, so that commands which only inspect a team start quickly."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
