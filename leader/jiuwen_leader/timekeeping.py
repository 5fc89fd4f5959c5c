"""Counting the time that a round really runs. A sleeping laptop or a clock that jumps spends none of it."""

import asyncio
import time

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.state import TIMED_SECONDS
from jiuwen_bus.events import TimeRecorded
from jiuwen_bus.types import SYSTEM, Fence
from jiuwen_teammate.budget import limits_of

PERIOD = 0.5
_LONGEST_LAP = 2  # seconds; past that, this process was not running
_MAX_DRIFT = 1


class Stopwatch:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def lap(self) -> float:
        """Return the seconds since the last call. The caller must call every PERIOD."""
        before, self._last = self._last, time.monotonic()
        return min(self._last - before, _LONGEST_LAP)


async def keep_time(live: LiveBoard, fence: Fence) -> None:
    """Count the round's time for ever. It is recorded every minute, at the budget, and when the clock strays."""
    round, stopwatch = live.board.current, Stopwatch()
    worked = round.seconds(time.time())
    while True:
        await asyncio.sleep(PERIOD)
        worked += stopwatch.lap()
        is_due = worked - round.worked >= TIMED_SECONDS or round.worked < limits_of(live.board).minutes * 60 <= worked
        if round.open and (is_due or abs(round.seconds(time.time()) - worked) > _MAX_DRIFT):
            await live.commit(TimeRecorded(expects=fence | live.board.expect("round"), actor=SYSTEM, worked=worked))
