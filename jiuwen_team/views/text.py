"""Events and results in words, for every interface."""

import re
from collections import Counter

from jiuwen_bus import events as ev
from jiuwen_bus.board.board import Board
from jiuwen_bus.types import USER, Usage
from jiuwen_team.views.result import Result
from jiuwen_teammate.workspace.paths import display_path

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without the characters by which a text could steer a terminal."""
    return _CONTROL.sub("", text)


def brief(text: str, width: int = 110) -> str:
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)} min {int(seconds % 60)} s"


def spending(usage: Usage) -> str:
    shares = {"cached": usage.cached_tokens, "estimated": usage.estimated_tokens}
    details = ", ".join(f"{count:,} {kind}" for kind, count in shares.items() if count)
    cost = (
        ""
        if usage.cost_usd is None
        else f", ${usage.cost_usd:,.{2 if usage.cost_usd >= 0.1 or not usage.cost_usd else 4}f}"
    )
    return f"{counted(usage.calls, 'call')}, {usage.tokens:,} tokens{details and f' ({details})'}{cost}"


def how_to_decide(request: str) -> str:
    return f"Answer with `approve {request}` or `deny {request}`."


def progress_line(event: ev.Event) -> str | None:
    """For the events that somebody who waits for the round wants to hear of."""
    match event:
        case ev.RoundStarted():
            return f"Round {event.round}: {brief(event.goal)}"
        case ev.PlanUpdated():
            members = f"; recruited {', '.join(member.name for member in event.members)}" if event.members else ""
            cancelled = f"; cancelled {', '.join(event.cancel)}" if event.cancel else ""
            return brief(f"Planned {counted(len(event.tasks), 'task')}{members}{cancelled}", 300)
        case ev.TaskClaimed():
            return f"{event.task}: {event.member} starts"
        case ev.TaskReleased():
            return f"{event.task}: released, since {brief(event.reason)}"
        case ev.TaskCompleted():
            return f"{event.task}: finished. {brief(event.summary)}"
        case ev.TaskFailed():
            return f"{event.task}: {'failed' if event.final else 'will be tried again'}: {brief(event.reason, 300)}"
        case ev.TaskReviewed():
            return f"{event.task}: {'accepted' if event.accepted else 'sent back'} in review. {brief(event.feedback)}"
        case ev.TaskReopened():
            return f"{event.task}: to be done again. {brief(event.feedback)}"
        case ev.MessageSent():
            return f"{event.sender} to {', '.join(event.to)}: {event.text if USER in event.to else brief(event.text)}"
        case ev.QuestionAsked() if event.to == USER:
            way = how_to_decide(event.request) if event.approval else f"Answer with `send {event.request} TEXT`."
            return f"{event.task or event.sender} asks you: {event.text}\n{way}"
        case ev.QuestionAsked():
            return f"{event.task}: {event.sender} asks the {event.to}: {brief(event.text)}"
        case ev.QuestionAnswered():
            verdict = {True: "approves", False: "denies", None: "answers"}[event.approved]
            return f"{event.sender} {verdict}. {brief(event.text)}"
    return None


def log_line(event: ev.Event) -> str:
    match event:
        case ev.LeadAcquired():
            return f"A process on {event.host} leads, with {event.setup.model}"
        case ev.LeadReleased():
            return f"The leader leaves. {event.reason}"
        case ev.FileWritten():
            return f"{event.author} {'wrote' if event.blob else 'deleted'} {display_path(event.path)} "
        case ev.UsageRecorded():
            return f"{event.member}{f' ({event.task})' if event.task else ''}: {spending(event.usage)}, {event.model}"
        case ev.RoundEnded():
            return f"The round is {event.status}: {brief(event.answer)}"
        case ev.SourcesIndexed():
            return f"Sources: {', '.join(event.paths)}"
        case ev.PageFetched():
            return f"Fetched {event.origin}"
        case ev.PassagesRetrieved():
            return f"{counted(len(event.passages), 'passage')} went into the ledger"
        case ev.TimeRecorded():
            return f"The round has run for {duration(event.worked)}"
        case ev.MemoryExtracted():
            return "The round is in the team's memory"
        case ev.SwarmTurnEnded(handoff=note) if note:
            given = note.model_dump(exclude={"target", "reason"}, exclude_defaults=True)
            return f"{event.sender} -> {note.target}: {note.reason}" + "".join(f"; {k}: {v}" for k, v in given.items())
        case ev.SwarmTurnEnded():
            return f"{event.sender} replies"
        case ev.ThreadEscalated():
            return f"A person is needed: {event.reason}" if event.reason else "A person has answered"
    return progress_line(event) or f"{event.kind}: {event.model_dump(exclude={'id', 'at', 'expects', 'kind'})}"


def summary_line(result: Result) -> str:
    counts = Counter(task.status for task in result.tasks)
    tasks = "".join(f"{count} {status}, " for status, count in counts.items())
    tasks = f"tasks: {tasks[:-2]}; " if tasks else ""
    unverified = f"; {counted(result.unverified, 'claim')} marked unverified" if result.unverified else ""
    details = f"{tasks}{spending(result.usage)}; {duration(result.seconds)}{unverified}"
    return f"Round {result.round} is {result.status} ({details})."


def task_lines(result: Result) -> list[str]:
    return [
        f"{task.status:9} {task.id} ({task.member or 'anyone'}): {brief(task.title, 60)}"
        + (f". {brief(task.note)}" if task.note and task.status == "failed" else "")
        for task in result.tasks
    ]


def cost_lines(result: Result) -> list[str]:
    return [f"{member}: {spending(usage)}" for member, usage in result.usage_by_member.items()]


def waiting_lines(board: Board) -> list[str]:
    return [progress_line(asked) or "" for asked in board.requests]
