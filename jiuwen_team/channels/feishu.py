"""Feishu and Lark, over the long connection. The SDK blocks, so it runs on threads."""

import asyncio
import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import Any

import lark_oapi as lark
from lark_oapi.api.im import v1 as im
from lark_oapi.core.exception import ObtainAccessTokenException
from lark_oapi.core.token import TokenManager
from lark_oapi.ws import client as long_connection

from jiuwen_team.basics import in_thread
from jiuwen_team.channels.markup import Span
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

_STYLES = {"bold": ["bold"], "italic": ["italic"], "strike": ["lineThrough"]}
_TOO_FAST = (230020, 99991400)
_PASSING = (2200, 230049)  # an internal error; a message that is still being sent
_STALE_TOKEN = 99991663
_QUIET = lark.LogLevel.CRITICAL  # the SDK would print the connection's ticket


class Feishu(Platform):
    most_characters = 3000  # as JSON in JSON, this stays under the 30 KB of a post
    most_upload = 30_000_000
    send_gap = 0.25
    edit_gap = 0.25

    def __init__(self, base_url: str, app_id: str, app_secret: str) -> None:
        self._access = {"app_id": app_id, "app_secret": app_secret, "domain": base_url}
        builder = lark.Client.builder().app_id(app_id).app_secret(app_secret).domain(base_url)
        self._client = builder.timeout(120).log_level(_QUIET).build()
        self._im = self._client.im.v1

    async def open(self) -> None:
        request = lark.BaseRequest.builder().http_method(lark.HttpMethod.GET).uri("/open-apis/bot/v3/info")
        response = await self._call(self._client.request, request.token_types({lark.AccessTokenType.TENANT}))
        self._me = json.loads(response.raw.content)["bot"]["open_id"]

    async def listen(self, receive: Receive) -> None:
        home, own = asyncio.get_running_loop(), asyncio.new_event_loop()

        async def take(event: Any) -> None:
            if event.sender.sender_type == "user":
                await receive(self._incoming(event.message, event.sender.sender_id.open_id))

        def hand_over(data: Any) -> None:  # the SDK acknowledges when this returns; Feishu waits 3 s for that
            asyncio.run_coroutine_threadsafe(take(data.event), home).result(2.5)

        def stop() -> None:
            for task in asyncio.all_tasks(own):
                task.cancel()

        def run() -> None:
            asyncio.set_event_loop(own)
            long_connection.loop = own  # the SDK keeps its loop in a global, and has no way to stop
            events = lark.EventDispatcherHandler.builder("", "").register_p2_im_message_receive_v1(hand_over)
            socket = lark.ws.Client(**self._access, event_handler=events.build(), log_level=_QUIET)
            socket.on_reconnecting = stop  # it would wait for minutes, or give up in silence
            try:
                with suppress(asyncio.CancelledError):
                    socket.start()
            finally:
                stop()
                own.run_until_complete(socket._disconnect())
                own.run_until_complete(asyncio.sleep(0))
                own.close()

        try:
            await in_thread(run)
        except asyncio.CancelledError:
            with suppress(RuntimeError):
                own.call_soon_threadsafe(stop)
            raise

    def _incoming(self, message: Any, sender: str) -> Incoming:
        content, mentions = json.loads(message.content), message.mentions or []
        names = {found.key: "" if found.id.open_id == self._me else f"@{found.name}" for found in mentions}
        lines = content.get("content", []) if message.message_type == "post" else []
        rich = [content.get("title"), *("".join(map(_text_of, line)) for line in lines)] if lines else []
        text = content["text"] if message.message_type == "text" else "\n".join(filter(None, rich))
        key = f"{message.message_id} {content.get('file_key')}"
        return Incoming(
            id=message.message_id,
            chat=message.chat_id,
            sender=sender,
            text=re.sub(r"@_user_\d+", lambda found: names.get(found[0], found[0]), text),
            private=message.chat_type == "p2p",
            mentioned="" in names.values(),
            files=[Attachment(name=content["file_name"], key=key)] if message.message_type == "file" else [],
        )

    async def send(self, chat: str, spans: list[Span], key: str) -> None:
        """Send a post, since a card refuses more than five tables, and both cards and texts parse `<at>`."""
        paragraphs = [list(map(_element, run)) for _, run in groupby(spans, lambda span: span.style == "block")]
        await self._post(chat, "post", {"zh_cn": {"content": paragraphs}}, key)

    async def note(self, chat: str, text: str, message: str | None) -> str:
        """Send a card, since other messages can be edited only 20 times."""
        body = {"tag": "div", "text": {"tag": "plain_text", "content": text}}
        card = {"config": {"update_multi": True}, "elements": [body]}
        if not message:
            return await self._post(chat, "interactive", card)
        change = im.PatchMessageRequestBody.builder().content(json.dumps(card, ensure_ascii=False)).build()
        await self._call(
            self._im.message.patch, im.PatchMessageRequest.builder().message_id(message).request_body(change)
        )
        return message

    async def _post(self, chat: str, kind: str, content: dict[str, Any], key: str | None = None) -> str:
        body = im.CreateMessageRequestBody.builder().receive_id(chat).msg_type(kind).uuid(key)
        body = body.content(json.dumps(content, ensure_ascii=False, separators=(",", ":"))).build()
        request = im.CreateMessageRequest.builder().receive_id_type("chat_id").request_body(body)
        return str((await self._call(self._im.message.create, request)).data.message_id)

    async def upload(self, chat: str, name: str, data: bytes) -> None:
        body = im.CreateFileRequestBody.builder().file_type("stream").file_name(name).file((name, io.BytesIO(data)))
        stored = await self._call(self._im.file.create, im.CreateFileRequest.builder().request_body(body.build()))
        await self._post(chat, "file", {"file_key": stored.data.file_key})

    async def download(self, file: Attachment) -> bytes:
        message, key = file.key.split()
        request = im.GetMessageResourceRequest.builder().message_id(message).file_key(key).type("file")
        return bytes((await self._call(self._im.message_resource.get, request)).file.read())

    def fault(self, error: Exception) -> PlatformError:
        if isinstance(error, ObtainAccessTokenException) and error.code not in _TOO_FAST + _PASSING:
            return Unauthorized(f"{error.code}: {error.msg}")
        return super().fault(error)

    async def _call(self, method: Callable[[Any], Any], builder: Any) -> Any:
        response = await in_thread(lambda: method(builder.build()))
        if response.success():
            return response
        status, reason = response.raw.status_code, f"{response.code}: {response.msg}"
        if status == 429 or response.code in _TOO_FAST:
            headers = {name.lower(): value for name, value in response.raw.headers.items()}
            raise RetryLater(reason, float(headers.get("x-ogw-ratelimit-reset", 1)))
        if response.code == _STALE_TOKEN:  # the SDK would go on with it for up to two hours
            TokenManager.cache.set(f"self_tenant_token:{self._access['app_id']}", "", 0)
            raise RetryLater(reason)
        raise (RetryLater if status >= 500 or response.code in _PASSING else Rejected)(reason)


def _text_of(element: dict[str, Any]) -> str:
    text = element.get("text") or element.get("user_id") or ""
    return f"{text} ({href})" if (href := element.get("href", text)) != text else str(text)


def _element(span: Span) -> dict[str, Any]:
    if span.style == "block":
        return {"tag": "code_block", "text": span.text}
    if span.style == "link":
        return {"tag": "a", "text": span.text, "href": span.text}
    return {"tag": "text", "text": span.text} | ({"style": _STYLES[span.style]} if span.style in _STYLES else {})
