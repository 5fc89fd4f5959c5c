"""Tools that read and change their thread's typed state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_type_hints

from pydantic import BaseModel

from jiuwen_bus.events import ThreadStateChanged
from jiuwen_teammate.agent.tool import Signature, Tool, TryAgain
from jiuwen_teammate.agent.toolbox import Toolbox
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.tools.functions import FunctionTool, run_outside


class _Stateful:
    def __init__(self, source: FunctionTool, parameter: str, kind: type[BaseModel]) -> None:
        self._source, self._parameter, self._kind = source, parameter, kind
        self.scopes = source.scopes
        self._signature = Signature(source.function, skip={parameter})
        # Never side by side: one call's change would be lost.
        self._tool = replace(source.as_tool(self._signature, self._run), concurrent=False)

    async def _run(self, work: Work, arguments: Json) -> str:
        if work.idempotency_key in work.board.seen:
            raise TryAgain("This call changed the state, but the program was interrupted before its result came.")
        state = self._kind.model_validate_json(work.board.thread.state or "{}")
        before = state.model_dump_json(by_alias=True)

        async def call() -> object:
            result = await self._source.invoke({**self._signature.bind(arguments), self._parameter: state})
            self._kind.model_validate_json(after := state.model_dump_json(by_alias=True, warnings=False))
            changed.append(after)
            return result

        changed: list[str] = []
        result = await run_outside(work, call())
        if changed[0] != before:
            await work.commit_once(lambda: ThreadStateChanged(state=changed[0]))
        return result

    async def tools(self) -> Sequence[Tool]:
        return [self._tool]

    async def close(self) -> None:
        pass


def with_state(toolbox: Toolbox, kind: type[BaseModel] | None) -> Toolbox:
    """Make each function with a parameter of the state's type receive the thread's state in it."""
    for name, source in toolbox.sources.items():
        if kind and isinstance(source, FunctionTool):
            hints = get_type_hints(source.function)
            if parameter := next((key for key, hint in hints.items() if hint is kind and key != "return"), None):
                toolbox.sources[name] = _Stateful(source, parameter, kind)
    return toolbox
