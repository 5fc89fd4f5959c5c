"""Finding the request that a person's answer is meant for, so that it reaches none that they have not seen."""

import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from jiuwen_bus.board.state import Round
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import QuestionAsked
from jiuwen_bus.types import USER
from jiuwen_teammate.text.names import match_name

READING_SECONDS = 5
_REQUEST = re.compile(r"r-[0-9a-f]{4,}", re.I)


@dataclass(frozen=True)
class Decision:
    """A person's answer. It names its request, or the task that waits, or nothing."""

    approved: bool | None  # None: the answer to a question
    text: str = ""
    request: str | None = None  # a request's id, or its short name
    task: str | None = None
    arguments: dict[str, Any] | None = None  # in place of those of the call that waits
    seen: Collection[str] = ()  # the requests that the person is known to have fetched, by their short names
    at: float = field(default_factory=time.time)  # when it was given; it may wait for its turn


def split_name(round: Round, words: str) -> tuple[str | None, str | None, str]:
    """Split typed words into a request, a task and a remark. A name counts as one even if it no longer waits."""
    first, *rest = words.split(maxsplit=1) or [""]
    if _REQUEST.fullmatch(first):
        return first.lower(), None, "".join(rest)
    askers = {question.asked.task or question.asked.sender for question in round.questions.values()}
    if first and match_name(first, askers | round.tasks.keys()):
        return None, first, "".join(rest)
    return None, None, words


def is_named(asked: QuestionAsked, request: str) -> bool:
    return request in (asked.id, asked.request)


def with_request(round: Round, decision: Decision) -> Decision:
    """Return the decision with its request's id. Raise UsageError unless exactly one waiting request can be meant."""
    if decision.request is None and decision.task is None:
        request, task, text = split_name(round, decision.text)
        decision = replace(decision, request=request, task=task, text=text)
    waiting = round.unanswered(USER)
    if not waiting:
        raise UsageError("steering.nothing_waits")
    if decision.request is not None:
        found = [asked for asked in waiting if is_named(asked, decision.request)]
    elif decision.task is not None:
        found = [asked for asked in waiting if match_name(decision.task, [asked.task or asked.sender])]
        found = [asked for asked in found if decision.task == (asked.task or asked.sender)] or found
    else:
        found = waiting
    if len(found) != 1:
        listed = [f"{asked.task or asked.sender} ({asked.request})" for asked in waiting]
        if found:
            raise UsageError("steering.name_the_request", waiting=listed)
        raise UsageError("steering.no_longer_waits", waiting=listed)
    if decision.request is None:
        refuse_if_unseen(round, found[0], decision)
    return replace(decision, request=found[0].id)


def refuse_if_unseen(round: Round, asked: QuestionAsked, decision: Decision) -> None:
    """Refuse an answer that names no request if it may be meant for an earlier one: sent twice, or too late."""
    answers = [q.answer for q in round.questions.values() if q.answer and q.asked.to == USER]
    if not answers or asked.request in decision.seen:
        return
    last = max(answers, key=lambda answer: answer.at)
    is_new = decision.at - max(asked.at, last.at) < READING_SECONDS
    if last.sender != USER:
        raise UsageError("steering.expired", text=asked.text, request=asked.request)
    if is_new and (last.approved, last.text) == (decision.approved, decision.text):
        raise UsageError("steering.repeated", text=asked.text, request=asked.request)
