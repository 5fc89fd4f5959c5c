"""Linking members' own folders into a team's."""

import shutil
from pathlib import Path

from jiuwen_bus.errors import UsageError
from jiuwen_team.config.resolve import TeamConfig
from jiuwen_teammate.workspace.paths import member_dir


def link_workspaces(team: TeamConfig) -> None:
    """Link in each member's `workspace`. A temporary team gets a copy, since it may leave no trace there."""
    for name, member in team.equipment.members.items():
        if not member.workspace:
            continue
        link, target = team.folder / member_dir(name), Path(member.workspace).expanduser().resolve()
        if not target.is_dir():
            raise UsageError("settings.workspace_not_folder", member=name, target=target)
        if link.exists() and (team.temporary or link.resolve() == target):
            continue
        if link.exists() or link.is_symlink():
            raise UsageError("settings.workspace_exists", member=name, link=link, target=target)
        if team.temporary:
            shutil.copytree(target, link, symlinks=True)
        else:
            link.symlink_to(target, target_is_directory=True)
