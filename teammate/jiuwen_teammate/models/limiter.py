"""Lets the members that share a provider back off together."""

import asyncio
import time
from collections import deque

# One more call may run at once after every 20th success. Real calls are slow to add up to that, so after ten seconds
# without a rate limit, every success counts.
_SUCCESSES_TO_WIDEN, _CALM_SECONDS = 20, 10


class AdaptiveLimiter:
    def __init__(self, width: int | None = None) -> None:
        self.successes = 0
        self._max_width = self._width = width or 10_000
        self._in_flight = 0
        self._not_before = 0.0
        self._queue: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        while (pause := self._not_before - time.monotonic()) > 0 or self._in_flight >= self._width:
            if pause > 0:
                await asyncio.sleep(pause)
            else:
                self._queue.append(turn := asyncio.get_running_loop().create_future())
                await turn
        self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        while self._queue:
            if not (turn := self._queue.popleft()).done():
                turn.set_result(None)

    def succeeded(self) -> None:
        self.successes += 1
        if self.successes % _SUCCESSES_TO_WIDEN == 0 or time.monotonic() > self._not_before + _CALM_SECONDS:
            self._width = min(self._max_width, self._width + 1)

    def rate_limited(self, seconds: float) -> None:
        """The provider turned a call away: hold all calls, then let in as many at once as it had accepted."""
        self._not_before = max(self._not_before, time.monotonic() + seconds)
        self._width = min(self._width, self._in_flight) or self._width  # a lone call says nothing of the width
