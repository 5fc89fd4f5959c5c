"""A contestant's side: take orders on standard input, build, run with the clock on, and report.

A contestant is a script with `build(order, closing)`, and perhaps `build_swarm`. Each returns the function to time.
What it puts on the exit stack `closing` is closed after the clock has stopped.
"""

import asyncio
import gc
import json
import os
import sys
import time
import traceback
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from rig.workloads import Task, swarm_prompt

SYSTEM = "You are a careful worker."


@dataclass
class Order:
    run: str
    folder: str
    tasks: list[Task] = field(default_factory=list)
    cap: int = 0  # tasks at once; 0: all
    handoffs: int = 0
    resume: bool = False
    stream: bool = False
    bus: str | None = None

    @property
    def slots(self) -> int:
        return self.cap or len(self.tasks)

    @property
    def message(self) -> str:
        return swarm_prompt(self.run, self.handoffs)


def write(path: str, content: str) -> str:
    Path(Path(path).name).write_text(content)
    return f"Wrote {path}."


async def write_file(path: str, content: str) -> str:
    """Write a file in the shared workspace."""
    return write(path, content)


async def dataflow(order: Order, run_task) -> None:
    """A scheduler for peers that have none: each task starts once its inputs are there."""
    slots, futures = asyncio.Semaphore(order.slots), {}

    async def one(task: Task) -> str:
        inputs = [await futures[id] for id in task.depends_on]
        async with slots:
            return await run_task(task, task.prompt(order.run, inputs))

    for task in order.tasks:
        futures[task.id] = asyncio.create_task(one(task))
    await asyncio.gather(*futures.values())


async def _timed(order: Order, build) -> dict:
    os.chdir(order.folder)
    try:
        async with AsyncExitStack() as closing:
            run = await build(order, closing)
            gc.collect()
            start = time.perf_counter()
            await run()
            return {"seconds": time.perf_counter() - start}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"[:300]}


def compete(build, build_swarm=None) -> None:
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # some peers print

    async def take_orders() -> None:
        while line := await asyncio.to_thread(sys.stdin.readline):
            order = Order(**json.loads(line))
            order.tasks = [Task(**task) for task in order.tasks]
            report = await _timed(order, build_swarm if order.handoffs else build)
            print(json.dumps(report), file=reports, flush=True)

    asyncio.run(take_orders())
