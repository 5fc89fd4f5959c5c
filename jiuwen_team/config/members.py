"""Members and tools, as a program states them."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, overload

from jiuwen_bus.errors import UsageError
from jiuwen_team.config.settings import ToolSettings, validated
from jiuwen_teammate.agent.tool import Approver
from jiuwen_teammate.models.settings import ModelSettings
from jiuwen_teammate.tools.functions import FunctionTool

if TYPE_CHECKING:
    from jiuwen_team.swarm import Swarm


class Mcp:
    """An MCP server: `Mcp("notes", command=["notes-server"])` or `Mcp("wiki", url="https://…")`.

    The other options are those of a [tools] table: env, token_env, seconds, approval, repeatable and scopes.
    """

    def __init__(
        self, name: str, *, command: Sequence[str | os.PathLike[str]] = (), url: str | None = None, **options: Any
    ) -> None:
        if isinstance(command, str) or not (command or url):
            raise UsageError(f"The MCP server `{name}` needs a `command`, as a list of words, or a `url`.")
        source = {"command": [os.fspath(word) for word in command], "url": url}
        self.name, self.table = name, validated(ToolSettings, source | options, f"The MCP server `{name}`: ")


ToolLike = Callable[..., Any] | Mcp | str  # a string is the name of a [tools] table, or "shell"


@dataclass(frozen=True)
class Member:
    """A standing member of a team, or an agent of a swarm."""

    name: str
    role: str = ""
    _: KW_ONLY
    instructions: str = ""
    tools: Sequence[ToolLike] | None = None  # left out: those that its AGENT.md names
    model: str | ModelSettings | None = None
    effort: str | None = None
    workspace: str | os.PathLike[str] | None = None  # a folder of its own, which is linked in
    swarm: "Swarm | None" = None  # does its tasks


@overload
def tool(function: Callable[..., Any], /, **options: Any) -> FunctionTool: ...


@overload
def tool(**options: Any) -> Callable[[Callable[..., Any]], FunctionTool]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    repeatable: bool = False,
    approval: Approver | None = None,
    scopes: Iterable[str] = (),
    **unknown: Any,
) -> Any:
    """Give a function options. A plain function is a tool too.

    `repeatable`: running it twice does no harm. `approval`: each call waits for the "leader" or the "user".
    `scopes`: what a swarm's handoff must allow for the receiver to have it.
    """
    if unknown or approval not in (None, "leader", "user"):
        raise TypeError(
            f"A tool's options are name, repeatable, approval (leader or user) and scopes, not {unknown or approval}"
        )

    def make(function: Callable[..., Any]) -> FunctionTool:
        given = frozenset([scopes] if isinstance(scopes, str) else scopes)
        return FunctionTool(function, name or getattr(function, "__name__", "tool"), repeatable, approval, given)

    return make(function) if function else make
