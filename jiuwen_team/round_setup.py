"""The model, the limits and the web access that a round runs with."""

import logging
from typing import TYPE_CHECKING

from jiuwen_bus.board import Board
from jiuwen_bus.errors import UsageError
from jiuwen_bus.values import Limits, Setup
from jiuwen_teammate.agent.work import Workplace
from jiuwen_teammate.models.settings import default_model, resolve

if TYPE_CHECKING:
    from jiuwen_team.team import Team

logger = logging.getLogger("jiuwen_team")


def setup_for(team: "Team", place: Workplace, starts: bool) -> Setup:
    """A round that goes on keeps what it was started with, but for what is set anew."""
    board = place.bus.board
    model = team.equipment.model or (None if starts else board.setup.model) or _default_model(board)
    place.models.check(model)
    kept = {} if starts else board.setup.limits.model_dump(exclude={"parallel"})
    if resolve(model, team.equipment.models).provider == "local":  # it answers one request at a time
        kept["parallel"] = 1
    limits = Limits(**kept | team.limits.model_dump(exclude_unset=True))
    web = team.web
    if web is None:
        web = not (team.sources or board.sources) and (starts or board.setup.web)
    if web:
        from jiuwen_teammate.research.web.search import check_search

        try:
            check_search(place.web)
        except UsageError as error:
            if team.web or place.web.model_fields_set:
                raise
            logger.warning("The web is off. %s", error)
            web = False
    return Setup(
        model=model, limits=limits, web=web, tools=team.equipment.grantable, approvals=team.equipment.approvals
    )


def _default_model(board: Board) -> str:
    """That of the provider whose key is set; with no key, the one that the team last used."""
    try:
        return default_model()
    except UsageError:
        if not board.setup.model:
            raise
        return board.setup.model
