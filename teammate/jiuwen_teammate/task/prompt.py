"""What an agent is told before its first step. What all members share comes first, so that providers can cache it."""

import time

from jiuwen_bus.board.state import Notice, TaskState
from jiuwen_teammate import memory
from jiuwen_teammate.agent.compaction import truncate_with_pointer
from jiuwen_teammate.agent.recall import team_memory, text_at
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.retrieval.library import show_passages
from jiuwen_teammate.retrieval.passage import Evidence
from jiuwen_teammate.skills import SHARED_SKILLS, front_matter, list_skills, skills_in
from jiuwen_teammate.text.language import language_rule
from jiuwen_teammate.text.tokens import clip, count_tokens
from jiuwen_teammate.workspace.paths import display_path, locate, member_dir

_RETRY_NOTES = {
    "failed": "{detail}",
    "retry": "The last attempt failed: {detail}",
    "replanned": "An earlier try failed: {detail}",
    "rework": "{source} reviewed it and asks for changes: {detail}",
    "redo": "The user asks for it again. {detail}",
    "dependency_redone": "{source}, which it builds on, was done again.",
    "round_ended": "The round ended first.",
}


def retry_note(task: TaskState) -> str:
    """Tell a model why a task failed or is being done again, if it is."""
    cause = task.retry_cause
    return _RETRY_NOTES[cause.kind].format(detail=cause.detail, source=cause.source).strip() if cause else ""


def ground_rules(work: Work) -> str:
    today = time.strftime("%Y-%m-%d", time.localtime(work.round.start.at))
    return sections(prompt("citing") if work.can_cite else "", f"{language_rule(work.round.goal)} Today is {today}.")


def show_notices(notices: list[Notice]) -> str:
    return "\n\n".join(f"Message from {notice.sender}: {notice.text}" for notice in notices)


async def shared_briefing(work: Work, instructions: str) -> str:
    skills = [skill for skill in await skills_in(work.files, SHARED_SKILLS) if not skill.for_leader]
    return sections(
        prompt(instructions),
        ground_rules(work),
        ("The team's goal", truncate_with_pointer(work, work.round.goal, work.model.max_input_tokens // 8)),
        await team_memory(work),
        ("Skills", list_skills(skills, work.round.goal, work.allowance(600))),
    )


async def identity(work: Work, query: str) -> str:
    """Say who the member is, with its notes and skills that bear on `query`."""
    profile, folder = work.board.members.get(work.member), member_dir(work.member)
    text = await text_at(work, f"{folder}/AGENT.md")
    try:
        instructions = front_matter(text)[1]
    except ValueError:
        instructions = text
    notes = await memory.notes_of(work.files, work.member)
    skills = await skills_in(work.files, f"{folder}/skills")
    return sections(
        f"You are {work.member}. {profile.role if profile else ''}".strip(),
        truncate_with_pointer(
            work, sections(profile.instructions if profile else "", instructions), work.model.max_input_tokens // 8
        ),
        ("Your memory", memory.recall(notes, query, work.allowance(600), "~/")),
        ("Your skills", list_skills(skills, query, work.allowance(400), work.member)),
        await todo(work),
    )


async def todo(work: Work) -> str:
    lists = [
        f"{display_path(v.path, work.member)}:\n{await text_at(work, v.path)}"
        for v in work.files.below(f"{member_dir(work.member)}/todo")
    ]
    return sections(("Your todo list", clip("\n".join(lists), work.allowance(600))))


def _files_of(task: TaskState) -> str:
    files = dict.fromkeys([*task.spec.outputs, *(display_path(p) for p in task.written if display_path(p) != p)])
    return f" Files: {', '.join(files)}" if files else ""


def show_result(task: TaskState, tokens: int = 1000) -> str:
    result = f"- {task.id} ({task.member}): {clip(task.summary, tokens)}{_files_of(task)}"
    if task.verdict is None:
        return result
    reworked = f" after {task.reworks} rework(s)" if task.reworks else ""
    remark = f", and says: {clip(task.verdict, max(tokens, 200))}" if task.verdict else "."
    return f"{result}\n  Its reviewer, {task.spec.reviewer}, accepted it{reworked}{remark}"


def _earlier_work(task: TaskState) -> str:
    """Return what a task that is being done again had reported before."""
    if not task.summary:
        return ""
    advice = "Build on that work. Your new summary replaces this one, so it must cover the whole task."
    return f"{clip(task.summary, 1000)}{_files_of(task)}\n{advice}"


def show_task(task: TaskState) -> str:
    spec = task.spec
    lines = [f"{spec.id}: {spec.title}", spec.description]
    if spec.outputs:
        lines.append(f"Files to leave: {', '.join(spec.outputs)}")
    if spec.min_length:
        lines.append(f"Least length: {spec.min_length} words (in Chinese, characters).")
    return "\n".join(lines)


async def first_passages(work: Work, task: TaskState) -> list[Evidence]:
    """Return the passages that best match a task, as many as fit in a quarter of the window."""
    if not work.board.sources:
        return []
    spec, library, tokens_left = task.spec, work.runtime.library, work.model.max_input_tokens // 4
    hits = await library.search(f"{spec.title}\n{spec.title}\n{spec.description}", work.sizes.first_passages)
    return await library.enter(
        [hit for hit in hits if (tokens_left := tokens_left - count_tokens((await library.passage(hit)).text)) > 0]
    )


async def task_briefing(work: Work, task: TaskState) -> str:
    spec = task.spec
    built_on = "\n".join(show_result(work.round.tasks[name]) for name in spec.depends_on)
    existing = [path for path in spec.outputs if (v := work.files.version(locate(path))) and v.path not in task.written]
    return sections(
        await identity(work, f"{spec.title}\n{spec.description}"),
        ("Your task", show_task(task)),
        f"These exist, so read them before you replace them: {', '.join(existing)}" if existing else "",
        "Before you change anything, get the leader's approval of your approach with ask_leader."
        if spec.approval
        else "",
        ("The summary of the earlier attempt", _earlier_work(task)),
        retry_note(task),
        ("Results to build on", truncate_with_pointer(work, built_on, work.model.max_input_tokens // 4)),
        ("Passages from the sources", show_passages(await first_passages(work, task))),
    )
