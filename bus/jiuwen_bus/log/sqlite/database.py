"""team.db: the records of a team's log, and the facts that say which log it is."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import new_id
from jiuwen_bus.format import FORMAT, check_format
from jiuwen_bus.log.records import BLOB, DROPPED, POINTER, PRUNED, Drops, Record
from jiuwen_bus.log.sqlite.location import Location
from jiuwen_bus.log.sqlite.stale_journal import journal_of, set_stale_journal_aside
from jiuwen_bus.privacy import close_to_others, make_private

BATCH = 512
_WITHOUT_LOCKS = f"mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none"


class Locked(TeamError):
    """Another process is writing."""


class Unwritable(TeamError):
    """The disk is full or read-only, or the file is another user's."""


def new_team_id() -> str:
    return new_id() + new_id()


class Database:
    def __init__(self, path: Path, options: str = "mode=rw") -> None:
        self.path = path
        self._syncs: bool | None = None
        set_stale_journal_aside(path)
        with _explained(path):
            address = f"{path.absolute().as_uri()}?{options}"
            self._db = sqlite3.connect(address, timeout=10, isolation_level=None, uri=True)
        try:
            if options == _WITHOUT_LOCKS:
                self._rows("PRAGMA locking_mode = EXCLUSIVE")  # the journal's index is then kept in memory
            self.format = check_format(self.fact("format"), path)
            self.team_id = self.fact("id")
            self._rows("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves the data in the drive's cache
            self._set_sync(True)
        except TeamError:
            self._db.close()
            raise

    @classmethod
    def for_reading(cls, path: Path) -> "Database":
        """Open the file. SQLite writes beside it even to read it; where it cannot, the file is read as it is now."""
        try:
            return cls(path)
        except Unwritable:
            has_journal = (journal := journal_of(path)).exists() and journal.stat().st_size
            return cls(path, _WITHOUT_LOCKS if has_journal else "immutable=1")

    @classmethod
    def create(cls, path: Path, team_id: str, bus: str) -> "Database":
        """Make the file whole or not at all. If another process was first, its file stands."""
        import sqlite_utils
        from filelock import FileLock

        draft = path.parent / ".run" / "draft.db"
        make_private(path.parent)
        draft.parent.mkdir(exist_ok=True)
        with FileLock(draft.with_suffix(".lock")), _explained(path):
            if not path.exists():
                with closing(sqlite_utils.Database(draft, recreate=True)) as db:
                    db.execute("PRAGMA synchronous = OFF")  # it is synced once, below
                    facts = {
                        "format": str(FORMAT),
                        "id": team_id,
                        "bus": bus,
                        "location": str(Location.of(path.parent)),
                    }
                    db.table("facts").insert_all([{"key": k, "value": v} for k, v in facts.items()], pk="key")
                    db.table("records").create({"position": int, "topic": str, "data": bytes}, pk="position")
                    db.table("records").create_index(["topic"])
                    db.enable_wal()
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
                close_to_others(draft)
                draft.replace(path)
        return cls(path)

    def fact(self, key: str) -> str:
        if not (rows := self._rows("SELECT value FROM facts WHERE key = ?", key)):
            raise TeamError("log.lacks_fact", remedy="restore_backup", path=self.path, key=key)
        return str(rows[0][0])

    def set_fact(self, key: str, value: str) -> None:
        self._rows("REPLACE INTO facts VALUES (?, ?)", key, value)

    def take_ownership(self) -> bool:
        """Note where the folder is. A copy of another folder becomes a team of its own, and then this returns True."""
        make_private(self.path.parent)
        for file in (self.path, journal_of(self.path)):
            close_to_others(file)
        here = Location.of(self.path.parent)
        if self._location() == here and self.fact("id") == self.team_id:
            return False
        with self._transaction():  # another process may be doing the same
            is_copy = (before := self._location()) is not None and not before.is_same_folder(here)
            if is_copy:
                self.renew_id()
            self.set_fact("location", str(here))
        self.team_id = self.fact("id")
        return is_copy

    def renew_id(self) -> None:
        """Give the team a new id, so that no stream on any server is its own any more."""
        self.team_id = new_team_id()
        self.set_fact("id", self.team_id)

    def _location(self) -> Location | None:
        rows = self._rows("SELECT value FROM facts WHERE key = 'location'")
        return Location.parse(rows[0][0]) if rows else None

    def wait_briefly(self) -> None:
        """Make writes raise Locked soon, for a caller whose event loop must not stall."""
        self._rows("PRAGMA busy_timeout = 50")

    def append(self, rows: Sequence[tuple[str, bytes]], *, sync: bool) -> int:
        """Store the rows in one commit, and return the first one's position.

        Any commit outlasts the process. One with `sync` also outlasts the power, and so do all before it.
        """
        self._set_sync(sync)
        with self._transaction():
            self._raise_format()
            first = self.end() + 1
            self._db.executemany("INSERT INTO records (topic, data) VALUES (?, ?)", rows)
            if not rows:  # a commit that changes nothing is not synced
                self.set_fact("synced", str(first - 1))
        self.format = FORMAT
        return first

    def _set_sync(self, sync: bool) -> None:
        if sync != self._syncs:
            self._rows(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncs = sync

    def _raise_format(self) -> None:
        """Mark the file with this release's format before its first new record, so that older releases refuse it."""
        if self.format < FORMAT:
            self.set_fact("format", str(FORMAT))

    def copy(self, records: Sequence[Record]) -> None:
        """Store records of the team's stream. A position that the stream skips was pruned there."""
        self._set_sync(False)  # the server has them, and closing syncs
        with self._transaction():
            self._raise_format()
            gaps = [(position, PRUNED, b"") for position in range(self.end() + 1, records[-1].position)]
            self._db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", [*records, *gaps])
            for record in records:
                if record.topic == DROPPED:
                    self._blank(json.loads(record.data))

    def drop(self, drops: Drops) -> None:
        """Put an empty record in the place of each one that is dropped, so that no position is ever missing."""
        with self._transaction():
            self._blank(drops)

    def _blank(self, drops: Drops) -> None:
        query = f"UPDATE records SET topic = '{PRUNED}', data = x'' WHERE topic = ? AND position < ?"
        self._db.executemany(query, drops.items())

    def vacuum(self) -> None:
        """Give the space of dropped records back to the file system."""
        for statement in ("PRAGMA busy_timeout = 10000", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
            self._rows(statement)

    def positions(self, topic: str, before: int) -> list[int]:
        query = "SELECT position FROM records WHERE topic = ? AND position < ?"
        return [position for (position,) in self._rows(query, topic, before)]

    def size_of(self, topic: str, before: int) -> int:
        """Return the bytes in a topic's records before a position."""
        query = "SELECT total(length(data)) FROM records WHERE topic = ? AND position < ?"
        return int(self._rows(query, topic, before)[0][0])

    def size_from(self, position: int) -> int:
        """Return the bytes in all records from a position on."""
        return int(self._rows("SELECT total(length(data)) FROM records WHERE position >= ?", position)[0][0])

    def pointers(self) -> list[Record]:
        """Return the records whose data is in a blob."""
        is_pointer = "length(data) < 100 AND substr(data, 1, ?) = ?"
        return self._records(f"topic NOT GLOB '{BLOB}.*' AND {is_pointer}", len(POINTER), POINTER)

    def end(self) -> int:
        return int(self._rows("SELECT coalesce(max(position), 0) FROM records")[0][0])

    def after(self, topic: str, position: int) -> list[Record]:
        return self._records(f"topic = ? AND position > ? ORDER BY position LIMIT {BATCH}", topic, position)

    def last(self, topic: str) -> Record | None:
        return next(iter(self._records("topic = ? ORDER BY position DESC LIMIT 1", topic)), None)

    def topics(self, prefix: str) -> list[str]:
        query = "SELECT topic FROM records WHERE topic GLOB ? GROUP BY topic ORDER BY min(position)"
        return [topic for (topic,) in self._rows(query, f"{prefix}*")]

    def at(self, position: int) -> Record:
        if not (found := self._records("position = ?", position)):
            raise TeamError("log.lacks_record", remedy="restore_backup", path=self.path, position=position)
        return found[0]

    def close(self) -> None:
        self._db.close()

    def _records(self, where: str, *values: object) -> list[Record]:
        return [Record(*row) for row in self._rows(f"SELECT position, topic, data FROM records WHERE {where}", *values)]

    def _rows(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise _explain(self.path, error) from error

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with _explained(self.path), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _explain(path, error) from error


def _explain(path: Path, error: sqlite3.Error) -> TeamError:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY:
            return Locked("log.locked", path=path)
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return Unwritable("log.disk_full", path=path, cause=error)
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return Unwritable("log.no_permission", path=path, cause=error)
    return TeamError("log.damaged", remedy="restore_backup", path=path, cause=error)
