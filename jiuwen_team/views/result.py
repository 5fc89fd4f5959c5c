"""A round's outcome, as programs and `--json` get it."""

import time
from pathlib import Path
from typing import Literal

from pydantic import Field

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.state import Status
from jiuwen_bus.events import Ending
from jiuwen_bus.types import Usage, Value
from jiuwen_leader.progress import artifacts_of, progress_so_far
from jiuwen_teammate.task.prompt import retry_note
from jiuwen_teammate.workspace.paths import SHARED

EXIT_STATUS = {"done": 0, "failed": 1, "stopped": 1, "partial": 3, "unfinished": 3}


class TaskResult(Value):
    id: str
    title: str
    status: Status
    member: str | None
    attempts: int
    depends_on: list[str]
    summary: str
    note: str  # why it failed, or is being done again
    usage: Usage


class Request(Value):
    """A question, or a request for approval, that waits for the user."""

    request: str  # its name, for `approve`, `deny` and `send`
    task: str | None
    text: str
    approval: bool


class Result(Value):
    team: str
    round: int
    goal: str
    status: Ending | Literal["unfinished"]
    answer: str
    reason: str = ""  # why an unfinished round paused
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
        return [self.workspace / path for path in self.artifacts]


def result_of(board: Board, folder: Path) -> Result:
    round = board.current
    tasks = [
        TaskResult(
            id=task.id,
            title=task.spec.title,
            status=task.status,
            member=task.member,
            attempts=task.attempt,
            depends_on=task.spec.depends_on,
            summary=task.summary,
            note="" if task.status == "done" else retry_note(task),
            usage=task.usage,
        )
        for task in round.tasks.values()
    ]
    return Result(
        team=folder.name,
        round=round.number,
        goal=round.goal,
        status=round.status,
        answer=progress_so_far(round) if round.open else round.answer,
        reason=str(board.paused_for) if round.open else "",
        workspace=folder / SHARED,
        artifacts=artifacts_of(board) if round.open else round.artifacts,
        unverified=round.unverified,
        tasks=tasks,
        usage=round.usage,
        usage_by_member=round.usage_by_member,
        seconds=round.seconds(time.time() if board.lead else board.last_at),
        requests=[
            Request(request=asked.request, task=asked.task, text=asked.text, approval=asked.approval)
            for asked in board.requests
        ],
    )
