"""What a user can do to a round from anywhere. None of it calls a model."""

import json
import re
from typing import Any

from jiuwen_bus.board import Board
from jiuwen_bus.bus import Bus
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Answered, Asked, Ended, Event, Redone, Sent
from jiuwen_bus.state import Round
from jiuwen_bus.values import LEADER, USER
from jiuwen_leader.progress import artifacts_of, progress_so_far
from jiuwen_teammate.names import meant, no_such, recipients


def _open_round(board: Board) -> Round:
    if not (board.round and board.round.open):
        raise UsageError("No round is under way. Start one with `run`.")
    return board.round


def _answer(board: Board, asked: Asked, text: str, approved: bool | None, arguments: str | None = None) -> Answered:
    expects = board.expect("round", f"question:{asked.id}")
    return Answered(expects=expects, question=asked.id, sender=USER, text=text, approved=approved, arguments=arguments)


async def send(bus: Bus, text: str) -> str:
    """A message for the leader, or for `@member`. If the leader has asked something, this is the answer."""
    board, to, text = bus.board, [LEADER], text.strip()
    if text.startswith(("@", "＠")):
        # A name may hold spaces, and in Chinese no space need follow it.
        names = [n for n in board.members if re.match(re.escape(n) + r"(?![A-Za-z0-9_-])", text[1:], re.I)]
        name = max(names, key=len, default=re.split(r"[\s:：,，]", text[1:])[0])
        try:
            to, text = recipients(board, name, USER), text[1 + len(name) :].lstrip(" :：,，")
        except LookupError as error:
            raise UsageError(str(error)) from None
    if not text:
        raise UsageError("The message is empty.")

    def message() -> Event:
        asked = [asked for asked in _open_round(board).unanswered(USER) if not asked.approval and to == [asked.sender]]
        if asked:
            return _answer(board, asked[0], text, None)
        return Sent(expects=board.expect("round"), sender=USER, to=to, text=text)

    await bus.decide(message)
    return f"Sent to {', '.join(to)}."


async def decide(
    bus: Bus, approved: bool, text: str = "", task: str | None = None, arguments: dict[str, Any] | None = None
) -> str:
    """Approve or deny what waits for the user. If several things do, `task` says which."""
    waiting = _open_round(bus.board).unanswered(USER)
    by_task = {asked.task or asked.sender: asked for asked in waiting}
    if not waiting:
        raise UsageError("Nothing is waiting for your approval.")
    if task is None and (first := text.split(maxsplit=1)) and meant(first[0], by_task):
        task, text = first[0], "".join(first[1:])
    name = meant(task, by_task) if task else next(iter(by_task)) if len(by_task) == 1 else None
    if name is None:
        raise UsageError(f"Name the one that you mean. Waiting: {', '.join(by_task)}.")
    changed = None if arguments is None else json.dumps(arguments, ensure_ascii=False)
    if not await bus.commit(_answer(bus.board, by_task[name], text, approved, changed)):
        raise UsageError("That has just been answered.")
    return f"{'Approved' if approved else 'Denied'}: {by_task[name].text.splitlines()[0].rstrip(':')}"


async def stop(bus: Bus) -> str:
    board = bus.board

    def ending() -> Ended:
        round = _open_round(board)
        answer = f"The round was stopped. {progress_so_far(round)}".strip()
        return Ended(expects=board.expect("round"), status="stopped", answer=answer, artifacts=artifacts_of(board))

    await bus.decide(ending)
    return f"Round {board.current.number} is stopped."


def redoing(board: Board, task: str, feedback: str) -> Redone:
    tasks = board.round.tasks if board.round else {}
    if not (name := meant(task, tasks)):
        raise UsageError(no_such("task", task, tasks))
    if tasks[name].status not in ("done", "failed", "cancelled"):
        raise UsageError(f"Task `{name}` is {tasks[name].status}, not finished. To steer it, use `send`.")
    if unmet := [other for other in tasks[name].spec.depends_on if tasks[other].status != "done"]:
        raise UsageError(f"Task `{name}` depends on {', '.join(unmet)}, which is not done. Redo that.")
    return Redone(expects=board.expect("round", "plan", f"task:{name}"), task=name, feedback=feedback)


async def redo(bus: Bus, task: str, feedback: str) -> str:
    """For a round that is under way. After its end, `redo` leads the team anew."""

    def redone() -> Redone:
        _open_round(bus.board)
        return redoing(bus.board, task, feedback)

    await bus.decide(redone)
    return f"Task {task} will be done again."
