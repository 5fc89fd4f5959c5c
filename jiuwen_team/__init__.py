"""Agent teams on an event log. Programs import from here only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jiuwen_bus.errors import TeamError, UsageError
    from jiuwen_bus.events import Event
    from jiuwen_bus.types import Limits, Report, Task, Usage
    from jiuwen_team.config.members import Mcp, Member, tool
    from jiuwen_team.runs.job import Job
    from jiuwen_team.swarm import Swarm, SwarmReply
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

_MODULES = (
    "jiuwen_bus.errors",
    "jiuwen_bus.types",
    "jiuwen_bus.events",
    "jiuwen_team.config.members",
    "jiuwen_teammate.agent.tool",
    "jiuwen_team.team",
    "jiuwen_team.swarm",
)


def __getattr__(name: str) -> Any:
    """Imported on first use, so that commands which only inspect start quickly."""
    for module in map(import_module, _MODULES if name in __all__ else ()):
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
