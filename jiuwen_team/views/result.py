"""A round's outcome, as programs and `--json` get it."""

import time
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.state import Status, TaskState
from jiuwen_bus.events import Ending
from jiuwen_bus.phrases import Phrase, Voice, as_phrase, phrase
from jiuwen_bus.types import Usage, Value
from jiuwen_leader.progress import artifacts_of, progress_so_far
from jiuwen_teammate.budget import exhausted
from jiuwen_teammate.workspace.paths import SHARED

EXIT_STATUS = {"done": 0, "failed": 1, "stopped": 1, "partial": 3, "unfinished": 3}

_RETRY_NOTES = {
    "failed": "task.failed",
    "retry": "task.retry",
    "replanned": "task.replanned",
    "rework": "task.rework",
    "redo": "task.redo",
    "dependency_redone": "task.dependency_redone",
    "round_ended": "task.round_ended",
}


class TaskResult(Value):
    """How one task of a round stands."""

    id: str
    title: str
    status: Status
    member: str | None
    attempts: int
    depends_on: list[str]
    summary: str
    note: str  # why it failed, or is being done again
    cause: Phrase | None = Field(repr=False)  # the same as data
    usage: Usage
    calls: int = Field(repr=False)
    tokens: int = Field(repr=False)
    started: float | None = Field(repr=False)
    ended: float | None = Field(repr=False)

    def worded(self, voice: Voice) -> Self:
        """Return the task with its note in a front end's words."""
        return self.model_copy(update={"note": voice.say(self.cause).strip()}) if self.cause else self


class Request(Value):
    """A question, or a request for approval, that waits for the user."""

    request: str  # its name, for `approve`, `deny` and `send`
    task: str | None
    text: str
    approval: bool


class Result(Value):
    """A round: its answer, its files, its tasks and what it has spent."""

    team: str
    round: int
    goal: str
    status: Ending | Literal["unfinished"]
    answer: str
    reason: str = ""  # why an unfinished round paused
    cause: Phrase | None = Field(default=None, repr=False)  # the same as data, with a code and a remedy
    workspace: Path  # the folder that the artifacts are in
    artifacts: list[str]
    unverified: int  # claims that are marked so in them
    tasks: list[TaskResult] = Field(repr=False)
    usage: Usage
    usage_by_member: dict[str, Usage] = Field(repr=False)
    seconds: float
    requests: list[Request] = []

    @property
    def files(self) -> list[Path]:
        """The artifacts, as paths on this machine."""
        return [self.workspace / path for path in self.artifacts]

    def worded(self, voice: Voice) -> Self:
        """Return the result with its reason and its tasks' notes in a front end's words."""
        tasks = [task.worded(voice) for task in self.tasks]
        return self.model_copy(update={"reason": voice.say(self.cause or ""), "tasks": tasks})


def task_result(task: TaskState) -> TaskResult:
    retry = None if task.status == "done" else task.retry_cause
    cause = phrase(_RETRY_NOTES[retry.kind], detail=retry.detail, source=retry.source) if retry else None
    return TaskResult(
        id=task.id,
        title=task.spec.title,
        status=task.status,
        member=task.member,
        attempts=task.attempt,
        depends_on=task.spec.depends_on,
        summary=task.summary,
        note=str(cause).strip() if cause else "",
        cause=cause,
        usage=task.usage,
        calls=task.usage.calls,
        tokens=task.usage.tokens,
        started=task.started,
        ended=task.ended,
    )


def result_of(board: Board, folder: Path) -> Result:
    round, cause = board.current, _why_paused(board)
    return Result(
        team=folder.name,
        round=round.number,
        goal=round.goal,
        status=round.status,
        answer=progress_so_far(round) if round.open else round.answer,
        reason=str(cause or ""),
        cause=cause,
        workspace=folder / SHARED,
        artifacts=artifacts_of(board) if round.open else round.artifacts,
        unverified=round.unverified,
        tasks=[task_result(task) for task in round.tasks.values()],
        usage=round.usage,
        usage_by_member=round.usage_by_member,
        seconds=round.seconds(time.time() if board.lead else board.last_at),
        requests=[
            Request(request=asked.request, task=asked.task, text=asked.text, approval=asked.approval)
            for asked in board.requests
        ],
    )


def _why_paused(board: Board) -> Phrase | None:
    """Format 1 stored only English words, but the board itself shows a budget that is spent."""
    if not (board.current.open and board.paused_for):
        return None
    return board.paused_for if isinstance(board.paused_for, Phrase) else exhausted(board) or as_phrase(board.paused_for)
