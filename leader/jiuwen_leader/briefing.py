"""What the leader and the single agent are told."""

from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter

from jiuwen_bus.board.state import Notice, Round, TaskState
from jiuwen_bus.types import USER
from jiuwen_leader.prompts import PROMPTS
from jiuwen_leader.team_skills import load_team_skill
from jiuwen_teammate.agent.compaction import truncate_with_pointer
from jiuwen_teammate.agent.recall import team_memory
from jiuwen_teammate.agent.toolbox import SHELL
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.skills import SHARED_SKILLS, list_skills, skills_in
from jiuwen_teammate.task.prompt import (
    ground_rules,
    identity,
    retry_note,
    show_notices,
    show_result,
)
from jiuwen_teammate.text.tokens import clip, count_tokens
from jiuwen_teammate.workspace.paths import SHARED, display_path


async def first_prompt(work: Work) -> tuple[str, str]:
    """Return the system prompt, and the goal with what the leader needs to plan it."""
    round, goal = work.round, show_goal(work)
    skills = list_skills(await skills_in(work.files, SHARED_SKILLS), round.goal, work.allowance(600))
    system = sections(prompt("leader", PROMPTS), ground_rules(work), await team_memory(work), ("Skills", skills))
    followed = (await load_team_skill(work.files, round.bound.skill)).text if round.bound else ""
    return system, sections(
        ("Members", _roster(work)),
        ("Teammates' tools", _tools(work)),
        ("Sources that teammates can search", await _sources(work)),
        earlier_rounds(work),
        ("Files in the workspace", _files(work)),
        ("Background", clip(round.start.background, work.allowance(3000))),
        ("The skill to follow", truncate_with_pointer(work, followed, work.model.max_input_tokens // 4)),
        ("Goal", goal),
    )


async def single_agent_prompt(work: Work) -> str:
    """Return the system prompt of the agent that works without a team."""
    goal = work.round.goal
    skills = [skill for skill in await skills_in(work.files, SHARED_SKILLS) if not skill.for_leader]
    return sections(
        prompt("solo", PROMPTS),
        ground_rules(work),
        ("Skills", list_skills(skills, goal, work.allowance(600))),
        await identity(work, goal),
        ("Background", work.round.start.background),
    )


def show_goal(work: Work) -> str:
    return truncate_with_pointer(work, work.round.goal, work.model.max_input_tokens // 3)


def _roster(work: Work) -> str:
    return "\n".join(
        f"- {member.name}: {clip(member.role, 100)} (extra tools: {_show_tools(work, member.tools) or 'none'})"
        for member in work.board.members.values()
    )


def _tools(work: Work) -> str:
    """Describe what teammates can do, so that the leader plans nothing that nobody can do."""
    usual = "All can read and write workspace files, search any sources and draw charts."
    usual += " Anything else, such as running a command, takes an extra tool."
    if not (grantable := work.board.setup.tools):
        return f"{usual} You have none to grant."
    return (
        f"{usual} You can grant: {_show_tools(work, grantable)}. A recruit gets all of these unless you list fewer. "
        "To change an existing member's, put it in `members` with `tools`."
    )


def _show_tools(work: Work, tools: Sequence[str]) -> str:
    def named(tool: str) -> str:
        notes = ["commands in a copy of the workspace; files last, git commits do not"] if tool == SHELL else []
        if approver := work.board.setup.approvals.get(tool):
            notes.append(f"each call waits for the {approver}'s approval")
        return f"{tool} ({'; '.join(notes)})" if notes else tool

    return ", ".join(map(named, tools))


def earlier_rounds(work: Work) -> tuple[str, str]:
    """Return a section on the latest rounds. The more recent a round is, the more of it is shown."""
    tokens = work.allowance(3000)
    shown_rounds: list[str] = []
    for round in reversed(work.board.past):
        text = f"Round {round.number} ({round.status}): {clip(round.goal, tokens // 6)}"
        text += f"\nAnswer: {clip(round.answer, tokens // 3)}"
        text += f"\nFiles: {clip(', '.join(round.artifacts), 100)}" if round.artifacts else ""
        shown_rounds.append(text)
        if (tokens := tokens - count_tokens(text)) < 150:
            break
    return "Earlier rounds", "\n\n".join(reversed(shown_rounds))


def _list_names(names: list[str], tokens: int) -> str:
    """List as many names as fit, and say how many there are if some are left out."""
    listing = clip(", ".join(names[:tokens]), tokens)
    return f"{listing} ({len(names)} in all)" if listing.endswith("…") else listing


def _files(work: Work) -> str:
    newest = sorted(work.files.below(SHARED), key=attrgetter("position"), reverse=True)
    return _list_names(
        [display_path(v.path) for v in newest if not v.path.startswith(SHARED_SKILLS)], work.allowance(400)
    )


async def _sources(work: Work) -> str:
    names = [origin for origin, source in (await work.runtime.library.manifest()).items() if source.document]
    if work.board.setup.web:
        names.insert(0, "the web")
    return _list_names(names, work.allowance(400))


def _show_outcome(task: TaskState, tokens: int) -> str:
    if task.status == "done":
        return show_result(task, tokens)
    cause = "a task that it depends on failed" if task.status == "blocked" else clip(retry_note(task), 200)
    return f"- {task.id}: NOT DONE ({task.status}). {cause}".strip()


def show_news(work: Work, notices: list[Notice], results: Callable[[Work], str]) -> str:
    """Put the leader's notices into words. `results` words the notice that all tasks have settled."""
    round, parts = work.round, []
    for notice in notices:
        if notice.kind == "message":
            parts.append(show_notices([notice]))
        elif notice.kind == "question":
            asked = round.questions[notice.about].asked
            wanted = "approval" if asked.approval else "answer"
            parts.append(f"Task {asked.task} ({asked.sender}) waits for your {wanted}: {asked.text}")
        elif notice.kind == "failure":
            waiting = _list_names(round.downstream(notice.about), 100)
            parts.append(
                f"Task {notice.about} failed for good: {notice.text}\n"
                + (f"These wait for it: {waiting}. " if waiting else "")
                + "Plan it again, changed; or reply in words to let the other tasks go on. "
                + "If the goal cannot be met without it, call fail_round."
            )
        else:
            parts.append(results(work))
    if round.active and any(notice.sender == USER for notice in notices):
        parts.append(
            f"The tasks now:\n{_open_tasks(work)}\nPass on what matters with send_message, or change the plan."
        )
    return "\n\n".join(parts)


def show_results(work: Work) -> str:
    round = work.round
    tasks = sorted(round.tasks.values(), key=lambda task: task.status == "done")
    share = max(30, work.allowance(12_000) // max(1, len(tasks)))
    results = truncate_with_pointer(
        work, "\n".join(_show_outcome(task, min(share, 1000)) for task in tasks), max(600, work.allowance(12_000))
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
    return clip("\n".join([counts, *lines]), work.allowance(1500))


async def recap(work: Work) -> str:
    """Return what the leader must still know after its history is compacted."""
    return sections(("Members", _roster(work)), ("Tasks", _open_tasks(work)))
