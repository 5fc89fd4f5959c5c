"""Keeping a temporary team's deliverables when its folder is deleted."""

import filecmp
import logging
import os
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from jiuwen_bus.board.board import Board, file_key
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import TeamError
from jiuwen_bus.log.blobs import blob_id
from jiuwen_bus.phrases import phrase
from jiuwen_bus.privacy import IGNORE_FILE
from jiuwen_bus.types import USER
from jiuwen_team.config.resolve import TeamConfig
from jiuwen_team.views.result import Result
from jiuwen_teammate.workspace.paths import SHARED, display_path, member_dir


def copy_out(result: Result, team: TeamConfig, board: Board) -> Result:
    """Copy out the deliverables, and all that a person put in the team's folder."""
    added = [path for path in _files_in(team.folder) if _is_a_persons(team, board, path)]
    if not (kept := dict.fromkeys([*(f"{SHARED}/{path}" for path in result.artifacts), *added])):
        return result
    names = (f"{result.team}-deliverables{f'-{n}' if n > 1 else ''}" for n in count(1))
    target = next(team.root.parent / name for name in names if not (team.root.parent / name).exists())
    try:
        for path in kept:
            if os.path.lexists(team.folder / path):  # a person may have deleted a deliverable
                copy = target / (path if os.path.lexists(target / display_path(path)) else display_path(path))
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(team.folder / path, copy, follow_symlinks=False)
    except OSError as error:
        raise TeamError("files.not_copied_out", remedy="resume", target=target, cause=error.strerror) from error
    if added:
        logging.getLogger("jiuwen_team").info(phrase("files.added_are_kept", target=target))
    return result.model_copy(update={"workspace": target})


def _files_in(folder: Path) -> Iterator[str]:
    """Yield the files and links, also those that have no versions, but not the team's own records."""
    for above, folders, names in os.walk(folder):
        entries = [*names, *(name for name in folders if Path(above, name).is_symlink())]
        for path in (Path(above, name).relative_to(folder).as_posix() for name in entries):
            if path != IGNORE_FILE and not path.startswith((DATABASE, ".run/")) and not path.endswith(".placing"):
                yield path


def _is_a_persons(team: TeamConfig, board: Board, path: str) -> bool:
    """Return whether a file holds what neither the team wrote nor a member's own folder has."""
    file = team.folder / path
    for name, member in team.equipment.members.items():
        if member.workspace and path.startswith(f"{member_dir(name)}/"):
            original = Path(member.workspace).expanduser() / path.removeprefix(f"{member_dir(name)}/")
            if original.is_symlink() or (original.is_file() and file.is_file() and filecmp.cmp(original, file, False)):
                return False
    version = board.files.get(file_key(path))
    if not version or version.author == USER or file.is_symlink():
        return file.is_symlink() or file.is_file()
    return file.stat().st_size != version.size or blob_id(file.read_bytes()) != version.blob
