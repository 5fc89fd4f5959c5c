"""The real parts that tests are made of: servers, processes, and scripts for the model."""

import asyncio
import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

from jiuwen_team.testing import call


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


class Latch(threading.Event):
    """Holds a script back, on the model's thread, until the test lets it go."""

    async def opened(self):
        await until(self.is_set, 170)


async def hang():
    await asyncio.sleep(3600)


class Nats:
    def __init__(self, folder, config="", port=None, storage="10GB"):
        self.folder, self.port = folder, port or free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        folder.mkdir(exist_ok=True)
        (folder / "nats.conf").write_text(
            f'listen: 127.0.0.1:{self.port}\njetstream {{ store_dir: "{folder}", max_file_store: {storage} }}\n{config}'
        )

    def start(self):
        path = f"{os.environ['PATH']}:/usr/sbin"
        command = ["nats-server", "-c", self.folder / "nats.conf", "-l", self.folder / "nats.log"]
        self.process = subprocess.Popen(command, env={"PATH": path})
        wait_until(self._listens)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, "nats-server has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


class Cli:
    """The product's command, in a folder of the test's, against the scripted model."""

    def __init__(self, model, folder):
        self.folder, self.environment, self._processes = folder, dict(model.environment), []

    def start(self, *arguments, folder=None, env=None, model="openai:scripted", stdin=subprocess.DEVNULL):
        (folder := folder or self.folder).mkdir(exist_ok=True)
        named = ["--model", model] if model and "--model" not in arguments else []
        offline = [] if {"--web", "--help"} & set(arguments) else ["--no-web"]
        process = subprocess.Popen(
            [sys.executable, "-m", "jiuwen_team", *map(str, arguments), *named, *offline],
            cwd=folder,
            env={**os.environ, **self.environment, **(env or {})},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self._processes.append(process)
        return process

    def finish(self, process, status=0, typed=None):
        process.out, process.err = process.communicate(typed, timeout=150)
        assert "Traceback" not in process.err, process.err
        assert status in (None, process.returncode), f"exit {process.returncode}\n{process.out}\n{process.err}"
        return process

    def __call__(self, *arguments, status=0, typed=None, **options):
        stdin = subprocess.DEVNULL if typed is None else subprocess.PIPE
        return self.finish(self.start(*arguments, stdin=stdin, **options), status, typed)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).out)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            if process.poll() is None:
                process.kill()
            if not process.stderr.closed:
                print(process.args[3:], process.communicate()[1])  # pytest shows it if the test has failed


def task(id, *depends_on, **more):
    return {
        "id": id,
        "title": f"Part {id}",
        "description": f"Describe {id}.",
        "depends_on": list(depends_on),
        "outputs": [f"artifacts/docs/{id}.md"],
    } | more


def write(ask, text=None):
    return call("write_file", path=ask.outputs[0], content=text or f"Text of {ask.task}.")


def done(ask):
    return call("complete_task", summary=f"Summary of {ask.task}")


def finish(ask):
    return write(ask) + done(ask) if ask.outputs else done(ask)


def team_script(tasks, *, teammate=finish, members=(), leader=None, extractor=None, other=None, **plan):
    """A leader who plans `tasks` and then answers. A part that returns None leaves the reply to the usual one."""

    async def script(ask):
        own = {"leader": leader, "teammate": teammate, "extractor": extractor}.get(ask.role, other)
        reply = own(ask) if own else None
        reply = await reply if asyncio.iscoroutine(reply) else reply
        if reply is not None:
            return reply
        if ask.role == "leader" and ask.step == 0 and tasks and "All tasks have settled" not in ask.news:
            return call("plan", members=list(members), tasks=tasks, **plan)
        return finish(ask) if ask.role == "teammate" else "The answer." if ask.role == "leader" else "OK"

    return script


def steps(*replies):
    """Replies by step, each an answer or a function of the request. Past the last, the usual reply."""

    def script(ask):
        reply = replies[ask.step] if ask.step < len(replies) else None
        return reply(ask) if callable(reply) else reply

    return script


def most_at_once(events):
    """Return the most tasks that were claimed and not yet given up or finished, by the order of the log."""
    running, most = set(), 0
    for event in events:
        if event.kind == "claimed":
            running.add(event.task)
        elif event.kind in ("released", "completed", "failed"):
            running.discard(event.task)
        most = max(most, len(running))
    return most


def statuses(result):
    return {task.id: task.status for task in result.tasks}


def read(team, path):
    return (team.folder / "team-workspace" / path).read_text("utf-8")


class Cluster:
    """Three nodes, set up as docs/operating.md says: credentials and TLS, for clients and between the nodes."""

    def __init__(self, folder):
        folder.mkdir()
        self.certificate, key = folder / "cert.pem", folder / "key.pem"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "keyUsage=digitalSignature,keyCertSign"]
        subprocess.run(
            [*make.split(), *names, "-out", self.certificate, "-keyout", key], check=True, capture_output=True
        )
        tls = f'tls {{ cert_file: "{self.certificate}", key_file: "{key}", ca_file: "{self.certificate}" }}'
        ports = [free_port() for _ in range(3)]
        routes = ", ".join(f'"nats://route:between@127.0.0.1:{port}"' for port in ports)
        self.nodes = [
            Nats(
                folder / f"n{n}",
                f"server_name: n{n}\n{tls}\nauthorization {{ user: team, password: s3cret }}\n"
                f"cluster {{ name: jiuwen, listen: 127.0.0.1:{port}\n{tls}\n"
                f"authorization {{ user: route, password: between }}\nroutes: [{routes}] }}",
            )
            for n, port in enumerate(ports)
        ]
        self.url = ",".join(f"tls://127.0.0.1:{node.port}" for node in self.nodes)
        self.environment = {"NATS_CA": str(self.certificate), "NATS_USER": "team", "NATS_PASSWORD": "s3cret"}

    def __enter__(self):
        for node in self.nodes:
            node.start()
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()


def log_bytes(folder):
    """The bytes in the records of a team's log, as its folder has it."""
    with closing(sqlite3.connect(folder / "team.db")) as database:
        return database.execute("SELECT total(length(data)) FROM records").fetchone()[0]
