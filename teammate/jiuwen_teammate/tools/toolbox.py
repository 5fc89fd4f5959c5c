"""The user's own tools, by the names under which they are granted."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from jiuwen_teammate.agent.tool import Tool


class ToolSource(Protocol):
    """A function, an MCP server or the shell."""

    async def tools(self) -> Sequence[Tool]: ...

    async def close(self) -> None: ...


class Toolbox:
    def __init__(self, sources: dict[str, ToolSource]) -> None:
        self.sources = sources

    def has(self, names: Iterable[str]) -> bool:
        return all(name in self.sources for name in names)

    async def granted(self, names: Iterable[str]) -> list[Tool]:
        return [tool for name in names for tool in await self.sources[name].tools()]

    async def close(self) -> None:
        for source in self.sources.values():
            await source.close()
