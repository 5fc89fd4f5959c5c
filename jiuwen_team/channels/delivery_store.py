"""What a channel keeps across restarts: the messages that it has had, progress messages, and how far replies got."""

import sqlite3
import time
from pathlib import Path

from jiuwen_bus.privacy import make_private
from jiuwen_team.channels.platform import Incoming

_KEPT_SECONDS = 30 * 86400  # no platform delivers a message again after more than a day
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS messages (chat, id, at, waiting, PRIMARY KEY (chat, id));
CREATE INDEX IF NOT EXISTS messages_by_age ON messages (at);
CREATE TABLE IF NOT EXISTS notes (chat, team, round, message, PRIMARY KEY (chat, team));
CREATE TABLE IF NOT EXISTS parts (chat, reply, part, PRIMARY KEY (chat, reply, part));
"""


class DeliveryStore:
    def __init__(self, file: Path) -> None:
        make_private(file.parent)
        self._db = sqlite3.connect(file, isolation_level=None)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def enter(self, message: Incoming) -> bool:
        """Keep a message until it is `taken`. Returns whether it is new."""
        self._db.execute("DELETE FROM messages WHERE at < ?", [time.time() - _KEPT_SECONDS])
        row = [message.chat, message.id, time.time(), message.model_dump_json()]
        return bool(self._db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?)", row).rowcount)

    def taken(self, message: Incoming) -> None:
        self._db.execute("UPDATE messages SET waiting = NULL WHERE chat = ? AND id = ?", [message.chat, message.id])

    def waiting(self) -> list[Incoming]:
        rows = self._db.execute("SELECT waiting FROM messages WHERE waiting IS NOT NULL ORDER BY rowid")
        return [Incoming.model_validate_json(message) for (message,) in rows]

    def note(self, chat: str, team: str, round: str) -> str | None:
        query = "SELECT message FROM notes WHERE chat = ? AND team = ? AND round = ?"
        return next((message for (message,) in self._db.execute(query, [chat, team, round])), None)

    def keep_note(self, chat: str, team: str, round: str, message: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?)", [chat, team, round, message])

    def sent_parts(self, chat: str, reply: str) -> set[str]:
        rows = self._db.execute("SELECT part FROM parts WHERE chat = ? AND reply = ?", [chat, reply])
        return {part for (part,) in rows}

    def keep_part(self, chat: str, reply: str, part: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO parts VALUES (?, ?, ?)", [chat, reply, part])

    def forget_replies(self, chat: str, only: str | None = None) -> None:
        self._db.execute("DELETE FROM parts WHERE chat = ? AND reply = coalesce(?, reply)", [chat, only])
