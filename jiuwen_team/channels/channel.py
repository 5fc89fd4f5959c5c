"""A platform's messages, taken to their conversations."""

import asyncio
import logging
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.extras import needs_extra
from jiuwen_bus.privacy import ROOT
from jiuwen_team.channels.delivery_store import DeliveryStore
from jiuwen_team.channels.outbox import Outbox, RateLimiter, backoff
from jiuwen_team.channels.platform import Attachment, Incoming, PlatformError, RetryLater, Unauthorized
from jiuwen_team.channels.redaction import hidden_from_logs, read_secrets, variables_of
from jiuwen_team.channels.surface import ChatSurface
from jiuwen_team.chat.commands import is_urgent
from jiuwen_team.chat.conversation import Conversation
from jiuwen_team.chat.state import CHATS, all_states
from jiuwen_team.config.channels import ChannelSettings
from jiuwen_teammate.concurrency import first_of, in_thread

logger = logging.getLogger("jiuwen_team")

_STEADY_SECONDS = 30  # a connection that lasted so long was sound
_COMMAND_TIMEOUT_S = 0.5  # seconds that a command waits for the messages before it


async def serve_channels(options: dict[str, Any]) -> None:
    tables = {name: table for name, table in options["config"].channels if table}
    if not tables:
        return
    secrets = {name: read_secrets(name, table) for name, table in tables.items()}
    hidden = [secret for own in secrets.values() for secret in own.values()]
    root, channels = Path(options.get("root", ROOT)).absolute(), []
    async with AsyncExitStack() as stack:
        stack.enter_context(hidden_from_logs(hidden))
        for name, table in tables.items():
            with needs_extra(name, f"[channels.{name}]"):  # an SDK may take seconds to load
                module = await in_thread(partial(import_module, f"jiuwen_team.channels.{name}"))
            platform = getattr(module, name.title())(table.base_url.rstrip("/"), **secrets[name])
            outbox = Outbox(name, platform, DeliveryStore(root / CHATS / f"{name}.db"), hidden)
            channels.append(channel := Channel(outbox, table, options | {"root": root}))
            stack.push_async_callback(channel.close)
            await channel.check()
        await first_of(*(channel.run() for channel in channels))


class Channel:
    def __init__(self, outbox: Outbox, settings: ChannelSettings, options: dict[str, Any]) -> None:
        self._outbox, self._settings, self._options = outbox, settings, options
        self._name, self._platform = outbox.name, outbox.platform
        self._chats: dict[str, Conversation] = {}
        self._handling: dict[asyncio.Task[None], str] = {}
        self._strangers: set[str] = set()
        self._is_open = False  # Slack gives about one connection's address a minute, so the check's is used

    async def check(self) -> None:
        """Wrong settings end the start. A platform that cannot be reached now does not."""
        try:
            with self._platform.faults():
                await self._platform.open()
            self._is_open = True
        except RetryLater:
            return
        except PlatformError as fault:
            suspects = " and ".join(variables_of(self._settings).values())
            way = suspects if isinstance(fault, Unauthorized) else f"base_url, {suspects}"
            raise UsageError(
                self._outbox.clean(f"[channels.{self._name}] is refused ({fault}). Check {way}.")
            ) from None

    async def run(self) -> None:
        if not self._settings.allow:
            logger.warning("%s: `allow` is empty, so nobody is heard. Write to the bot to learn your id.", self._name)
        self._recover()
        failures = 0
        while True:
            began, wait, reason = monotonic(), 0.0, "the connection was closed"
            try:
                with self._platform.faults():
                    if not self._is_open:
                        await self._platform.open()
                    self._is_open = False
                    await self._platform.listen(self._receive)
            except PlatformError as fault:
                wait, reason = fault.seconds if isinstance(fault, RetryLater) else 0, str(fault)
            failures = failures + 1 if monotonic() - began < _STEADY_SECONDS else 0
            logger.warning("%s: %s. Connecting again.", self._name, reason)
            await asyncio.sleep(max(wait, backoff(failures)))

    async def close(self) -> None:
        """Work is paused, and goes on at the next start."""
        for task in self._handling:
            task.cancel()
        await asyncio.gather(*(chat.cancel() for chat in self._chats.values()))
        await self._outbox.close()

    def _recover(self) -> None:
        for state in all_states(self._options["root"]):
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
            self._chats[chat] = Conversation(f"{self._name}:{chat}", ChatSurface(self._outbox, chat), **self._options)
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
            logger.warning('To hear "%s", add that id to `allow` in [channels.%s].', message.sender, self._name)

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
            await ChatSurface(self._outbox, message.chat).say(str(error))
            return
        self._outbox.deliveries.taken(message)
        if message.text:
            await chat.handle(message.text)
        elif kept:
            await chat.surface.say(f"Kept as a source for your next message: {', '.join(kept)}")
        else:
            await chat.surface.say("I read text and files. /help lists the commands.")

    async def _keep(self, chat: Conversation, file: Attachment) -> str:
        most = self._settings.file_mb * 1_000_000
        too_large = UsageError(f"`{file.name}` is larger than {self._settings.file_mb:g} MB. Send a smaller file.")
        if file.size > most:
            raise too_large
        try:
            data = await self._outbox.call(partial(self._platform.download, file), RateLimiter(), tries=3)
        except PlatformError as fault:
            raise TeamError(f"`{file.name}` could not be fetched ({fault}). Send it again.") from None
        if len(data) > most:
            raise too_large
        return f"`{chat.add_source(file.name, data).name}`"
