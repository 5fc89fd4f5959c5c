"""A command's own copy of some of the team's files, and what the command made of it."""

import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from jiuwen_bus.board.state import Version
from jiuwen_bus.log.blobs import blob_id
from jiuwen_teammate.workspace.paths import FileRefused, is_versioned

MAX_FILES = 200
_DEEPEST = 25
_CACHE = re.compile(r"__pycache__|\.\w+_cache")


def materialize(folder: int, path: str, data: bytes) -> None:
    """Write a file into the copy. Versions have no permissions, so a file that starts with `#!` is made executable."""
    for parent in reversed(PurePosixPath(path).parents[:-1]):
        with suppress(FileExistsError):
            os.mkdir(parent, dir_fd=folder)
    mode = 0o755 if data.startswith(b"#!") else 0o644
    with open(path, "xb", opener=partial(os.open, mode=mode, dir_fd=folder)) as file:
        file.write(data)


class Changes:
    """How a folder differs from the versions placed in it. No link is followed, at any depth.

    Raises FileRefused if the changes are too many or too large to keep.
    """

    def __init__(self, folder: int, placed: Mapping[str, Version], file_bytes: int, all_bytes: int) -> None:
        self.written: dict[str, bytes] = {}
        self.skipped: dict[str, str] = {}  # with the cause
        self.caches: dict[str, None] = {}  # their names; they are dropped too, and no work is lost with them
        self._placed, self._file_bytes, self._bytes_left = placed, file_bytes, all_bytes
        self._found: set[str] = set()
        self._enter(folder, ".", "")
        unknown = tuple(f"{path}/" for path in self.skipped)
        self.deleted = [path for path in placed if path not in self._found and not f"{path}/".startswith(unknown)]

    def _enter(self, above: int, name: str, prefix: str) -> None:
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if is_versioned(entry.name):
                        self._take(folder, entry, prefix + entry.name)
                    elif _CACHE.fullmatch(entry.name):
                        self.caches[entry.name] = None
                    else:
                        self.skipped[prefix + entry.name] = f"the workspace keeps no {entry.name}, so it is gone now"
                    if len(self.written) + len(self.skipped) > MAX_FILES:
                        raise FileRefused(f"a command may write {MAX_FILES} files")
        finally:
            os.close(folder)

    def _take(self, folder: int, entry: os.DirEntry[str], path: str) -> None:
        try:
            found = entry.stat(follow_symlinks=False)
            if not entry.name.isprintable() or path.count("/") > _DEEPEST:
                self.skipped[path] = "no file can have that path"
            elif stat.S_ISDIR(found.st_mode):
                self._enter(folder, entry.name, f"{path}/")
            elif not stat.S_ISREG(found.st_mode):
                self.skipped[path] = "it is a link or a special file"
            elif found.st_size > self._file_bytes:
                self.skipped[path] = f"it is larger than {self._file_bytes / 1e6:g} MB"
            else:
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with os.fdopen(os.open(entry.name, flags, dir_fd=folder), "rb") as file:
                    self._compare(path, file.read(found.st_size))
        except OSError as error:
            self.skipped[path] = f"it cannot be read ({error.strerror})"

    def _compare(self, path: str, data: bytes) -> None:
        self._found.add(path)
        if path not in self._placed or self._placed[path].blob != blob_id(data):
            self.written[path] = data
            self._bytes_left -= len(data)
            if self._bytes_left < 0:
                raise FileRefused("the files are too large together")
