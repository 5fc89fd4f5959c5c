"""Events and results in words, for every front end."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import east_asian_width

from jiuwen_bus import events as ev
from jiuwen_bus.phrases import Phrase, Voice, as_phrase, phrase
from jiuwen_bus.types import LEADER, USER, Usage
from jiuwen_team.views.result import Result, TaskResult
from jiuwen_teammate.workspace.paths import display_path

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Remove the characters by which a text could steer a terminal."""
    return _CONTROL.sub("", text)


def brief(text: str, width: int = 110) -> str:
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def duration(seconds: float) -> Phrase:
    if seconds < 60:
        return phrase("text.seconds", seconds=seconds)
    return phrase("text.minutes", minutes=int(seconds // 60), seconds=int(seconds % 60))


def status_word(status: str) -> Phrase:
    """Name the status of a task, a round or a team."""
    return phrase(f"status.{status.replace(' ', '_')}")


def who(name: str) -> Phrase | str:
    """Return a member's name as it is, and the names that are the product's own in the reader's language."""
    code = {LEADER: "task.leader", USER: "text.user", "extractor": "text.extractor"}.get(name)
    return phrase(code) if code else name


def labelled(label: Phrase | str, value: Phrase | str) -> Phrase:
    return phrase("text.labelled", label=label, value=value)


def spending(usage: Usage) -> Phrase:
    shares = []
    if usage.cached_tokens:
        shares.append(phrase("text.cached", count=usage.cached_tokens))
    if usage.estimated_tokens:
        shares.append(phrase("text.estimated", count=usage.estimated_tokens))
    parts: list[Phrase | str] = [
        phrase("text.calls", count=usage.calls),
        phrase("text.tokens_of_which" if shares else "text.tokens", count=usage.tokens, shares=shares),
    ]
    if (cost := usage.cost_usd) is not None:
        parts.append(f"${cost:,.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}")
    return phrase("text.spending", parts=parts)


def is_for_user(event: ev.Event) -> bool:
    """Return whether an event is a request or a message that is addressed to the user."""
    if isinstance(event, ev.QuestionAsked):
        return event.to == USER
    return isinstance(event, ev.MessageSent) and USER in event.to


def request_line(asked: ev.QuestionAsked) -> Phrase:
    """Word a request that waits for the user, and how to answer it."""
    way = how_to_decide(asked.request) if asked.approval else phrase("remedy.reply", request=asked.request)
    return phrase("event.asks_you", who=asked.task or who(asked.sender), text=asked.text, way=way)


def how_to_decide(request: str) -> Phrase:
    return phrase("remedy.decide", request=request)


def progress_line(event: ev.Event) -> Phrase | None:
    """Word an event, if somebody who waits for the round wants to hear of it."""
    match event:
        case ev.RoundStarted():
            return phrase("event.started", round=event.round, goal=brief(event.goal))
        case ev.PlanUpdated():
            return _plan_line(event)
        case ev.TaskClaimed():
            return phrase("event.claimed", task=event.task, member=event.member)
        case ev.TaskReleased():
            return phrase("event.released", task=event.task, cause=event.cause or brief(event.reason))
        case ev.TaskCompleted():
            return phrase("event.completed", task=event.task, summary=brief(event.summary))
        case ev.TaskFailed():
            code = "event.failed" if event.final else "event.retried"
            return phrase(code, task=event.task, cause=event.cause or brief(event.reason, 300))
        case ev.TaskReviewed():
            code = "event.accepted" if event.accepted else "event.sent_back"
            return phrase(code, task=event.task, feedback=brief(event.feedback))
        case ev.TaskReopened():
            return phrase("event.reopened", task=event.task, feedback=brief(event.feedback))
        case ev.MessageSent():
            text = event.text if USER in event.to else brief(event.text)
            return phrase("event.sent", sender=who(event.sender), to=[who(name) for name in event.to], text=text)
        case ev.QuestionAsked() if event.to == USER:
            return request_line(event)
        case ev.QuestionAsked():
            return phrase("event.asks_leader", task=event.task, sender=event.sender, text=brief(event.text))
        case ev.QuestionAnswered():
            code = {True: "event.approves", False: "event.denies", None: "event.answers"}[event.approved]
            return phrase(code, sender=who(event.sender), text=brief(event.text))
    return None


def _plan_line(plan: ev.PlanUpdated) -> Phrase:
    parts = [phrase("event.planned", count=len(plan.tasks))]
    if plan.members:
        parts.append(phrase("event.recruited", names=brief(", ".join(member.name for member in plan.members), 140)))
    if plan.cancel:
        parts.append(phrase("event.cancelled", names=brief(", ".join(plan.cancel), 140)))
    return phrase("text.clauses", parts=parts)


def log_line(event: ev.Event) -> Phrase:
    """Word any event."""
    match event:
        case ev.LeadAcquired():
            return phrase("event.lead_acquired", host=event.host, model=event.setup.model)
        case ev.LeadReleased():
            return phrase("event.lead_released", cause=event.cause or event.reason)
        case ev.FileWritten():
            code = "event.wrote" if event.blob else "event.deleted"
            return phrase(code, author=who(event.author), path=display_path(event.path), size=event.size)
        case ev.UsageRecorded():
            spender = f"{event.member} ({event.task})" if event.task else who(event.member)
            return phrase("event.spent", who=spender, spending=spending(event.usage), model=event.model)
        case ev.RoundEnded():
            return phrase("event.ended", status=status_word(event.status), answer=brief(event.answer))
        case ev.SourcesIndexed():
            return phrase("event.indexed", paths=event.paths)
        case ev.PageFetched():
            return phrase("event.fetched", url=event.origin)
        case ev.PassagesRetrieved():
            return phrase("event.retrieved", count=len(event.passages))
        case ev.TimeRecorded():
            return phrase("event.timed", time=duration(event.worked))
        case ev.HistoryPruned():
            return phrase("event.pruned")
        case ev.MemoryExtracted():
            return phrase("event.remembered")
        case ev.SwarmTurnEnded(handoff=note) if note:
            given = note.model_dump(exclude={"target", "reason"}, exclude_defaults=True)
            details = "".join(f"; {name}: {value}" for name, value in given.items())
            return as_phrase(f"{event.sender} -> {note.target}: {note.reason}{details}")
        case ev.SwarmTurnEnded():
            return phrase("event.replies", sender=event.sender)
        case ev.ThreadEscalated() if event.reason:
            return phrase("event.escalated", cause=event.cause or event.reason)
        case ev.ThreadEscalated():
            return phrase("event.person_answered")
    fields = event.model_dump(exclude={"id", "at", "expects", "actor", "kind"})
    return progress_line(event) or as_phrase(f"{event.kind}: {fields}")


def summary_line(result: Result, status: str | None = None) -> Phrase:
    """Sum a round up in one sentence. `status` stands in for the result's own."""
    parts = [spending(result.usage), duration(result.seconds)]
    if result.tasks:
        counts = Counter(task.status for task in result.tasks).items()
        listed = [phrase("text.count_of", count=count, status=status_word(each)) for each, count in counts]
        parts.insert(0, phrase("text.tasks", counts=listed))
    if result.unverified:
        parts.append(phrase("text.unverified", count=result.unverified))
    return phrase("text.summary", round=result.round, status=status_word(status or result.status), parts=parts)


def tasks_done(result: Result) -> Phrase:
    done = sum(task.status == "done" for task in result.tasks)
    return phrase("text.tasks_done", done=done, count=len(result.tasks))


def task_lines(voice: Voice, tasks: Sequence[TaskResult]) -> list[str]:
    lines = []
    for task in tasks:
        member = task.member or voice("text.anyone")
        code = "text.failed_task" if task.cause and task.status == "failed" else "text.task"
        cause = brief(voice.say(task.cause)) if task.cause else ""
        line = voice(code, task=task.id, member=member, title=brief(task.title, 60), cause=cause)
        lines.append(f"{padded(voice.say(status_word(task.status)), 9)} {line}")
    return lines


def cost_lines(voice: Voice, result: Result) -> list[str]:
    return [voice.say(labelled(who(member), spending(usage))) for member, usage in result.usage_by_member.items()]


def padded(text: str, width: int) -> str:
    """Fill a text up to a number of terminal columns, of which a Chinese character takes two."""
    return text + " " * (width - sum(2 if east_asian_width(character) in "WF" else 1 for character in text))
