"""The built-in tools, and who gets which. To add one, put `@builtin(...)` on a function anywhere in this package."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from jiuwen_teammate.agent.tool import Signature, Tool
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.messages import Json

Role = Literal["leader", "teammate", "reviewer", "agent"]  # "agent" is the single agent, which has no team
ToolFunction = Callable[..., Awaitable[str]]

# The order of tools in a request must not depend on the order of imports, or a provider's cache would miss.
# A new tool needs no entry: those that are not named here come last, sorted by name.
_LEADER_ORDER = ("plan", "answer", "fail_round", "send_message", "ask_user")
_ORDER = (
    *("read_file", "list_files", "grep", "write_file", "append_file", "edit_file"),
    *("complete_task", "fail_task", "send_message", "ask_leader", "search", "fetch", "chart"),
)


class _Registration(NamedTuple):
    tool: Tool
    roles: tuple[Role, ...]
    when: Callable[[Work], bool] | None


_registered: dict[str, _Registration] = {}
_reserved: set[str] = set()


def builtin(
    *,
    roles: tuple[Role, ...] = (),
    when: Callable[[Work], bool] | None = None,
    concurrent: bool = False,
    ends_turn: bool = False,
    reserved: bool = True,
) -> Callable[[ToolFunction], Tool]:
    """Make a function a built-in tool. Agents in `roles` get it, if `when` is true of their work.

    `concurrent` and `ends_turn` are those of `Tool`. A tool that is never offered beside the user's own tools may set
    `reserved` to false, which leaves its name free for them.
    """

    def register(function: ToolFunction) -> Tool:
        tool = replace(tool_from(function), concurrent=concurrent, ends_turn=ends_turn)
        if tool.name in _registered:
            raise ValueError(f"Two built-in tools are called {tool.name}.")
        _registered[tool.name] = _Registration(tool, roles, when)
        if reserved:
            reserve(tool.name)
        return tool

    return register


def reserve(name: str) -> str:
    """Keep a name from the user's tools, and return it. A tool that is built at run time declares its name so."""
    _reserved.add(name)
    return name


def tool_from(function: ToolFunction) -> Tool:
    """Make a tool of a function whose first parameter is `work`, without registering it."""
    signature = Signature(function, skip={"work"})

    async def run(work: Work, arguments: Json) -> str:
        return await function(work, **signature.bind(arguments))

    description = " ".join((function.__doc__ or "").split())
    return Tool(
        function.__name__, description, lambda: signature.schema, run, effects_are_logged=True, check=signature.check
    )


def tools_for(role: Role, work: Work) -> list[Tool]:
    """Return the built-in tools that an agent in this role gets now, in the order in which its model sees them."""
    _import_tool_modules()
    order = (*_LEADER_ORDER, *_ORDER) if role == "leader" else _ORDER
    tools = [tool for tool, roles, when in _registered.values() if role in roles and (when is None or when(work))]
    return sorted(tools, key=lambda tool: (order.index(tool.name) if tool.name in order else len(order), tool.name))


def builtin_names() -> frozenset[str]:
    """Return the reserved names: those of this package's tools, and of any that other imported modules define."""
    _import_tool_modules()
    return frozenset(_reserved)


@cache
def _import_tool_modules() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
