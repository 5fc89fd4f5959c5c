"""Where teams are kept, and opening one without leading it."""

import logging
import os
import unicodedata
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import DATABASE, bus_url_of, open_log, read_log
from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.types import name_key
from jiuwen_bus.urls import EMBEDDED
from jiuwen_teammate.workspace.paths import name_fault

TEMPORARY = ".temporary"


def team_folder(root: str | os.PathLike[str], name: str, temporary: bool = False) -> Path:
    if fault := "it begins with a dot or a space" if name.startswith((".", " ")) else name_fault(name):
        raise UsageError(f"A team cannot be called {name!r}: {fault}.")
    parent = Path(root).absolute() / (TEMPORARY if temporary else "")
    if not (parent / name).exists() and parent.is_dir():  # the same team on every file system
        name = next((path.name for path in parent.iterdir() if name_key(path.name) == name_key(name)), name)
    return parent / unicodedata.normalize("NFC", name)


def existing_folder(root: str | os.PathLike[str], name: str) -> Path:
    """The team of that name: the temporary one while there is no other."""
    lasting, temporary = team_folder(root, name), team_folder(root, name, temporary=True)
    return temporary if (temporary / DATABASE).exists() and not (lasting / DATABASE).exists() else lasting


def team_folders(root: str | os.PathLike[str]) -> list[Path]:
    found = [*Path(root).glob(f"[!.]*/{DATABASE}"), *Path(root).glob(f"{TEMPORARY}/*/{DATABASE}")]
    return sorted(path.parent.absolute() for path in found)


@asynccontextmanager
async def connected(folder: Path, bus: str | None = None) -> AsyncIterator[LiveBoard]:
    """The live board, on the team's home bus. Events can be written."""
    async with LiveBoard.open(await open_log(folder, bus, copy=(folder / DATABASE).exists())) as opened:
        yield opened


@asynccontextmanager
async def inspected(folder: Path, bus: str | None = None) -> AsyncIterator[LiveBoard]:
    """The board as the team's folder has it, with no server; or, if `bus` is given, as that has it."""
    try:
        log = await open_log(folder, bus, copy=(folder / DATABASE).exists()) if bus else read_log(folder)
    except TeamError as error:
        if not bus or not (folder / DATABASE).exists():
            raise
        logging.getLogger("jiuwen_team").warning("%s This is what the team's folder holds.", error)
        log = read_log(folder)
    async with LiveBoard.open(log) as opened:
        yield opened


async def is_led(bus: LiveBoard, folder: Path) -> bool:
    """Whether a living process leads an open round. A copy of a log on NATS cannot tell, and says yes."""
    if not ((lead := bus.board.lead) and bus.board.round and bus.board.round.open):
        return False
    return await bus.log.ping(lead.process) != "gone" or not (bus.log.reconnects or bus_url_of(folder) == EMBEDDED)
