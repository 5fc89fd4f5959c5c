"""What a user can do to a round from anywhere. None of it calls a model."""

import json
import re
from collections.abc import Collection

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.state import Round
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Event, MessageSent, QuestionAnswered, QuestionAsked, RoundEnded, TaskReopened
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import LEADER, USER
from jiuwen_leader.progress import artifacts_of, progress_so_far
from jiuwen_leader.requests import Decision, refuse_if_unseen, split_name, with_request
from jiuwen_teammate.text.language import voice_of
from jiuwen_teammate.text.names import match_name, no_such, recipients


async def send(
    live: LiveBoard, actor: str, text: str, request: str | None = None, seen: Collection[str] = ()
) -> Phrase:
    """Send a message to the leader, or to `@member`. If the leader has asked something, this is the answer."""
    board, text = live.board, text.strip()
    if request is None and (named := split_name(_open_round(board), text))[0]:
        request, _, text = named
    if request is not None and text:
        return await answer(live, actor, Decision(None, text, request))
    to, text = _addressed(board, text)
    if not text:
        raise UsageError("steering.empty_message")

    def message() -> Event:
        asked = [asked for asked in _open_round(board).unanswered(USER) if not asked.approval and to == [asked.sender]]
        if asked:
            refuse_if_unseen(board.current, asked[0], decision := Decision(None, text, seen=seen))
            return _answered(board, actor, asked[0], decision)
        return MessageSent(expects=board.expect("round"), actor=actor, sender=USER, to=to, text=text)

    await live.transact(message)
    return phrase("steering.sent", to=to)


async def answer(live: LiveBoard, actor: str, decision: Decision) -> Phrase:
    """Answer one request that waits for the user. The text may begin with its name, or with its task's."""
    round = _open_round(live.board)
    decision = with_request(round, decision)
    asked = round.questions[decision.request or ""].asked
    if asked.approval and decision.approved is None:
        raise UsageError("steering.needs_verdict", remedy="decide", request=asked.request)
    if not await live.commit(_answered(live.board, actor, asked, decision)):
        raise UsageError("steering.just_answered")
    code = {True: "steering.approved", False: "steering.denied", None: "steering.answered"}[decision.approved]
    return phrase(code, subject=asked.text.partition("\n")[0].rstrip(":："))


async def stop(live: LiveBoard, actor: str) -> Phrase:
    """End the open round, and keep what it has done."""
    board = live.board

    def ending() -> RoundEnded:
        round = _open_round(board)
        voice = voice_of(round.goal)
        return RoundEnded(
            expects=board.expect("round"),
            actor=actor,
            status="stopped",
            answer=voice.join(voice("steering.was_stopped"), progress_so_far(round)),
            artifacts=artifacts_of(board),
        )

    await live.transact(ending)
    return phrase("steering.stopped", round=board.current.number)


def reopening(board: Board, actor: str, task: str, feedback: str) -> TaskReopened:
    """Return the event that has a task done again. Raise UsageError if that cannot be."""
    tasks = board.round.tasks if board.round else {}
    if not (name := match_name(task, tasks)):
        raise UsageError(no_such("task", task, tasks))
    if (status := tasks[name].status) not in ("done", "failed", "cancelled"):
        raise UsageError("steering.task_not_finished", task=name, status=phrase(f"status.{status}"))
    if unmet := [other for other in tasks[name].spec.depends_on if tasks[other].status != "done"]:
        raise UsageError("steering.dependency_not_done", task=name, unmet=unmet)
    expects = board.expect("round", "plan", f"task:{name}")
    return TaskReopened(expects=expects, actor=actor, task=name, feedback=feedback)


async def redo(live: LiveBoard, actor: str, task: str, feedback: str) -> Phrase:
    """Have a task of the open round done again, by whoever leads that round."""

    def reopened() -> TaskReopened:
        _open_round(live.board)
        return reopening(live.board, actor, task, feedback)

    await live.transact(reopened)
    return phrase("steering.redone", task=task)


def _open_round(board: Board) -> Round:
    if not (board.round and board.round.open):
        raise UsageError("steering.no_open_round", remedy="start_round")
    return board.round


def _addressed(board: Board, text: str) -> tuple[list[str], str]:
    """Split a message into its recipients and its text."""
    if not text.startswith(("@", "＠")):
        return [LEADER], text
    # A name may hold spaces, and in Chinese no space need follow it.
    names = [name for name in board.members if re.match(re.escape(name) + r"(?![A-Za-z0-9_-])", text[1:], re.I)]
    name = max(names, key=len, default=re.split(r"[\s:：,，]", text[1:])[0])
    return recipients(board, name, USER), text[1 + len(name) :].lstrip(" :：,，")


def _answered(board: Board, actor: str, asked: QuestionAsked, decision: Decision) -> QuestionAnswered:
    return QuestionAnswered(
        expects=board.expect("round", f"question:{asked.id}", *([f"task:{asked.task}"] if asked.task else [])),
        actor=actor,
        question=asked.id,
        sender=USER,
        text=decision.text,
        approved=decision.approved,
        arguments=None if decision.arguments is None else json.dumps(decision.arguments, ensure_ascii=False),
    )
