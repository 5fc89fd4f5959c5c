"""team.db: the records of a team's log, and the facts that say which log it is."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import FORMAT
from jiuwen_bus.log import Record

BATCH = 512


class Locked(TeamError):
    """Another process is writing."""


def check_format(found: str, where: object) -> None:
    if found != str(FORMAT):
        raise TeamError(f"{where} has format {found}, and this release reads format {FORMAT}. Upgrade jiuwen-team.")


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._syncs: bool | None = None
        with _explained(path):
            self._db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", 10, isolation_level=None, uri=True)
        try:
            check_format(self.fact("format"), path)
            self.team_id = self.fact("id")
            self._set_sync(True)
        except TeamError:
            self._db.close()
            raise

    @classmethod
    def create(cls, path: Path, team_id: str, bus: str) -> "Store":
        """Make the file whole or not at all. If another process was first, its file stands."""
        import sqlite_utils
        from filelock import FileLock

        draft = path.parent / ".run" / "draft.db"
        draft.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(draft.with_suffix(".lock")), _explained(path):
            if not path.exists():
                with closing(sqlite_utils.Database(draft, recreate=True)) as db:
                    db.execute("PRAGMA synchronous = OFF")  # it is synced once, below
                    facts = {"format": str(FORMAT), "id": team_id, "bus": bus}
                    db.table("facts").insert_all([{"key": k, "value": v} for k, v in facts.items()], pk="key")
                    db.table("records").create({"position": int, "topic": str, "data": bytes}, pk="position")
                    db.table("records").create_index(["topic"])
                    db.enable_wal()
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
                draft.replace(path)
        return cls(path)

    def fact(self, key: str) -> str:
        if not (rows := self._rows("SELECT value FROM facts WHERE key = ?", key)):
            raise TeamError(f"{self.path} is damaged (it lacks its {key}). Restore it from a backup.")
        return str(rows[0][0])

    def set_fact(self, key: str, value: str) -> None:
        self._rows("REPLACE INTO facts VALUES (?, ?)", key, value)

    def wait_briefly(self) -> None:
        """Raise Locked soon, for a caller that has an event loop to keep turning."""
        self._rows("PRAGMA busy_timeout = 50")

    def append(self, rows: Sequence[tuple[str, bytes]], *, sync: bool) -> int:
        """Store the rows in one commit, and return the first one's position.

        Any commit outlasts the process. One with `sync` also outlasts the power, and so do all before it.
        """
        self._set_sync(sync)
        with self._transaction():
            first = self.end() + 1
            self._db.executemany("INSERT INTO records (topic, data) VALUES (?, ?)", rows)
            if not rows:  # a commit that changes nothing is not synced
                self._db.execute("REPLACE INTO facts VALUES ('synced', ?)", (first - 1,))
        return first

    def _set_sync(self, sync: bool) -> None:
        if sync != self._syncs:
            self._rows(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncs = sync

    def copy(self, records: Iterable[Record]) -> None:
        self._set_sync(False)  # the server has them, and closing syncs
        with self._transaction():
            self._db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", records)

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
            raise TeamError(f"{self.path} is damaged (record {position} is missing). Restore it from a backup.")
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
            return Locked(f"Another process keeps {path} locked. End that process, then resume.")
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return TeamError(f"Cannot write {path} ({error}). If the disk is full, free some space, then resume.")
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return TeamError(f"Cannot use {path} ({error}). Check the permissions of the file and its folder.")
    return TeamError(f"{path} is damaged ({error}). It was left as it is; restore it from a backup.")
