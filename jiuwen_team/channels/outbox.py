"""The way out to a platform, which all its chats share: pacing, trying again, and work in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine
from itertools import count
from time import monotonic
from typing import Any, TypeVar

from jiuwen_team.basics import fix_surrogates, phrase
from jiuwen_team.channels.delivery_store import DeliveryStore
from jiuwen_team.channels.platform import Platform, RetryLater
from jiuwen_team.channels.redaction import redacted
from jiuwen_team.views.text import printable

T = TypeVar("T")

logger = logging.getLogger("jiuwen_team")


def backoff(failures: int) -> float:
    return min(0.25 * 2.0 ** min(failures, 10), 60)


class RateLimiter:
    def __init__(self) -> None:
        self._free_at = self._held_until = 0.0

    async def turn(self, gap: float) -> None:
        """Wait until `gap` seconds after the call before. With no gap, only a hold is waited for."""
        start = max(monotonic(), self._free_at + gap if gap else 0)
        self._free_at = max(self._free_at, start)
        while (wait := max(start, self._held_until) - monotonic()) > 0:
            await asyncio.sleep(wait)

    def hold(self, seconds: float) -> None:
        self._held_until = max(self._held_until, monotonic() + seconds)
        self._free_at = max(self._free_at, self._held_until)


class Outbox:
    def __init__(self, name: str, platform: Platform, deliveries: DeliveryStore, secrets: Collection[str]) -> None:
        self.name, self.platform, self.deliveries, self._secrets = name, platform, deliveries, secrets
        self.edits = RateLimiter()
        self._tasks: set[asyncio.Task[None]] = set()

    def clean(self, text: str) -> str:
        return redacted(printable(fix_surrogates(text)), self._secrets)

    def clean_file(self, data: bytes) -> bytes:
        return redacted(data.decode("latin-1"), self._secrets).encode("latin-1")

    async def call(
        self, act: Callable[[], Awaitable[T]], limiter: RateLimiter, gap: float = 0, tries: int | None = None
    ) -> T:
        """Make a call. A rate limit is always waited out; other transient errors count against `tries`."""
        failures = count(1)
        while True:
            await limiter.turn(gap)
            try:
                with self.platform.faults():
                    return await act()
            except RetryLater as fault:
                if fault.seconds:
                    limiter.hold(fault.seconds)
                elif (failed := next(failures)) == tries:
                    raise
                else:
                    logger.warning(phrase("channel.retrying", channel=self.name, cause=fault))
                    await asyncio.sleep(backoff(failed))

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run work in the background. Its failure is logged, and harms nothing else."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    async def close(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        await self.platform.close()
        self.deliveries.close()

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("%s: %s: %s", self.name, type(error).__name__, error, exc_info=error)
