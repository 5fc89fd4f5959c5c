"""A user's Python function as a tool."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from pydantic_core import to_json

from jiuwen_teammate.agent.tool import Approver, Signature, Tool, TryAgain, describe_failure, legal_name
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.citations.verification import trust_urls
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.models.messages import Json


async def run_outside(work: Work, call: Awaitable[Any]) -> str:
    """Run code that is not ours. Whatever it does, only this call fails."""
    minutes, secrets = work.board.setup.limits.step_minutes, work.runtime.secrets
    deadline = asyncio.timeout(minutes * 60)
    try:
        async with deadline:
            result = await call
    except TryAgain as refusal:
        raise TryAgain(secrets.hide_in_error(str(refusal))) from None
    except Exception as error:
        if deadline.expired():
            raise TryAgain(f"Outcome unknown: the tool gave no answer in {minutes:g} minutes.") from None
        raise TryAgain(secrets.hide_in_error(describe_failure(error))) from None
    text = result if isinstance(result, str) else to_json(result, fallback=str, bytes_mode="base64").decode()
    trust_urls(work.live, text := secrets.hide(text))
    return text


@dataclass(frozen=True)
class FunctionTool:
    """A user's function, and how it may be run.

    `repeatable` says that running it twice does no harm, so a call that a crash cut off is run again.
    """

    function: Callable[..., Any]
    name: str
    repeatable: bool = False
    approval: Approver | None = None
    scopes: frozenset[str] = frozenset()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    async def invoke(self, arguments: Json) -> Any:
        call = partial(self.function, **arguments)
        try:
            result = call() if inspect.iscoroutinefunction(self.function) else await in_thread(call)
            return await result if inspect.isawaitable(result) else result
        except SystemExit as error:
            raise RuntimeError(f"it called exit({error.code})") from error
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise RuntimeError("something that it waited for was cancelled") from error

    def as_tool(self, signature: Signature, run: Callable[[Work, Json], Awaitable[str]]) -> Tool:
        return Tool(
            legal_name(self.name),
            inspect.getdoc(self.function) or self.name,
            lambda: signature.schema,
            run,
            repeatable=self.repeatable,
            concurrent=self.repeatable and not self.approval,
            approval=self.approval,
            scopes=self.scopes,
            check=signature.check,
        )

    async def tools(self) -> Sequence[Tool]:
        return [_plain(self)]

    async def close(self) -> None:
        pass


@lru_cache(maxsize=256)
def _plain(source: FunctionTool) -> Tool:
    signature = Signature(source.function, skip=set())

    async def run(work: Work, arguments: Json) -> str:
        return await run_outside(work, source.invoke(signature.bind(arguments)))

    return source.as_tool(signature, run)
