"""Where a team's folder is."""

import os
import unicodedata
from pathlib import Path

from jiuwen_bus.connect import DATABASE
from jiuwen_bus.discovery import TEMPORARY
from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import phrase
from jiuwen_bus.types import name_key
from jiuwen_teammate.workspace.paths import SHARED as SHARED
from jiuwen_teammate.workspace.paths import name_fault


def team_folder(root: str | os.PathLike[str], name: str, temporary: bool = False) -> Path:
    """Return the folder that a team of this name has, or would get."""
    fault = phrase("team.name_is_hidden") if name.startswith((".", " ")) else name_fault(name)
    if fault:
        raise UsageError("team.bad_name", name=repr(name), fault=fault)
    parent = Path(root).absolute() / (TEMPORARY if temporary else "")
    if not (parent / name).exists() and parent.is_dir():  # the same team on every file system
        name = next((path.name for path in parent.iterdir() if name_key(path.name) == name_key(name)), name)
    return parent / unicodedata.normalize("NFC", name)


def is_only_temporary(root: str | os.PathLike[str], name: str) -> bool:
    """Return whether a temporary team has this name, and no lasting one does."""
    lasting, temporary = team_folder(root, name), team_folder(root, name, temporary=True)
    return (temporary / DATABASE).exists() and not (lasting / DATABASE).exists()


def check_file_name(name: str) -> None:
    """Raise UsageError unless a file can have this name on every system."""
    if fault := name_fault(name):
        raise UsageError("files.bad_name", fault=fault)
