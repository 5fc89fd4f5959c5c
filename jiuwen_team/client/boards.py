"""Opening a team's board, for reading or for writing. What a process has open already is used again."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import DATABASE, bus_url_of, open_log, read_log
from jiuwen_bus.errors import TeamError
from jiuwen_bus.phrases import phrase
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.views.models import Leader


@asynccontextmanager
async def open_for_writing(folder: Path, bus_url: str | None) -> AsyncIterator[LiveBoard]:
    """Open the board on the team's home bus."""
    async with LiveBoard.open(await open_log(folder, bus_url, copy=(folder / DATABASE).exists())) as live:
        yield live


@asynccontextmanager
async def open_for_reading(folder: Path, bus_url: str | None = None) -> AsyncIterator[LiveBoard]:
    """Open the board on a bus if one is given and can be reached, and else as the team's folder has it."""
    has_copy = (folder / DATABASE).exists()
    try:
        log = await open_log(folder, bus_url, copy=has_copy) if bus_url else read_log(folder)
    except TeamError as error:
        if not (bus_url and has_copy):
            raise
        logging.getLogger("jiuwen_team").warning(phrase("team.folder_only", cause=error))
        log = read_log(folder)
    async with LiveBoard.open(log) as live:
        yield live


async def leader_of(live: LiveBoard, folder: Path) -> Leader:
    """Return whether the process that leads the open round lives. This is the one place that decides it."""
    if not ((lead := live.board.lead) and live.board.round and live.board.round.open):
        return None
    if await live.log.ping(lead.process) != "gone":
        return "alive"
    return "dead" if live.log.reconnects or bus_url_of(folder) == EMBEDDED else "unknown"


class SharedBoards:
    """Boards that are followed for a long time, each opened once however many pages and streams look at it."""

    def __init__(self) -> None:
        self._open: dict[Path, tuple[asyncio.Future[LiveBoard], asyncio.Task[None]]] = {}
        self._users: Counter[Path] = Counter()
        self._holders: set[asyncio.Task[None]] = set()

    def __contains__(self, folder: Path) -> bool:
        return folder in self._open

    @asynccontextmanager
    async def use(self, folder: Path, opener: AbstractAsyncContextManager[LiveBoard]) -> AsyncIterator[LiveBoard]:
        """Use the open board, or open it. A task of its own holds it, so a user that is cancelled need not wait."""
        if folder not in self._open:
            ready: asyncio.Future[LiveBoard] = asyncio.get_running_loop().create_future()
            self._holders.add(holder := asyncio.create_task(_hold(opener, ready)))
            holder.add_done_callback(self._holders.discard)
            self._open[folder] = ready, holder
        self._users[folder] += 1
        try:
            live = await asyncio.shield(self._open[folder][0])
            await live.catch_up()
            yield live
        finally:
            self._users[folder] -= 1
            if not self._users[folder]:
                self._open.pop(folder)[1].cancel()

    async def close(self) -> None:
        if self._holders:
            await asyncio.wait(self._holders, timeout=2)


async def _hold(opener: AbstractAsyncContextManager[LiveBoard], ready: asyncio.Future[LiveBoard]) -> None:
    try:
        async with opener as live:
            ready.set_result(live)
            await asyncio.Event().wait()
    except Exception as error:
        if not ready.done():
            ready.set_exception(error)
