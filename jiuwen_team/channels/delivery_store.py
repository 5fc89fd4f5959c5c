"""What a channel keeps across restarts: received messages, progress messages, and the sent parts of replies."""

import time
from pathlib import Path

from jiuwen_team.basics import make_private
from jiuwen_team.channels.platform import Incoming

_KEPT_SECONDS = 30 * 86400  # no platform delivers a message again after more than a day


class DeliveryStore:
    def __init__(self, file: Path) -> None:
        from sqlite_utils import Database  # slow to import

        make_private(file.parent)
        self._db = Database(file, execute_plugins=False)
        self._db.enable_wal()
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._messages = self._db.create_table(
            "messages", {"chat": str, "id": str, "at": float, "waiting": str}, pk=("chat", "id"), if_not_exists=True
        ).create_index(["at"], "messages_by_age", if_not_exists=True)
        self._notes = self._db.table("notes", pk=("chat", "team"))
        self._parts = self._db.table("parts", pk=("chat", "reply", "part"))

    def close(self) -> None:
        self._db.close()

    def enter(self, message: Incoming) -> bool:
        """Keep a message until it is `taken`, and return whether it is new."""
        self._messages.delete_where("at < ?", [time.time() - _KEPT_SECONDS])
        row = [message.chat, message.id, time.time(), message.model_dump_json()]
        return bool(self._db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?)", row).rowcount)

    def taken(self, message: Incoming) -> None:
        self._db.execute("UPDATE messages SET waiting = NULL WHERE chat = ? AND id = ?", [message.chat, message.id])

    def waiting(self) -> list[Incoming]:
        rows = self._messages.rows_where("waiting IS NOT NULL", order_by="rowid")
        return [Incoming.model_validate_json(row["waiting"]) for row in rows]

    def note(self, chat: str, team: str, round: str) -> str | None:
        """Return the id of the message that shows a round's progress in a chat."""
        rows = self._notes.rows_where("chat = ? AND team = ? AND round = ?", [chat, team, round])
        return next((row["message"] for row in rows), None)

    def keep_note(self, chat: str, team: str, round: str, message: str) -> None:
        self._notes.insert({"chat": chat, "team": team, "round": round, "message": message}, replace=True)

    def sent_parts(self, chat: str, reply: str) -> set[str]:
        return {row["part"] for row in self._parts.rows_where("chat = ? AND reply = ?", [chat, reply])}

    def keep_part(self, chat: str, reply: str, part: str) -> None:
        self._parts.insert({"chat": chat, "reply": reply, "part": part}, ignore=True)

    def forget_replies(self, chat: str, only: str | None = None) -> None:
        self._parts.delete_where("chat = ? AND reply = coalesce(?, reply)", [chat, only])
