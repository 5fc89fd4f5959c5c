"""The leader's own tools."""

from jiuwen_bus.events import QuestionAnswered, QuestionAsked
from jiuwen_bus.types import LEADER, USER, Report, Task
from jiuwen_leader.adoption import adopt
from jiuwen_leader.delivery import deliver, deliver_failure
from jiuwen_leader.plan import Recruit
from jiuwen_teammate.agent.tool import Final, TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.text.names import match_name
from jiuwen_teammate.tools.registry import builtin

NOBODY = "Nobody is there to answer. Decide yourself, and state your assumption in the answer."


@builtin(roles=("leader",), ends_turn=True)
async def plan(
    work: Work,
    members: list[Recruit] | None = None,
    tasks: list[Task] | None = None,
    cancel: list[str] | None = None,
    report: Report | None = None,
    skill: str | None = None,
) -> str:
    """Recruit members, and add or cancel tasks. With `report`, code joins section files into one document. `skill`
    names the team skill that you follow."""
    return await adopt(work, members or [], tasks or [], cancel or [], report, skill)


def heard_questions(work: Work) -> list[QuestionAsked]:
    """Return the questions that wait for the leader, minus those that came after its last prompt."""
    heard = {notice.about for notice in work.round.inbox[: work.history.inbox_cursor] if notice.kind == "question"}
    return [asked for asked in work.round.unanswered(LEADER) if asked.id in heard]


@builtin(roles=("leader",), ends_turn=True)
async def answer(work: Work, task: str, text: str, approved: bool | None = None) -> str:
    """Answer the question of a task's teammate. For a request for approval, set `approved`: true accepts what it
    proposes, even if that is to do nothing."""

    def answered() -> QuestionAnswered:
        waiting = {asked.task or "": asked for asked in heard_questions(work)}
        of_member = [name for name, asked in waiting.items() if asked.sender == task and task not in work.round.tasks]
        name = match_name(task, waiting) or (of_member[0] if len(of_member) == 1 else None)
        if name is None:
            raise TryAgain(f"`{task}` is not a task that waits for an answer. Waiting: {', '.join(waiting) or 'none'}.")
        if waiting[name].approval and approved is None:
            raise TryAgain("This is a request for approval: set `approved` to true or false.")
        expects = work.board.expect(f"task:{name}")
        return QuestionAnswered(expects=expects, question=waiting[name].id, sender=LEADER, text=text, approved=approved)

    await work.commit_once(answered)
    left = [asked.task or "" for asked in heard_questions(work)]
    return f"Answered. Still waiting: {', '.join(left)}." if left else Final("Answered.")


@builtin(roles=("leader",), ends_turn=True)
async def fail_round(work: Work, reason: str, partial_answer: str = "") -> str:
    """End the round when the goal is not met, with what could not be done and why. If a useful part was done, put
    that answer in `partial_answer`, and the round counts as partial. Otherwise it counts as failed."""
    round = work.round

    def user_has_written() -> bool:
        return any(notice.sender == USER for notice in round.inbox[work.history.inbox_cursor :])

    if work.idempotency_key in work.board.seen:  # a task is being done again since
        return Final("The round has ended.")
    if not reason.strip():
        raise TryAgain("Give the reason.")
    if not partial_answer.strip():
        await deliver_failure(work, reason.strip(), user_has_written)
    elif round.active:
        raise TryAgain("Tasks are still running. Wait until they settle, or cancel them with plan.")
    else:
        await deliver(work, partial_answer.strip(), user_has_written, lacking=reason.strip())
    if round.open:
        raise TryAgain("Not yet: the user has just written. Read that first.")
    return Final("The round has ended.")


@builtin(roles=("leader",))
async def ask_user(work: Work, question: str) -> str:
    """Ask the user, only when you cannot go on without them."""
    if not work.runtime.attended and f"{work.idempotency_key}?" not in work.round.questions:
        return NOBODY
    reply = await work.ask(USER, question)
    return reply.text or ("Yes." if reply.approved else "No.")
