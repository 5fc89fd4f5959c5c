"""Where a benchmark runs: a scratch folder, an environment without the shell's keys, and the servers."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

PATIENCE = 120  # seconds
_KEPT = ("PATH", "LANG", "LC_ALL", "TMPDIR")


class Call(NamedTuple):
    """A model call, as the server saw it."""

    task: str
    kind: str
    size: int
    delivered: bool  # the client was still there for the reply
    start: float
    end: float


@contextmanager
def running(*command: object, **options) -> Iterator[subprocess.Popen]:
    """A process that gets SIGKILL when the block ends."""
    with subprocess.Popen(list(map(str, command)), **{"stdin": subprocess.DEVNULL, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


class Stage(ExitStack):
    """Entering replaces this process's environment for good, so every process that it starts is clean too."""

    def __enter__(self) -> "Stage":
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self._runs = count()
        kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
        os.environ.clear()
        os.environ.update(kept, HOME=str(self.folder), PYTHONPATH=str(Path(__file__).resolve().parents[1]))
        self.enter_context(chdir(self.folder))
        server = self.enter_context(running(sys.executable, "-m", "rig.server", stdout=subprocess.PIPE, text=True))
        if not (url := server.stdout.readline().strip()):
            raise SystemExit("The scripted server did not start.")
        self._url = url
        os.environ.update(OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="scripted")
        return self

    def new_run(self) -> str:
        """A name under which the server counts calls, and an empty folder of that name."""
        (self.folder / (run := f"r{next(self._runs)}")).mkdir()
        return run

    def calls(self, run: str, least: int = 0) -> list[Call]:
        """Those that have been answered, in the order of their arrival. Waits until there are `least`."""
        calls = (Call(**call) for call in json.loads(self._get(f"calls/{run}/{least}")))
        return sorted(calls, key=lambda call: call.start)

    def latest(self, kind: str) -> bytes:
        """The body of the latest request of a kind."""
        return self._get(f"latest/{kind}")

    def _get(self, path: str) -> bytes:
        with urlopen(f"{self._url}/{path}", timeout=PATIENCE) as response:
            return response.read()

    @cached_property
    def nats(self) -> str:
        """The address of a nats-server with its default settings, started on first use."""
        if not (program := shutil.which("nats-server", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
            raise SystemExit("nats-server is not on the PATH. Install it, or leave NATS out with --only.")
        (folder := self.folder / "nats").mkdir()
        options = ["-a", "127.0.0.1", "-p", "-1", "-js", "-sd", folder, "--ports_file_dir", folder]
        server = self.enter_context(running(program, *options, "-l", folder / "log"))
        while server.poll() is None:
            if text := "".join(path.read_text() for path in folder.glob("*.ports")):
                return json.loads(text)["nats"][0]
            time.sleep(0.01)
        raise SystemExit(f"nats-server did not start:\n{(folder / 'log').read_text()}")
