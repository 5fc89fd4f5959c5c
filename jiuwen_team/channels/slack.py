"""Slack, in Socket Mode."""

import asyncio
import html
import re
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from jiuwen_team.channels.markup import Span, plain
from jiuwen_team.channels.platform import Attachment, Fault, Incoming, Later, Platform, Receive, Rejected, Unauthorized

_WRONG_TOKEN = {"invalid_auth", "not_authed", "not_allowed_token_type", "account_inactive", "token_revoked"}
_PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout"}


class Slack(Platform):
    most_characters = 3000
    most_upload = 100_000_000
    send_gap = 1.0
    edit_gap = 1.3  # chat.update takes 50 calls a minute from a workspace

    def __init__(self, base_url: str, bot_token: str, app_token: str) -> None:
        self._app_token = app_token
        self._web = AsyncWebClient(bot_token, f"{base_url}/", timeout=120, retry_handlers=[])

    async def open(self) -> None:
        self._me = (await self._web.auth_test())["user_id"]
        self._address = (await self._web.apps_connections_open(app_token=self._app_token))["url"]

    async def listen(self, receive: Receive) -> None:
        async def take(client: Any, request: SocketModeRequest) -> None:
            if message := self._incoming(request):
                await receive(message)
            await client.send_socket_mode_response({"envelope_id": request.envelope_id})

        # The SDK would try a spent address again for ever, so reconnecting is left to the channel.
        socket = SocketModeClient(self._app_token, web_client=self._web, auto_reconnect_enabled=False)
        socket.wss_uri = self._address
        socket.socket_mode_request_listeners.append(take)
        try:
            await asyncio.wait_for(socket.connect(), 20)  # type: ignore[no-untyped-call]
            while await socket.is_connected():
                await asyncio.sleep(0.5)
        finally:
            await socket.close()  # type: ignore[no-untyped-call]

    def _incoming(self, request: SocketModeRequest) -> Incoming | None:
        if request.type == "slash_commands":  # Slack keeps `/status` for itself, so it is `/jiuwen status`
            given = request.payload
            return Incoming(
                id=given["trigger_id"],
                chat=given["channel_id"],
                sender=given["user_id"],
                text=f"/{_unescaped(given['text']).strip().lstrip('/') or 'help'}",
                private=False,
                mentioned=True,
            )
        event = request.payload.get("event", {})
        by_a_person = event.get("subtype") in (None, "file_share", "thread_broadcast") and not event.get("bot_id")
        if event.get("type") not in ("message", "app_mention") or not by_a_person:
            return None
        text, mentions = re.subn(rf"<@{self._me}(?:\|[^>]*)?>[:,]?", "", event.get("text", ""))
        return Incoming(
            id=event["ts"],
            chat=event["channel"],
            sender=event["user"],
            text=_unescaped(text),
            private=event.get("channel_type") == "im",
            mentioned=bool(mentions),
            files=[
                Attachment(name=file.get("name") or "file", key=file.get("url_private", ""), size=file.get("size", 0))
                for file in event.get("files", [])
            ],
        )

    async def send(self, chat: str, spans: list[Span]) -> None:
        await self._post(chat, spans)

    async def note(self, chat: str, text: str, message: str | None) -> str:
        if not message:
            return await self._post(chat, [Span(text)])
        await self._web.chat_update(channel=chat, ts=message, **_content([Span(text)]))
        return message

    async def _post(self, chat: str, spans: list[Span]) -> str:
        sent = await self._web.chat_postMessage(channel=chat, unfurl_links=False, unfurl_media=False, **_content(spans))
        return str(sent["ts"])

    async def upload(self, chat: str, name: str, data: bytes) -> None:
        await self._web.files_upload_v2(channel=chat, filename=name, file=data)

    async def download(self, file: Attachment) -> bytes:
        own, named = urlsplit(self._web.base_url), urlsplit(file.key)
        if named.scheme != own.scheme or named.netloc not in (own.netloc, f"files.{own.netloc}"):
            raise Rejected("it is not kept by Slack")  # and the token must go nowhere else
        headers = {"Authorization": f"Bearer {self._web.token}"}
        async with (
            aiohttp.ClientSession() as session,
            session.get(file.key, headers=headers, allow_redirects=False, proxy=self._web.proxy) as response,
        ):
            if response.status != 200:
                raise Later(f"status {response.status}; the app needs the scope files:read")
            return await response.read()

    def fault(self, error: Exception) -> Fault:
        if not isinstance(error, SlackApiError) or not isinstance(getattr(error.response, "data", None), dict):
            return Later(str(error) or type(error).__name__)
        status, reason = error.response.status_code, error.response.get("error", "an unknown error")
        if status == 429:
            return Later(reason, float(error.response.headers.get("Retry-After", 30)))
        if status >= 500 or reason in _PASSING:
            return Later(reason)
        return (Unauthorized if reason in _WRONG_TOKEN else Rejected)(reason)


def _unescaped(text: str) -> str:
    return html.unescape(re.sub(r"<((?:https?|mailto):[^|>]*)(?:\|[^>]*)?>", r"\1", text))


def _content(spans: list[Span]) -> dict[str, Any]:
    """Rich text is shown as it is. `text` is for notifications, and is the one field that Slack parses."""
    parts = [
        {"type": "rich_text_preformatted" if is_block else "rich_text_section", "elements": list(map(_element, run))}
        for is_block, run in groupby(spans, lambda span: span.style == "block")
    ]
    notice = html.escape(plain(spans)[:300], quote=False)
    return {"text": notice, "parse": "none", "blocks": [{"type": "rich_text", "elements": parts}]}


def _element(span: Span) -> dict[str, Any]:
    if span.style == "link":
        return {"type": "link", "url": span.text}
    return {"type": "text", "text": span.text} | ({} if span.style in ("", "block") else {"style": {span.style: True}})
