"""An agent's recorded steps, for people to read."""

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import LEADER
from jiuwen_leader.leader.agent import leader_topic
from jiuwen_teammate.agent.steps import CompactionStep, InputStep, ModelStep, Step, ToolResultStep, read_steps
from jiuwen_teammate.task.attempt import task_topic
from jiuwen_teammate.text.names import match_name, no_such


async def steps_of(bus: LiveBoard, name: str) -> list[tuple[str, list[Step]]]:
    """The leader's steps in the latest round, or a task's: each attempt and each review under its heading."""
    round = bus.board.round
    names = [*(round.tasks if round else ()), LEADER]
    if not (round and (found := match_name(name, names))):
        raise UsageError(no_such("task", name, names))
    topics = (
        [(LEADER, leader_topic(round.number))]
        if found not in round.tasks
        else [
            (
                f"{'review of ' * reviewing}attempt {attempt}",
                task_topic(round.number, found, attempt, reviewing=reviewing),
            )
            for attempt in range(1, round.tasks[found].attempt + 1)
            for reviewing in (False, True)
        ]
    )
    parts = [(heading, [link.step for link in await read_steps(bus.log, topic)]) for heading, topic in topics]
    return [(heading, steps) for heading, steps in parts if steps]


def step_lines(steps: list[Step]) -> list[str]:
    lines = []
    for step in steps:
        match step:
            case InputStep() | CompactionStep():
                lines.append(f"-- {step.kind}\n{step.text}")
            case ModelStep(reply=reply):
                said = [reply.text] * bool(reply.text) + [f"{call.name}({call.arguments})" for call in reply.calls]
                lines.append("\n".join([f"-- {reply.model}", *said]))
            case ToolResultStep():
                lines.append(f"-- {'error' if step.error else 'result'}\n{step.text}")
    return lines
