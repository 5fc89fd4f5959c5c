"""Tools for talking to the rest of the team."""

from collections.abc import Collection
from difflib import get_close_matches

from jiuwen_bus.board import Board
from jiuwen_bus.events import Sent
from jiuwen_bus.values import LEADER, fold_name
from jiuwen_teammate.agent.tool import TryAgain, tool
from jiuwen_teammate.agent.work import Work

MOST_QUESTIONS = 10  # for one task
MOST_MESSAGES = 20  # for one attempt


def _bare(name: str) -> str:
    return "".join(char for char in fold_name(name) if char.isalnum())


def meant(name: str, names: Collection[str]) -> str | None:
    """The one of the names that is plainly meant: letter case, spaces, `@`, `-` and `_` aside."""
    if name in names:
        return name
    alike = [known for known in names if _bare(known) == _bare(name)]
    return alike[0] if len(alike) == 1 else None


def no_such(what: str, name: str, names: Collection[str]) -> str:
    listed = list(names) if len(names) <= 30 else get_close_matches(name, names, 10, 0)
    return f"There is no {what} `{name}`. The {what}s: {', '.join(listed) or 'none'}."


def recipients(board: Board, to: str, sender: str) -> list[str]:
    """Raises TryAgain for a name that is nobody's."""
    names = [LEADER, *board.members]
    if found := meant(to, names):
        return [found]
    if _bare(to) in ("all", "everyone", "team"):
        return [name for name in board.members if name != sender]
    raise TryAgain(no_such("member", to, names))


@tool
async def send_message(work: Work, to: str, text: str) -> str:
    """Tell a member, or "all", something that changes their work. Expect no reply."""
    names = recipients(work.board, to, work.member)
    if work.task and sum(call.name == "send_message" for call in work.history.calls()) > MOST_MESSAGES:
        raise TryAgain("You have sent enough messages. Finish your task.")
    await work.decide(lambda: Sent(sender=work.member, to=names, text=text))
    if names == [LEADER]:
        return "Sent. The leader reads it on its next turn. If you need an answer, use ask_leader."
    busy = {task.member for task in work.round.tasks.values() if task.begun and task.ended is None}
    idle = [name for name in names if name not in busy]
    return "Sent." + (f" Idle now, and will read it with their next task: {', '.join(idle)}." if idle else "")


@tool
async def ask_leader(work: Work, question: str, approval: bool = False) -> str:
    """Ask the leader for help, or for approval, and wait for the answer."""
    assert work.task
    asked = [id for id, question in work.round.questions.items() if question.asked.task == work.task.id]
    if len(asked) >= MOST_QUESTIONS and f"{work.effect}?" not in asked:
        raise TryAgain("You have asked enough. Decide yourself, or call fail_task.")
    answer = await work.ask(LEADER, question, approval=approval or work.task.spec.approval)
    return (
        f"{ {True: 'Approved.', False: 'Not approved.', None: 'The leader answers:'}[answer.approved] } {answer.text}"
    )
