"""What a user can do to a round from anywhere. None of it calls a model."""

import json
import re
from collections.abc import Collection

from jiuwen_bus.board import Board
from jiuwen_bus.bus import Bus
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Answered, Asked, Ended, Event, Redone, Sent
from jiuwen_bus.state import Round
from jiuwen_bus.values import LEADER, USER
from jiuwen_leader.progress import artifacts_of, progress_so_far
from jiuwen_leader.requests import Decision, refuse_if_unseen, split_name, with_request
from jiuwen_teammate.names import meant, no_such, recipients


def _open_round(board: Board) -> Round:
    if not (board.round and board.round.open):
        raise UsageError("No round is under way. Start one with `run`.")
    return board.round


def _answer(board: Board, asked: Asked, decision: Decision) -> Answered:
    return Answered(
        expects=board.expect("round", f"question:{asked.id}", *([f"task:{asked.task}"] if asked.task else [])),
        question=asked.id,
        sender=USER,
        text=decision.text,
        approved=decision.approved,
        arguments=None if decision.arguments is None else json.dumps(decision.arguments, ensure_ascii=False),
    )


async def send(bus: Bus, text: str, request: str | None = None, shown: Collection[str] = ()) -> str:
    """A message for the leader, or for `@member`. If the leader has asked something, this is the answer."""
    board, to, text = bus.board, [LEADER], text.strip()
    if request is None and (named := split_name(_open_round(board), text))[0]:
        request, _, text = named
    if request is not None and text:
        return await decide(bus, Decision(None, text, request))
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
            refuse_if_unseen(board.current, asked[0], answer := Decision(None, text, shown=shown))
            return _answer(board, asked[0], answer)
        return Sent(expects=board.expect("round"), sender=USER, to=to, text=text)

    await bus.decide(message)
    return f"Sent to {', '.join(to)}."


async def decide(bus: Bus, decision: Decision) -> str:
    """Answer one request that waits for the user. The text may begin with its name, or with its task's."""
    round = _open_round(bus.board)
    decision = with_request(round, decision)
    asked = round.questions[decision.request or ""].asked
    if asked.approval and decision.approved is None:
        raise UsageError("That request is for your approval. Answer it with `approve` or `deny`.")
    if not await bus.commit(_answer(bus.board, asked, decision)):
        raise UsageError("That has just been answered.")
    verdict = {True: "Approved", False: "Denied", None: "Answered"}[decision.approved]
    return f"{verdict}: {asked.text.partition(chr(10))[0].rstrip(':')}"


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
