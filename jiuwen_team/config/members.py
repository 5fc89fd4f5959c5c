"""Members and tools, as a program states them."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, overload

from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import phrase
from jiuwen_team.config.settings import ToolSettings, validated
from jiuwen_teammate.agent.tool import Approver
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.settings import ModelSettings
from jiuwen_teammate.tools.functions import FunctionTool


class Mcp:
    """An MCP server: `Mcp("notes", command=["notes-server"])` or `Mcp("wiki", url="https://…")`.

    The other arguments mean what they do in a `[tools]` table of team.toml.
    """

    def __init__(
        self,
        name: str,
        *,
        command: Sequence[str | os.PathLike[str]] = (),
        url: str | None = None,
        env: Sequence[str] | None = None,
        token_env: str | None = None,
        seconds: float | None = None,
        approval: Approver | None = None,
        repeatable: bool | None = None,
        scopes: Sequence[str] | None = None,
    ) -> None:
        if isinstance(command, str) or not (command or url):
            raise UsageError("settings.mcp_needs_source", name=name)
        given = {
            "command": [os.fspath(word) for word in command],
            "url": url,
            "env": env,
            "token_env": token_env,
            "seconds": seconds,
            "approval": approval,
            "repeatable": repeatable,
            "scopes": scopes,
        }
        where = phrase("settings.mcp_server", name=name)
        self.name = name
        self.table = validated(ToolSettings, {key: value for key, value in given.items() if value is not None}, where)


ToolLike = Callable[..., Any] | Mcp | str  # a string is the name of a [tools] table, or "shell"


class Delegate(Protocol):
    """What does a member's tasks in place of one agent. A `Swarm` is one."""

    async def do_task(self, work: Work) -> None: ...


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
    swarm: Delegate | None = None


@overload
def tool(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    repeatable: bool = False,
    approval: Approver | None = None,
    scopes: Iterable[str] = (),
) -> FunctionTool: ...
@overload
def tool(
    *, name: str | None = None, repeatable: bool = False, approval: Approver | None = None, scopes: Iterable[str] = ()
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    repeatable: bool = False,
    approval: Approver | None = None,
    scopes: Iterable[str] = (),
) -> FunctionTool | Callable[[Callable[..., Any]], FunctionTool]:
    """Give a function options. A plain function is a tool too.

    `repeatable`: running it twice does no harm. `approval`: each call waits for the "leader" or the "user".
    `scopes`: what a swarm's handoff must allow for the receiver to have it.
    """
    if approval not in (None, "leader", "user"):
        raise TypeError(f"A tool's approval is by the leader or the user, not {approval}")

    def make(function: Callable[..., Any]) -> FunctionTool:
        given = frozenset([scopes] if isinstance(scopes, str) else scopes)
        return FunctionTool(function, name or getattr(function, "__name__", "tool"), repeatable, approval, given)

    return make(function) if function else make
