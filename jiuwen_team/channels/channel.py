"""A platform's messages, taken to their conversations."""

import asyncio
import logging
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module
from time import monotonic

from jiuwen_team.basics import (
    TeamError,
    UsageError,
    Voice,
    as_phrase,
    first_of,
    in_thread,
    language_of,
    needs_extra,
    phrase,
)
from jiuwen_team.channels.delivery_store import DeliveryStore
from jiuwen_team.channels.outbox import Outbox, RateLimiter, backoff
from jiuwen_team.channels.platform import Attachment, Incoming, PlatformError, RetryLater, Unauthorized
from jiuwen_team.channels.redaction import hidden_from_logs, read_secrets, variables_of
from jiuwen_team.channels.surface import ChatSurface
from jiuwen_team.chat.commands import handle, is_urgent
from jiuwen_team.chat.conversation import Conversation
from jiuwen_team.chat.state import CHATS, all_states
from jiuwen_team.client import Teams, person_at
from jiuwen_team.config.channels import ChannelSettings
from jiuwen_team.config.language import chosen_language

logger = logging.getLogger("jiuwen_team")

_STEADY_SECONDS = 30  # a connection that lasted so long was sound
_COMMAND_TIMEOUT_S = 0.5  # seconds that a command waits for the messages before it


async def run_channels(teams: Teams) -> None:
    """Serve the channels of the settings for ever. If they name none, return."""
    tables = {name: table for name, table in teams.options.settings.channels if table}
    if not tables:
        return
    secrets = {name: read_secrets(name, table) for name, table in tables.items()}
    hidden = [secret for own in secrets.values() for secret in own.values()]
    root, channels = teams.options.root, []
    async with AsyncExitStack() as stack:
        stack.enter_context(hidden_from_logs(hidden))
        for name, table in tables.items():
            with needs_extra(name, f"[channels.{name}]"):  # an SDK may take seconds to load
                module = await in_thread(partial(import_module, f"jiuwen_team.channels.{name}"))
            platform = getattr(module, name.title())(table.base_url.rstrip("/"), **secrets[name])
            outbox = Outbox(name, platform, DeliveryStore(root / CHATS / f"{name}.db"), hidden)
            channels.append(channel := Channel(outbox, table, teams))
            stack.push_async_callback(channel.close)
            await channel.check()
        await first_of(*(channel.run() for channel in channels))


class Channel:
    def __init__(self, outbox: Outbox, settings: ChannelSettings, teams: Teams) -> None:
        self._outbox, self._settings, self._teams = outbox, settings, teams
        self._name, self._platform = outbox.name, outbox.platform
        self._chats: dict[str, Conversation] = {}
        self._handling: dict[asyncio.Task[None], str] = {}
        self._strangers: set[str] = set()
        self._is_open = False  # Slack gives about one connection's address a minute, so the check's is used

    async def check(self) -> None:
        """Raise UsageError for wrong settings. A platform that cannot be reached now is tried again later."""
        try:
            with self._platform.faults():
                await self._platform.open()
            self._is_open = True
        except RetryLater:
            return
        except PlatformError as fault:
            suspects = list(variables_of(self._settings).values())
            if not isinstance(fault, Unauthorized):
                suspects.insert(0, "base_url")
            raise UsageError(
                "channel.refused", channel=self._name, cause=self._outbox.clean(str(fault)), suspects=suspects
            ) from None

    async def run(self) -> None:
        if not self._settings.allow:
            logger.warning(phrase("channel.nobody_allowed", channel=self._name))
        self._recover()
        failures = 0
        while True:
            began, wait, reason = monotonic(), 0.0, phrase("channel.closed")
            try:
                with self._platform.faults():
                    if not self._is_open:
                        await self._platform.open()
                    self._is_open = False
                    await self._platform.listen(self._receive)
            except PlatformError as fault:
                wait, reason = fault.seconds if isinstance(fault, RetryLater) else 0, as_phrase(fault)
            failures = failures + 1 if monotonic() - began < _STEADY_SECONDS else 0
            logger.warning(phrase("channel.reconnecting", channel=self._name, cause=reason))
            await asyncio.sleep(max(wait, backoff(failures)))

    async def close(self) -> None:
        """Pause the work, which goes on at the next start."""
        for task in self._handling:
            task.cancel()
        await asyncio.gather(*(chat.cancel() for chat in self._chats.values()))
        await self._outbox.close()

    def _recover(self) -> None:
        for state in all_states(self._teams.options.root):
            name, _, chat = state.thread.partition(":")
            if name == self._name and not state.owed:
                self._outbox.deliveries.forget_replies(chat)
            if name == self._name and (state.owed or state.queued):
                self._conversation(chat).recover()
        for message in self._outbox.deliveries.waiting():
            if message.sender in self._settings.allow:
                self._dispatch(message)

    def _conversation(self, chat: str) -> Conversation:
        if chat not in self._chats:
            self._chats[chat] = Conversation(
                f"{self._name}:{chat}", ChatSurface(self._outbox, chat), self._teams, person_at(self._name)
            )
            self._chats[chat].chosen_language = chosen_language()
        return self._chats[chat]

    async def _receive(self, message: Incoming) -> None:
        if not (message.private or message.mentioned):
            return
        if message.sender in self._settings.allow:
            message = message.model_copy(update={"text": self._outbox.clean(message.text).strip()})
            if self._outbox.deliveries.enter(message):
                self._dispatch(message)
        elif message.sender not in self._strangers:
            self._strangers.add(message.sender)
            logger.warning(phrase("channel.stranger", sender=message.sender, channel=self._name))

    def _dispatch(self, message: Incoming) -> None:
        earlier = [task for task, chat in self._handling.items() if chat == message.chat]
        self._handling[task := self._outbox.spawn(self._handle(message, earlier))] = message.chat
        task.add_done_callback(self._handling.pop)

    async def _handle(self, message: Incoming, earlier: list[asyncio.Task[None]]) -> None:
        if earlier:  # a goal must find the file that was sent before it
            await asyncio.wait(earlier, timeout=_COMMAND_TIMEOUT_S if is_urgent(message.text) else None)
        try:
            chat = self._conversation(message.chat)
            kept = [await self._keep(chat, file) for file in message.files]
        except (TeamError, OSError) as error:
            self._outbox.deliveries.taken(message)
            await ChatSurface(self._outbox, message.chat).say(Voice(language_of(message.text), "chat").say(error))
            return
        self._outbox.deliveries.taken(message)
        if message.text:
            await handle(chat, message.text, person_at(self._name, message.sender))
        elif kept:
            await chat.say(phrase("channel.kept", files=kept))
        else:
            await chat.say(phrase("channel.text_only"))

    async def _keep(self, chat: Conversation, file: Attachment) -> str:
        most = self._settings.file_mb * 1_000_000
        too_large = UsageError("channel.file_too_large", name=file.name, limit=self._settings.file_mb)
        if file.size > most:
            raise too_large
        try:
            data = await self._outbox.call(partial(self._platform.download, file), RateLimiter(), tries=3)
        except PlatformError as fault:
            raise TeamError("channel.not_fetched", name=file.name, cause=fault) from None
        if len(data) > most:
            raise too_large
        return f"`{chat.add_source(file.name, data).name}`"
