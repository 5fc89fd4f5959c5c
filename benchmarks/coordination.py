"""Measure what coordination costs when the leader plans: model calls, request bytes and time.

    python benchmarks/coordination.py [--only five,forty] [--repeats 5]

  five    4 research tasks and a writer, 5 members; a call takes 200 ms and a file holds 2 KB
  forty   the same with 39 research tasks and 8 members
  report  8 sections of 2 KB from a model that writes at a fixed speed; it runs once, as the script sets its time

The clock runs from `Team.start` on a new team to `job.answer()`, after a warm-up round. Calls and bytes also hold the
memory extraction that follows the answer.
"""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rig import ours, planned
from rig.stage import Call, Stage
from rig.tables import Target, at_least, at_most, judged, parser, positive, print_table
from rig.workloads import CONTENT

# openjiuwen 0.1.19 on the same work, on 2 shared cores: following its prompts, and the cheapest run that was found.
RECORDED = {
    "calls": ("41 to 43", "26"),
    "bytes": ("2,400 to 2,600", "1,580"),
    "leader": ("59", "59"),
    "teammate": ("52", "45"),
    "seconds": ("4.6 to 7.3", "3.8 to 4.6"),
    "forty": ("14,700", "8,000"),
}


class Round(NamedTuple):
    seconds: float
    closing: float  # seconds from the last model reply to the end of the job
    calls: list[Call]
    workspace: Path

    @property
    def kilobytes(self) -> float:
        return sum(call.size for call in self.calls) / 1000

    def first_kilobytes(self, role: str) -> float:
        return next(call.size for call in self.calls if call.kind == role) / 1000


async def play(stage: Stage, plan: str, speed: int = 0, **options) -> Round:
    team = ours.team_in(stage.folder / (run := stage.new_run()), **options)
    start = time.perf_counter()
    async with team.start(planned.goal(run, plan, speed)) as job:
        await job.answer()
        seconds = time.perf_counter() - start
    closed, calls = time.time(), stage.calls(run)
    ours.require_done(result := await job.result())
    return Round(seconds, closed - calls[-1].end, calls, result.workspace)


def row(name: str, value: float, target: Target | None = None, recorded: str = "") -> list[str]:
    return [*judged(name, value, target), *(RECORDED[recorded] if recorded else ("", ""))]


def five(stage: Stage, options) -> Iterator[list[str]]:
    rounds = [asyncio.run(play(stage, "five")) for _ in range(options.repeats)]
    yield row("5 tasks: model calls", median(len(r.calls) for r in rounds), at_most(14), "calls")
    yield row("5 tasks: request KB", median(r.kilobytes for r in rounds), at_most(158), "bytes")
    yield row("5 tasks: goal to answer, s", median(r.seconds for r in rounds), at_most(1.6), "seconds")
    yield row("5 tasks: last model reply to the end of the job, s", median(r.closing for r in rounds))
    (source := stage.folder / "source.md").write_text(f"# Research on electric vehicles\n\n{CONTENT}")
    equipped = asyncio.run(play(stage, "five", sources=[source], web=True))
    for role in ("leader", "teammate"):
        yield row(f"first request, {role}, KB", rounds[0].first_kilobytes(role), at_most(8), role)
        yield row("… with sources and the web tools", equipped.first_kilobytes(role), at_most(8))


def forty(stage: Stage, options) -> Iterator[list[str]]:
    rounds = [asyncio.run(play(stage, "forty")) for _ in range(options.repeats)]
    yield row("40 tasks: model calls", median(len(r.calls) for r in rounds))
    yield row("40 tasks: request KB", median(r.kilobytes for r in rounds), at_most(1000), "forty")
    yield row("40 tasks: goal to answer, s", median(r.seconds for r in rounds))


def report(stage: Stage, options) -> Iterator[list[str]]:
    async def both() -> list[Round]:  # at once, since they only wait for the model
        return await asyncio.gather(*(play(stage, plan, options.speed) for plan in ("sections", "writer")))

    sections, writer = rounds = asyncio.run(both())
    for round in rounds:
        text = (round.workspace / planned.REPORT).read_text()
        if not all(planned.section(f"s{n}").strip() in text for n in range(planned.SECTIONS)):
            raise RuntimeError("A report lacks a section.")
    yield row(f"report at {options.speed} tokens/s: sections side by side, s", sections.seconds)
    yield row("report: one writer, s", writer.seconds)
    yield row("report: one writer ÷ side by side", writer.seconds / sections.seconds, at_least(2))


CASES = {"five": five, "forty": forty, "report": report}

if __name__ == "__main__":
    arguments = parser(__doc__, CASES)
    arguments.add_argument("--speed", type=positive, default=50, help="tokens a second, in `report` (default 50)")
    chosen = arguments.parse_args()
    with Stage() as stage:
        asyncio.run(play(stage, "five"))
        head = ["", "Jiuwen Team", "target", "verdict", "openjiuwen¹, following its prompts", "openjiuwen¹, cheapest"]
        print_table(head, (cells for name in chosen.only for cells in CASES[name](stage, chosen)))
    print("\n¹ Version 0.1.19: recorded, not rerun. Its times are from another run, and compare only roughly.")
