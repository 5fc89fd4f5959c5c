"""All that the leading process runs side by side while a round is open."""

from contextlib import suppress

from jiuwen_bus.bus import Lost
from jiuwen_bus.errors import TeamError
from jiuwen_leader.leader import lead_round
from jiuwen_leader.solo import answer_alone
from jiuwen_leader.timekeeping import keep_time
from jiuwen_leader.watch import watch
from jiuwen_teammate.agent.work import Workplace
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.worker import Slots, Worker


async def conduct(place: Workplace, lead: dict[str, int]) -> None:
    """Returns when the round has ended, by whoever's hand. Raises if it must pause, or the lead has passed on."""
    bus, round = place.bus, place.bus.board.current
    with suppress(Lost):
        await first_of(
            bus.until(lambda: not round.open or not bus.board.stands(lead)),
            (answer_alone if round.start.solo else lead_round)(place, lead),
            Worker(place, Slots(bus.board.setup.limits.parallel)).run(),
            watch(bus, lead),
            keep_time(bus, lead),
        )
    if not bus.board.stands(lead):
        raise TeamError("Another process has taken the lead, and carries the round on.")
