"""What the stand-ins share: a server on loopback, and a record of what the chats have been shown."""

import time
from dataclasses import dataclass, field
from itertools import count

from aiohttp import web

from parts import until

SPEED = 40  # the stand-ins' clocks run this much faster than the platforms'


@dataclass
class Posted:
    chat: str
    text: str = ""
    code: list[str] = field(default_factory=list)  # the blocks of code in it
    file: tuple[str, bytes] | None = None
    edits: int = 0


class StandIn:
    """`write` is a user's message. It returns the message's id, with which it can be delivered again."""

    rate: tuple[int, float]  # so many messages to a chat in so many seconds

    def __init__(self):
        self.posted: dict[str, Posted] = {}
        self.acknowledged, self.pings, self.refused, self.stored = set(), [], [], {}
        self.connections = self.throttled = self.too_early = 0
        self.throttle = 0  # so many of the next messages get a 429
        self.down = False
        self.errors = []  # the platform's own codes, with which the next messages are answered
        self.blocked = set()  # chats that have thrown the bot out
        self.gate = None  # awaited before a message is taken
        self.socket = None
        self._numbers, self._times, self._held = count(1), {}, {}

    async def __aenter__(self):
        @web.middleware
        async def outage(request, handler):
            return web.Response(status=502, text="Bad Gateway") if self.down else await handler(request)

        app = web.Application(client_max_size=2**27, middlewares=[outage])
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def number(self):
        return next(self._numbers)

    async def must_wait(self, chat, text=""):
        """Whether this message gets a 429, which asks for a pause of one second."""
        if self.gate:
            await self.gate(text)
        now, (most, seconds) = time.monotonic(), self.rate
        self.too_early += now < self._held.get(chat, 0)
        recent = self._times[chat] = [at for at in self._times.get(chat, []) if at > now - seconds / SPEED]
        if self.throttle or len(recent) >= most:
            self.throttle, self.throttled, self._held[chat] = max(0, self.throttle - 1), self.throttled + 1, now + 1
            return True
        recent.append(now)
        return False

    async def accept(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        self.socket, self.connections = socket, self.connections + 1
        return socket

    async def connected(self):
        return await until(lambda: self.socket is not None and not self.socket.closed and [self.socket])

    async def hang_up(self):
        await self.socket.close()

    def texts(self, chat=None):
        return [post.text for post in self.posted.values() if chat in (None, post.chat) and not post.file]

    def files(self):
        return dict(post.file for post in self.posted.values() if post.file)

    async def shows(self, part, chat=None, times=1):
        return await until(lambda: [text for text in self.texts(chat) if part in text][times - 1 :], 40)
