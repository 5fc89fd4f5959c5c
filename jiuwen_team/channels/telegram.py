"""Telegram, by long polling."""

import os
import re
from datetime import timedelta

from telegram import Bot, LinkPreviewOptions, Message, MessageEntity
from telegram.constants import FileSizeLimit, MessageLimit
from telegram.error import BadRequest, ChatMigrated, Forbidden, InvalidToken, RetryAfter
from telegram.request import HTTPXRequest

from jiuwen_team.channels.markup import Span, plain, unparsed
from jiuwen_team.channels.platform import (
    Attachment,
    Incoming,
    Platform,
    PlatformError,
    Receive,
    Rejected,
    RetryLater,
    Unauthorized,
)
from jiuwen_team.channels.splitting import utf16_length

_ENTITIES = {"bold": "bold", "italic": "italic", "strike": "strikethrough", "code": "code", "block": "pre"}
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)  # a preview would fetch any address that a model writes


class Telegram(Platform):
    most_characters = MessageLimit.MAX_TEXT_LENGTH
    most_upload = FileSizeLimit.FILESIZE_UPLOAD
    send_gap = 1.0
    edit_gap = 0.1

    def __init__(self, base_url: str, token: str) -> None:
        os.environ.setdefault("PTB_TIMEDELTA", "1")  # or the SDK warns of a coming change at each rate limit
        self._http = HTTPXRequest(read_timeout=60, write_timeout=60, connect_timeout=15, media_write_timeout=300)
        self._bot = Bot(token, f"{base_url}/bot", f"{base_url}/file/bot", self._http, self._http)
        self._offset = 0

    async def open(self) -> None:
        self._me = await self._bot.get_me()

    async def close(self) -> None:
        await self._http.shutdown()

    async def listen(self, receive: Receive) -> None:
        while True:  # the next offset is the acknowledgement
            updates = await self._bot.get_updates(self._offset, timeout=30, allowed_updates=["message"])
            self._offset = 0  # after a quiet week ids start anew at random, perhaps below the last
            for update in updates:
                if update.message and (message := self._incoming(update.message)):
                    await receive(message)
                self._offset = update.update_id + 1

    def _incoming(self, message: Message) -> Incoming | None:
        if not message.from_user or message.from_user.is_bot or not (message.text or message.effective_attachment):
            return None
        mention = rf"@{self._me.username}\b(?:[:,] )?"
        text, mentions = re.subn(mention, "", _text_of(message), flags=re.I | re.A)
        quoted, file = message.reply_to_message and message.reply_to_message.from_user, message.document
        return Incoming(
            id=str(message.id),
            chat=str(message.chat_id),
            sender=str(message.from_user.id),
            text=text,
            private=message.chat.type == "private",
            mentioned=bool(mentions or (quoted and quoted.id == self._me.id)),
            files=[Attachment(name=file.file_name or "file", key=file.file_id, size=file.file_size or 0)]
            if file
            else [],
        )

    async def send(self, chat: str, spans: list[Span], key: str) -> None:
        await self._bot.send_message(chat, plain(spans), entities=_entities(spans), link_preview_options=_NO_PREVIEW)

    async def note(self, chat: str, text: str, message: str | None) -> str:
        entities = _entities(list(unparsed(text)))
        if not message:
            sent = await self._bot.send_message(
                chat, text, entities=entities, link_preview_options=_NO_PREVIEW, disable_notification=True
            )
            return str(sent.id)
        try:
            await self._bot.edit_message_text(
                text, chat, int(message), entities=entities, link_preview_options=_NO_PREVIEW
            )
        except BadRequest as error:
            if "not modified" not in error.message:
                raise
        return message

    async def upload(self, chat: str, name: str, data: bytes) -> None:
        await self._bot.send_document(chat, data, filename=name)

    async def download(self, file: Attachment) -> bytes:
        return bytes(await (await self._bot.get_file(file.key)).download_as_bytearray())

    def fault(self, error: Exception) -> PlatformError:
        if isinstance(error, RetryAfter):
            wait = error.retry_after
            return RetryLater("too many requests", wait.total_seconds() if isinstance(wait, timedelta) else wait)
        if isinstance(error, InvalidToken):
            return Unauthorized(str(error))
        if isinstance(error, BadRequest | Forbidden | ChatMigrated):
            return Rejected(str(error))
        return super().fault(error)


def _text_of(message: Message) -> str:
    """The address behind linked words is not in the text, but in an entity."""
    units = (message.text or message.caption or "").encode("utf-16-le")
    for entity in reversed(message.entities or message.caption_entities):
        if entity.url:
            end = 2 * (entity.offset + entity.length)
            units = units[:end] + f" ({entity.url})".encode("utf-16-le") + units[end:]
    return units.decode("utf-16-le")


def _entities(spans: list[Span]) -> list[MessageEntity]:
    entities, offset = [], 0
    for span in spans:
        length = utf16_length(span.text)
        if span.style in _ENTITIES:
            entities.append(MessageEntity(_ENTITIES[span.style], offset, length))
        offset += length
    return entities
