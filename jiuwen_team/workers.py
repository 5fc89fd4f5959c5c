"""A process that only claims tasks, for one team or for every team on a bus."""

import asyncio
import logging
from pathlib import Path

from jiuwen_bus.addresses import EMBEDDED
from jiuwen_bus.bus import Bus
from jiuwen_bus.events import Claimed, Completed, Event, Failed, Released, Reviewed
from jiuwen_bus.home import home_of, open_log
from jiuwen_bus.log import Log
from jiuwen_team.folders import team_folders
from jiuwen_team.narration import progress_line
from jiuwen_team.team import Team
from jiuwen_team.workplaces import open_workplace
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.worker import Worker

logger = logging.getLogger("jiuwen_team")

_LOOK_SECONDS = 0.5  # for new teams


async def work_for_teams(team: Team, *, every_team: bool) -> None:
    """Runs for ever. `team` gives the bus, the tools and the model; its name counts unless `every_team`."""
    address = team.bus or (None if every_team else home_of(team.folder)) or EMBEDDED
    serving: dict[str, asyncio.Task[None]] = {}
    server = None
    if address != EMBEDDED:
        from jiuwen_bus.jetstream import JetStreamLog
        from jiuwen_bus.server import Server

        server = await Server.connect(address)

    async def find() -> dict[str, str]:
        """Each team's name, by its id or its folder."""
        if server:
            return {found.id: found.name for found in await server.teams()}
        return {str(f): f.name for f in team_folders(team.root) if str(f) in serving or home_of(f) == EMBEDDED}

    async def serve(key: str, name: str) -> None:
        log = await (JetStreamLog.open(await Server.connect(address), key) if server else open_log(Path(key), None))
        await _work(log, team, name)

    logger.info("Waiting for tasks on %s.", server.address if server else "the embedded log")
    try:
        while True:
            teams = {key: name for key, name in (await find()).items() if every_team or team.name in (key, name)}
            for key, task in list(serving.items()):
                if key not in teams:  # a temporary team has ended
                    serving.pop(key).cancel()
                    await asyncio.gather(task, return_exceptions=True)
                elif task.done():
                    task.result()
            for key in teams.keys() - serving.keys():
                serving[key] = asyncio.create_task(serve(key, teams[key]))
            await asyncio.sleep(_LOOK_SECONDS)
    finally:
        for task in serving.values():
            task.cancel()
        await asyncio.gather(*serving.values(), return_exceptions=True)
        if server:
            await server.close()


async def _work(log: Log, team: Team, name: str) -> None:
    own: set[str] = set()

    def tell(event: Event) -> None:
        if isinstance(event, Claimed):
            (own.add if event.process == log.process else own.discard)(event.task)
        if isinstance(event, Claimed | Completed | Failed | Reviewed | Released) and event.task in own:
            logger.info("Team %s, %s", name, progress_line(event))

    async with Bus.open(log) as bus, open_workplace(bus, team.equipment) as place:
        bus.listen(tell)
        place.model = team.equipment.model
        if place.model:
            await place.models.get(place.model)
        worker = Worker(place, team.limits.parallel)
        try:
            await first_of(worker.run(), bus.until(lambda: False))
        finally:
            await worker.release_all("its worker has left")
