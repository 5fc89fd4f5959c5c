"""What a user can do to a round from anywhere. None of it calls a model."""

import json
import re
from collections.abc import Collection

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.state import Round
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Event, MessageSent, QuestionAnswered, QuestionAsked, RoundEnded, TaskReopened
from jiuwen_bus.types import LEADER, USER
from jiuwen_leader.progress import artifacts_of, progress_so_far
from jiuwen_leader.requests import Decision, refuse_if_unseen, split_name, with_request
from jiuwen_teammate.text.names import match_name, no_such, recipients


def _open_round(board: Board) -> Round:
    if not (board.round and board.round.open):
        raise UsageError("No round is under way. Start one with `run`.")
    return board.round


def _answer(board: Board, asked: QuestionAsked, decision: Decision) -> QuestionAnswered:
    return QuestionAnswered(
        expects=board.expect("round", f"question:{asked.id}", *([f"task:{asked.task}"] if asked.task else [])),
        question=asked.id,
        sender=USER,
        text=decision.text,
        approved=decision.approved,
        arguments=None if decision.arguments is None else json.dumps(decision.arguments, ensure_ascii=False),
    )


async def send(live: LiveBoard, text: str, request: str | None = None, shown: Collection[str] = ()) -> str:
    """A message for the leader, or for `@member`. If the leader has asked something, this is the answer."""
    board, to, text = live.board, [LEADER], text.strip()
    if request is None and (named := split_name(_open_round(board), text))[0]:
        request, _, text = named
    if request is not None and text:
        return await decide(live, Decision(None, text, request))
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
        return MessageSent(expects=board.expect("round"), sender=USER, to=to, text=text)

    await live.transact(message)
    return f"Sent to {', '.join(to)}."


async def decide(live: LiveBoard, decision: Decision) -> str:
    """Answer one request that waits for the user. The text may begin with its name, or with its task's."""
    round = _open_round(live.board)
    decision = with_request(round, decision)
    asked = round.questions[decision.request or ""].asked
    if asked.approval and decision.approved is None:
        raise UsageError("That request is for your approval. Answer it with `approve` or `deny`.")
    if not await live.commit(_answer(live.board, asked, decision)):
        raise UsageError("That has just been answered.")
    verdict = {True: "Approved", False: "Denied", None: "Answered"}[decision.approved]
    return f"{verdict}: {asked.text.partition(chr(10))[0].rstrip(':')}"


async def stop(live: LiveBoard) -> str:
    board = live.board

    def ending() -> RoundEnded:
        round = _open_round(board)
        answer = f"The round was stopped. {progress_so_far(round)}".strip()
        return RoundEnded(expects=board.expect("round"), status="stopped", answer=answer, artifacts=artifacts_of(board))

    await live.transact(ending)
    return f"Round {board.current.number} is stopped."


def redoing(board: Board, task: str, feedback: str) -> TaskReopened:
    tasks = board.round.tasks if board.round else {}
    if not (name := match_name(task, tasks)):
        raise UsageError(no_such("task", task, tasks))
    if tasks[name].status not in ("done", "failed", "cancelled"):
        raise UsageError(f"Task `{name}` is {tasks[name].status}, not finished. To steer it, use `send`.")
    if unmet := [other for other in tasks[name].spec.depends_on if tasks[other].status != "done"]:
        raise UsageError(f"Task `{name}` depends on {', '.join(unmet)}, which is not done. Redo that.")
    return TaskReopened(expects=board.expect("round", "plan", f"task:{name}"), task=name, feedback=feedback)


async def redo(live: LiveBoard, task: str, feedback: str) -> str:
    """For a round that is under way. After its end, `redo` leads the team anew."""

    def redone() -> TaskReopened:
        _open_round(live.board)
        return redoing(live.board, task, feedback)

    await live.transact(redone)
    return f"Task {task} will be done again."
