"""Where a team touches folders outside its own: members' linked workspaces, and a temporary team's deliverables."""

import filecmp
import logging
import os
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.board.board import Board, file_key
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.log.log import blob_id
from jiuwen_bus.privacy import IGNORE_FILE
from jiuwen_bus.types import USER
from jiuwen_team.views.result import Result
from jiuwen_teammate.workspace.paths import SHARED, display_path, member_dir

if TYPE_CHECKING:
    from jiuwen_team.team import Team


def link_workspaces(team: "Team") -> None:
    for name, member in team.equipment.members.items():
        if member.workspace:
            link, target = team.folder / member_dir(name), Path(member.workspace).expanduser().resolve()
            if not target.is_dir():
                raise UsageError(f"The workspace of {name}, {target}, is not a folder.")
            if team.temporary and link.exists():
                continue
            if link.resolve() != target and (link.exists() or link.is_symlink()):
                raise UsageError(f"{name} has a workspace already, at {link}. Move it away to link {target} in.")
            if not link.exists() and team.temporary:  # it may leave no trace there
                shutil.copytree(target, link, symlinks=True)
            elif not link.exists():
                link.symlink_to(target, target_is_directory=True)


def copy_out(result: Result, team: "Team", board: Board) -> Result:
    """Before a temporary team is deleted: keep its deliverables, and all that a person put in its folder."""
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
        raise TeamError(
            f"Cannot copy the deliverables to {target} ({error.strerror}). Mend that, then resume."
        ) from error
    if added:
        logging.getLogger("jiuwen_team").info("The files that you added to the team are kept in %s.", target)
    return result.model_copy(update={"workspace": target})


def _files_in(folder: Path) -> Iterator[str]:
    """Files and links, also those that have no versions, but for the team's own records."""
    for above, folders, names in os.walk(folder):
        entries = [*names, *(name for name in folders if Path(above, name).is_symlink())]
        for path in (Path(above, name).relative_to(folder).as_posix() for name in entries):
            if path != IGNORE_FILE and not path.startswith((DATABASE, ".run/")) and not path.endswith(".placing"):
                yield path


def _is_a_persons(team: "Team", board: Board, path: str) -> bool:
    """Whether a file holds what neither the team wrote nor a member's own folder has."""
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
