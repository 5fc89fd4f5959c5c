"""A process that only claims tasks, for one team or for every team on a bus."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import bus_url_of
from jiuwen_bus.discovery import TeamFinder, find_teams
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import Event, TaskClaimed, TaskCompleted, TaskFailed, TaskReleased, TaskReviewed
from jiuwen_bus.phrases import phrase
from jiuwen_bus.urls import EMBEDDED, public_address
from jiuwen_team.config.resolve import TeamConfig
from jiuwen_team.runs.admission import admitted, allow_many_files
from jiuwen_team.runs.runtime import open_runtime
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


async def work_for_teams(team: TeamConfig, *, every_team: bool) -> None:
    """Claim tasks for ever. `team` gives the bus, the tools and the model; its name counts unless `every_team`."""
    bus_url = team.bus_url or (None if every_team else bus_url_of(team.folder)) or EMBEDDED
    allow_many_files()
    async with Models(team.equipment.models) as models:  # its connections outlast each team
        if team.equipment.model:
            await models.get(team.equipment.model)
        async with find_teams(team.root, bus_url) as teams:
            await teams.listen()
            where = phrase("worker.embedded") if bus_url == EMBEDDED else public_address(bus_url)
            logger.info(phrase("worker.waiting", bus=where))
            await _Service(team, teams, every_team).run()


class _Service:
    def __init__(self, own: TeamConfig, teams: TeamFinder, every_team: bool) -> None:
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
        """Leave a team alone for a while after its fault. Only a worker for that one team ends with it."""
        if not self._every_team:
            raise error
        if (fault := repr(error)) != served.fault:
            cause = error if isinstance(error, TeamError) else fault
            logger.warning(phrase("worker.team_set_aside", team=served.name, cause=cause))
        served.rest = min(_LONGEST_REST, 2 * served.rest or _FIRST_REST)
        served.fault, served.stamp, served.not_before = fault, None, time.monotonic() + served.rest

    async def _serve(self, key: str, name: str) -> None:
        async with AsyncExitStack() as stack:
            async with self._opening:
                await stack.enter_async_context(admitted(name, 0))
                if not (log := await self._teams.open(key)):
                    return
                live = await stack.enter_async_context(LiveBoard.open(log))
                if not (_has_tasks(live) or await _is_led(live)):
                    await stack.aclose()
                    return
            await self._work(live, name)

    async def _work(self, live: LiveBoard, name: str) -> None:
        own: set[str] = set()

        def tell(event: Event) -> None:
            if isinstance(event, TaskClaimed):
                (own.add if event.process == live.log.process else own.discard)(event.task)
            if (
                isinstance(event, TaskClaimed | TaskCompleted | TaskFailed | TaskReviewed | TaskReleased)
                and event.task in own
            ):
                logger.info(phrase("worker.progress", team=name, event=progress_line(event)))

        async def until_idle() -> None:
            await asyncio.sleep(_IDLE_SECONDS)
            while await _is_led(live) or worker.is_busy:
                await asyncio.sleep(_IDLE_SECONDS)

        async with open_runtime(live, self._own.equipment) as runtime:
            live.listen(tell)
            runtime.model = self._own.equipment.model
            web = self._own.equipment.settings.web.enabled if self._own.web is None else self._own.web
            runtime.offline = web is False
            worker, reason = Worker(runtime, self._slots), phrase("worker.left")
            try:
                await first_of(worker.run(), live.until(lambda: False), until_idle())
            except TeamError as error:
                reason = phrase("worker.cannot", cause=error)
                raise
            finally:
                await worker.release_all(reason)


def _has_tasks(live: LiveBoard) -> bool:
    """Return whether any task can be claimed. Those of a leader that has died can still be done."""
    round = live.board.round
    return bool(live.board.lead and round and round.open and any(task.claimable for task in round.tasks.values()))


async def _is_led(live: LiveBoard) -> bool:
    return live.board.lead is not None and await live.log.ping(live.board.lead.process) != "gone"


async def _cancel(*teams: _Served) -> None:
    tasks = [served.task for served in teams if served.task]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
