"""How the processes that share one team.db find, wake and ping each other.

Each holds a lock on a file that names its loopback port. The system frees the lock when the process dies.
"""

import asyncio
import errno
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jiuwen_bus.log.log import Liveness

_WAKE, _SIGNAL, _PING, _PONG = b"w", b"s", b"?", b"!"
_HOST = "127.0.0.1"
_DATAGRAM_BYTES = 8000


class LocalPeers(asyncio.DatagramProtocol):
    def __init__(self, folder: Path, secret: str, process: str) -> None:
        self._folder = folder
        self._secret = secret.encode()  # only those who can read team.db know it
        self._process = process
        self._ports: dict[str, int] = {}
        self._pongs: dict[int, asyncio.Event] = {}
        self._socket: asyncio.DatagramTransport | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._held = ExitStack()

    async def join(self, on_wake: Callable[[], None], on_signal: Callable[[bytes], None]) -> None:
        self._on_wake, self._on_signal = on_wake, on_signal
        self._socket, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: self, (_HOST, 0))
        self._held.callback(self._socket.close)
        self._folder.mkdir(exist_ok=True)
        name = f"{self._process}.{self._socket.get_extra_info('sockname')[1]}"
        lock, card = self._folder / f"{name}.held", self._folder / f"{name}.process"
        self._held.callback(lock.unlink, missing_ok=True)
        self._held.enter_context(FileLock(lock, thread_local=False))
        card.touch()  # only now: a card whose lock is free is swept away
        self._held.callback(card.unlink, missing_ok=True)
        self._tick()
        self.wake()

    def leave(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._held.close()

    def wake(self) -> None:
        self._send_all(_WAKE)

    def signal(self, data: bytes) -> None:
        if len(data) <= _DATAGRAM_BYTES:
            self._send_all(_SIGNAL + data)

    async def ping(self, process: str) -> Liveness:
        if process == self._process:
            return "alive"
        self._look_around()
        if (port := self._ports.get(process)) is None:
            return "gone"
        if not self._socket:  # a reader cannot ask, but it sees the lock
            return "alive"
        pong = self._pongs[port] = asyncio.Event()
        self._send(_PING, port)
        with suppress(TimeoutError):
            await asyncio.wait_for(pong.wait(), 1)
        return "alive" if pong.is_set() else "silent"

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        if not data.startswith(self._secret):
            return
        body, port = data[len(self._secret) :], addr[1]
        if port not in self._ports.values():
            self._look_around()
        if body == _WAKE:
            self._on_wake()
        elif body == _PING:
            self._send(_PONG, port)
        elif body == _PONG and port in self._pongs:
            self._pongs[port].set()
        elif body.startswith(_SIGNAL):
            self._on_signal(body[1:])

    def _tick(self) -> None:
        """Look for new records once a second, since a writer can die between its commit and its wake-up call."""
        if self._ports or not self._timer:
            self._look_around()
        self._on_wake()
        self._timer = asyncio.get_running_loop().call_later(1, self._tick)

    def _look_around(self) -> None:
        self._ports = {}
        for card in self._folder.glob("*.process"):
            process, port = card.stem.split(".")
            if process == self._process:
                continue
            try:
                with FileLock(card.with_suffix(".held"), blocking=False):
                    card.unlink(missing_ok=True)
                card.with_suffix(".held").unlink(missing_ok=True)
            except Timeout:
                self._ports[process] = int(port)
            except OSError as error:
                if error.errno != errno.EROFS:  # nobody works on a read-only disk
                    raise

    def _send_all(self, body: bytes) -> None:
        for port in self._ports.values():
            self._send(body, port)

    def _send(self, body: bytes, port: int) -> None:
        if self._socket:
            self._socket.sendto(self._secret + body, (_HOST, port))
