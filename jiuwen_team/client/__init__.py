"""The one client between the front ends and the core.

The command line, the chat, the channels, the HTTP API and `Team` all work through it, so each decision is made once.
What only running a round needs is imported on first use, so that commands which inspect a team start quickly.
"""

from jiuwen_leader.requests import Decision
from jiuwen_team.client.routing import request_owner
from jiuwen_team.client.subscription import Subscription
from jiuwen_team.client.team import TeamClient, person_at
from jiuwen_team.client.teams import Teams
from jiuwen_team.client.threads import ThreadClient
from jiuwen_team.runs.request import MAX_GOAL_CHARACTERS, RunRequest

__all__ = [
    "MAX_GOAL_CHARACTERS",
    "Decision",
    "RunRequest",
    "Subscription",
    "TeamClient",
    "Teams",
    "ThreadClient",
    "person_at",
    "request_owner",
]
