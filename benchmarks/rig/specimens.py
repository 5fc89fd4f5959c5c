"""Teams of different sizes, each made once, through the public interface."""

import asyncio
import random
import time
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from rig import ours, workloads
from rig.stage import Call, Stage

NEEDLE = "Quillwort notes are kept in the blue binder."


class Played(NamedTuple):
    run: str
    folder: Path
    start: float
    seconds: float
    calls: list[Call]

    @property
    def first_request(self) -> float:
        """Seconds from the start."""
        return self.calls[0].start - self.start

    @property
    def last_reply(self) -> float:
        return self.calls[-1].end - self.start


def play(stage: Stage, tasks: list[workloads.Task], folder: Path | None = None, **options) -> Played:
    """One round, with all of making the Team and `run` inside the clock. With no folder, the team is new."""
    run = stage.new_run()
    order, folder = ours.order(run, tasks), folder or stage.folder / run
    start = time.time()
    result = ours.team_in(folder, **options).run_sync(**order)
    seconds = time.time() - start
    ours.require_done(result)
    return Played(run, folder, start, seconds, stage.calls(run))


def memory_text(entries: int) -> str:
    """The needle is old, so only a search brings it up."""
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 9))) for _ in range(5000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    texts = [" ".join(chance.choices(words, cum_weights=weights, k=25)) for _ in range(entries)]
    texts[entries // 10] = NEEDLE
    return "\n".join(f"### [lesson] Lesson {n}\n{text}\n\n_(round 1)_\n" for n, text in enumerate(texts))


@dataclass
class Specimens:
    stage: Stage
    shrink: int = 1
    _latest_wide: dict[int, Played] = field(default_factory=dict)

    def size(self, full: int) -> int:
        return max(2, full // self.shrink)

    def play_wide(self, tasks: int) -> Played:
        limits = {"tasks": tasks, "tokens": 10**9, "cost_usd": 10**6}
        self._latest_wide[tasks] = played = play(self.stage, workloads.wide(tasks), parallel=16, limits=limits)
        return played

    def new_team(self) -> Path:
        """It has had one round, so that its folder and log exist."""
        return play(self.stage, workloads.wide(1)).folder

    @cached_property
    def old_team(self) -> Path:
        """1,000 rounds, each with one task and a file of its own."""
        folder = self.new_team()
        for _ in range(self.size(1000) - 1):
            play(self.stage, workloads.wide(1), folder)
        return folder

    @cached_property
    def large_team(self) -> Path:
        """A round of 10,000 tasks and files, and 10,000 entries in its memory."""
        tasks = self.size(10_000)
        folder = (self._latest_wide.get(tasks) or self.play_wide(tasks)).folder
        (ours.team_in(folder).folder / "team-memory/TEAM_MEMORY.md").write_text(memory_text(tasks))
        return folder


def seconds_to_open(folder: Path) -> float:
    start = time.perf_counter()
    asyncio.run(ours.team_in(folder).status())
    return time.perf_counter() - start
