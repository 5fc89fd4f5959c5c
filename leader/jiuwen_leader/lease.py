"""Taking the lead of a team: from nobody, from a leader that is dead, or on the user's word."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.events import LeadAcquired, LeadReleased
from jiuwen_bus.types import Fence, MemberProfile, RoundConfig

_CHECKS = 3  # a process that is changing servers is gone for a moment


class Busy(UsageError):
    """Another process leads the team."""

    def __init__(self, message: str, silent: bool = False) -> None:
        super().__init__(message)
        self.silent = silent


async def require_free_lease(live: LiveBoard, team: str, take_over: bool) -> Fence:
    """Returns the version of the lead that was found free."""
    expects, lead = live.board.expect("lead"), live.board.lead
    for check in range(_CHECKS if lead and not take_over else 0):
        assert lead
        await asyncio.sleep(0.2 if check and live.log.reconnects else 0)
        if (found := await live.log.ping(lead.process)) != "gone":
            state = "is busy" if found == "alive" else "is held by a leader that does not answer"
            raise Busy(
                f"Team `{team}` {state}, on {lead.host}. Wait, `stop` it, or pass --take-over.", found == "silent"
            )
    return expects


async def acquire_lease(
    live: LiveBoard, team: str, free: Fence, setup: RoundConfig, members: list[MemberProfile]
) -> Fence:
    led = LeadAcquired(
        expects=free, process=live.log.process, host=socket.gethostname(), setup=setup, members=members, timed=True
    )
    if not await live.commit(led) or live.board.lead != led:
        raise Busy(f"Team `{team}` is busy: another process has just taken the lead.")
    return live.board.expect("lead")


@asynccontextmanager
async def hold_lease(live: LiveBoard, lead: Fence) -> AsyncIterator[None]:
    """Give the lead up in the end, saying why. If even that fails, the next leader finds this one gone."""
    reason = ""
    try:
        yield
    except BaseException as error:
        reason = str(error) if isinstance(error, Exception) else "It was interrupted."
        raise
    finally:
        with suppress(TeamError, TimeoutError):
            async with asyncio.timeout(2 if reason else None):
                live.snapshot()
                await live.commit(LeadReleased(expects=lead, reason=reason))
