"""Carrying on what was under way when the server, or another leader, ended."""

import logging

from jiuwen_bus.errors import TeamError
from jiuwen_team.chat.state import all_states
from jiuwen_team.config.paths import is_led
from jiuwen_team.web.chat import THREADS
from jiuwen_team.web.state import Site
from jiuwen_teammate.budget import exhausted

logger = logging.getLogger("jiuwen_team")


async def recover(site: Site) -> None:
    owed = set()
    for state in all_states(site.root):
        # A channel's threads are named `channel:…` too, and it recovers them itself. A terminal's have nobody to.
        if ":" in state.thread and "team" in state.owed:
            owed.add(state.team)
        if state.thread.startswith(THREADS):
            try:
                site.chat(state.thread.removeprefix(THREADS)).recover()
            except TeamError as error:
                logger.warning("The conversation %s is left as it is. %s", state.thread, error)
    for listed in await site.directory.teams():
        if listed.status == "unfinished" and listed.team not in owed:
            try:
                await _resume(site, listed.team)
            except TeamError as error:
                logger.warning("Team %s is left as it is. %s", listed.team, error)


async def _resume(site: Site, team: str) -> None:
    async with site.watch(folder := site.folder(team)) as watch:
        board = watch.bus.board
        if await is_led(watch.bus, folder) or (not board.lead and exhausted(board)):
            return
    if board.current.open and "team" not in (chat := site.chat(team)).state.owed:
        logger.info("Resuming round %d of team %s.", board.current.number, team)
        chat.begin("team", None)
