"""A check of all that a team depends on."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import closing
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, NamedTuple

from jiuwen_bus.board.replay import accepted_events
from jiuwen_bus.connect import DATABASE, bus_url_of
from jiuwen_bus.errors import TeamError
from jiuwen_bus.extras import install_command
from jiuwen_bus.log.sqlite.database import Database
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.config.equipment import Equipment
from jiuwen_team.config.paths import inspected
from jiuwen_team.team import Team
from jiuwen_team.views.text import counted
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.models.messages import ModelResponse
from jiuwen_teammate.models.model import PROBE
from jiuwen_teammate.models.registry import Models
from jiuwen_teammate.models.settings import default_model
from jiuwen_teammate.tools.shell import Shell

if TYPE_CHECKING:
    from jiuwen_bus.log.nats.connection import NatsConnection

_EXTRAS = {
    "local": "xllamacpp",
    "documents": "pypdfium2",
    "web": "ddgs",
    "charts": "matplotlib",
    "export": "typst",
    "mcp": "mcp",
    "serve": "fastapi",
    "feishu": "lark_oapi",
    "slack": "slack_sdk",
    "telegram": "telegram",
}


class Check(NamedTuple):
    state: Literal["ok", "failed", "absent"]
    subject: str
    detail: str
    exit_status: int = 0


class _Unmetered:
    def check(self) -> None:
        pass

    def spend(self, reply: ModelResponse) -> None:
        pass


async def examine(team: Team) -> AsyncIterator[Check]:
    equipment = team.equipment
    known = {name: model.model_copy(update={"outage_seconds": 0}) for name, model in equipment.models.items()}
    async with Models(known) as models:
        for name in dict.fromkeys(
            [equipment.model, *(profile.model for profile in equipment.profiles if profile.model)]
        ):
            yield await _try("model", _model(models, name))
    yield await _try("bus", _bus(team))
    if team.folder.exists():
        yield await _try("team", _log(team))
    granted = [*equipment.grantable, *(name for profile in equipment.profiles for name in profile.tools)]
    for name in dict.fromkeys([*(name for name in equipment.settings.tools if name in equipment.tables), *granted]):
        yield await _try(f"tool {name}", _tool(equipment, name))
    for extra, module in _EXTRAS.items():
        present = find_spec(module) is not None
        yield Check("ok" if present else "absent", f"extra {extra}", "installed" if present else install_command(extra))


async def _try(subject: str, check: Awaitable[str]) -> Check:
    try:
        return Check("ok", subject, await check)
    except (TeamError, RequestFailed, TryAgain) as error:
        return Check("failed", subject, str(error), getattr(error, "exit_status", 1))


async def _model(models: Models, name: str | None) -> str:
    model = await models.get(name or default_model())
    model.settings, model.fallback = model.settings.model_copy(update={"outage_seconds": 0}), None
    reply = await model.ask(PROBE, _Unmetered())
    priced = "" if reply.usage.cost_usd is not None else "; its price is unknown, so only the token budget holds"
    return f"{model.settings.id} answers ({model.endpoint.api} API, window of {model.window:,} tokens{priced})"


async def _bus(team: Team) -> str:
    if (address := team.bus or bus_url_of(team.folder) or EMBEDDED) == EMBEDDED:
        return "embedded; it needs no server"
    from jiuwen_bus.log.nats.connection import NatsConnection

    server = await NatsConnection.connect(address)
    try:
        if bus_url_of(team.folder) not in (None, EMBEDDED):
            await _stream(team, server)
        return f"{server.address} has JetStream, and {counted(len(await server.teams()), 'team')}"
    finally:
        await server.close()


async def _stream(team: Team, server: "NatsConnection") -> None:
    from jiuwen_bus.log.nats.replication import compare

    with closing(Database.for_reading(team.folder / DATABASE)) as store:
        if lacking := len(await compare(store, server, whole=True)):
            raise TeamError(
                f"{server.address} lacks {counted(lacking, 'record')} of team {team.name}. `run` and `resume` in this "
                f"folder put them back, and so does: jiuwen-team move --team {team.name} --bus {server.address}"
            )


async def _log(team: Team) -> str:
    async with inspected(team.folder) as bus:
        return f"{team.name} has {counted(len([None async for _ in accepted_events(bus.log)]), 'event')}, all readable"


async def _tool(equipment: Equipment, name: str) -> str:
    source = equipment.source(name)
    try:
        names = ", ".join(tool.spec.name for tool in await source.tools())
    finally:
        await source.close()
    if isinstance(source, Shell):
        return f"no sandbox ({source.fault}), so each command waits for your approval" if source.fault else "sandboxed"
    return names or "it offers no tools"
