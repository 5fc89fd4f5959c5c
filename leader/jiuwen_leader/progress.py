"""What a round has achieved and what it lacks, read off the board."""

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.state import Round, TaskState
from jiuwen_bus.types import name_key
from jiuwen_teammate.text.language import voice_of
from jiuwen_teammate.text.tokens import clip
from jiuwen_teammate.workspace.paths import SHARED, display_path


def missing_tasks(round: Round) -> list[TaskState]:
    """Return the tasks that failed or could never start, unless other tasks wrote the same files instead."""

    def left_by_another(task: TaskState, path: str) -> bool:
        others = (round.tasks[name] for name in round.declared[name_key(path)])
        return any(other.status == "done" and task.id not in round.downstream(other.id) for other in others)

    return [
        task
        for task in round.tasks.values()
        if task.status in ("failed", "blocked")
        and not (task.spec.outputs and all(left_by_another(task, path) for path in task.spec.outputs))
    ]


def artifacts_of(board: Board) -> list[str]:
    """Return what the round wrote in the shared workspace. A report comes first, and replaces its sections."""
    round, report = board.current, board.current.report
    paths = [
        display_path(path)
        for key, path in round.written.items()
        if path.startswith(f"{SHARED}/") and board.files[key].blob
    ]
    if not report or not any(name_key(path) == name_key(report.path) for path in paths):
        return paths
    inside = {name_key(path) for path in (report.path, *report.sections)}
    return [report.path, *(path for path in paths if name_key(path) not in inside)]


def progress_so_far(round: Round) -> str:
    """Say how many tasks are done, with their summaries, in the round's language."""
    if not round.tasks:
        return ""
    done = [f"- {task.id}: {clip(task.summary, 200)}" for task in round.tasks.values() if task.status == "done"]
    count = voice_of(round.goal)("deliverable.progress", done=len(done), total=len(round.tasks))
    return clip("\n".join([count, *done]), 4000)
