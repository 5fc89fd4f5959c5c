"""The server under load: many teams at once, the delay from an event to the page, and what it costs to idle.

    python benchmarks/load.py [TEAMS]

The model is scripted, and runs in this process. It needs the `dev` extra, and chromium on PATH.
"""

import asyncio
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx
import psutil
from playwright.sync_api import Page, sync_playwright

from jiuwen_team.testing import Answer, Ask, ScriptedModel, call, say

TEAMS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
LARGE = 500
REPLY_SECONDS = (2, 10)  # how long the scripted model takes for a teammate, while many teams run
IDLE_SECONDS = 15

# Notes when each task is first painted as done, and the gaps between frames.
OBSERVER = """() => {
  window.shown = {}; window.gaps = [];
  new MutationObserver((changes) => {
    const done = changes.map((change) => change.target).filter((node) => node.matches(".node[data-status=done]"));
    setTimeout(() => done.forEach((node) => (shown[node.dataset.key] ??= Date.now() / 1000)));
  }).observe(document.body, { subtree: true, attributeFilter: ["data-status"] });
  const frame = (before) => requestAnimationFrame((now) => { gaps.push(now - before); frame(now); });
  requestAnimationFrame(frame);
}"""

all_begun = threading.Event()


async def script(ask: Ask) -> Answer:
    large = "A large round" in ask.text
    if ask.role == "leader" and not ask.step:
        ids = [f"t{number}" for number in range(LARGE if large else 4)]
        tasks = [{"id": id, "title": id, "description": "Write.", "outputs": [f"{id}.md"]} for id in ids]
        return call("plan", tasks=tasks)
    if ask.role != "teammate":
        return say("Done.")
    while not (large or all_begun.is_set()):
        await asyncio.sleep(0.5)
    await asyncio.sleep(random.uniform(0.1, 0.5) if large else random.uniform(*REPLY_SECONDS))
    return call("write_file", path=ask.outputs[0], content="word " * 500) + call("complete_task", summary="Written.")


class Server(NamedTuple):
    process: psutil.Process
    link: str
    http: httpx.Client

    def begin(self, team: str, goal: str) -> None:
        self.say(team, f"/mode team {goal}")

    def say(self, team: str, text: str) -> float:
        """Returns the milliseconds until the reply."""
        start = time.perf_counter()
        assert len(self.http.post(f"/teams/{team}/messages", json={"text": text}).json()) > 1
        return (time.perf_counter() - start) * 1000

    def get(self, path: str) -> Any:
        return self.http.get(path).raise_for_status().json()

    def idle(self) -> str:
        time.sleep(2)
        return f"{self.process.cpu_percent(IDLE_SECONDS):.2f}% of a core"


@contextmanager
def serving(model: ScriptedModel) -> Iterator[Server]:
    command = [
        sys.executable,
        "-m",
        "jiuwen_team",
        "serve",
        "--port=0",
        "--json",
        "--model=openai:scripted",
        "--no-web",
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=os.environ | model.environment, stdout=subprocess.PIPE) as process,
    ):
        try:
            assert process.stdout
            told = json.loads(process.stdout.readline())
            headers = {"Authorization": f"Bearer {told['token']}"}
            with httpx.Client(base_url=f"{told['address']}/api", headers=headers, trust_env=False, timeout=120) as http:
                yield Server(psutil.Process(process.pid), told["link"], http)
        finally:
            process.terminate()


def spread(values: list[float]) -> str:
    cuts = statistics.quantiles(values, n=100, method="inclusive")
    return f"median {cuts[49]:.0f} ms, 95% {cuts[94]:.0f} ms, 99% {cuts[98]:.0f} ms, most {max(values):.0f} ms"


def many_teams(server: Server, model: ScriptedModel) -> None:
    memory: list[float] = []

    def ask_status_until(reached: Callable[[], bool]) -> str:
        delays = []
        while not reached() or len(delays) < 100:
            delays.append(server.say(f"team-{random.randrange(TEAMS)}", "/status"))
            memory.append(server.process.memory_info().rss / 1e6)
            time.sleep(0.02)
        return spread(delays)

    for number in range(TEAMS):
        server.begin(f"team-{number}", "Write four parts")
    ask_status_until(lambda: len(model.asked("teammate")) >= 4 * TEAMS or model.in_flight >= 3 * TEAMS)
    running = sum(team["state"] == "running" for team in server.get("/teams"))
    print(f"{running} teams running, {model.in_flight} model calls in flight")
    print(f"/status while they wait for the model: {ask_status_until(lambda: True)}")
    all_begun.set()
    print(f"/status while they all finish: {ask_status_until(lambda: len(model.asked('extractor')) >= TEAMS)}")
    print(f"{sum(team['state'] == 'done' for team in server.get('/teams'))} done; most memory {max(memory):.0f} MB")


def large_round(server: Server, page: Page) -> None:
    page.goto(f"{server.link}#/large")
    page.locator(".welcome h2").wait_for()
    page.evaluate(OBSERVER)
    server.begin("large", "A large round")
    while not page.evaluate("!!document.querySelector('.title [data-status=done]')"):
        time.sleep(1)
    shown, gaps = page.evaluate("[shown, gaps]")
    delays = [(shown[task["id"]] - task["ended"]) * 1000 for task in server.get("/teams/large")["tasks"]]
    print(f"From event to page, {LARGE} tasks: {spread(delays)}")
    print(f"Between frames meanwhile: {spread(gaps)}")


def main() -> None:
    print(f"{os.cpu_count()} cores, load average {psutil.getloadavg()[0]:.1f}")
    with ScriptedModel(script) as model:
        with serving(model) as server:
            many_teams(server, model)
            print(f"Idle after that: {server.idle()}")
        with serving(model) as server, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            large_round(server, browser.new_page(viewport={"width": 1440, "height": 900}))
            print(f"Idle with the page open: {server.idle()}")


if __name__ == "__main__":
    main()
