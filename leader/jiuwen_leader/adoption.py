"""Adopting a plan that the leader's model proposes: it is checked, approved if need be, and committed."""

from jiuwen_bus.events import PlanUpdated
from jiuwen_bus.types import LEADER, USER, Report, Task
from jiuwen_leader.plan import BadPlan, Recruit, check_plan, describe_plan
from jiuwen_leader.roster import create_member_dirs
from jiuwen_leader.team_skills import load_team_skill
from jiuwen_teammate.agent.tool import Final, TryAgain
from jiuwen_teammate.agent.work import Work


async def adopt(
    work: Work, recruits: list[Recruit], tasks: list[Task], cancel: list[str], report: Report | None, skill: str | None
) -> str:
    """Commit the plan, and return the result for the leader's call. Raise TryAgain if the plan is refused."""
    round = work.round
    skill = round.bound.skill if round.bound else skill
    try:
        followed = await load_team_skill(work.files, skill) if skill else None
    except ValueError as error:
        raise TryAgain(str(error)) from None
    roles = followed.recruits if followed else []

    def planned() -> PlanUpdated:
        if (tasks or report or recruits) and round.plans > (most := work.board.setup.limits.replans):
            raise TryAgain(f"The plan may be changed {most} times, and has been. Answer with what there is.")
        try:
            event = check_plan(work.board, round.tasks, recruits, tasks, cancel, report, roles)
        except BadPlan as faults:
            raise TryAgain(
                f"The plan was refused, and nothing of it was kept:\n{faults}\nSend it again, mended."
            ) from None
        grants = any(member.name in work.board.members for member in event.members)
        if not (event.tasks or event.cancel or grants or event.report not in (None, round.report)):
            raise TryAgain("That plan changes nothing. Give tasks, or reply in words.")
        return event

    if work.idempotency_key not in work.board.seen:
        event = planned()
        if round.start.review_plan:
            verdict = await work.ask(USER, describe_plan(event, work.voice), approval=True)
            if not verdict.approved:
                raise TryAgain(f"The user did not approve the plan, so nothing of it was kept. {verdict.text}".strip())
        if followed and not round.bound:
            await work.live.commit(followed.bound.model_copy(update={"expects": work.fence, "actor": LEADER}))
        await create_member_dirs(work.files, event.members, followed.instructions if followed else None)
        await work.commit_once(planned)
    return Final("The plan is accepted. You will be called when you are needed.")
