"""The folders in which teams are kept hold the text of private sources. Only their owner reads them."""

from contextlib import suppress
from pathlib import Path

ROOT = ".agent_teams"
IGNORE_FILE = ".gitignore"


def make_private(folder: Path) -> None:
    """Create a folder of ours if need be, close it to other users, and keep it out of git.

    So too the usual folder for teams, if it lies above. Any other folder above may hold the user's own things.
    """
    for each in [*(above for above in reversed(folder.parents) if above.name == ROOT), folder]:
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
        close_to_others(each)
        if not (each / IGNORE_FILE).exists():
            (each / IGNORE_FILE).write_text("*\n", "utf-8")


def close_to_others(path: Path) -> None:
    with suppress(OSError):  # it is missing or another user's, or its file system has no modes
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)
