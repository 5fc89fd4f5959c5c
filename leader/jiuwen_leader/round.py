"""All that the leading process runs side by side while a round is open."""

from contextlib import suppress

from jiuwen_bus.board.live import ClaimLost
from jiuwen_bus.errors import TeamError
from jiuwen_bus.types import Fence
from jiuwen_leader.leader.agent import lead_round
from jiuwen_leader.single_agent import answer_alone
from jiuwen_leader.supervisor import supervise
from jiuwen_leader.timekeeping import keep_time
from jiuwen_teammate.agent.work import Runtime
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.task.worker import Slots, Worker


async def drive_round(runtime: Runtime, fence: Fence) -> None:
    """Run until the round ends, whoever ends it. Raise if it must pause, or if another process takes the lead."""
    live, round = runtime.live, runtime.live.board.current
    with suppress(ClaimLost):
        await first_of(
            live.until(lambda: not round.open or not live.board.is_current(fence)),
            (answer_alone if round.start.solo else lead_round)(runtime, fence),
            Worker(runtime, Slots(live.board.setup.limits.parallel)).run(),
            supervise(live, fence),
            keep_time(live, fence),
        )
    if not live.board.is_current(fence):
        raise TeamError("leading.taken_over")
