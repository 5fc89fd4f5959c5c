"""One chat on a platform, as the surface of a conversation."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from functools import partial
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from jiuwen_team import Job
from jiuwen_team.basics import Voice, in_thread, language_of, phrase
from jiuwen_team.channels.markup import Span, plain, spans_of
from jiuwen_team.channels.outbox import Outbox, RateLimiter
from jiuwen_team.channels.platform import PlatformError, Rejected
from jiuwen_team.channels.splitting import split
from jiuwen_team.views.result import Result
from jiuwen_team.views.text import brief, spending, status_word, task_lines, tasks_done

logger = logging.getLogger("jiuwen_team")

MAX_MESSAGES = 12  # a longer reply comes as a file
MAX_FILES = 5
PROGRESS_SECONDS = 4.0  # a Telegram group takes 20 messages and edits a minute
_MAX_TASKS = 12
_FILE_TRIES = 5


class ChatSurface:
    def __init__(self, outbox: Outbox, chat: str) -> None:
        self._outbox, self._platform, self._chat = outbox, outbox.platform, chat
        self._limiter, self._floor = RateLimiter(), asyncio.Lock()

    async def say(self, text: str, files: Sequence[Path] = ()) -> None:
        """Deliver a reply. Long ones take turns. A short one, such as a command's, goes between their parts."""
        text, deliveries = self._outbox.clean(text), self._outbox.deliveries
        voice = Voice(language_of(text), "chat")
        messages, reply = split(spans_of(text), self._platform.most_characters), _identity(text)

        async def once(part: str, send: Callable[[], Awaitable[bool]]) -> bool:
            """Send a part unless it was sent before a restart."""
            if arrived := part in sent or await send():
                deliveries.keep_part(self._chat, reply, part)
            return arrived

        async with self._floor if len(messages) > 1 else nullcontext():
            whole, sent = len(messages) <= MAX_MESSAGES, deliveries.sent_parts(self._chat, reply)
            for number, message in enumerate(messages if whole else messages[:1]):
                if not await once(str(number), partial(self._send, message, self._platform.send_gap if number else 0)):
                    whole = False
                    break
            if not whole and not await once("whole", partial(self._upload, "answer.md", text.encode())):
                await self._send([Span(voice("channel.cut_short"))])
        left = [file for file in files[:MAX_FILES] if not await once(str(file), partial(self._share, file))]
        if left := [*left, *files[MAX_FILES:]]:
            names = brief(", ".join(file.name for file in left), 500)
            await self._send([Span(voice("channel.files_not_sent")), Span(self._outbox.clean(names), "code")])
        deliveries.forget_replies(self._chat, only=reply)

    async def show(self, job: Job, voice: Voice) -> None:
        """Keep a progress message up in the background, so that its faults and its last edit delay no answer."""
        over = asyncio.Event()
        self._outbox.spawn(self._keep_up(job, voice, over))
        try:
            await over.wait()
        finally:
            over.set()

    async def _keep_up(self, job: Job, voice: Voice, over: asyncio.Event) -> None:
        view, shown = job.status(), ""
        key = (self._chat, view.team, view.id)

        def news() -> str:
            text = self._outbox.clean(_progress(job.status(), over.is_set(), voice))
            return "" if text == shown or (over.is_set() and not self._outbox.deliveries.note(*key)) else text

        async def update() -> None:
            nonlocal shown
            if text := news():  # as it is after the wait for a turn
                message = self._outbox.deliveries.note(*key)
                self._outbox.deliveries.keep_note(*key, await self._platform.note(self._chat, text, message))
                shown = text

        if view.solo:  # a quick answer needs no progress
            await _pause(over)
        while True:
            last = over.is_set()
            try:
                if news():
                    await self._limiter.turn(0)
                    await self._outbox.call(update, self._outbox.edits, self._platform.edit_gap, tries=3)
            except PlatformError as fault:
                logger.warning(phrase("channel.no_progress", channel=self._outbox.name, chat=self._chat, cause=fault))
                last = last or isinstance(fault, Rejected)
            if last:
                return
            await _pause(over)

    async def _send(self, message: list[Span], gap: float = 0) -> bool:
        for spans in (message, [Span(plain(message), "block")]):  # what is refused with styles may pass without
            try:
                await self._outbox.call(
                    partial(self._platform.send, self._chat, spans, uuid4().hex), self._limiter, gap
                )
                return True
            except Rejected as fault:
                logger.warning(
                    phrase("channel.message_refused", channel=self._outbox.name, chat=self._chat, cause=fault)
                )
        return False

    async def _share(self, file: Path) -> bool:
        try:
            fits = 0 < file.stat().st_size <= self._platform.most_upload
            return fits and await self._upload(
                file.name, await in_thread(lambda: self._outbox.clean_file(file.read_bytes()))
            )
        except OSError:
            return False

    async def _upload(self, name: str, data: bytes) -> bool:
        upload = partial(self._platform.upload, self._chat, name, data)
        try:
            await self._outbox.call(upload, self._limiter, self._platform.send_gap, _FILE_TRIES)
        except PlatformError as fault:
            logger.warning(
                phrase("channel.file_refused", channel=self._outbox.name, name=name, chat=self._chat, cause=fault)
            )
            return False
        return True


def _identity(reply: str) -> str:
    """Hash a reply without the figures of its last line, since a round's spending grows after its answer."""
    body, _, last = reply.rpartition("\n")
    return sha256((body + re.sub(r"[\d.,]", "", last)).encode()).hexdigest()


async def _pause(over: asyncio.Event) -> None:
    try:
        await asyncio.wait_for(over.wait(), PROGRESS_SECONDS)
    except TimeoutError:
        return


def _progress(result: Result, over: bool, voice: Voice) -> str:
    """Word a round's progress. With no clock in it, the text changes only when something has happened."""
    status = result.status if over or result.status != "unfinished" else "running"
    head = [phrase("channel.round", round=result.round, status=status_word(status)), spending(result.usage)]
    tasks = result.tasks
    if tasks:
        head.insert(1, tasks_done(result))
    if len(tasks) > _MAX_TASKS:
        tasks = sorted(tasks, key=lambda task: task.status not in ("running", "waiting", "review", "failed"))
    lines = [" · ".join(map(voice.say, head)), *(brief(line, 100) for line in task_lines(voice, tasks[:_MAX_TASKS]))]
    return "\n".join([*lines, "…"] if len(tasks) > _MAX_TASKS else lines)
