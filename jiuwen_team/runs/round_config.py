"""The model, the limits and the web access that a round runs with."""

import logging

from jiuwen_bus.board.board import Board
from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import phrase
from jiuwen_bus.types import Limits, RoundConfig
from jiuwen_team.config.resolve import TeamConfig
from jiuwen_team.config.settings import validated
from jiuwen_team.runs.request import RunRequest
from jiuwen_teammate.agent.work import Runtime
from jiuwen_teammate.models.settings import default_model, resolve

logger = logging.getLogger("jiuwen_team")


def round_config(team: TeamConfig, request: RunRequest, runtime: Runtime, starts: bool) -> RoundConfig:
    """Return what the round runs with. One that goes on keeps what it had, except for what is set anew."""
    board = runtime.live.board
    model = team.equipment.model or (None if starts else board.setup.model) or _default_model(board)
    before = RoundConfig() if starts else board.setup
    needs_prices = before.needs_prices or sets_dollar_limit(team, request)
    runtime.models.check(model, needs_prices=needs_prices)
    kept = before.limits.model_dump(exclude={"parallel"})
    if resolve(model, team.equipment.models).provider == "local":  # it answers one request at a time
        kept["parallel"] = 1
    return RoundConfig(
        model=model,
        limits=validated(Limits, kept | limits_set_anew(team, request, before), "Limits"),
        standing_limits=before.standing_limits | team.limits.model_dump(exclude_unset=True, exclude={"parallel"}),
        needs_prices=needs_prices,
        web=_wants_web(team, request, board) and _can_search(team, runtime),
        web_setting=team.equipment.settings.web.enabled,
        tools=team.equipment.grantable,
        approvals=team.equipment.approvals,
    )


def sets_dollar_limit(team: TeamConfig, request: RunRequest) -> bool:
    return "cost_usd" in (*team.limits.model_fields_set, *request.budget)


def limits_set_anew(team: TeamConfig, request: RunRequest, before: RoundConfig) -> dict[str, float]:
    """Return the limits that have changed. One that is given as before must not undo a budget raised since."""
    standing = team.limits.model_dump(exclude_unset=True)
    return {key: value for key, value in standing.items() if before.standing_limits.get(key) != value} | dict(
        request.budget
    )


def _wants_web(team: TeamConfig, request: RunRequest, board: Board) -> bool:
    """Decide on the web. Once off, it stays off until the user turns it on, since files may be private by then."""
    if team.web is not None:
        return team.web
    setting, was_off = team.equipment.settings.web.enabled, bool(board.setup.model) and not board.setup.web
    if request.private or setting is False:
        return False
    if setting:
        return not (was_off and board.setup.web_setting)
    if team.sources or board.sources:
        return False
    if was_off and request.goal and not request.solo:
        logger.info(phrase("round.web_stays_off"))
    return not was_off


def _can_search(team: TeamConfig, runtime: Runtime) -> bool:
    from jiuwen_teammate.retrieval.web.search import check_search

    try:
        check_search(runtime.web)
    except UsageError as error:
        if team.web or runtime.web.model_fields_set:
            raise
        logger.warning(phrase("round.web_is_off", cause=error))
        return False
    return True


def _default_model(board: Board) -> str:
    """Return the model of the provider whose key is set; with no key, the one that the team last used."""
    try:
        return default_model()
    except UsageError:
        if not board.setup.model:
            raise
        return board.setup.model
