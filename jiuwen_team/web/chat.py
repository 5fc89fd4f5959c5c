"""A team's conversation on the web, and its messages, which are kept on disk."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from jiuwen_team import Job
from jiuwen_team.basics import Language, Voice, fix_surrogates
from jiuwen_team.chat.commands import handle
from jiuwen_team.chat.conversation import Conversation
from jiuwen_team.chat.state import CHATS
from jiuwen_team.client import Teams, person_at
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.config.paths import SHARED
from jiuwen_team.views.streaming import TextStreams

THREADS = "web:"
ACTOR = person_at("web")


class DeliveredFile(BaseModel):
    path: str
    agent: bool  # it is in the single agent's workspace, not the team's


class ChatMessage(BaseModel):
    number: int
    at: float
    sender: Literal["user", "team"]
    text: str
    files: list[DeliveredFile] = []


class Transcript:
    """The surface of a conversation on the web."""

    file: Path

    def __init__(self) -> None:
        self.drafts: dict[Job, TextStreams] = {}
        self._waiting: set[asyncio.Event] = set()

    @contextmanager
    def waking(self, news: asyncio.Event) -> Iterator[None]:
        """Set an event at each change of the conversation."""
        self._waiting.add(news)
        try:
            yield
        finally:
            self._waiting.discard(news)

    def changed(self) -> None:
        for news in self._waiting:
            news.set()

    @cached_property
    def messages(self) -> list[ChatMessage]:
        messages = []
        for line in self.file.read_bytes().split(b"\n") if self.file.exists() else ():
            with suppress(ValidationError):  # a crash may have torn a line
                messages.append(ChatMessage.model_validate_json(line))
        return messages

    def add(self, sender: Literal["user", "team"], text: str, files: Sequence[DeliveredFile] = ()) -> ChatMessage:
        number = self.messages[-1].number + 1 if self.messages else 1
        message = ChatMessage(
            number=number, at=time.time(), sender=sender, text=fix_surrogates(text), files=list(files)
        )
        with self.file.open("a", encoding="utf-8") as file:
            file.write(f"\n{message.model_dump_json()}")
        self.messages.append(message)
        self.changed()
        return message

    async def say(self, text: str, files: Sequence[Path] = ()) -> None:
        places = [(file, *file.as_posix().partition(f"/{SHARED}/")) for file in files]
        kept = [DeliveredFile(path=path, agent=f"/{CHATS}/" in folder) for _, folder, _, path in places if path]
        copied = "".join(f"\n- `{file}`" for file, _, _, path in places if not path)  # a temporary team's deliverables
        self.add("team", text + copied, kept)

    async def show(self, job: Job, voice: Voice) -> None:
        self.drafts[job] = await job.drafts(self.changed)
        try:
            self.changed()
            await asyncio.Event().wait()
        finally:
            del self.drafts[job]
            self.changed()

    @property
    def draft(self) -> str:
        """The reply that is being written. What a leader said while it planned is no reply."""
        writing = [(job, text) for job, drafts in self.drafts.items() if (text := drafts.get(""))]
        return "\n\n".join(text for job, text in writing if not job.has_work)


class WebChat(Conversation):
    def __init__(self, team: str, teams: Teams) -> None:
        self.transcript = Transcript()
        super().__init__(f"{THREADS}{team}", self.transcript, teams, ACTOR, team=team)
        self.transcript.file = self.state.folder(self.root) / "messages.jsonl"
        self.store.on_change = self.transcript.changed

    @property
    def options(self) -> TeamOptions:
        """A team that exists keeps to its bus and its folder."""
        return self._teams.options_of(self.team_name)

    async def hear(self, text: str, language: Language | None) -> list[ChatMessage]:
        """Take a user's message, and return it with the replies that came at once."""
        self.chosen_language = language
        if not self.state.team:
            self.store.change(team=self.team_name)
        before = len(self.transcript.messages)
        self.transcript.add("user", text)
        await handle(self, text, ACTOR)
        return self.transcript.messages[before:]
