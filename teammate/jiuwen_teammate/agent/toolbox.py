"""The user's own tools, by the names under which they are granted."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from jiuwen_teammate.agent.tool import Tool, legal_name

SHELL = "shell"


class ToolSource(Protocol):
    """A function, an MCP server or the shell."""

    @property
    def scopes(self) -> frozenset[str]: ...

    async def tools(self) -> Sequence[Tool]: ...

    async def close(self) -> None: ...


class Toolbox:
    def __init__(self, sources: dict[str, ToolSource]) -> None:
        self.sources = sources

    def has(self, names: Iterable[str]) -> bool:
        """Whether this process has all of these sources."""
        return all(name in self.sources for name in names)

    async def granted(self, names: Iterable[str]) -> list[Tool]:
        """Return the tools of these sources. Of two tools with one name, the later is renamed."""
        tools: dict[str, Tool] = {}
        for name in dict.fromkeys(names):
            for tool in await self.sources[name].tools():
                if tool.name in tools:
                    tool = replace(tool, name=legal_name(f"{tool.name} {name}"))
                tools[tool.name] = tool
        return list(tools.values())

    async def close(self) -> None:
        await asyncio.gather(*(source.close() for source in self.sources.values()))
