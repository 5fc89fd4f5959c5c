"""Carrying on what was under way when the server, or another leader, ended."""

import logging

from jiuwen_team.basics import TeamError, phrase
from jiuwen_team.chat.state import all_states
from jiuwen_team.client import RunRequest
from jiuwen_team.web.chat import THREADS
from jiuwen_team.web.state import Site

logger = logging.getLogger("jiuwen_team")


async def recover(site: Site) -> None:
    owed = set()
    for state in all_states(site.teams.options.root):
        # A channel's threads are named `channel:…` too, and it recovers them itself. A terminal's have nobody to.
        if ":" in state.thread and "team" in state.owed:
            owed.add(state.team)
        if state.thread.startswith(THREADS):
            try:
                site.chat(state.thread.removeprefix(THREADS)).recover()
            except TeamError as error:
                logger.warning(phrase("web.conversation_left", thread=state.thread, cause=error))
    for summary in await site.teams.in_folder():
        if summary.status == "unfinished" and summary.team not in owed:
            try:
                await _resume(site, summary.team)
            except TeamError as error:
                logger.warning(phrase("web.team_left", team=summary.team, cause=error))


async def _resume(site: Site, team: str) -> None:
    """Resume a round that is paused, unless a spent budget paused it."""
    view = await site.client(team).status()
    is_paused = view and view.state == "paused" and not (view.leader is None and view.budget_spent)
    if view and is_paused and "team" not in site.chat(team).state.owed:
        logger.info(phrase("web.resuming", round=view.round, team=team))
        await site.submit(team, RunRequest(only_unfinished=True))
