"""The team's folder on disk: versions are put there, and what a person changes there becomes a version."""

import asyncio
import hashlib
import logging
import math
import os
import stat
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import AsyncFileLock, Timeout
from pydantic_core import from_json, to_json

from jiuwen_bus.board.board import file_key
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import Event, FileWritten
from jiuwen_bus.log.blobs import NoSpace, blob_id
from jiuwen_bus.log.sqlite.database import Unwritable
from jiuwen_bus.phrases import phrase
from jiuwen_bus.types import SYSTEM, USER
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import MEMBERS, ROOTS, SHARED, FileRefused, display_path, is_versioned
from jiuwen_teammate.workspace.template import TEMPLATE, lay_out_member, template_file
from jiuwen_teammate.workspace.watcher import watch_folder

logger = logging.getLogger("jiuwen_team")

Stamp = tuple[int, int, int] | None  # inode, size, times of change; None: no file
_FOREIGN = (-1, -1, -1)  # a link, a folder or a file past the limit: neither read nor replaced
_LASTING = (SHARED, MEMBERS)
_PLACING_DELAY = 0.02  # seconds; the writer's next request goes out first, and files are placed in batches
_QUIET_SECONDS, _LONGEST_QUIET_SECONDS = 1, 15
_REVISIT_SECONDS = 0.5


class Placed(NamedTuple):
    """What was on disk when disk and log last agreed. Other content there is a person's, or a later version."""

    blob: str | None = None
    position: int = 0
    stamp: Stamp = None


def _stamp_of(found: os.stat_result) -> Stamp:
    """Use both times, since a program can set the modification time back, and on Windows the other never changes."""
    return found.st_ino, found.st_size, found.st_ctime_ns + found.st_mtime_ns


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


class Checkout:
    def __init__(self, root: Path, files: Files, max_mb: float) -> None:
        self.root, self._max_bytes = root, max_mb * 1e6
        self._root_name = str(root)
        self._files, self._live = files, files.live
        self._notes = root / ".run" / "checkout.json"
        self._notes.parent.mkdir(exist_ok=True)
        self._lock = AsyncFileLock(root / ".run" / "checkout.lock", timeout=30, run_in_executor=False)
        self._turn = asyncio.Lock()
        self._behind: dict[str, None] = {}
        self._unsettled: set[str] = set()  # files that were being written when they were last looked at
        self._refused: dict[str, Stamp] = {}  # files that the server had no space for
        self._news = asyncio.Event()
        self._placed: dict[str, Placed] = {}
        self._database = _identity(root / DATABASE)
        # Files do not count as deleted because a whole top folder has gone. They are put back.
        missing = [top for top in _LASTING if not os.path.lexists(root / top)]
        gone = tuple(file_key(f"{top}/") for top in missing)
        with suppress(OSError, ValueError, TypeError):  # without the notes, the history tells edits from old versions
            for key, (blob, position, stamp) in from_json(self._notes.read_bytes()).items():
                if position <= self._live.board.position and not key.startswith(gone):
                    self._placed[key] = Placed(blob, position, stamp and tuple(stamp))
        if missing:
            self.save()  # first: once the folder is there again, old notes would make its files look deleted
        for top in missing:
            (root / top).mkdir(exist_ok=True)
        files.folder = self
        self._live.listen(self._notice)

    async def keep_up(self) -> None:
        """Put each new version on disk, for ever."""
        while True:
            await self._news.wait()
            await asyncio.sleep(_PLACING_DELAY)
            self._news.clear()
            await self.flush()

    async def watch(self) -> None:
        """Take a person's edits in as they are made, for ever. A file that is still being written is waited for."""

        async def take_in(folders: set[str]) -> None:
            for folder in folders:
                await self.scan(folder, patient=True)

        async def revisit() -> None:
            while True:
                await asyncio.sleep(_REVISIT_SECONDS)
                paths, self._unsettled = self._unsettled, set()
                for path in paths:
                    await self.take_in(path, patient=True)

        await asyncio.sleep(1)  # a short round is over by then, and the scan at its end does the job
        await first_of(watch_folder(self.root, take_in), revisit())

    async def flush(self) -> None:
        """Put the versions that are not on disk yet there. They share one lock, which costs more than a small file."""
        if not self._behind:
            return
        self._require_folder(next(iter(self._behind)))  # taking the lock would make a folder that has gone
        async with self._locked():
            while self._behind:
                await self.take_in(path := next(iter(self._behind)))
                self._behind.pop(path, None)  # only now, in case this is cancelled

    def save(self) -> None:
        with suppress(OSError):
            (draft := self._notes.with_suffix(f".{os.getpid()}")).write_bytes(to_json(self._placed))
            draft.replace(self._notes)

    async def scan(self, folder: str = "", *, patient: bool = False) -> None:
        """Make the disk and the log agree on all files below a folder."""
        for top in [folder] if folder else ROOTS:
            if all(map(is_versioned, top.split("/"))):
                found = {file_key(path): (path, stamp) for path, stamp in self._walk(top)}
                missing = [self._live.board.files[key].path for key in self._files.keys_below(top) - found.keys()]
                changed = [path for key, (path, stamp) in found.items() if not self._agrees(key, stamp)]
                for path in [*changed, *missing] if found or missing else [top]:
                    await self.take_in(path, patient=patient)

    def check_writable(self, path: str) -> None:
        if self._stamp(path) != _FOREIGN:
            return
        if self._stamp(f"{path}/-") is None:  # a real folder, which may have been left empty
            with suppress(OSError):
                (self.root / path).rmdir()
        if self._stamp(path) == _FOREIGN:
            raise FileRefused("files.foreign", path=display_path(path))

    async def take_edit_in(self, path: str) -> None:
        """Take in a person's edit of one file. A file that nobody has touched is placed with the next batch."""
        placed = self._placed.get(file_key(path)) or Placed()
        if self._stamp(self._files.spelling(path)) != placed.stamp:
            await self.take_in(path)

    async def take_in(self, path: str, *, patient: bool = False) -> None:
        """Make the disk and the log agree on one file, unless a program is still writing it."""
        while not self._agrees(file_key(path := self._files.spelling(path)), self._stamp(path)):
            if await self._is_being_written(path, patient):
                self._unsettled.add(path)
                return
            async with self._turn:
                try:
                    await self._settle(path)
                except OSError as error:
                    raise Unwritable(
                        "files.unusable", remedy="resume", path=self.root / path, cause=error.strerror
                    ) from error

    async def _is_being_written(self, path: str, patient: bool) -> bool:
        """Judge by how long the file has been left alone, so that a download becomes one version.

        The watch can be patient, and waits the longer the larger the file is. Other callers need a person's edit now,
        so they wait only for a large file, and for a second at most.
        """
        stamp, placed = self._stamp(path), self._placed.get(file_key(path)) or Placed()
        if not stamp or stamp == placed.stamp:
            return False
        megabytes, idle = stamp[1] / 1e6, self._idle_seconds(path)
        if patient:
            return idle < min(_QUIET_SECONDS * (1 + megabytes), _LONGEST_QUIET_SECONDS)
        if megabytes < 1 or idle >= _QUIET_SECONDS:
            return False
        await asyncio.sleep(_QUIET_SECONDS - idle)
        return self._stamp(path) != stamp

    def _idle_seconds(self, path: str) -> float:
        with suppress(OSError):
            found = (self.root / path).stat()
            if (idle := time.time() - max(found.st_ctime, found.st_mtime)) >= 0:
                return idle
        return math.inf  # it is gone, or its times are by another clock

    def _agrees(self, key: str, stamp: Stamp) -> bool:
        placed = self._placed.get(key) or Placed()
        return stamp == _FOREIGN or (stamp, self._live.board.version(key)) == (placed.stamp, placed.position)

    async def _settle(self, path: str) -> None:
        key, stamp = file_key(path), self._stamp(path)
        if self._agrees(key, stamp):
            return
        placed = self._placed.get(key) or Placed()
        found = placed.blob if stamp == placed.stamp else self._hash(path) if stamp else None
        if found != placed.blob:
            await self._live.catch_up()  # another process may have put a version there that we have not heard of
        position, wanted = self._live.board.version(key), self._files.version(path)
        if found == (wanted and wanted.blob):
            self._placed[key] = Placed(found, position, stamp)
        elif found == placed.blob or await self._is_later_version(path, found, placed.position):
            data = await self._files.data(wanted) if wanted else None
            self._require_folder(path)
            async with self._locked():
                if self._stamp(path) == stamp:
                    self._replace(path, data)
                    self._placed[key] = Placed(wanted and wanted.blob, position, self._stamp(path))
        else:
            with suppress(FileNotFoundError):
                await self._import(path, stamp, position)

    async def _is_later_version(self, path: str, blob: str | None, position: int) -> bool:
        async for version in self._files.history(path, with_pruned=True):
            if version.position <= position:
                break
            if version.blob == blob:
                return True
        return False

    async def _import(self, path: str, stamp: Stamp, previous: int) -> None:
        data, key = (self.root / path).read_bytes() if stamp else None, file_key(path)
        expects = {key: previous} | self._live.board.expect("pruned")
        try:
            blob = await self._files.store(path, data)
        except NoSpace as refusal:
            logger.warning(phrase("files.not_versioned", path=display_path(path), cause=refusal))
            self._refused[path] = stamp
            return
        self._require_folder(path)
        author = TEMPLATE if not previous and data and data == template_file(path) else USER
        written = FileWritten(
            expects=expects,
            actor=USER if author == USER else SYSTEM,
            path=path,
            blob=blob,
            size=len(data or b""),
            author=author,
            previous=previous,
        )
        await self._live.commit(written)

    def _require_folder(self, path: str) -> None:
        """Raise if the team's folder has moved or a linked disk is away, so that no file counts as deleted."""
        parts = path.split("/")
        needed = [self.root / parts[0]] if parts[0] in _LASTING else []
        if parts[0] == MEMBERS and len(parts) > 2 and (self.root / MEMBERS / parts[1]).is_symlink():
            needed.append(self.root / MEMBERS / parts[1])
        missing = [folder for folder in needed if not folder.is_dir()]
        if _identity(self.root / DATABASE) != self._database:
            missing = [self.root]
        if missing:
            raise TeamError("files.folder_moved", folder=missing[0])

    def _replace(self, path: str, data: bytes | None) -> None:
        target = self.root / path
        if data is None:
            target.unlink(missing_ok=True)
            return
        draft = target.with_name(f".{blob_id(path.encode())[:12]}.placing")
        try:
            draft.write_bytes(data)
        except FileNotFoundError:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(data)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
        if path == f"{MEMBERS}/{target.parent.name}/AGENT.md":
            lay_out_member(target.parent)

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        """Keep other processes from placing files meanwhile, unless this one does so already."""
        if self._lock.is_locked:
            yield
            return
        try:
            await self._lock.acquire()
        except Timeout as error:
            raise TeamError("log.locked", path=self._lock.lock_file) from error
        except OSError as error:
            raise Unwritable(
                "files.unusable", remedy="resume", path=self._lock.lock_file, cause=error.strerror
            ) from error
        try:
            yield
        finally:
            await self._lock.release()

    def _hash(self, path: str) -> str | None:
        with suppress(FileNotFoundError), (self.root / path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def _stamp(self, path: str) -> Stamp:
        parts, at = path.split("/"), self._root_name
        for depth, part in enumerate(parts, 1):
            at = f"{at}/{part}"
            # The top folders, and a member's own, may be links that the user made. No other link is followed.
            if depth < len(parts) and (depth == 1 or (depth == 2 and parts[0] == MEMBERS)):
                continue
            try:
                found = os.lstat(at)
            except FileNotFoundError:
                return None
            except OSError:
                return _FOREIGN
            if not (stat.S_ISDIR if depth < len(parts) else stat.S_ISREG)(found.st_mode):
                return _FOREIGN
        if found.st_size > self._max_bytes or self._refused.get(path) == _stamp_of(found):
            return _FOREIGN
        return _stamp_of(found)

    def _walk(self, folder: str) -> Iterator[tuple[str, Stamp]]:
        """Yield the files below a folder. Their stamps only tell which need a closer look."""
        with suppress(OSError), os.scandir(f"{self._root_name}/{folder}") as entries:
            for entry in entries:
                if is_versioned(entry.name) and entry.name.isprintable():
                    with suppress(OSError):
                        if entry.is_dir(follow_symlinks=folder == MEMBERS):
                            yield from self._walk(f"{folder}/{entry.name}")
                        else:
                            yield f"{folder}/{entry.name}", _stamp_of(entry.stat(follow_symlinks=False))

    def _notice(self, event: Event) -> None:
        if isinstance(event, FileWritten):
            self._behind[event.path] = None
            self._news.set()
