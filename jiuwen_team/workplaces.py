"""Putting together what one process needs to work for a team."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from contextvars import ContextVar
from pathlib import Path

from jiuwen_bus.bus import Bus
from jiuwen_team.equipment import Equipment
from jiuwen_teammate.agent.work import Workplace
from jiuwen_teammate.models.catalog import Models
from jiuwen_teammate.research.library import Library
from jiuwen_teammate.workspace.files import Files

# The team for which the running code works. A team that a tool starts finds its caller here.
CALLER: ContextVar[Workplace | None] = ContextVar("caller", default=None)


@asynccontextmanager
async def open_workplace(bus: Bus, equipment: Equipment, index_file: Path | None = None) -> AsyncIterator[Workplace]:
    async with AsyncExitStack() as stack:
        models = await stack.enter_async_context(Models(equipment.models))
        library = stack.enter_context(closing(Library(bus, index_file)))
        stack.push_async_callback((toolbox := equipment.toolbox()).close)
        place = Workplace(bus, Files(bus), library, models, toolbox, equipment.settings.web, equipment.secrets)
        place.delegates = {name: member.swarm.do_task for name, member in equipment.members.items() if member.swarm}
        stack.callback(CALLER.reset, CALLER.set(place))
        yield place
