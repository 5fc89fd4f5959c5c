"""Putting together what one process needs to work for a team."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from contextvars import ContextVar
from pathlib import Path

from jiuwen_bus.board.live import LiveBoard
from jiuwen_team.config.equipment import Equipment
from jiuwen_teammate.agent.work import Runtime
from jiuwen_teammate.models.registry import Models
from jiuwen_teammate.retrieval.library import Library
from jiuwen_teammate.workspace.files import Files

# The team for which the running code works. A team that a tool starts finds its caller here.
CALLER: ContextVar[Runtime | None] = ContextVar("caller", default=None)


@asynccontextmanager
async def open_runtime(live: LiveBoard, equipment: Equipment, index_file: Path | None = None) -> AsyncIterator[Runtime]:
    async with AsyncExitStack() as stack:
        models = await stack.enter_async_context(Models(equipment.models))
        library = stack.enter_context(closing(Library(live, index_file)))
        stack.push_async_callback((toolbox := equipment.toolbox()).close)
        runtime = Runtime(live, Files(live), library, models, toolbox, equipment.settings.web, equipment.secrets)
        runtime.delegates = {name: member.swarm.do_task for name, member in equipment.members.items() if member.swarm}
        stack.callback(CALLER.reset, CALLER.set(runtime))
        yield runtime
