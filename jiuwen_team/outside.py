"""Where a team touches folders outside its own: members' linked workspaces, and a temporary team's deliverables."""

import shutil
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_team.result import Result
from jiuwen_teammate.workspace.paths import home

if TYPE_CHECKING:
    from jiuwen_team.team import Team


def link_workspaces(team: "Team") -> None:
    for name, member in team.equipment.members.items():
        if member.workspace:
            link, target = team.folder / home(name), Path(member.workspace).expanduser().resolve()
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


def copy_out(result: Result, beside: Path) -> Result:
    if not result.artifacts:
        return result
    names = (f"{result.team}-deliverables{f'-{n}' if n > 1 else ''}" for n in count(1))
    target = next(beside / name for name in names if not (beside / name).exists())
    try:
        for path in result.artifacts:
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(result.workspace / path, target / path)
    except OSError as error:
        raise TeamError(
            f"Cannot copy the deliverables to {target} ({error.strerror}). Mend that, then resume."
        ) from error
    return result.model_copy(update={"workspace": target})
