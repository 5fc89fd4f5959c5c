"""Starting and stopping the server."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import uvicorn

from jiuwen_team.basics import UsageError, make_private, phrase
from jiuwen_team.channels.channel import run_channels
from jiuwen_team.client import Teams
from jiuwen_team.web.app import build_app
from jiuwen_team.web.recovery import recover
from jiuwen_team.web.security import SecurityMiddleware
from jiuwen_team.web.state import Site

TOKEN_VARIABLE = "JIUWEN_TEAM_TOKEN"
_SHORTEST_TOKEN = 16
# The client must be the one to drop an idle connection: a request that crosses the server's close is reset. Clients and
# proxies keep one for 5 seconds (httpx, and uvicorn's default too) to a few minutes (browsers).
_KEEP_ALIVE_SECONDS = 620


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the command turns signals into a cancellation, which pauses the rounds too


async def run_server(
    teams: Teams, host: str, port: int, names: Sequence[str], announce: Callable[[str, str], None]
) -> None:
    """Serve for ever. `announce` is given the address and the token."""
    teams.prepare_for_many()
    site = Site(teams)
    token, listener = _token(teams.options.root), _listen(host, port)
    app = SecurityMiddleware(build_app(site), token, [host, *names], site.upload_bytes)
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="error",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    serving = asyncio.create_task((server := _Server(config)).serve([listener]))
    shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    announce(f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}", token)
    beside = [  # all that runs beside the HTTP server; an error in one of them ends the command
        asyncio.create_task(recover(site)),
        asyncio.create_task(run_channels(teams)),
    ]
    try:
        await asyncio.gather(asyncio.shield(serving), *beside)
    finally:
        server.should_exit = True
        for task in beside:
            task.cancel()
        await asyncio.gather(site.close(), serving, *beside, return_exceptions=True)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else phrase("web.no_address")
        raise UsageError("cli.cannot_listen", host=host, port=port, cause=cause) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _token(root: Path) -> str:
    """Return the access token. It outlasts a restart, so that an open page finds its way back."""
    file = root / ".web" / "token"
    if not (token := os.environ.get(TOKEN_VARIABLE)):
        make_private(file.parent)
        file.touch(mode=0o600)
        if not (token := file.read_text("utf-8").strip()):
            file.write_text(token := secrets.token_urlsafe(24), "utf-8")
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.replace("-", "").replace("_", "").isalnum()):
        raise UsageError("web.bad_token", variable=TOKEN_VARIABLE, file=file, length=_SHORTEST_TOKEN)
    return token
