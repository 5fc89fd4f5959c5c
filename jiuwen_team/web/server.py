"""Starting and stopping the server."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import uvicorn

from jiuwen_bus.errors import UsageError
from jiuwen_bus.privacy import make_private
from jiuwen_team.channels import run_channels
from jiuwen_team.runs.admission import allow_many_files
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
    options: dict[str, Any], host: str, port: int, names: Sequence[str], announce: Callable[[str, str], None]
) -> None:
    """Runs for ever. `options` are those of `Team`; `announce` is given the address and the token."""
    allow_many_files()
    site = Site(options)
    token, listener = _token(site.root), _listen(host, port)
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
        asyncio.create_task(run_channels(options)),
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
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such address"
        raise UsageError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _token(root: Path) -> str:
    """It outlasts a restart, so that an open page finds its way back."""
    file = root / ".web" / "token"
    if not (token := os.environ.get(TOKEN_VARIABLE)):
        make_private(file.parent)
        file.touch(mode=0o600)
        if not (token := file.read_text("utf-8").strip()):
            file.write_text(token := secrets.token_urlsafe(24), "utf-8")
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.replace("-", "").replace("_", "").isalnum()):
        raise UsageError(f"The token ({TOKEN_VARIABLE}, or {file}) needs {_SHORTEST_TOKEN} letters, digits, - or _.")
    return token
