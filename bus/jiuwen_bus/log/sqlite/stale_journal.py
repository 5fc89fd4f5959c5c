"""A crash leaves team.db-wal behind. SQLite applies it to whatever team.db it finds, also to a restored backup."""

import logging
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from jiuwen_bus.phrases import phrase


def journal_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


def set_stale_journal_aside(database: Path) -> None:
    """If the journal would damage a database that is whole without it, give it another name.

    A journal is written before its database. So the check is needed only if the database has changed since.
    """
    journal = journal_of(database)
    with suppress(OSError):  # there is no journal, or nothing can be changed here
        if not _is_older(journal, database):
            return
        from filelock import FileLock

        with FileLock(database.parent / ".run" / "journal.lock"):
            if not _is_older(journal, database):
                return
            if _is_whole(database, "mode=ro"):
                os.utime(journal)  # so that this is checked once
            elif _is_whole(database, "immutable=1"):
                aside = journal.rename(f"{journal}.stale-{int(time.time())}")
                logging.getLogger("jiuwen_team").warning(phrase("log.stale_journal", path=aside))
                database.with_name(f"{database.name}-shm").unlink(missing_ok=True)


def _is_older(journal: Path, database: Path) -> bool:
    written, changed = journal.stat(), database.stat()
    return written.st_size > 0 and written.st_mtime_ns < max(changed.st_ctime_ns, changed.st_mtime_ns)


def _is_whole(database: Path, options: str) -> bool:
    """Check the database through a read-only connection: any other would apply the journal when it closes."""
    try:
        with closing(sqlite3.connect(f"{database.absolute().as_uri()}?{options}", uri=True)) as db:
            count, last = db.execute("SELECT count(*), coalesce(max(position), 0) FROM records").fetchone()
            return bool(count == last and db.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",))
    except sqlite3.Error as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return False
        raise OSError(error) from error
