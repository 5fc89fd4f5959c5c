"""Slack, in Socket Mode."""

import re
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit
from xml.sax.saxutils import escape, unescape  # Slack knows the same three entities as XML text

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from jiuwen_team.channels.markup import Span, plain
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

_WRONG_TOKEN = {"invalid_auth", "not_authed", "not_allowed_token_type", "account_inactive", "token_revoked"}
_PASSING = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "ratelimited", "rate_limited"}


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
        """The SDK's client reconnects behind the channel's back, and leaks its session if closing is cut short."""
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(20)) as session,  # for the handshake
            session.ws_connect(self._address, heartbeat=20, proxy=self._web.proxy) as socket,
        ):
            async for frame in socket:
                envelope = frame.json() if frame.type is aiohttp.WSMsgType.TEXT else {}
                if envelope.get("type") == "disconnect":  # Slack renews a connection every few hours
                    return
                if "envelope_id" in envelope:
                    if message := self._incoming(envelope["type"], envelope["payload"]):
                        await receive(message)
                    await socket.send_json({"envelope_id": envelope["envelope_id"]})

    def _incoming(self, kind: str, given: dict[str, Any]) -> Incoming | None:
        if kind == "slash_commands":  # Slack keeps `/status` for itself, so it is `/jiuwen status`
            return Incoming(
                id=given["trigger_id"],
                chat=given["channel_id"],
                sender=given["user_id"],
                text=f"/{_unescaped(given['text']).strip().lstrip('/') or 'help'}",
                private=False,
                mentioned=True,
            )
        event = given.get("event", {})
        by_a_person = event.get("subtype") in (None, "file_share", "thread_broadcast") and not event.get("bot_id")
        if event.get("type") not in ("message", "app_mention") or not by_a_person or "user" not in event:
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

    async def send(self, chat: str, spans: list[Span], key: str) -> None:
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
                raise RetryLater(f"status {response.status}; the app needs the scope files:read")
            return await response.read()

    def fault(self, error: Exception) -> PlatformError:
        if not isinstance(error, SlackApiError) or not isinstance(getattr(error.response, "data", None), dict):
            return super().fault(error)
        status, reason = error.response.status_code, error.response.get("error", "an unknown error")
        if status == 429:
            return RetryLater(reason, float(error.response.headers.get("Retry-After", 30)))
        if status >= 500 or reason in _PASSING:
            return RetryLater(reason)
        if needed := error.response.get("needed"):
            return Rejected(f"{reason}: the app needs the scope {needed}")
        return (Unauthorized if reason in _WRONG_TOKEN else Rejected)(reason)


def _unescaped(text: str) -> str:
    return unescape(re.sub(r"<((?:https?|mailto):[^|>]*)(?:\|[^>]*)?>", r"\1", text))


def _content(spans: list[Span]) -> dict[str, Any]:
    """Rich text is shown as it is. `text` is for notifications, and is the one field that Slack parses."""
    parts = [
        {"type": "rich_text_preformatted" if is_block else "rich_text_section", "elements": list(map(_element, run))}
        for is_block, run in groupby(spans, lambda span: span.style == "block")
    ]
    notice = escape(plain(spans)[:300])
    return {"text": notice, "parse": "none", "blocks": [{"type": "rich_text", "elements": parts}]}


def _element(span: Span) -> dict[str, Any]:
    if span.style == "link":
        return {"type": "link", "url": span.text}
    return {"type": "text", "text": span.text} | ({} if span.style in ("", "block") else {"style": {span.style: True}})
