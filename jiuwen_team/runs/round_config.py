"""The model, the limits and the web access that a round runs with."""

import logging
from typing import TYPE_CHECKING

from jiuwen_bus.board.board import Board
from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import Limits, RoundConfig
from jiuwen_team.config.settings import validated
from jiuwen_team.runs.request import RunRequest
from jiuwen_teammate.agent.work import Runtime
from jiuwen_teammate.models.settings import default_model, resolve

if TYPE_CHECKING:
    from jiuwen_team.team import Team

logger = logging.getLogger("jiuwen_team")


def setup_for(team: "Team", order: RunRequest, runtime: Runtime, starts: bool) -> RoundConfig:
    """A round that goes on keeps what it ran with, but for what is set anew."""
    board = runtime.live.board
    model = team.equipment.model or (None if starts else board.setup.model) or _default_model(board)
    before = RoundConfig() if starts else board.setup
    needs_prices = before.needs_prices or sets_dollar_limit(team, order)
    runtime.models.check(model, needs_prices=needs_prices)
    kept = before.limits.model_dump(exclude={"parallel"})
    if resolve(model, team.equipment.models).provider == "local":  # it answers one request at a time
        kept["parallel"] = 1
    return RoundConfig(
        model=model,
        limits=validated(Limits, kept | limits_set_anew(team, order, before), "Limits: "),
        standing_limits=before.standing_limits | team.limits.model_dump(exclude_unset=True, exclude={"parallel"}),
        needs_prices=needs_prices,
        web=_wants_web(team, order, board) and _can_search(team, runtime),
        web_setting=team.equipment.settings.web.enabled,
        tools=team.equipment.grantable,
        approvals=team.equipment.approvals,
    )


def sets_dollar_limit(team: "Team", order: RunRequest) -> bool:
    return "cost_usd" in (*team.limits.model_fields_set, *order.budget)


def limits_set_anew(team: "Team", order: RunRequest, before: RoundConfig) -> dict[str, float]:
    """A limit that team.toml or a server gives as it did before does not undo a budget that was raised since."""
    standing = team.limits.model_dump(exclude_unset=True)
    return {key: value for key, value in standing.items() if before.standing_limits.get(key) != value} | order.budget


def _wants_web(team: "Team", order: RunRequest, board: Board) -> bool:
    """Once off, the web stays off until the user turns it on: files and memory may hold private text by then."""
    if team.web is not None:
        return team.web
    setting, was_off = team.equipment.settings.web.enabled, bool(board.setup.model) and not board.setup.web
    if order.private or setting is False:
        return False
    if setting:
        return not (was_off and board.setup.web_setting)
    if team.sources or board.sources:
        return False
    if was_off and order.goal and not order.solo:
        logger.info("The web stays off for this team. --web turns it on.")
    return not was_off


def _can_search(team: "Team", runtime: Runtime) -> bool:
    from jiuwen_teammate.retrieval.web.search import check_search

    try:
        check_search(runtime.web)
    except UsageError as error:
        if team.web or runtime.web.model_fields_set:
            raise
        logger.warning("The web is off. %s", error)
        return False
    return True


def _default_model(board: Board) -> str:
    """That of the provider whose key is set; with no key, the one that the team last used."""
    try:
        return default_model()
    except UsageError:
        if not board.setup.model:
            raise
        return board.setup.model
