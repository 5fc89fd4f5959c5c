"""Measure how cost grows with tasks, steps, rounds, workers, threads and memory.

    python benchmarks/growth.py [--only tasks,steps] [--repeats 5] [--shrink 10]

Unless a row says otherwise, the model answers at once and a task is two calls and one 2 KB file. Figures are medians
after a warm-up round. The round of 10,000 tasks, the round with one worker and the takeovers run once.
"""

import asyncio
import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import openai

from jiuwen_team import ModelSettings
from jiuwen_teammate import memory
from jiuwen_teammate.agent.recall import MEMORY_TOKENS
from rig import ours, planned, workloads
from rig.specimens import NEEDLE, Specimens, memory_text, play, seconds_to_open
from rig.stage import PATIENCE, Call, Stage, running
from rig.tables import at_least, at_most, judged, parser, positive, print_table

Rows = Iterator[list[str]]
COMMAND = (sys.executable, "-m", "jiuwen_team")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def tasks(teams: Specimens, repeats: int) -> Rows:
    few, many = teams.size(1000), teams.size(10_000)
    small = median(teams.play_wide(few).seconds for _ in range(repeats)) * 1000 / few
    large = teams.play_wide(many).seconds * 1000 / many
    yield judged(f"ms a task, in a round of {few:,}", small)
    yield judged(f"ms a task, in a round of {many:,}", large)
    yield judged("… the second ÷ the first", large / small, at_most(1.5))


def steps(teams: Specimens, repeats: int) -> Rows:
    """A step is timed from one request's arrival to the next one's. The window is so wide that nothing is compacted."""
    stage, count = teams.stage, max(30, teams.size(200))
    model = ModelSettings(id=ours.MODEL, context_tokens=1_000_000)
    samples = []
    for _ in range(repeats):
        task = workloads.Task("long", writes=count)
        played = play(stage, [task], model=model, limits={"tokens": 10**9, "cost_usd": 10**6})
        calls = [call for call in played.calls if call.task == task.id]
        body = stage.latest("write")
        asyncio.run(just_send(json.loads(body), 11))
        resent = stage.calls(played.run)[-11:]
        samples.append((pace(calls[1:12]), pace(calls[-11:]), pace(resent)))
    early, late, sending = map(median, zip(*samples, strict=True))
    yield judged("ms a step, the first ten", early)
    yield judged(f"ms a step, the last ten of {count} ({len(body) // 1000} KB a request)", late)
    yield judged("ms to just send that request with the SDK and read the reply", sending)
    yield judged("… late ÷ early", late / early)
    yield judged("… late ÷ just sending", late / sending, at_most(1.5))


def pace(calls: list[Call]) -> float:
    return median(later.start - call.start for call, later in pairwise(calls)) * 1000


async def just_send(body: dict, times: int) -> None:
    async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:
        for _ in range(times):
            options = {"cast_to": object, "stream": True, "stream_cls": openai.AsyncStream[object]}
            async for _ in await client.post("/chat/completions", body=body, **options):
                pass


def rounds(teams: Specimens, repeats: int) -> Rows:
    measures = {
        "open (`status()`)": seconds_to_open,
        "start a round (to the first request)": lambda team: play(teams.stage, workloads.wide(1), team).first_request,
    }
    for name, measure in measures.items():
        pairs = [(measure(teams.new_team()), measure(teams.old_team)) for _ in range(3 * repeats)]
        new, old = (median(times) * 1000 for times in zip(*pairs, strict=True))
        yield judged(f"ms to {name}, after 1 round", new)
        yield judged(f"… after {teams.size(1000):,} rounds", old)
        yield judged("… the second ÷ the first", old / new, at_most(1.2))


def workers(teams: Specimens, repeats: int) -> Rows:
    dag = workloads.wide(8 * teams.size(8), delay_ms=200)
    one, eight = with_workers(teams.stage, 1, dag, 1), with_workers(teams.stage, 8, dag, repeats)
    yield judged(f"s for {len(dag)} tasks at 200 ms a call, 1 worker process with one slot, on NATS", one)
    yield judged("… 8 workers", eight)
    yield judged("… the first ÷ the second", one / eight, at_least(7))


def with_workers(stage: Stage, count: int, dag: list[workloads.Task], repeats: int) -> float:
    """Seconds from the start of the round to its last model reply."""
    folder = stage.folder / (name := stage.new_run())
    options = {"name": name, "bus": stage.nats, "parallel": 0, "limits": {"minutes": PATIENCE / 60}}
    with ExitStack() as stack:
        for _ in range(count):
            worker = ("worker", "--team", name, "--bus", stage.nats, "--model", ours.MODEL, "--parallel", 1)
            stack.enter_context(running(*COMMAND, *worker, **QUIET))
        deadline = time.monotonic() + PATIENCE
        while not all_at_once(play(stage, workloads.wide(count, delay_ms=500), folder, **options).calls):
            if time.monotonic() > deadline:
                raise RuntimeError(f"The {count} workers never worked at once.")
        return median(play(stage, dag, folder, **options).last_reply for _ in range(repeats))


def all_at_once(calls: list[Call]) -> bool:
    """Then every worker has joined, and has done its imports."""
    writes = [call for call in calls if call.kind == "write"]
    return max(call.start for call in writes) < min(call.end for call in writes)


def resume(teams: Specimens, repeats: int) -> Rows:
    for name, bus in (("embedded", "embedded"), ("NATS", teams.stage.nats)):
        seconds = median(seconds_to_resume(teams.stage, bus) for _ in range(repeats))
        yield judged(f"s from starting `resume` to its first request after kill -9, {name}", seconds, at_most(3))


def seconds_to_resume(stage: Stage, bus: str) -> float:
    folder = stage.folder / (run := stage.new_run())
    options = ("--bus", bus, "--model", ours.MODEL, "--no-web")
    with running(*COMMAND, "run", planned.goal(run, "forty"), *options, cwd=folder, **QUIET):
        stage.calls(run, least=40)
    start = time.time()
    subprocess.run([*COMMAND, "resume", *options], cwd=folder, check=True, timeout=PATIENCE, **QUIET)
    return next(call.start for call in stage.calls(run) if call.start > start and call.delivered) - start


def takeover(teams: Specimens, repeats: int) -> Rows:
    for bus_name, bus in (("embedded", "embedded"), ("NATS", teams.stage.nats)):
        for name, number, most in (("is killed", signal.SIGKILL, 5), ("freezes", signal.SIGSTOP, 30)):
            seconds = asyncio.run(seconds_to_take_over(teams.stage, bus, number))
            yield judged(
                f"s until a task is claimed again, after its worker {name}, {bus_name}", seconds, at_most(most)
            )


async def seconds_to_take_over(stage: Stage, bus: str, number: int) -> float:
    folder = stage.folder / (run := stage.new_run())
    worker = partial(running, *COMMAND, "worker", "--team", run, "--bus", bus, cwd=folder, **QUIET)
    order = ours.order(run, workloads.wide(1, delay_ms=60_000))
    async with ours.team_in(folder, name=run, bus=bus, parallel=0).start(**order) as job:
        claims = (event async for event in job.events() if event.kind == "claimed")
        with worker() as first:
            await anext(claims)
            with worker():
                await asyncio.sleep(3)  # for its imports
                first.send_signal(number)
                start = time.time()
                seconds = (await anext(claims)).at - start
                await job.stop()
    return seconds


def threads(teams: Specimens, repeats: int) -> Rows:
    few, many = teams.size(100), teams.size(1000)
    small, large = (median(asyncio.run(converse(teams.stage, n)) for _ in range(repeats)) for n in (few, many))
    yield judged(f"ms a swarm thread (a handoff and a reply), {few:,} at once", small * 1000 / few)
    yield judged(f"… {many:,} at once", large * 1000 / many)
    yield judged("… the second ÷ the first", large / many / (small / few), at_most(1.5))


async def converse(stage: Stage, count: int) -> float:
    async with ours.swarm_in(stage.folder / (run := stage.new_run())) as swarm:
        await swarm.reply(workloads.swarm_prompt(run, 1))
        start = time.perf_counter()
        messages = {f"u{n}": workloads.swarm_prompt(run, 1, f"u{n}") for n in range(count)}
        replies = await asyncio.gather(*(swarm.reply(message, thread) for thread, message in messages.items()))
        seconds = time.perf_counter() - start
    if [(reply.text, len(reply.handoffs)) for reply in replies] != [(f"Finished {name}.", 1) for name in messages]:
        raise RuntimeError("A thread did not get its own reply.")
    return seconds


def recall(teams: Specimens, repeats: int) -> Rows:
    text, samples = memory_text(entries := teams.size(10_000)), []
    for n in range(repeats):
        start = time.perf_counter()
        parsed = memory.parse(f"{text}\n### [lesson] New\nEntry {n} makes this a text that no cache has seen.")
        middle = time.perf_counter()
        if NEEDLE not in memory.recall(parsed, "Where are the quillwort notes kept?", MEMORY_TOKENS):
            raise RuntimeError("The entry that answers the question was not recalled.")
        samples.append(((middle - start) * 1000, (time.perf_counter() - middle) * 1000))
    parsing, recalling = map(median, zip(*samples, strict=True))
    yield judged(f"ms to parse a memory of {entries:,} entries", parsing)
    yield judged("ms to recall from it", recalling, at_most(50))
    yield judged("… the first time in this process", samples[0][1], at_most(50))


def commands(teams: Specimens, repeats: int) -> Rows:
    folders = {
        "5 tasks": play(teams.stage, workloads.wide(5)).folder,
        f"{teams.size(1000):,} rounds": teams.old_team,
        f"{teams.size(10_000):,} tasks, files and memories": teams.large_team,
    }
    for command in ("--help", "status", "memory", "files", "log", "teams"):
        target = at_most(0.4) if command in ("--help", "status", "memory") else None
        for name, folder in folders.items():
            yield judged(f"s for `{command}`, {name}", median(timed(command, folder) for _ in range(repeats)), target)


def timed(command: str, folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run([*COMMAND, command], cwd=folder, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def http(teams: Specimens, repeats: int) -> Rows:
    """No page is open, so each request opens the team anew."""
    for name, folder in (
        ("5 tasks", play(teams.stage, workloads.wide(5)).folder),
        ("the large team", teams.large_team),
    ):
        serve = (*COMMAND, "serve", "--port", 0, "--json", "--model", ours.MODEL, "--no-web")
        with running(*serve, cwd=folder, stdout=subprocess.PIPE) as server:
            site = json.loads(server.stdout.readline())
            for path in ("", "/tasks/w0", "/files", "/memory", "/members"):
                address = f"{site['address']}/api/teams/default{path}?token={site['token']}"
                yield judged(f"ms for GET …/TEAM{path}, {name}", median(fetched(address) for _ in range(repeats)))


def fetched(address: str) -> float:
    start = time.perf_counter()
    with urlopen(address, timeout=PATIENCE) as response:
        response.read()
    return (time.perf_counter() - start) * 1000


CASES = {
    case.__name__: case for case in (tasks, steps, rounds, workers, resume, takeover, threads, recall, commands, http)
}

if __name__ == "__main__":
    arguments = parser(__doc__, CASES)
    arguments.add_argument("--shrink", type=positive, default=1, metavar="N", help="divide the sizes, for a quick look")
    chosen = arguments.parse_args()
    with Stage() as stage:
        specimens = Specimens(stage, chosen.shrink)
        specimens.new_team()
        rows = (row for name in chosen.only for row in CASES[name](specimens, chosen.repeats))
        print_table(["", "figure", "target", "verdict"], rows)
