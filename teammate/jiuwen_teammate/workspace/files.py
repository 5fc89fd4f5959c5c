"""A team's files as the log holds them: every version, with its author."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from typing import Protocol

from jiuwen_bus.board.board import file_key
from jiuwen_bus.board.live import LiveBoard, read_event
from jiuwen_bus.board.state import HOLDING, TaskState, Version
from jiuwen_bus.events import Event, FileWritten, new_id
from jiuwen_bus.log.blobs import NoSpace, blob_id
from jiuwen_bus.types import USER, Fence, name_key
from jiuwen_teammate.text.decoding import Decoded, Unreadable, decode, detect, plain_text
from jiuwen_teammate.workspace.paths import FileRefused, display_path, holds_keys
from jiuwen_teammate.workspace.splicing import splice

Change = Callable[[Version | None], Awaitable[bytes | None]]


def _detected(data: bytes) -> Decoded:
    """Decode a file. Memory and skills are read for every task, so the results for small files are cached."""
    return (_remembered if len(data) < 2_000_000 else detect)(data)


_remembered = lru_cache(maxsize=64)(detect)


def _not_text(version: Version | None) -> FileRefused:
    return FileRefused("files.not_text", path=display_path(version.path if version else ""))


class Folder(Protocol):
    """The files on disk, where a process has them."""

    async def take_edit_in(self, path: str) -> None: ...

    async def scan(self, folder: str) -> None: ...

    async def flush(self) -> None: ...

    def check_writable(self, path: str) -> None: ...


class _Unchanged(Exception):
    """The file has the content already, so no version is added."""


class Files:
    def __init__(self, live: LiveBoard) -> None:
        self.live = live
        self.folder: Folder | None = None
        self.person = USER  # the actor of what is written in the user's name
        self.complaints: set[str] = set()  # what has been said of broken files, so that it is said once
        self._inside: defaultdict[str, set[str]] = defaultdict(set)  # by folder: the keys of its own files
        self._folders: defaultdict[str, list[str]] = defaultdict(list)  # by folder: itself and those below it
        for key, version in live.board.files.items():
            self._index(key, version.blob is not None)
        live.listen(self._notice)

    def close(self) -> None:
        """Stop following the board, if that outlasts this object."""
        self.live.stop_listening(self._notice)

    def version(self, path: str) -> Version | None:
        """Return the latest version, unless the file does not exist."""
        version = self.live.board.files.get(file_key(path))
        return version if version and version.blob else None

    def below(self, folder: str) -> list[Version]:
        return [self.live.board.files[key] for key in sorted(self.keys_below(folder))]

    def keys_below(self, folder: str) -> set[str]:
        return set[str]().union(*(self._inside[each] for each in self._folders.get(file_key(folder), ())))

    async def latest(self, path: str) -> Version | None:
        """Return the latest version, after taking in a person's edit of a moment ago."""
        if self.folder:
            await self.folder.take_edit_in(path)
        return self.version(path)

    async def data(self, version: Version | None) -> bytes:
        return await self.live.log.blobs.get(version.blob) if version and version.blob else b""

    async def text(self, version: Version | None) -> str:
        """Return a file's text. Raise FileRefused if it is not text."""
        data = await self.data(version)
        try:
            text = _detected(data).text
        except Unreadable:
            raise _not_text(version) from None
        # What an agent wrote reads back exactly. A person's file keeps its own encoding through an agent's edits.
        if version and version.author != USER and text.encode() == data:
            return text
        return plain_text(text)

    async def edited(self, change: Callable[[str], str], version: Version | None, *, convert: bool = False) -> bytes:
        """Return a file's bytes once `change` is made to its text, which has `\\n` as its line ends.

        With `convert`, a file whose encoding cannot hold the new text becomes UTF-8.
        """
        data = await self.data(version)
        try:
            encoding = _detected(data).encoding
            return splice(data, encoding, change)
        except UnicodeEncodeError as error:
            if convert:
                return change(decode(data)).encode()
            path, character = display_path(version.path if version else ""), repr(error.object[error.start])
            raise FileRefused("files.cannot_encode", path=path, encoding=encoding, character=character) from None
        except (Unreadable, UnicodeDecodeError):
            raise _not_text(version) from None

    async def history(self, path: str, *, with_pruned: bool = False) -> AsyncIterator[Version]:
        """Yield the versions, the newest first. Of those that were pruned, only the hash is left."""
        if not (latest := self.live.board.files.get(file_key(path))):
            return
        position, number = latest.position, latest.number
        while number >= (1 if with_pruned else self.live.board.oldest_kept.get(file_key(path), 1)):
            event = read_event(await self.live.log.at(position))
            assert isinstance(event, FileWritten)
            yield Version(event.path, event.blob, event.size, event.author, event.task, event.at, number, position)
            position, number = event.previous, number - 1

    def holder(self, path: str) -> TaskState | None:
        return next((task for task in self._declarers(path) if task.status in HOLDING), None)

    async def write(
        self,
        path: str,
        change: Change,
        author: str,
        *,
        task: TaskState | None = None,
        fence: Fence | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Store what `change` makes of the latest version (None deletes). If that moves first, `change` runs again."""
        board, key, idempotency_key = self.live.board, file_key(path), idempotency_key or new_id()
        while idempotency_key not in board.seen:
            self.live.require(fence or {})
            current = await self.latest(path)
            declarers = (f"task:{other.id}" for other in self._declarers(path))
            expects = board.expect(key, "plan", "pruned", *declarers) | (fence or {})
            self._check(path, task)
            data = await change(current)
            if len(data or b"") > (most := board.setup.limits.file_mb) * 1e6:
                raise FileRefused("files.too_large", path=display_path(path), limit=most)
            try:
                blob = await self.store(path, data)
            except NoSpace as refusal:
                raise FileRefused(refusal.phrase) from None
            event = FileWritten(
                actor=self.person if author == USER else author,
                id=idempotency_key,
                expects=expects,
                path=self.spelling(path),
                blob=blob,
                size=len(data or b""),
                author=author,
                previous=expects[key],
                task=task.id if task else None,
                attempt=task.attempt if task else None,
            )
            if await self.live.commit(event):
                return

    async def store(self, path: str, data: bytes | None) -> str | None:
        """Store the bytes of a file's next version, as their difference from the latest, and return their blob."""
        latest = self.version(path)
        return None if data is None else await self.live.log.blobs.store(data, like=latest.blob if latest else None)

    async def put(self, path: str, data: bytes | None, author: str, fence: Fence | None = None) -> None:
        """Make this the file's content, whatever it was."""

        async def replace(current: Version | None) -> bytes | None:
            if (current and current.blob) == blob:
                raise _Unchanged
            return data

        blob = None if data is None else blob_id(data)
        with suppress(_Unchanged):
            await replace(await self.latest(path))  # before the checks: a file that stays as it is may be held
            await self.write(path, replace, author, fence=fence)

    def _declarers(self, path: str) -> list[TaskState]:
        round = self.live.board.round
        return [round.tasks[name] for name in round.declared.get(name_key(display_path(path)), ())] if round else []

    def _check(self, path: str, task: TaskState | None) -> None:
        if (holder := self.holder(path)) and holder is not task:
            raise FileRefused("files.held", path=display_path(path), member=holder.member, task=holder.id)
        if self.keys_below(path) or "/" not in path:
            raise FileRefused("files.is_folder", path=display_path(path))
        for folder in _folders_above(path):
            if self.version(folder):
                raise FileRefused("files.is_file", folder=display_path(folder), path=display_path(path))
        if self.folder:
            self.folder.check_writable(path)

    def spelling(self, path: str) -> str:
        """Return a path in the letter case that its file was first given."""
        known = self.version(path)
        return known.path if known else path

    def _notice(self, event: Event) -> None:
        if isinstance(event, FileWritten):
            self._index(file_key(event.path), event.blob is not None)

    def _index(self, key: str, exists: bool) -> None:
        if holds_keys(key):  # the log of an earlier release may have such a file; no agent is shown it
            return
        folder = key.rpartition("/")[0]
        if folder not in self._inside:
            for above in [*_folders_above(folder), folder]:
                self._folders[above].append(folder)
        (self._inside[folder].add if exists else self._inside[folder].discard)(key)


def _folders_above(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]
