"""What every request passes first: its Host, its Origin, its token and its size."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Sequence

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jiuwen_team.basics import Phrase, phrase
from jiuwen_team.web.language import error_response

BODY_BYTES = 1_000_000
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")
_UPLOAD = re.compile(r"/api/teams/[^/]+/sources/[^/]+")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types rendered"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Refusal(HTTPException):
    """FastAPI lets only an HTTPException out of its reading of a body."""

    def __init__(self, status: int, cause: Phrase) -> None:
        super().__init__(status)
        self.phrase = cause


class SecurityMiddleware:
    """The page's own files hold no data, and need no token. There is no cookie: other local ports would get it."""

    def __init__(self, app: ASGIApp, token: str, names: Sequence[str], upload_bytes: int) -> None:
        self._app, self._token, self._upload_bytes = app, token.encode(), upload_bytes
        self._everywhere = bool({"0.0.0.0", "::"} & set(names))
        own = [socket.gethostname()] if self._everywhere else []
        self._names = {name.lower() for name in ("localhost", "127.0.0.1", "::1", *names, *own)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        most = self._upload_bytes if _UPLOAD.fullmatch(scope["path"]) else BODY_BYTES
        too_large, received = Refusal(413, phrase("web.body_too_large", limit=most / 1e6)), 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > most:
                raise too_large
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        declared = int(request.headers.get("content-length", 0))
        if refusal := self._refusal(request) or (too_large if declared > most else None):
            await error_response(request, refusal, refusal.status_code)(scope, receive, with_headers)
        else:
            await self._app(scope, counting, with_headers)

    def _refusal(self, request: Request) -> Refusal | None:
        host = request.headers.get("host", "").lower()
        if not ((found := _HOST.fullmatch(host)) and self._is_ours(found[1] or found[2])):
            return Refusal(403, phrase("web.unknown_host"))
        if request.headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return Refusal(403, phrase("web.other_site"))
        if request.scope["path"] == "/" or request.scope["path"].startswith("/page/"):
            return None
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if not secrets.compare_digest(given.encode(errors="replace"), self._token):
            return Refusal(401, phrase("web.needs_token"))
        return None

    def _is_ours(self, name: str) -> bool:
        """Accept a bare address too if the server listens everywhere: another site can point only a name here."""
        try:
            return name in self._names or bool(self._everywhere and ipaddress.ip_address(name))
        except ValueError:
            return False
