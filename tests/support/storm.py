"""Rounds under a storm of faults, and the checks that must hold after each."""

import asyncio
import json
import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack

from jiuwen_team.testing import ScriptedModel, call, fail, say
from parts import Cli, Cluster, done, task, team_script

LINES = 3
LIMITS = "[limits]\nattempts = 50\nparallel = 3"


def misbehaving(rng, counts, acknowledged, pace):
    """Each task appends its lines one at a time. A request that holds a write's result acknowledges that write."""

    async def teammate(ask):
        written = sum(message.text.startswith("Appended") for message in ask.messages)
        acknowledged[ask.outputs[0]] = max(written, acknowledged[ask.outputs[0]])
        await asyncio.sleep(rng.uniform(0, pace()))
        reply = call("append_file", path=ask.outputs[0], content=f"{written}\n") if written < LINES else done(ask)
        if rng.random() > 0.1:
            return reply
        counts["bad replies"] += 1
        broken = [reply.but(breaks=how) for how in ("drop", "error", "unfinished")] + [reply.but(stop="cut")]
        return rng.choice([*broken, fail(429, retry_after=0.1), fail(500), say(""), call("nothing"), call("grep", "{")])

    return teammate


class Cast:
    """A leader and two workers, each started again when it has died."""

    def __init__(self, cli, bus, nodes):
        self.cli, self.bus, self.nodes = cli, bus, nodes
        self.workers = [self.worker(n) for n in range(2)]
        self.thaws, self.node_is_down = [], threading.Event()

    def worker(self, n):
        return self.cli.start(
            "worker", "--bus", self.bus, "--parallel", 3, folder=self.cli.folder / (f"w{n}" if self.nodes else "")
        )

    def lead(self, *command):
        self.leader = self.cli.start(*command, "--bus", self.bus, "--json")

    def later(self, seconds, action):
        self.thaws.append(threading.Timer(seconds, action))
        self.thaws[-1].start()

    def freeze(self, process, seconds):
        process.send_signal(signal.SIGSTOP)
        self.later(seconds, lambda: process.send_signal(signal.SIGCONT))

    def strike(self, rng):
        kinds = ["worker killed"] * 4 + ["worker frozen", "leader frozen"] * 2 + ["leader killed"] * 3
        # On the embedded log, a process that is frozen in mid-commit blocks all others until it thaws.
        kinds += ["leader frozen and replaced"] * bool(self.nodes)
        kinds += ["node killed", "node frozen"] * bool(self.nodes and not self.node_is_down.is_set())
        kind, n = rng.choice(kinds), rng.randrange(2)
        if kind == "worker killed":
            self.workers[n].kill()
            self.workers[n] = self.worker(n)
        elif kind == "worker frozen":
            self.freeze(self.workers[n], rng.choice([0.5, 1, 2, 3, 20]))
        elif kind == "leader killed":
            self.leader.kill()
            self.leader.wait()
            self.lead("resume")
        elif kind.startswith("leader frozen"):
            self.freeze(self.leader, rng.uniform(0.5, 4))
            if kind.endswith("replaced"):
                self.lead("resume", "--take-over")
        else:
            node = rng.choice(self.nodes)
            self.node_is_down.set()
            node.kill() if kind == "node killed" else self.freeze(node.process, 3)
            self.later(3, node.start if kind == "node killed" else lambda: None)
            self.later(15, self.node_is_down.clear)  # one node at a time
        return kind


def check(cli, tasks, acknowledged, counts):
    result = cli.json("status")
    events = [json.loads(line) for line in cli("log", "--json").out.splitlines()]
    events = events[max(n for n, event in enumerate(events) if event["kind"] == "started") :]
    assert (result["status"], result["round"]) == ("done", counts["rounds"] + 1), result
    assert Counter(event["task"] for event in events if event["kind"] == "completed") == Counter(t["id"] for t in tasks)
    assert sum(event["kind"] == "ended" for event in events) == 1
    finished = set()
    for event in events:
        if event["kind"] == "claimed":
            assert finished >= set(next(t for t in tasks if t["id"] == event["task"])["depends_on"])
        finished |= {event["task"]} if event["kind"] == "completed" else set()
    for spec in tasks:
        path = spec["outputs"][0]
        attempts = Counter(e["attempt"] for e in events if e["kind"] == "written" and e["path"].endswith(path))
        expected = "".join(f"{line}\n" for _, count in sorted(attempts.items()) for line in range(count))
        assert (cli.folder / ".agent_teams/default/team-workspace" / path).read_text() == expected, [
            event for event in events if event.get("task") == spec["id"]
        ]
        assert acknowledged[path] <= attempts[max(attempts)] == LINES
    counts.update({"rounds": 1, "tasks": len(tasks), "file versions": sum(e["kind"] == "written" for e in events)})


def storm(folder, bus, seed, faults):
    """Returns what happened, counted. Raises if any check fails."""
    rng, counts, acknowledged, struck = random.Random(seed), Counter(), Counter(), 0
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel())
        cluster = stack.enter_context(Cluster(folder / "cluster")) if bus == "cluster" else None
        cli = stack.enter_context(Cli(model, folder))
        cli.environment |= cluster.environment if cluster else {}
        (folder / "team.toml").write_text(LIMITS)
        cast = Cast(cli, cluster.url if cluster else bus, cluster.nodes if cluster else [])
        stack.callback(lambda: [thaw.cancel() for thaw in cast.thaws])
        while struck < faults:
            ids = [f"r{counts['rounds']}t{n}" for n in range(min(40, 6 * (faults - struck)))]
            tasks = [task(id, *rng.sample(ids[:n], min(n, rng.randint(0, 2)))) for n, id in enumerate(ids)]
            teammate = misbehaving(random.Random(rng.random()), counts, acknowledged, lambda: 1.0 * (struck < faults))  # noqa: B023
            model.script = team_script(tasks, teammate=teammate)
            cast.lead("run", goal := f"Round {counts['rounds']}")
            while cast.leader.poll() != 0:
                time.sleep(rng.uniform(0.5, 1.5))
                started = any(ids[0] in path for path in list(acknowledged))
                ending = sum(acknowledged[spec["outputs"][0]] == LINES for spec in tasks) > len(tasks) - 3
                if cast.leader.poll():
                    assert any(cause in cli.finish(cast.leader, None).err for cause in ("busy", "lead", "reach")), (
                        cast.leader.err
                    )
                    cast.lead("resume") if started else cast.lead("run", goal)
                elif struck < faults and started and not ending:
                    counts[cast.strike(rng)] += 1
                    struck += 1
            check(cli, tasks, acknowledged, counts)
    return counts
