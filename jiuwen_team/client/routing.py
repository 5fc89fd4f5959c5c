"""Finding who a person's decision is for, where several teams or threads may wait for one."""

from collections.abc import Sequence

from jiuwen_bus.errors import UsageError
from jiuwen_leader.requests import Decision, is_named
from jiuwen_team.client.team import TeamClient
from jiuwen_team.client.threads import ThreadClient


async def request_owner(decision: Decision, clients: Sequence[TeamClient | ThreadClient]) -> TeamClient | ThreadClient:
    """Return the one client that has a request waiting. If several have, the decision must name its request."""
    asking = {client: view.waiting for client in clients if (view := await client.latest()) and view.waiting}
    if not asking:
        raise UsageError("steering.nothing_waits")
    if len(asking) == 1:
        return next(iter(asking))
    name = decision.request or "".join(decision.text.lower().split()[:1])
    for client, waiting in asking.items():
        if any(is_named(asked, name) for asked in waiting):
            return client
    raise UsageError(
        "steering.name_the_request", waiting=[asked.request for waiting in asking.values() for asked in waiting]
    )
