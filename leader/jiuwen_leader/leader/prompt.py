"""What the leader is told."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from jiuwen_bus.board.state import Notice, PastRound, Round, TaskState
from jiuwen_leader.team_skills import load_team_skill
from jiuwen_teammate.agent.compaction import truncate_with_pointer
from jiuwen_teammate.agent.toolbox import SHELL
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.skills import SHARED_SKILLS, list_skills, skills_in
from jiuwen_teammate.task.prompt import (
    allowance,
    ground_rules,
    retry_note,
    show_notices,
    show_result,
    team_memory,
    text_at,
)
from jiuwen_teammate.text.language import is_chinese
from jiuwen_teammate.text.tokens import clip, count_tokens
from jiuwen_teammate.workspace.paths import SHARED, display_path

PROMPTS = "jiuwen_leader.prompts"
_OUTLINE = f"{SHARED_SKILLS}/research-report/outline.md"


async def first_prompt(work: Work) -> tuple[str, str]:
    """The system prompt, and the goal with what the leader needs to plan it."""
    round = work.round
    goal = truncate_with_pointer(work, round.goal, work.model.max_input_tokens // 3)
    earlier = ("Earlier rounds", _earlier_rounds(work.board.past, allowance(work, 3000)))
    if work.model.small:
        rules = await text_at(work, _OUTLINE) or "You plan a document."
        system = sections(rules.strip(), "用中文写。" * is_chinese(round.goal), await team_memory(work))
        subjects = "\n".join(f"- {subject}" for subject in await subjects_of(work))
        # The topics stand under no heading: a small model would take that for one of its sections.
        return system, sections(earlier, subjects and f"We have material on these topics:\n{subjects}", goal)
    skills = list_skills(await skills_in(work.files, SHARED_SKILLS), round.goal, allowance(work, 600))
    system = sections(prompt("leader", PROMPTS), ground_rules(work), await team_memory(work), ("Skills", skills))
    followed = (await load_team_skill(work.files, round.bound.skill)).text if round.bound else ""
    return system, sections(
        ("Members", _roster(work)),
        ("Teammates' tools", _tools(work)),
        ("Sources that teammates can search", await _sources(work)),
        earlier,
        ("Files in the workspace", _files(work)),
        ("Background", clip(round.start.background, allowance(work, 3000))),
        ("The skill to follow", truncate_with_pointer(work, followed, work.model.max_input_tokens // 4)),
        ("Goal", goal),
    )


def _roster(work: Work) -> str:
    return "\n".join(
        f"- {member.name}: {clip(member.role, 100)} (extra tools: {_named(work, member.tools) or 'none'})"
        for member in work.board.members.values()
    )


def _tools(work: Work) -> str:
    """So that the leader plans nothing that nobody can do."""
    usual = "All can read and write workspace files, search any sources and draw charts."
    usual += " Anything else, such as running a command, takes an extra tool."
    if not (grantable := work.board.setup.tools):
        return f"{usual} You have none to grant."
    return (
        f"{usual} You can grant: {_named(work, grantable)}. A recruit gets all of these unless you list fewer. "
        "To change an existing member's, put it in `members` with `tools`."
    )


def _named(work: Work, tools: Sequence[str]) -> str:
    def named(tool: str) -> str:
        notes = ["commands in a copy of the workspace; files last, git commits do not"] if tool == SHELL else []
        if approver := work.board.setup.approvals.get(tool):
            notes.append(f"each call waits for the {approver}'s approval")
        return f"{tool} ({'; '.join(notes)})" if notes else tool

    return ", ".join(map(named, tools))


def _earlier_rounds(past: list[PastRound], tokens: int) -> str:
    """The latest ones, the last at greatest length."""
    shown_rounds: list[str] = []
    for round in reversed(past):
        text = f"Round {round.number} ({round.status}): {clip(round.goal, tokens // 6)}"
        text += f"\nAnswer: {clip(round.answer, tokens // 3)}"
        text += f"\nFiles: {clip(', '.join(round.artifacts), 100)}" if round.artifacts else ""
        shown_rounds.append(text)
        if (tokens := tokens - count_tokens(text)) < 150:
            break
    return "\n\n".join(reversed(shown_rounds))


def _some(names: list[str], tokens: int) -> str:
    listing = clip(", ".join(names[:tokens]), tokens)
    return f"{listing} ({len(names)} in all)" if listing.endswith("…") else listing


def _files(work: Work) -> str:
    newest = sorted(work.files.below(SHARED), key=attrgetter("position"), reverse=True)
    return _some([display_path(v.path) for v in newest if not v.path.startswith(SHARED_SKILLS)], allowance(work, 400))


async def _sources(work: Work) -> str:
    names = [origin for origin, source in (await work.runtime.library.manifest()).items() if source.document]
    return _some(["the web"] * work.board.setup.web + names, allowance(work, 400))


async def subjects_of(work: Work) -> dict[str, bool]:
    """A small model cannot look for itself, so it is told the documents' titles, and the headings nearest the goal.

    The value says whether a subject is a heading, or only the first words of a text.
    """
    library = work.runtime.library
    nearest = [(found.document, found.number) for found in await library.search(work.round.goal, 4)]
    documents = [source.document for source in (await library.manifest()).values() if source.document][:20]
    subjects: dict[str, bool] = {}
    for document, number in [*nearest, *((document, 0) for document in documents)]:
        locator, text = (await library.passages(document))[number]
        has_heading = bool(locator) and not locator.startswith(("page ", "slide ", "sheet "))
        subjects[clip(locator if has_heading else " ".join(text.split()), 20)] = has_heading
    return dict(list(subjects.items())[:20])


def _standing(task: TaskState, tokens: int) -> str:
    if task.status == "done":
        return show_result(task, tokens)
    cause = "a task that it depends on failed" if task.status == "blocked" else clip(retry_note(task), 200)
    return f"- {task.id}: NOT DONE ({task.status}). {cause}".strip()


def show_news(work: Work, notices: list[Notice]) -> str:
    round, parts = work.round, []
    for notice in notices:
        if notice.kind == "message":
            parts.append(show_notices([notice]))
        elif notice.kind == "question":
            asked = round.questions[notice.about].asked
            wanted = "approval" if asked.approval else "answer"
            parts.append(f"Task {asked.task} ({asked.sender}) waits for your {wanted}: {asked.text}")
        elif notice.kind == "failure":
            waiting = _some(round.downstream(notice.about), 100)
            parts.append(
                f"Task {notice.about} failed for good: {notice.text}\n"
                + (f"These wait for it: {waiting}. " if waiting else "")
                + "Plan it again, changed; or reply in words to let the other tasks go on. "
                + "If the goal cannot be met without it, call fail_round."
            )
        else:
            parts.append(_settled(work))
    if round.active and any(notice.sender == "user" for notice in notices):
        parts.append(
            f"The tasks now:\n{_open_tasks(work)}\nPass on what matters with send_message, or change the plan."
        )
    return "\n\n".join(parts)


def _settled(work: Work) -> str:
    round = work.round
    tasks = sorted(round.tasks.values(), key=lambda task: task.status == "done")
    share = max(30, allowance(work, 12_000) // max(1, len(tasks)))
    results = truncate_with_pointer(
        work, "\n".join(_standing(task, min(share, 1000)) for task in tasks), max(600, allowance(work, 12_000))
    )
    if work.model.small:
        return sections(
            *(clip(task.summary or retry_note(task), 80) for task in tasks[:20]), prompt("small_summary", PROMPTS)
        )
    closing = "Your answer also becomes the report's summary: give the main findings." if round.report else ""
    return sections(
        f"All tasks have settled.\n{results}", ("What the user has said since", show_corrections(round)), closing
    )


def show_corrections(round: Round) -> str:
    return "\n".join(f"Do {redo} again. {text}".strip() if redo else text for text, redo in round.corrections)


def _open_tasks(work: Work) -> str:
    tasks = work.round.tasks.values()
    counts = ", ".join(f"{count} {status}" for status, count in Counter(task.status for task in tasks).items())
    lines = [f"- {t.id} ({t.status}, {t.member or 'anyone'}): {t.spec.title}" for t in tasks if t.status != "done"]
    return clip("\n".join([counts, *lines]), allowance(work, 1500))


async def recap(work: Work) -> str:
    return sections(("Members", _roster(work)), ("Tasks", _open_tasks(work)))
