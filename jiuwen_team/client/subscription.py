"""Live boards, each opened once however many pages and requests look at it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.events import Event, RoundStarted, UsageRecorded
from jiuwen_team.config.paths import inspected
from jiuwen_team.resources.workspace import Workspace
from jiuwen_team.views.streaming import TextStreams
from jiuwen_teammate.workspace.files import Files


class Changing:
    """Something that wakes those who wait for its changes."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Event] = set()

    @contextmanager
    def waking(self, news: asyncio.Event) -> Iterator[None]:
        self._waiting.add(news)
        try:
            yield
        finally:
            self._waiting.discard(news)

    def changed(self) -> None:
        for news in self._waiting:
            news.set()


class Watch(Changing):
    def __init__(self, bus: LiveBoard, folder: Path) -> None:
        super().__init__()
        self.bus, self.folder, self.drafts = bus, folder, TextStreams()
        self.workspace = Workspace(Files(bus))
        bus.listen(self._notice)

    def hear(self, data: bytes) -> None:
        self.drafts.hear(data)
        self.changed()

    def _notice(self, event: Event) -> None:
        if isinstance(event, RoundStarted):
            self.drafts.clear()
        elif isinstance(event, UsageRecorded) and not event.task:
            self.drafts.pop("", None)
        self.changed()


class Watches:
    def __init__(self) -> None:
        self._open: dict[Path, tuple[asyncio.Future[Watch], asyncio.Task[None]]] = {}
        self._users: Counter[Path] = Counter()
        self._holders: set[asyncio.Task[None]] = set()

    def get(self, folder: Path) -> Watch | None:
        ready = self._open[folder][0] if folder in self._open else None
        return ready.result() if ready and ready.done() and not ready.exception() else None

    @asynccontextmanager
    async def open(self, folder: Path, address: Callable[[Path], str | None]) -> AsyncIterator[Watch]:
        """A task of its own holds the board, so a request that is cancelled has nothing to wait for."""
        if folder not in self._open:
            ready: asyncio.Future[Watch] = asyncio.get_running_loop().create_future()
            self._holders.add(holder := asyncio.create_task(_hold(folder, address(folder), ready)))
            holder.add_done_callback(self._holders.discard)
            self._open[folder] = ready, holder
        self._users[folder] += 1
        try:
            watch = await asyncio.shield(self._open[folder][0])
            await watch.bus.catch_up()
            yield watch
        finally:
            self._users[folder] -= 1
            if not self._users[folder]:
                self._open.pop(folder)[1].cancel()

    async def close(self) -> None:
        if self._holders:
            await asyncio.wait(self._holders, timeout=2)


async def _hold(folder: Path, address: str | None, ready: asyncio.Future[Watch]) -> None:
    try:
        async with inspected(folder, address) as bus:
            await bus.log.hear((watch := Watch(bus, folder)).hear)
            ready.set_result(watch)
            await asyncio.Event().wait()
    except Exception as error:
        if not ready.done():
            ready.set_exception(error)
