"""Taking the lead of a team: from nobody, from a leader that is dead, or on the user's word."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.events import LeadAcquired, LeadReleased
from jiuwen_bus.phrases import as_phrase, phrase
from jiuwen_bus.types import SYSTEM, Fence, MemberProfile, RoundConfig

_CHECKS = 3  # a process that is changing servers is gone for a moment


class Busy(UsageError):
    """Another process leads the team."""


class LeaderSilent(Busy):
    """Another process holds the lead, but does not answer."""


async def require_free_lease(live: LiveBoard, team: str, take_over: bool = False, remedy: str = "take_over") -> Fence:
    """Return the version of the lead that was found free. Raise Busy if a living process holds it."""
    free, lead = live.board.expect("lead"), live.board.lead
    if take_over or not lead:
        return free
    for check in range(_CHECKS):
        await asyncio.sleep(0.2 if check and live.log.reconnects else 0)
        found = await live.log.ping(lead.process)
        if found == "alive":
            raise Busy("team.busy", remedy=remedy, team=team, host=lead.host)
        if found == "silent":
            raise LeaderSilent("team.leader_silent", remedy=remedy, team=team, host=lead.host)
    return free


async def acquire_lease(
    live: LiveBoard, team: str, actor: str, free: Fence, setup: RoundConfig, members: list[MemberProfile]
) -> Fence:
    """Take the lead that was found free, and return the fence that the leader's events then carry."""
    acquired = LeadAcquired(
        expects=free,
        actor=actor,
        process=live.log.process,
        host=socket.gethostname(),
        setup=setup,
        members=members,
        timed=True,
    )
    if not await live.commit(acquired) or live.board.lead != acquired:
        raise Busy("team.just_taken", team=team)
    return live.board.expect("lead")


@asynccontextmanager
async def hold_lease(live: LiveBoard, fence: Fence) -> AsyncIterator[None]:
    """Give the lead up in the end, saying why. If even that fails, the next leader finds this one gone."""
    cause = None
    try:
        yield
    except BaseException as error:
        cause = as_phrase(error) if isinstance(error, Exception) else phrase("team.interrupted")
        raise
    finally:
        with suppress(TeamError, TimeoutError):
            async with asyncio.timeout(2 if cause else None):
                live.snapshot()
                await live.commit(LeadReleased(expects=fence, actor=SYSTEM, reason=str(cause or ""), cause=cause))
