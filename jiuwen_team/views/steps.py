"""A task's recorded steps and messages, for people to read."""

from dataclasses import dataclass, field
from typing import Literal

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.state import Round, TaskState
from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import LEADER
from jiuwen_leader.leader.agent import leader_topic
from jiuwen_team.views.result import TaskResult, task_result
from jiuwen_teammate.agent.steps import CompactionStep, InputStep, ModelStep, StepRecord, ToolResultStep, read_steps
from jiuwen_teammate.models.messages import PicturePart, ToolCall
from jiuwen_teammate.task.attempt import task_topic
from jiuwen_teammate.text.names import match_name, no_such
from jiuwen_teammate.workspace.paths import display_path


@dataclass
class StepView:
    kind: Literal["told", "compacted", "replied", "returned"]
    at: float | None
    text: str
    calls: list[ToolCall] = field(default_factory=list)
    pictures: list[PicturePart] = field(default_factory=list)
    error: bool = False
    model: str = ""


@dataclass
class Attempt:
    """The steps of one attempt at a task, or of its review. The leader's have the number 0."""

    number: int
    review: bool
    heading: str
    steps: list[StepView]


@dataclass
class TaskDetails:
    task: TaskResult | None  # none for the leader
    description: str
    summary: str
    note: str  # why it failed, or is being done again
    outputs: list[str]  # as planned
    written: list[str]
    messages: list[dict[str, str]]  # each a sender and a text
    attempts: list[Attempt]


def heading_of(number: int, review: bool) -> Phrase:
    if not number:
        return phrase("task.leader")
    return phrase("task.review_of" if review else "task.attempt", number=number)


async def recorded_steps(live: LiveBoard, name: str) -> dict[tuple[int, bool], list[StepRecord]]:
    """Return the steps of a task in the latest round, or of `leader`, by attempt and by whether it is a review."""
    round = live.board.round
    names = [*(round.tasks if round else ()), LEADER]
    if not (round and (found := match_name(name, names))):
        raise UsageError(no_such("task", name, names))
    if task := round.tasks.get(found):
        topics = {
            (number, review): task_topic(round.number, found, number, reviewing=review)
            for number in range(1, task.attempt + 1)
            for review in (False, True)
        }
    else:
        topics = {(0, False): leader_topic(round.number)}
    return {attempt: steps for attempt, topic in topics.items() if (steps := await read_steps(live.log, topic))}


async def attempts_of(live: LiveBoard, name: str) -> list[Attempt]:
    return [
        Attempt(*attempt, str(heading_of(*attempt)), [view for record in steps if (view := _step_view(record))])
        for attempt, steps in (await recorded_steps(live, name)).items()
    ]


async def steps_as_data(live: LiveBoard, name: str) -> list[dict[str, object]]:
    """Return each attempt's heading and all that its steps record. The text of a step's parts is given too."""
    return [
        {"part": str(heading_of(*attempt)), "steps": [_step_data(record) for record in steps]}
        for attempt, steps in (await recorded_steps(live, name)).items()
    ]


def _step_data(record: StepRecord) -> dict[str, object]:
    data = record.step.model_dump() | {"at": record.at}
    return data | {"text": record.step.text} if isinstance(record.step, InputStep | ToolResultStep) else data


async def task_details(live: LiveBoard, name: str) -> TaskDetails:
    attempts, round = await attempts_of(live, name), live.board.current
    if not (task := round.tasks.get(match_name(name, [*round.tasks, LEADER]) or "")):
        return TaskDetails(None, round.goal, "", "", [], [], _messages(round, None), attempts)
    result, written = task_result(task), [display_path(path) for path in task.written]
    spec, messages = task.spec, _messages(round, task)
    return TaskDetails(result, spec.description, task.summary, result.note, spec.outputs, written, messages, attempts)


def _messages(round: Round, task: TaskState | None) -> list[dict[str, str]]:
    """Return what a task, or else the leader, was sent, and then its questions with their answers."""
    said = [(notice.sender, notice.text) for notice in (task or round).inbox if notice.kind == "message"]
    for question in round.questions.values():
        asked, answer = question.asked, question.answer
        if asked.task == task.id if task else LEADER in (asked.sender, asked.to):
            said.append((asked.sender, asked.text))
            if answer:
                said.append((answer.sender, {True: "✓ ", False: "✗ ", None: ""}[answer.approved] + answer.text))
    return [{"sender": sender, "text": text} for sender, text in said]


def _step_view(record: StepRecord) -> StepView | None:
    match step := record.step:
        case ModelStep(reply=reply):
            return StepView(step.kind, record.at, reply.text, calls=reply.calls, model=reply.model)
        case InputStep() | ToolResultStep():
            pictures = [part for part in step.parts if isinstance(part, PicturePart)]
            return StepView(step.kind, record.at, step.text, pictures=pictures, error=step.error)
        case CompactionStep():
            return StepView(step.kind, record.at, step.text)
    return None
