"""A team's conversation on the web, and its messages, which are kept on disk."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from jiuwen_team.chat.conversation import Conversation
from jiuwen_team.chat.state import CHATS
from jiuwen_team.client.subscription import Changing
from jiuwen_team.runs.job import Job
from jiuwen_team.views.streaming import TextStreams
from jiuwen_teammate.models.messages import fix_surrogates
from jiuwen_teammate.workspace.paths import SHARED

THREADS = "web:"


class DeliveredFile(BaseModel):
    path: str
    agent: bool  # it is in the single agent's workspace, not the team's


class ChatMessage(BaseModel):
    number: int
    at: float
    sender: Literal["user", "team"]
    text: str
    files: list[DeliveredFile] = []


class Transcript(Changing):
    """The surface of a conversation on the web."""

    file: Path

    def __init__(self) -> None:
        super().__init__()
        self.drafts: dict[Job, TextStreams] = {}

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

    async def show(self, job: Job) -> None:
        drafts = self.drafts[job] = TextStreams()

        def hear(data: bytes) -> None:
            drafts.hear(data)
            self.changed()

        try:
            await job.bus.log.hear(hear)
            self.changed()
            await asyncio.Event().wait()
        finally:
            del self.drafts[job]
            self.changed()

    @property
    def draft(self) -> str:
        """What a leader said while it planned is no reply."""
        writing = (drafts.get("", "") for job, drafts in self.drafts.items() if not job.board.current.active)
        return "\n\n".join(filter(None, writing))


class WebChat(Conversation):
    def __init__(self, team: str, options: dict[str, Any]) -> None:
        self.transcript = Transcript()
        super().__init__(f"{THREADS}{team}", self.transcript, team=team, **options)
        self.transcript.file = self.state.folder(self.root) / "messages.jsonl"
        self.name = team
        self.joined = False

    def join(self, bus: str | None, temporary: bool) -> None:
        """The team exists: keep to its bus and its folder. If it was begun elsewhere, it is what the user talks to."""
        self.joined = True
        self._options |= {"bus": bus or self._options["bus"], "temporary": temporary}
        if not self.state.team:
            self.state = self.state.model_copy(update={"mode": "team"})

    def part(self, options: dict[str, Any]) -> None:
        """The team is gone, as a temporary one is after its round. The next of its name is like any new one."""
        self.joined, self._options = False, dict(options)

    async def hear(self, text: str) -> list[ChatMessage]:
        """Take a user's message, and return it with the replies that came at once."""
        if not self.state.team:
            self.change(team=self.name)
        before = len(self.transcript.messages)
        self.transcript.add("user", text)
        await self.handle(text)
        return self.transcript.messages[before:]

    def change(self, **values: Any) -> None:
        super().change(**values)
        self.transcript.changed()
