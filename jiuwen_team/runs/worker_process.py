"""A process that only claims tasks, for one team or for every team on a bus."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import bus_url_of
from jiuwen_bus.discovery import Teams, TeamsInFolder, TeamsOnServer
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import Event, TaskClaimed, TaskCompleted, TaskFailed, TaskReleased, TaskReviewed
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.runs.admission import admitted, allow_many_files
from jiuwen_team.runs.runtime import open_workplace
from jiuwen_team.team import Team
from jiuwen_team.views.text import progress_line
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.models.registry import Models
from jiuwen_teammate.task.worker import Slots, Worker

logger = logging.getLogger("jiuwen_team")
_LOOK_SECONDS = 0.1  # for boards that have moved
_LIST_EVERY = 5  # looks; for new teams
_IDLE_SECONDS = 2  # between checks that a team is still led
_OPENING_AT_ONCE = 8
_FIRST_REST, _LONGEST_REST = 2, 120  # seconds, after a team's fault


@dataclass
class _Served:
    """A team is open only while a round of it is being led."""

    name: str
    task: asyncio.Task[None] | None = None
    stamp: object = None  # from just before it was last opened; None: it is to be opened in any case
    rest: float = 0
    not_before: float = 0
    fault: str = ""


async def work_for_teams(team: Team, *, every_team: bool) -> None:
    """Runs for ever. `team` gives the bus, the tools and the model; its name counts unless `every_team`."""
    address = team.bus or (None if every_team else bus_url_of(team.folder)) or EMBEDDED
    allow_many_files()
    async with AsyncExitStack() as stack:
        models = await stack.enter_async_context(Models(team.equipment.models))  # connections outlast each team
        if team.equipment.model:
            await models.get(team.equipment.model)
        teams: Teams = TeamsInFolder(team.root)
        place = "the embedded log"
        if address != EMBEDDED:
            from jiuwen_bus.log.nats.connection import NatsConnection

            stack.push_async_callback((server := await NatsConnection.connect(address)).close)
            teams, place = (on_server := TeamsOnServer(server, address)), server.address
            await on_server.listen()
        logger.info("Waiting for tasks on %s.", place)
        await _Service(team, teams, every_team).run()


class _Service:
    def __init__(self, own: Team, teams: Teams, every_team: bool) -> None:
        self._own, self._teams, self._every_team = own, teams, every_team
        self._served: dict[str, _Served] = {}
        self._slots = Slots(own.limits.parallel)
        self._opening = asyncio.Semaphore(_OPENING_AT_ONCE)

    async def run(self) -> None:
        try:
            while True:
                await self._list()
                for _ in range(_LIST_EVERY):
                    for key, served in self._served.items():
                        self._look_at(key, served)
                    await asyncio.sleep(_LOOK_SECONDS)
        finally:
            await _cancel(*self._served.values())

    async def _list(self) -> None:
        names = await self._teams.names()
        for key in self._served.keys() - names.keys():  # a temporary team has ended
            await _cancel(self._served.pop(key))
        for key, name in names.items():
            if key not in self._served and (self._every_team or self._own.name in (key, name)):
                self._served[key] = _Served(name)

    def _look_at(self, key: str, served: _Served) -> None:
        if served.task and served.task.done():
            task, served.task = served.task, None
            if error := task.exception():
                self._set_aside(served, error)
            else:
                served.rest, served.fault = 0, ""
        if served.task or time.monotonic() < served.not_before:
            return
        if (stamp := self._teams.stamp(key)) != served.stamp:
            served.stamp = stamp
            served.task = asyncio.create_task(self._serve(key, served.name))

    def _set_aside(self, served: _Served, error: BaseException) -> None:
        """One team's fault ends a worker only if it has no other team to work for."""
        if not self._every_team:
            raise error
        if (fault := str(error) if isinstance(error, TeamError) else repr(error)) != served.fault:
            logger.warning("Team %s is left to others for now: %s", served.name, fault)
        served.rest = min(_LONGEST_REST, 2 * served.rest or _FIRST_REST)
        served.fault, served.stamp, served.not_before = fault, None, time.monotonic() + served.rest

    async def _serve(self, key: str, name: str) -> None:
        async with AsyncExitStack() as stack:
            async with self._opening:
                await stack.enter_async_context(admitted(name, 0))
                if not (log := await self._teams.open(key)):
                    return
                bus = await stack.enter_async_context(LiveBoard.open(log))
                if not (_has_tasks(bus) or await _is_led(bus)):
                    await stack.aclose()
                    return
            await self._work(bus, name)

    async def _work(self, bus: LiveBoard, name: str) -> None:
        own: set[str] = set()

        def tell(event: Event) -> None:
            if isinstance(event, TaskClaimed):
                (own.add if event.process == bus.log.process else own.discard)(event.task)
            if (
                isinstance(event, TaskClaimed | TaskCompleted | TaskFailed | TaskReviewed | TaskReleased)
                and event.task in own
            ):
                logger.info("Team %s, %s", name, progress_line(event))

        async def until_idle() -> None:
            await asyncio.sleep(_IDLE_SECONDS)
            while await _is_led(bus) or worker.is_busy:
                await asyncio.sleep(_IDLE_SECONDS)

        async with open_workplace(bus, self._own.equipment) as place:
            bus.listen(tell)
            place.model = self._own.equipment.model
            web = self._own.equipment.settings.web.enabled if self._own.web is None else self._own.web
            place.offline = web is False
            worker, reason = Worker(place, self._slots), "its worker has left"
            try:
                await first_of(worker.run(), bus.until(lambda: False), until_idle())
            except TeamError as error:
                reason = f"its worker cannot do it: {error}"
                raise
            finally:
                await worker.release_all(reason)


def _has_tasks(bus: LiveBoard) -> bool:
    """Those of a leader that has died can still be done."""
    round = bus.board.round
    return bool(bus.board.lead and round and round.open and any(task.claimable for task in round.tasks.values()))


async def _is_led(bus: LiveBoard) -> bool:
    return bus.board.lead is not None and await bus.log.ping(bus.board.lead.process) != "gone"


async def _cancel(*teams: _Served) -> None:
    tasks = [served.task for served in teams if served.task]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
