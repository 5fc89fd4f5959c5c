"""What a conversation keeps across restarts."""

import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from jiuwen_team.basics import Language, TeamError, is_newer, make_private

CHATS = ".chats"
Mode = Literal["agent", "team", "swarm"]


class ChatState(BaseModel):
    format: Literal[1] = 1
    thread: str
    mode: Mode = "agent"
    language: Language = "en"  # that of the user's messages
    generation: int = 1  # `/new` starts the next
    team: str | None = None  # the team that it last used
    sources: list[str] = []
    private: bool = False  # it was opened with sources or without the web, and the web has not been turned on since
    owed: dict[Mode, str] = {}  # messages whose answers have not reached the user yet
    queued: list[tuple[Mode, str]] = []  # messages that wait for those

    @property
    def slug(self) -> str:
        """A file name that no other thread has, on any file system."""
        if re.fullmatch(r"[a-z0-9_]{1,40}", self.thread):
            return self.thread
        readable = re.sub(r"\W+", "_", self.thread)[:24].strip("_")
        return f"{readable}-{hashlib.sha256(self.thread.encode(errors='surrogatepass')).hexdigest()[:12]}"

    @property
    def own_team(self) -> str:
        return f"chat-{self.slug}" + (f".{self.generation}" if self.generation > 1 else "")

    @property
    def swarm_thread(self) -> str:
        return self.thread if self.generation == 1 else f"{self.thread} #{self.generation}"

    def folder(self, root: Path) -> Path:
        return root / CHATS / self.slug

    def save(self, root: Path) -> None:
        make_private(root / CHATS)
        self.folder(root).mkdir(exist_ok=True)
        (draft := self.folder(root) / "chat.draft").write_text(self.model_dump_json(), "utf-8")
        draft.replace(draft.with_suffix(".json"))


class ChatStore:
    """A conversation's state, which is saved at each change."""

    def __init__(self, root: Path, thread: str) -> None:
        self.state, self._root = load_state(root, thread), root
        self.on_change: Callable[[], None] = lambda: None

    def change(self, **values: object) -> None:
        self.state = self.state.model_copy(update=values)
        self.state.save(self._root)
        self.on_change()


def load_state(root: Path, thread: str) -> ChatState:
    file = ChatState(thread=thread).folder(root) / "chat.json"
    return _read(file) if file.exists() else ChatState(thread=thread)


def all_states(root: Path) -> list[ChatState]:
    """Return every conversation's state. One that is damaged is logged, and keeps no other from being read."""
    states = []
    for file in sorted((root / CHATS).glob("*/chat.json")):
        try:
            states.append(_read(file))
        except TeamError as error:
            logging.getLogger("jiuwen_team").warning(error.phrase)
    return states


def _read(file: Path) -> ChatState:
    try:
        return ChatState.model_validate_json(file.read_bytes())
    except ValidationError as error:
        if is_newer(error):
            raise TeamError("chat.state_newer", remedy="upgrade", file=file) from None
        raise TeamError("chat.state_damaged", file=file) from None


def find_thread(root: Path, thread: str, team: str | None) -> tuple[str, str]:
    """Return the team whose log holds a swarm's thread, and the thread's name there. A conversation knows both."""
    state = load_state(root, thread)
    return team or state.team or "default", state.swarm_thread
