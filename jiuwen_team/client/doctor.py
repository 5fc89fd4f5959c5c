"""A check of all that a team depends on."""

from collections.abc import AsyncIterator, Awaitable
from importlib.util import find_spec
from typing import Literal, NamedTuple

from jiuwen_bus.board.replay import accepted_events
from jiuwen_bus.connect import bus_url_of, check_bus
from jiuwen_bus.errors import TeamError
from jiuwen_bus.extras import install_command
from jiuwen_bus.phrases import Phrase, as_phrase, phrase
from jiuwen_bus.urls import EMBEDDED, public_address
from jiuwen_team.client.boards import open_for_reading
from jiuwen_team.config.equipment import Equipment
from jiuwen_team.config.resolve import TeamConfig
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.models.messages import ModelResponse
from jiuwen_teammate.models.model import PROBE
from jiuwen_teammate.models.registry import Models
from jiuwen_teammate.models.settings import default_model
from jiuwen_teammate.tools.shell import Shell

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
    subject: Phrase
    detail: Phrase
    exit_status: int = 0


class _Unmetered:
    def check(self) -> None:
        pass

    def spend(self, reply: ModelResponse) -> None:
        pass


async def examine(team: TeamConfig) -> AsyncIterator[Check]:
    equipment = team.equipment
    known = {name: model.model_copy(update={"outage_seconds": 0}) for name, model in equipment.models.items()}
    async with Models(known) as models:
        for name in dict.fromkeys([equipment.model, *(member.model for member in equipment.profiles if member.model)]):
            yield await _try(phrase("doctor.model"), _model(models, name))
    yield await _try(phrase("doctor.bus"), _bus(team))
    if team.folder.exists():
        yield await _try(phrase("doctor.team"), _log(team))
    granted = [*equipment.grantable, *(name for profile in equipment.profiles for name in profile.tools)]
    for name in dict.fromkeys([*(name for name in equipment.settings.tools if name in equipment.tables), *granted]):
        yield await _try(phrase("doctor.tool", name=name), _tool(equipment, name))
    for extra, module in _EXTRAS.items():
        subject = phrase("doctor.extra", name=extra)
        if find_spec(module):
            yield Check("ok", subject, phrase("doctor.installed"))
        else:
            yield Check("absent", subject, as_phrase(install_command(extra)))


async def _try(subject: Phrase, check: Awaitable[Phrase]) -> Check:
    try:
        return Check("ok", subject, await check)
    except (TeamError, RequestFailed, TryAgain) as error:
        return Check("failed", subject, as_phrase(error), getattr(error, "exit_status", 1))


async def _model(models: Models, name: str | None) -> Phrase:
    model = await models.get(name or default_model())
    model.settings, model.fallback = model.settings.model_copy(update={"outage_seconds": 0}), None
    reply = await model.ask(PROBE, _Unmetered())
    code = "doctor.answers_unpriced" if reply.usage.cost_usd is None else "doctor.answers"
    return phrase(code, model=model.settings.id, api=model.endpoint.api, window=model.window)


async def _bus(team: TeamConfig) -> Phrase:
    if (bus_url := team.bus_url or bus_url_of(team.folder) or EMBEDDED) == EMBEDDED:
        return phrase("doctor.embedded")
    count = await check_bus(team.folder, bus_url)
    return phrase("doctor.jetstream", bus=public_address(bus_url), count=count)


async def _log(team: TeamConfig) -> Phrase:
    async with open_for_reading(team.folder) as live:
        count = sum([1 async for _ in accepted_events(live.log)])
    return phrase("doctor.readable", team=team.name, count=count)


async def _tool(equipment: Equipment, name: str) -> Phrase:
    source = equipment.source(name)
    try:
        names = ", ".join(tool.spec.name for tool in await source.tools())
    finally:
        await source.close()
    if not isinstance(source, Shell):
        return as_phrase(names) if names else phrase("doctor.no_tools")
    if source.fault:
        return phrase("doctor.no_sandbox", cause=source.fault)
    return phrase("doctor.sandboxed")
