"""How the log grows, and what pruning frees: python benchmarks/storage.py

The files hold random data, so that compression cannot help. Sizes are those of team.db on disk.
"""

import asyncio
import random
import time
from collections.abc import Iterator

from jiuwen_team import Task, Team
from jiuwen_team.client import TeamClient
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.testing import Answer, ScriptedModel, call
from rig.stage import Stage
from rig.tables import number, print_table

MB = 1_000_000
TASKS = [Task(id="a", title="A", description="Do a.")]
LIMITS = {"steps": 100_000, "tokens": 10**12}
APPENDS_IN_A_REPLY = 50


def team_for(stage: Stage, model: ScriptedModel, bus: str) -> Team:
    team = Team(stage.new_run(), model=model.settings(context_tokens=10**7), bus=bus, web=False, limits=LIMITS)
    (team.folder / "team-workspace").mkdir(parents=True)
    return team


async def appends(team: Team, model: ScriptedModel, count: int, size: int) -> None:
    def script(ask):
        numbers = range(ask.step * APPENDS_IN_A_REPLY, min(count, (ask.step + 1) * APPENDS_IN_A_REPLY))
        calls = [call("append_file", path="file", content=f"{n:07}\n") for n in numbers]
        return sum(calls, Answer()) if calls and ask.role == "teammate" else "Done."

    model.script = script
    (team.folder / "team-workspace/file").write_text(random.Random(1).randbytes(size // 2).hex())
    await team.run("Go", tasks=TASKS)
    assert (team.folder / "team-workspace/file").stat().st_size == size + 8 * count


async def download(team: Team, model: ScriptedModel, megabytes: int) -> None:
    """A megabyte arrives every quarter of a second, while a round is running."""
    arrived = False

    async def script(ask):
        while not arrived:
            await asyncio.sleep(0.1)
        return "Done."

    model.script = script
    async with team.start("Go", tasks=TASKS):
        await asyncio.sleep(2)
        with (team.folder / "team-workspace/file").open("wb", buffering=0) as file:
            for n in range(megabytes):
                file.write(random.Random(n).randbytes(MB))
                await asyncio.sleep(0.25)
        arrived = True


async def figures(team: Team, work) -> list[str]:
    began = time.perf_counter()
    await work
    worked, size = time.perf_counter() - began, (team.folder / "team.db").stat().st_size
    client = TeamClient(team.name, TeamOptions())
    versions, began = len(await client.files.history("file")), time.perf_counter()
    await client.files.read("file", max(1, versions - 1))
    read, began = time.perf_counter() - began, time.perf_counter()
    (team.folder / "team-workspace/file").unlink()
    await client.maintenance.prune(1, lambda plan: True)
    pruned, left = time.perf_counter() - began, (team.folder / "team.db").stat().st_size
    return [number(value) for value in (size / MB, versions, worked, read, pruned, left / MB)]


def rows(stage: Stage, model: ScriptedModel) -> Iterator[list[str]]:
    cases = {
        "1,000 appends of 8 bytes to a file of 1 MB": lambda team: appends(team, model, 1000, MB),
        "100 appends to a file of 10 MB": lambda team: appends(team, model, 100, 10 * MB),
        "a download of 60 MB": lambda team: download(team, model, 60),
    }
    for name, work in cases.items():
        for bus in ("embedded", stage.nats):
            team = team_for(stage, model, bus)
            yield [name, bus.partition(":")[0], *asyncio.run(figures(team, work(team)))]


with Stage() as stage, ScriptedModel(window=10**7) as model:
    head = ["", "bus", "MB", "versions", "s", "s to read an old version", "s to delete and prune it", "MB after that"]
    print_table(head, rows(stage, model))
