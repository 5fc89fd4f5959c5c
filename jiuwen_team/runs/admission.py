"""Running no more teams at once than the process can open files for. Further ones wait their turn."""

import asyncio
import logging
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from jiuwen_bus.phrases import phrase

_FILES_OF_A_TEAM = 10  # its log, its locks and its watch on the folder; each running task has a connection too
_WANTED = 10240
_lock = threading.Lock()  # teams may run on several event loops
_reserved = 0


def allow_many_files() -> int:
    """Raise the allowance of open files, which often starts at 256 or 1,024, and return it."""
    if sys.platform == "win32":
        return _WANTED
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := hard if 0 < hard < _WANTED else _WANTED):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return soft if soft > 0 else sys.maxsize


@asynccontextmanager
async def admitted(team: str, parallel: int) -> AsyncIterator[None]:
    global _reserved
    files = _FILES_OF_A_TEAM + parallel
    if not _reserve(files):
        logging.getLogger("jiuwen_team").info(phrase("team.waits_for_files", team=team))
        while not _reserve(files):
            await asyncio.sleep(0.05)
    try:
        yield
    finally:
        with _lock:
            _reserved -= files


def _reserve(files: int) -> bool:
    """Reserve files if half of the allowance then remains for the rest of the program. A lone team always fits."""
    global _reserved
    with _lock:
        if fits := not _reserved or _reserved + files <= allow_many_files() // 2:
            _reserved += files
    return fits
