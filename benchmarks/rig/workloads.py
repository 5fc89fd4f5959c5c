"""The work. A task tells the server how to answer through marks in its prompt, so the server needs no set-up.

Only the standard library is used, because the peers' environments import this too.
"""

import math
import random
from dataclasses import dataclass

# A name that peers take for OpenAI's and that has a listed price, so that we do the costing that users get.
MODEL = "gpt-4o-mini-2024-07-18.ft-scripted"
CONTENT = ("Finding: sales, makers, batteries and policy all moved this year. " * 32)[:2048]
FAULTS = ("429", "500", "cut_body", "cut_stream", "bad_json", "unknown_tool", "empty")
HANDOFFS = 20


def marks(**values: object) -> str:
    return "".join(f"{name.upper()}={value};" for name, value in values.items() if value)


def path_of(run: str, task: str) -> str:
    return f"artifacts/docs/{run}-{task}.md"


@dataclass(frozen=True)
class Task:
    """A call that writes a 2 KB file, `writes` times, and then a call that reports."""

    id: str
    depends_on: tuple[str, ...] = ()
    delay_ms: int = 0  # of each call
    fault: str = ""  # spoils the first reply
    writes: int = 1

    def prompt(self, run: str, inputs=()) -> str:
        head = marks(run=run, task=self.id, delay_ms=self.delay_ms, fault=self.fault, writes=self.writes)
        return "\nInput: ".join([f"{head} Write your notes to a file, then report.", *inputs])


def swarm_prompt(run: str, handoffs: int, thread: str = "swarm") -> str:
    return f"{marks(run=run, task=thread, handoffs=handoffs)} Settle this between you."


def wide(count: int, delay_ms: int = 0) -> list[Task]:
    return [Task(f"w{n}", delay_ms=delay_ms) for n in range(count)]


def chain(count: int) -> list[Task]:
    return [Task(f"c{n}", (f"c{n - 1}",) if n else ()) for n in range(count)]


def ragged() -> list[Task]:
    """Six layers of ten. A task needs two of the layer before, and the calls' times are log-normal."""
    chance, tasks, before = random.Random(7), [], []
    for layer in range(6):
        ids = [f"t{layer}_{n}" for n in range(10)]
        for id in ids:
            needs = tuple(chance.sample(before, 2)) if before else ()
            tasks.append(Task(id, needs, min(2000, round(chance.lognormvariate(math.log(100), 1.0)))))
        before = ids
    return tasks


def faulty(fault: str) -> list[Task]:
    parts = [Task(f"r{n}", delay_ms=50, fault=fault if n == 1 else "") for n in range(4)]
    return [*parts, Task("writer", tuple(part.id for part in parts), 50)]


def critical_path(tasks: list[Task]) -> float:
    """In seconds. The tasks are in topological order."""
    ends: dict[str, float] = {}
    for task in tasks:
        start = max((ends[id] for id in task.depends_on), default=0)
        ends[task.id] = start + (task.writes + 1) * task.delay_ms / 1000
    return max(ends.values())
