"""Finding passages in a team's sources: BM25 over a SQLite FTS5 file."""

import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import FileLock

from jiuwen_bus.errors import TeamError
from jiuwen_teammate.retrieval.bm25 import weight
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.retrieval.tokenize import VERSION, query_terms, terms

T = TypeVar("T")

_SCHEMA = (
    "CREATE TABLE documents (key TEXT PRIMARY KEY)",
    "CREATE TABLE passages (id INTEGER PRIMARY KEY, document TEXT, number INTEGER, place TEXT, text TEXT)",
    "CREATE INDEX by_document ON passages (document)",
    """CREATE VIRTUAL TABLE words USING fts5(terms, content='', tokenize="ascii tokenchars '.'")""",
)
_FORMAT = zlib.crc32(repr((_SCHEMA, VERSION)).encode()) >> 1
_FAILURES = (sqlite3.DatabaseError, UnicodeDecodeError)  # the second, when a message quotes a damaged schema
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_READONLY_DBMOVED}
_TIMEOUT_S = 60  # seconds to wait for another process

# These bound the work of one search, whatever the size of the index and the length of the query.
_MAX_COUNTED = 100_000  # matches looked at to tell how common the terms are
_MAX_TERMS = 40
_MAX_MATCHES = 80_000  # of all terms together
_MAX_SCORED = 2_000


class Hit(NamedTuple):
    document: str
    number: int  # the passage's position in its document, from 0
    passage: Passage


class Index:
    """A cache of passages, which processes may share. A damaged one is emptied, as `documents` then shows."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None

    def documents(self) -> set[str]:
        return self._run(lambda db: {key for (key,) in db.execute("SELECT key FROM documents")})

    def add(self, document: str, passages: Sequence[Passage]) -> None:
        """Store a document's passages, all or none. A document that is there already stays as it is."""
        self._run(lambda db: _add(db, document, passages), "IMMEDIATE")

    def remove(self, document: str) -> None:
        self._run(lambda db: _remove(db, document), "IMMEDIATE")

    def search(self, query: str, limit: int) -> list[Hit]:
        """Return the passages that match a query best, in that order."""
        return self._run(lambda db: _search(db, query_terms(query), max(limit, 0)))

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _run(self, work: Callable[[sqlite3.Connection], T], lock: str = "DEFERRED") -> T:
        """Do some work in a transaction."""

        def attempt() -> T:
            try:
                with self._open() as db:
                    db.execute(f"BEGIN {lock}")
                    return work(db)
            except _FAILURES:
                self.close()
                raise

        try:
            with self._unless_damaged():
                return attempt()
            with FileLock(f"{self._path}.lock", _TIMEOUT_S):
                with self._unless_damaged():  # another process may have rebuilt it
                    return attempt()
                os.truncate(f"{self._path}", 0)  # unlike a new file, this reaches the processes that have it open
                return attempt()
        except (sqlite3.DatabaseError, UnicodeDecodeError, OSError) as error:
            raise TeamError("reading.index_unusable", path=self._path or ":memory:", cause=error) from error

    @contextmanager
    def _unless_damaged(self) -> Iterator[None]:
        """Leave the block quietly if it finds the file damaged, of another format or deleted."""
        try:
            yield
        except _FAILURES as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)  # text that is not UTF-8 has none
            if not self._path or not {code, code & 0xFF} & _DAMAGE:
                raise

    def _open(self) -> sqlite3.Connection:
        if not self._db:
            if self._path:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                self._path or ":memory:", timeout=_TIMEOUT_S, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA synchronous = NORMAL")
            _prepare(self._db)
        return self._db


def _prepare(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA user_version").fetchone() == (_FORMAT,):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute("PRAGMA user_version").fetchone() != (_FORMAT,):  # another process may have been first
            for statement in _SCHEMA:  # fails on a file of another format, which then counts as damaged
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {_FORMAT}")


def _indexed(locator: str, text: str) -> str:
    return " ".join(terms(f"{locator}\n{text}"))


def _add(db: sqlite3.Connection, document: str, passages: Sequence[Passage]) -> None:
    if not db.execute("INSERT OR IGNORE INTO documents VALUES (?)", (document,)).rowcount:
        return
    (first,) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM passages").fetchone()
    rows = [(first + number, document, number, *passage) for number, passage in enumerate(passages)]
    db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", rows)
    db.executemany(
        "INSERT INTO words (rowid, terms) VALUES (?, ?)",
        ((row, _indexed(*passage)) for row, passage in enumerate(passages, first)),
    )


def _remove(db: sqlite3.Connection, document: str) -> None:
    rows = db.execute("SELECT id, place, text FROM passages WHERE document = ? ORDER BY id", (document,)).fetchall()
    db.executemany(
        "INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)",
        ((row, _indexed(locator, text)) for row, locator, text in rows),
    )
    db.execute("DELETE FROM passages WHERE document = ?", (document,))
    db.execute("DELETE FROM documents WHERE key = ?", (document,))


def _search(db: sqlite3.Connection, wanted: Counter[str], limit: int) -> list[Hit]:
    if not (chosen := _selective_terms(db, wanted)):
        return []
    phrases = [f'"{term}"' for term in chosen]
    stressed = [f'"{term}"' for term in chosen if wanted[term] > 1]  # named twice, a term counts twice
    # Scoring is the costly part. It goes to the passages that hold every term, then to those with the rarest terms.
    sources = [" AND ".join(phrases), *phrases]
    candidates = " UNION ALL ".join(["SELECT rowid FROM words(?)"] * len(sources))
    rows = db.execute(
        f"""SELECT document, number, place, text FROM passages JOIN (
                SELECT rowid AS id, bm25(words) AS score FROM words(?)
                WHERE +rowid IN (SELECT DISTINCT * FROM ({candidates}) LIMIT ?) ORDER BY score, id LIMIT ?
            ) USING (id) ORDER BY score, id""",
        (" OR ".join(phrases + stressed), *sources, max(_MAX_SCORED, limit), limit),
    )
    return [Hit(document, number, Passage(locator, text)) for document, number, locator, text in rows]


def _selective_terms(db: sqlite3.Connection, wanted: Counter[str]) -> list[str]:
    """Return the terms that are worth a search, first those that are frequent in the query and rare in the index."""
    (last,) = db.execute("SELECT max(id) FROM passages").fetchone()
    sample = max(_MAX_COUNTED // (len(wanted) + 1), 100)
    counts: dict[str, float] = {}
    for term in wanted:
        count, reached = db.execute(
            "SELECT count(*), max(rowid) FROM (SELECT rowid FROM words(?) LIMIT ?)", (f'"{term}"', sample)
        ).fetchone()
        if count:
            counts[term] = count if count < sample else count * last / reached
    chosen: list[str] = []
    matches_left: float = _MAX_MATCHES
    for term in sorted(counts, key=lambda term: -weight(wanted[term], counts[term], last)):
        if (cost := counts[term] * min(wanted[term], 2)) <= matches_left or len(chosen) < 3:
            chosen.append(term)
            matches_left -= cost
    return chosen[:_MAX_TERMS]
