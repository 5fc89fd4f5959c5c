"""Tools for talking to the rest of the team."""

from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import MessageSent
from jiuwen_bus.types import LEADER
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.text.names import recipients
from jiuwen_teammate.tools.registry import builtin

MAX_QUESTIONS = 10  # for one task
MAX_MESSAGES = 20  # for one attempt


@builtin(roles=("leader", "teammate"))
async def send_message(work: Work, to: str, text: str) -> str:
    """Tell a member, or "all", something that changes their work. Expect no reply."""
    try:
        names = recipients(work.board, to, work.member)
    except UsageError as error:
        raise TryAgain(str(error)) from None
    if work.task and sum(call.name == "send_message" for call in work.history.calls()) > MAX_MESSAGES:
        raise TryAgain("You have sent enough messages. Finish your task.")
    await work.commit_once(lambda: MessageSent(sender=work.member, to=names, text=text))
    if names == [LEADER]:
        return "Sent. The leader reads it on its next turn. If you need an answer, use ask_leader."
    busy = {task.member for task in work.round.tasks.values() if task.under_way}
    idle = [name for name in names if name not in busy]
    return "Sent." + (f" Idle now, and will read it with their next task: {', '.join(idle)}." if idle else "")


@builtin(roles=("teammate",))
async def ask_leader(work: Work, question: str, approval: bool = False) -> str:
    """Ask the leader for help, or for approval, and wait for the answer."""
    assert work.task
    asked = [id for id, question in work.round.questions.items() if question.asked.task == work.task.id]
    if len(asked) >= MAX_QUESTIONS and f"{work.idempotency_key}?" not in asked:
        raise TryAgain("You have asked enough. Decide yourself, or call fail_task.")
    answer = await work.ask(LEADER, question, approval=approval or work.task.spec.approval)
    verdict = {True: "Approved.", False: "Not approved.", None: "The leader answers:"}[answer.approved]
    return f"{verdict} {answer.text}"
