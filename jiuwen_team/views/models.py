"""Boards as the API and the page show them."""

import time
from contextlib import aclosing
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.replay import accepted_events
from jiuwen_bus.board.state import Notice, Round, Status, TaskState
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Ending, QuestionAsked, RoundStarted
from jiuwen_bus.types import LEADER, USER, Handoff, Limits, Usage
from jiuwen_leader.progress import artifacts_of
from jiuwen_team.export import html_body
from jiuwen_team.views.steps import steps_of
from jiuwen_teammate.agent.steps import CompactionStep, InputStep, ModelStep, Step, ToolResultStep
from jiuwen_teammate.budget import limits_of
from jiuwen_teammate.models.messages import ToolCall
from jiuwen_teammate.task.prompt import retry_note
from jiuwen_teammate.workspace.paths import display_path

State = Ending | Literal["running", "waiting", "paused"]


@lru_cache(maxsize=512)
def rendered(markdown: str) -> str:
    """HTML in which all of the text stays text."""
    return html_body(markdown, {}, lambda source: None)


def state_of(round: Round, led: bool) -> State:
    if round.status != "unfinished":
        return round.status
    return "paused" if not led else "waiting" if round.unanswered(USER) else "running"


@dataclass
class TaskView:
    id: str
    title: str
    status: Status
    member: str | None
    attempts: int
    depends_on: list[str]
    calls: int
    tokens: int
    started: float | None
    ended: float | None


@dataclass
class RoundView:
    team: str
    round: int
    goal: str
    status: Ending | Literal["unfinished"]
    state: State
    reason: str  # why it is paused
    host: str | None  # where it is led
    answer: str
    answer_html: str
    artifacts: list[str]
    unverified: int
    waiting: list[QuestionAsked]  # for the user
    members: dict[str, str]  # their roles
    usage: Usage
    usage_by_member: dict[str, Usage]
    limits: Limits
    seconds: float
    position: int  # the event stream goes on from here
    tasks: list[TaskView]


def task_view(task: TaskState) -> TaskView:
    return TaskView(
        task.id,
        task.spec.title,
        task.status,
        task.member,
        task.attempt,
        task.spec.depends_on,
        task.usage.calls,
        task.usage.tokens,
        task.started,
        task.ended,
    )


def round_view(board: Board, team: str, led: bool) -> RoundView:
    round = board.current
    answer = "" if round.open else round.answer
    return RoundView(
        team=team,
        round=round.number,
        goal=round.goal,
        status=round.status,
        state=state_of(round, led),
        reason=str(board.paused_for) if round.open else "",
        host=board.lead.host if board.lead and led else None,
        answer=answer,
        answer_html=answer and rendered(answer),
        artifacts=artifacts_of(board) if round.open else round.artifacts,
        unverified=round.unverified,
        waiting=board.requests,
        members={name: member.role for name, member in board.members.items()},
        usage=round.usage,
        usage_by_member=dict(round.usage_by_member),
        limits=limits_of(board),
        seconds=round.seconds(time.time() if led else board.last_at),
        position=board.position,
        tasks=[task_view(task) for task in round.tasks.values()],
    )


async def at_round(bus: LiveBoard, number: int | None) -> LiveBoard:
    """The board as an earlier round left it, for reading. With no number, as it is."""
    if not bus.board.round:
        raise UsageError("The team has had no round yet.")
    if number in (None, latest := bus.board.round.number):
        return bus
    if not 1 <= (number or 0) < latest:
        raise UsageError(f"The team has rounds 1 to {latest}.")
    then = LiveBoard(bus.log, bus.topic)
    async with aclosing(accepted_events(bus.log)) as events:  # type: ignore[type-var]
        async for position, event in events:
            if isinstance(event, RoundStarted) and event.round - 1 == number:
                break
            then.board.apply(event, position)
    return then


@dataclass
class StepView:
    kind: Literal["told", "compacted", "replied", "returned"]
    text: str
    calls: list[ToolCall]
    error: bool = False


@dataclass
class Attempt:
    heading: str
    steps: list[StepView]


@dataclass
class TaskDetails:
    task: TaskView | None  # none for the leader
    description: str
    summary: str
    note: str  # why it failed, or is being done again
    outputs: list[str]  # as planned
    written: list[str]
    messages: list[dict[str, str]]  # each a sender and a text
    attempts: list[Attempt]


async def task_details(bus: LiveBoard, name: str) -> TaskDetails:
    attempts = [
        Attempt(heading, [view for step in steps if (view := _step_view(step))])
        for heading, steps in await steps_of(bus, name)
    ]
    round = bus.board.current
    task = round.tasks.get(name)
    said = [notice for notice in (task.inbox if task else round.inbox) if notice.kind == "message"]
    for question in round.questions.values():
        if question.asked.task == name or (not task and LEADER in (question.asked.sender, question.asked.to)):
            said.append(Notice("question", question.asked.sender, question.asked.text))
            if answer := question.answer:
                verdict = {True: "✓ ", False: "✗ ", None: ""}[answer.approved]
                said.append(Notice("message", answer.sender, verdict + answer.text))
    messages = [{"sender": notice.sender, "text": notice.text} for notice in said]
    if not task:
        return TaskDetails(None, round.goal, "", "", [], [], messages, attempts)
    note, written = "" if task.status == "done" else retry_note(task), [display_path(path) for path in task.written]
    return TaskDetails(
        task_view(task), task.spec.description, task.summary, note, task.spec.outputs, written, messages, attempts
    )


def _step_view(step: Step) -> StepView | None:
    match step:
        case ModelStep():
            return StepView(step.kind, step.reply.text, step.reply.calls)
        case InputStep() | ToolResultStep():
            return StepView(step.kind, step.text, [], step.error)
        case CompactionStep():
            return StepView(step.kind, step.text, [])
    return None


@dataclass
class Part:
    agent: str
    calls: list[str]
    handoff: Handoff | None
    reply: str | None


@dataclass
class Exchange:
    message: str
    parts: list[Part]


@dataclass
class Trail:
    """A swarm's thread: who handed each message to whom."""

    topic: str
    active: str | None
    flagged: str | None  # why it needs a person
    waiting: list[QuestionAsked]
    exchanges: list[Exchange]


def trail_of(bus: LiveBoard) -> Trail:
    board, thread, round = bus.board, bus.board.thread, bus.board.round
    messages = {past.number: past.goal for past in board.past} | ({round.number: round.goal} if round else {})
    exchanges = [
        Exchange(
            message,
            [Part(p.sender, [f.call for f in p.findings], p.handoff, p.reply) for p in thread.parts.get(number, ())],
        )
        for number, message in messages.items()
    ]
    return Trail(bus.topic, thread.active, str(thread.flagged or "") or None, board.requests, exchanges)
