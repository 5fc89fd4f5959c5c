"""The names that a user's tool may not have."""

from jiuwen_leader import memory_extractor
from jiuwen_leader.leader import tools
from jiuwen_leader.swarm import turn
from jiuwen_teammate.tools.registry import builtin_names

# These modules of the leader's floor define built-in tools, which importing them has registered.
_TOOL_MODULES = (tools, memory_extractor, turn)


def reserved_tool_names() -> frozenset[str]:
    """Return the names of the built-in tools of every role."""
    return builtin_names()
