"""What is measured, and how."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from contestants import Failed, Process
from rig import workloads
from rig.workloads import FAULTS, HANDOFFS, Task

# Of the ragged DAG's 120. Multiples of 20 would flatter peers that store a layer at a time.
KILL_AFTER_CALLS = (50, 65, 75)


@dataclass(frozen=True)
class Race:
    title: str
    tasks: list[Task]
    figure: Callable[[float], float]  # from seconds
    near: float  # a peer that takes more than this many times the best peer's time is not repeated
    options: dict[str, int] = field(default_factory=dict)

    def time(self, process: Process) -> tuple[float, float]:
        """The seconds of the whole run, and from the tasks' first request to their last reply."""
        seconds = process.do(run := process.stage.new_run(), self.tasks, **self.options)
        calls = [call for call in process.stage.calls(run) if call.kind not in ("leader", "extractor")]
        if len(calls) != (wanted := 2 * len(self.tasks) or HANDOFFS + 1):
            raise Failed(f"it made {len(calls)} calls, not {wanted}")
        return seconds, max(call.end for call in calls) - calls[0].start


_WIDE, _CHAIN, _RAGGED = workloads.wide(500), workloads.chain(100), workloads.ragged()
RACES = {
    "wide": Race("tasks/s", _WIDE, lambda seconds: len(_WIDE) / seconds, 1.75, {"cap": 16}),
    "chain": Race("ms a hop", _CHAIN, lambda seconds: seconds * 1000 / len(_CHAIN), 1.75),
    "ragged": Race("ragged ÷ critical path", _RAGGED, lambda seconds: seconds / workloads.critical_path(_RAGGED), 1.1),
    "swarm": Race("ms a handoff", [], lambda seconds: seconds * 1000 / HANDOFFS, 10, {"handoffs": HANDOFFS}),
}


def warm_up(process: Process, swarm: bool = False) -> None:
    """Pays for the imports, also the lazy ones."""
    process.do(process.stage.new_run(), workloads.chain(2))
    if swarm:
        process.do(process.stage.new_run(), [], handoffs=2)


def paid_twice(start: Callable[[], Process], repeats: int) -> list[int]:
    """For each kill, the replies that were sent before it and asked for again. Calls in flight do not count."""

    def kill(after: int) -> tuple[str, float]:
        with start() as process:
            stage = process.stage
            warm_up(process)
            process.begin(run := stage.new_run(), _RAGGED)
            try:
                stage.calls(run, least=after)
            except TimeoutError:
                raise Failed(f"it never got to call {after}") from None
            time.sleep(0.05)
            return run, time.time()  # the signal goes now; the process's sockets stay open a little longer

    def resume(run: str, killed: float) -> int:
        with start() as process:
            process.do(run, _RAGGED, resume=True)
        calls = [call for call in process.stage.calls(run) if call.delivered]
        paid = {(call.task, call.kind) for call in calls if call.end < killed}
        return sum((call.task, call.kind) in paid for call in calls if call.start > killed)

    # All kills come before any restart, whose imports would slow down a process that is about to be killed.
    with ThreadPoolExecutor(len(KILL_AFTER_CALLS)) as pool:
        kills = list(pool.map(kill, (KILL_AFTER_CALLS[n % len(KILL_AFTER_CALLS)] for n in range(repeats))))
        return list(pool.map(resume, *zip(*kills, strict=True)))


def fatal_faults(process: Process) -> list[str]:
    """The bad replies after which the work was not done, with the contestant's default retries."""
    fatal = []
    for fault in FAULTS:
        try:
            process.do(process.stage.new_run(), workloads.faulty(fault), stream=fault == "cut_stream")
        except Failed:
            fatal.append(fault)
    return fatal
