"""Tools that end a task, and the checks that its work must pass first."""

from jiuwen_bus.board.state import TaskState, Version
from jiuwen_bus.events import TaskCompleted, TaskFailed, TaskReviewed
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import LEADER, USER
from jiuwen_teammate.agent.tool import Final, TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.citations.verification import is_prose, verify
from jiuwen_teammate.text.decoding import plain_lines
from jiuwen_teammate.text.language import length_of
from jiuwen_teammate.tools.files import edited, require_approval, text_of
from jiuwen_teammate.tools.registry import builtin
from jiuwen_teammate.workspace.paths import FileRefused, display_path, locate


@builtin(roles=("teammate",), ends_turn=True)
async def complete_task(work: Work, summary: str) -> str:
    """End your task, with a short summary of the result."""
    await complete(work, summary)
    return Final("The task is complete.")


@builtin(roles=("teammate",), ends_turn=True)
async def fail_task(work: Work, reason: str) -> str:
    """Give your task up, with the reason."""
    await fail(work, reason)
    return Final("The task has failed.")


@builtin(roles=("reviewer",), ends_turn=True)
async def review(work: Work, accepted: bool, feedback: str = "") -> str:
    """Accept the work, or send it back with what must change. If you accept it, the leader reads `feedback`: put any
    caveat there."""
    task, limits = work.task, work.board.setup.limits
    assert task
    if accepted or task.reworks < limits.reworks:
        await work.commit_once(lambda: TaskReviewed(task=task.id, accepted=accepted, feedback=feedback))
    else:
        cause = phrase("attempt.still_rejected", reviewer=work.member, reworks=task.reworks, feedback=feedback)
        await work.commit_once(lambda: TaskFailed(task=task.id, reason=str(cause), cause=cause, final=True))
    return Final("The review is recorded.")


async def fail(work: Work, reason: Phrase | str) -> None:
    """End the attempt as failed. The reason is a phrase if it is ours, and text if a model gave it."""
    task, attempts = work.task, work.board.setup.limits.attempts
    assert task
    cause = reason if isinstance(reason, Phrase) else None
    await work.commit_once(
        lambda: TaskFailed(task=task.id, reason=str(reason), cause=cause, final=task.failures + 1 >= attempts)
    )


async def complete(work: Work, summary: str) -> None:
    """End the task with this summary. Raise TryAgain if its outputs or its citations fail their checks."""
    task = work.task
    assert task
    require_approval(work)
    await _check_outputs(work, task, summary)
    await _check_citations(work, task)

    def completed() -> TaskCompleted:
        if any(notice.sender in (USER, LEADER) for notice in task.inbox[work.history.inbox_cursor :]):
            raise TryAgain("Not yet: a message has just come for you. Act on it, then complete the task.")
        return TaskCompleted(expects=work.board.expect(f"inbox:{task.id}"), task=task.id, summary=summary)

    await work.commit_once(completed)


async def _check_outputs(work: Work, task: TaskState, summary: str) -> None:
    versions = {path: await work.files.latest(locate(path)) for path in task.spec.outputs}
    if missing := [path for path, version in versions.items() if not (await work.files.data(version)).strip()]:
        raise TryAgain(
            f"The task is not complete: {', '.join(missing)} is missing or empty. Write it, or call fail_task."
        )
    if least := task.spec.min_length:
        length = (
            sum([length_of(await _prose(work, version)) for version in versions.values()])
            if versions
            else length_of(summary)
        )
        if length < least:
            raise TryAgain(
                f"The text is too short: {length} of at least {least} words (in Chinese, characters). Add substance."
            )


async def _prose(work: Work, version: Version | None) -> str:
    try:
        return await text_of(work, version)
    except FileRefused:
        return ""


async def _check_citations(work: Work, task: TaskState) -> None:
    versions = {display_path(path, work.member): work.files.version(path) for path in task.written}
    texts = {name: await _prose(work, v) for name, v in versions.items() if v and v.task == task.id and is_prose(name)}
    for name, marked in (await verify(work, texts)).items():

        async def mark(current: Version | None, name: str = name, marked: str = marked) -> bytes:
            if current != versions[name]:
                raise TryAgain(f"{name} has just changed. Complete the task again.")
            return await edited(work, current, lambda _: plain_lines(marked))

        await work.files.write(locate(name), mark, work.member, task=task, fence=work.fence)
