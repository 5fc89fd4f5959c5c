"""Noticing changes in a team's folder."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from jiuwen_teammate.concurrency import first_of, in_thread
from jiuwen_teammate.workspace.paths import MEMBERS, ROOTS

OnChange = Callable[[set[str]], Awaitable[None]]

_EVERYWHERE = ""
_SCAN_SECONDS = 5
_WATCHERS = threading.Semaphore(16)  # each costs threads; further teams of one process are scanned instead


async def watch_folder(root: Path, on_change: OnChange) -> None:
    """Report the paths below which something may have changed, for ever. The empty path stands for all."""
    while True:
        await on_change({_EVERYWHERE})
        if _WATCHERS.acquire(blocking=False):
            try:
                with suppress(OSError, RuntimeError):  # the system has no watches left
                    await _follow(root, on_change)
            finally:
                _WATCHERS.release()
        await asyncio.sleep(_SCAN_SECONDS)


async def _follow(root: Path, on_change: OnChange) -> None:
    from watchfiles import watch

    links = [path.resolve() for path in (root / MEMBERS).glob("*") if path.is_symlink()]
    folders = [path for path in (*(root / name for name in ROOTS), *links) if path.is_dir()]
    stop, changed, news = threading.Event(), {_EVERYWHERE}, asyncio.Event()
    loop = asyncio.get_running_loop()

    def note(paths: set[str]) -> None:
        changed.update(paths)
        news.set()

    def listen() -> None:
        batches = watch(
            *folders, watch_filter=None, debounce=500, stop_event=stop, rust_timeout=500, yield_on_timeout=True
        )
        for count, changes in enumerate(batches):
            found = [Path(name) for _, name in changes]
            paths = {path.relative_to(root).as_posix() if path.is_relative_to(root) else MEMBERS for path in found}
            if paths or not count:  # the first batch shows that the watch is on: a scan finds what came before it
                loop.call_soon_threadsafe(note, paths if count else {_EVERYWHERE})

    async def report() -> None:
        while True:
            await news.wait()
            news.clear()
            paths = changed.copy()
            changed.clear()
            await on_change(paths)

    try:
        await first_of(in_thread(listen), report())
    finally:
        stop.set()
