"""How a request fits the team's board: whether it starts a round, and with which event."""

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import RoundStarted
from jiuwen_bus.phrases import as_phrase
from jiuwen_bus.types import Fence
from jiuwen_leader import steering
from jiuwen_leader.plan import BadPlan, check_plan
from jiuwen_leader.roster import create_member_dirs
from jiuwen_leader.team_skills import load_team_skill
from jiuwen_team.runs.request import RunRequest
from jiuwen_teammate.agent.work import Runtime
from jiuwen_teammate.text.tokens import clip
from jiuwen_teammate.text.unicode import fix_surrogates


def check_continuation(request: RunRequest, board: Board, team: str) -> None:
    """Raise UsageError if a request without a goal has nothing to resume or redo."""
    if request.only_unfinished and not (board.round and board.round.open):
        raise UsageError("round.none_unfinished")
    if not board.round:
        raise UsageError("round.none_yet", remedy="start_round", team=team)
    if request.redo is not None:
        steering.reopening(board, "", request.redo, request.feedback)


async def starts_a_round(request: RunRequest, live: LiveBoard, team: str, actor: str) -> bool:
    """Return whether the request needs a new round. Raise UsageError, with nothing changed, if it does not fit."""
    if request.goal is None:
        check_continuation(request, live.board, team)
        return False
    if not (round := live.board.round):
        return True
    # A leader that died after the round's end may not have shown the answer.
    unfinished = round.open or (live.board.lead and round.status != "stopped" and not request.solo)
    if unfinished and round.goal.split() == request.goal.split():
        return False
    if round.open and request.solo:
        await steering.stop(live, actor)
    elif round.open:
        goal = clip(" ".join(round.goal.split()), 25)
        raise UsageError("round.unfinished", remedy="resume_or_stop", team=team, goal=goal)
    return True


async def round_started(
    request: RunRequest, runtime: Runtime, fence: Fence, actor: str, temporary: bool
) -> RoundStarted:
    """Return the event that starts the round, with the plan if the request brings one."""
    board = runtime.live.board
    try:
        skill = await load_team_skill(runtime.files, request.skill) if request.skill else None
        roles = skill.recruits if skill else []
        plan = check_plan(board, {}, [], request.tasks, report=request.report, roles=roles) if request.tasks else None
    except BadPlan as faults:
        raise UsageError("round.bad_tasks", faults=faults) from None
    except ValueError as error:
        raise UsageError(as_phrase(error)) from None
    await create_member_dirs(runtime.files, plan.members if plan else [], skill.instructions if skill else None)
    return RoundStarted(
        expects=fence,
        actor=actor,
        round=board.round.number + 1 if board.round else 1,
        goal=fix_surrogates(request.goal or "").strip(),
        background=request.background,
        solo=request.solo,
        review_plan=request.review_plan,
        temporary=temporary,
        bound=skill.bound if skill else None,
        members=plan.members if plan else [],
        tasks=plan.tasks if plan else [],
        report=plan.report if plan else None,
    )
