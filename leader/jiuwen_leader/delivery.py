"""Ending a round: the report is assembled, citations are numbered, and what is missing is said."""

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress

from jiuwen_bus.board.state import Round, TaskState, Version
from jiuwen_bus.events import Ending, RoundEnded
from jiuwen_bus.phrases import Phrase, Voice
from jiuwen_bus.types import LEADER, SYSTEM, USER, name_key
from jiuwen_leader.memory_extractor import round_summary
from jiuwen_leader.progress import artifacts_of, missing_tasks, progress_so_far
from jiuwen_leader.report import assemble
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.citations.numbering import cited_ids, count_unverified, number
from jiuwen_teammate.citations.verification import is_prose, verify
from jiuwen_teammate.text.decoding import plain_lines
from jiuwen_teammate.text.language import is_chinese, length_of, voice_of
from jiuwen_teammate.text.tokens import clip
from jiuwen_teammate.tools.files import text_of
from jiuwen_teammate.workspace.paths import FileRefused, display_path, locate

_REPORT_LENGTH = 150  # words; a shorter file is a note, not a report
_IMAGE = re.compile(r"(!\[[^\]\n]*\]\()([^)\s]+)(?=[)\s])")


async def deliver(
    work: Work, answer: str, overtaken: Callable[[], bool] = lambda: False, *, lacking: str | None = None
) -> None:
    """End the round with this answer, unless news for the leader comes first. `lacking` makes it a partial one."""
    if lacking is not None:
        answer = f"{answer}\n\n{work.voice('deliverable.partial')} {lacking}"
    answer = (await verify(work, {"your answer": answer})).get("your answer", answer)
    status: Ending = "done"
    if lacking:
        status = "partial"
    elif missing_tasks(work.round):
        status = _status_if_incomplete(work.round)
    await _end(work, answer, answer, status, lambda: bool(work.round.active) or overtaken(), actor=work.member)


async def deliver_failure(work: Work, reason: str, overtaken: Callable[[], bool]) -> None:
    """End the round as failed, on the leader's word. Tasks that are still open are cancelled."""
    reason = (await verify(work, {"": reason}, last_try=True)).get("", reason)
    await _end(work, reason, "", "failed", overtaken, actor=work.member)


async def deliver_without_leader(work: Work, cause: Phrase) -> None:
    """End the round with what its tasks have achieved, when the leader cannot give an answer."""
    so_far = progress_so_far(work.round)
    so_far = (await verify(work, {"": so_far}, last_try=True)).get("", so_far)
    answer = f"{work.voice('deliverable.no_answer', cause=cause)}\n\n{so_far}".strip()
    await _end(work, answer, "", _status_if_incomplete(work.round), lambda: bool(work.round.active), actor=SYSTEM)


def _status_if_incomplete(round: Round) -> Ending:
    return "partial" if any(task.status == "done" for task in round.tasks.values()) else "failed"


async def _end(
    work: Work, answer: str, summary: str, status: Ending, overtaken: Callable[[], bool], *, actor: str
) -> None:
    """Finish the documents and commit the round's end, unless `overtaken` says that news has come first."""
    round, voice = work.round, work.voice
    if missing := missing_tasks(round):
        lines = [f"- {t.id} ({t.spec.title}): {_why_missing(t, voice)}" for t in missing]
        verdict = voice("deliverable.partial")
        verdict = verdict if status == "partial" and verdict not in answer else ""
        heading = voice.join(verdict, voice("deliverable.not_done"))
        answer = f"{answer}\n\n{heading}\n{clip(chr(10).join(lines), 2000)}"
    if round.report:
        await _assemble_report(work, summary)
    artifacts, report = artifacts_of(work.board), _the_report(round)
    unverified = sum([await _finish_document(work, path, path == report) for path in artifacts if is_prose(path)])
    answer = await _numbered(work, answer)
    has_lessons = round.tasks or round.corrections or status != "failed"
    remembers = has_lessons and not (round.start.solo or round.start.temporary)
    digest = work.live.log.blobs.put(round_summary(round, status, answer).encode()) if remembers else None
    while round.open and not overtaken():
        work.live.require(work.fence)
        ended = RoundEnded(
            expects=work.fence | work.board.expect("inbox:", "plan"),
            actor=actor,
            status=status,
            answer=answer,
            artifacts=artifacts,
            unverified=unverified + (0 if round.report else count_unverified(answer)),
            digest=digest,
        )
        await work.live.commit(ended.model_copy(update={"id": work.idempotency_key or ended.id}))


def _why_missing(task: TaskState, voice: Voice) -> str:
    if task.status == "failed" and task.retry_cause:
        return voice.say(task.retry_cause.detail).strip()
    return voice("deliverable.cancelled")


def _the_report(round: Round) -> str | None:
    """Return the path of the assembled document, or else of the one report file that the plan leads up to."""
    if round.report:
        return round.report.path
    last = (task for task in round.tasks.values() if task.id not in round.dependents)
    reports = [path for task in last for path in task.spec.outputs if path.startswith("artifacts/reports/")]
    return reports[0] if len(reports) == 1 else None


async def _assemble_report(work: Work, summary: str) -> None:
    round, report = work.round, work.round.report
    assert report
    parts: list[tuple[str, str | None]] = []
    for path in report.sections:
        tasks = [round.tasks[name] for name in round.declared.get(name_key(path), ())]
        version = await work.files.latest(locate(path))
        # What a failed task left has passed no check.
        accepted = version and (not tasks or any(task.status == "done" for task in tasks))
        heading = tasks[0].spec.title if tasks else posixpath.splitext(posixpath.basename(path))[0]
        text = None
        with suppress(FileRefused):
            text = _relink_pictures(work, await text_of(work, version), path, report.path) if accepted else None
        parts.append((heading, text))
    if any(text for _, text in parts):
        text = assemble(report.title, summary, parts, work.voice)
        await work.files.put(locate(report.path), text.encode(), LEADER, work.fence)


def _relink_pictures(work: Work, text: str, written_at: str, shown_at: str) -> str:
    """Make pictures' paths relative to the document that shows them. Models give them from the workspace's root."""

    def repoint(image: re.Match[str]) -> str:
        for path in (posixpath.join(posixpath.dirname(written_at), image[2]), image[2]):
            with suppress(FileRefused):
                if version := work.files.version(locate(path)):
                    return image[1] + posixpath.relpath(
                        f"/{display_path(version.path)}", f"/{posixpath.dirname(shown_at)}"
                    )
        return image[0]

    return _IMAGE.sub(repoint, text)


async def _numbered(work: Work, text: str) -> str:
    if not (ids := cited_ids(text)):
        return text
    return number(text, await work.runtime.library.look_up(ids), is_chinese(text))


async def _finish_document(work: Work, path: str, is_report: bool) -> int:
    """Number its citations, and return how many of its claims are unverified."""
    round, text = work.round, ""

    async def finished(version: Version | None) -> bytes:
        nonlocal text
        text = _relink_pictures(work, await text_of(work, version), path, path)
        if (author := round.tasks.get(version.task or "") if version else None) and author.status != "done":
            text = (await verify(work, {path: text}, last_try=True)).get(path, text)
        if is_report and not cited_ids(text) and (round.searched or round.report or length_of(text) > _REPORT_LENGTH):
            note = voice_of(text)("deliverable.no_evidence" if round.searched else "deliverable.no_sources")
            text = text if note in text else f"{text.rstrip()}\n\n> {note}\n"
        text = plain_lines(await _numbered(work, text))
        return await work.files.edited(lambda _: text, version)

    with suppress(FileRefused):
        version = await work.files.latest(locate(path))
        if version and await finished(version) != await work.files.data(version) and version.author != USER:
            await work.files.write(version.path, finished, LEADER, fence=work.fence)
    return count_unverified(text)
