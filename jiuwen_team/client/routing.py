"""Finding who a person's decision is for, where several teams or threads may wait for one."""

from collections.abc import Sequence

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_leader.requests import Decision, is_named
from jiuwen_team.client.team import TeamClient
from jiuwen_team.client.threads import ThreadClient


async def request_owner(decision: Decision, clients: Sequence[TeamClient | ThreadClient]) -> TeamClient | ThreadClient:
    """Return the one client that has a request waiting. If several have, the decision must name its request."""
    asking = {}
    nobody: TeamError = UsageError("steering.nothing_waits")
    for client in clients:
        try:
            if (view := await client.latest()) and view.waiting:
                asking[client] = view.waiting
        except TeamError as error:  # one team's bus is away, which must not keep the others waiting
            nobody = error
    if not asking:
        raise nobody
    if len(asking) == 1:
        return next(iter(asking))
    name = decision.request or "".join(decision.text.lower().split()[:1])
    for client, waiting in asking.items():
        if any(is_named(asked, name) for asked in waiting):
            return client
    raise UsageError(
        "steering.name_the_request", waiting=[asked.request for waiting in asking.values() for asked in waiting]
    )
