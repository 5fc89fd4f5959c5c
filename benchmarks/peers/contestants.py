"""Who competes, the peers' environments, and a contestant's process as the runner sees it."""

import json
import os
import re
import select
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from contest import Order
from rig.stage import PATIENCE, Stage, running
from rig.workloads import CONTENT, Task, path_of

NO_TELEMETRY = {
    "AGENT_FRAMEWORK_FEATURE_MASK_DISABLED": "true",
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "ENABLE_INSTRUMENTATION": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
}
_PROVIDERS = re.compile(r"^(OPENAI|ANTHROPIC|AZURE_OPENAI)_|_API_KEY$|_BASE_URL$")


@dataclass(frozen=True)
class Contestant:
    label: str
    script: str
    packages: tuple[str, ...] = ()  # a peer's; the first gives its version
    swarms: bool = False
    on_nats: bool = False

    def python(self, home: Path) -> Path:
        return home / self.script / "bin" / "python" if self.packages else Path(sys.executable)

    def title(self, home: Path) -> str:
        if not self.packages:
            return self.label
        found = next((home / self.script).glob(f"lib/*/site-packages/{self.packages[0].replace('-', '_')}-*-info"))
        return f"{self.label} {found.stem.partition('-')[2]}"

    def install(self, home: Path) -> None:
        done = home / self.script / "installed"
        if not self.packages or done.exists():
            return
        if not (uv := shutil.which("uv")):
            raise SystemExit("The peers are installed with uv. Put it on the PATH.")
        print(f"Installing {self.label} in {done.parent}", file=sys.stderr)
        env = {name: value for name, value in os.environ.items() if not _PROVIDERS.search(name)}
        subprocess.run([uv, "venv", "-q", "--allow-existing", "-p", sys.executable, done.parent], env=env, check=True)
        install = [uv, "pip", "install", "-q", "--compile-bytecode", "-p", self.python(home), *self.packages]
        subprocess.run(install, env=env, check=True)
        done.touch()


_LANGGRAPH = ("langgraph", "langchain", "langchain-openai", "langgraph-checkpoint-sqlite", "langgraph-swarm")
US = Contestant("Jiuwen Team, embedded", "us", swarms=True)
US_ON_NATS = Contestant("Jiuwen Team, NATS", "us", swarms=True, on_nats=True)
NOTHING = Contestant("no framework, no storage", "nothing")
CONTESTANTS = {
    "embedded": US,
    "nats": US_ON_NATS,
    "maf": Contestant("Microsoft Agent Framework", "maf", ("agent-framework-core", "agent-framework-openai")),
    "openai_agents": Contestant("OpenAI Agents", "openai_agents", ("openai-agents",), swarms=True),
    "langgraph": Contestant("LangGraph", "langgraph", _LANGGRAPH, swarms=True),
    "crewai": Contestant("CrewAI", "crewai", ("crewai",)),
    "nothing": NOTHING,
}


class Failed(Exception):
    """A contestant did not do the work."""


class Process(ExitStack):
    def __init__(self, contestant: Contestant, stage: Stage, home: Path) -> None:
        super().__init__()
        self.stage, self._bus = stage, stage.nats if contestant.on_nats else None
        self._log = stage.folder / stage.new_run() / "output.txt"
        command = contestant.python(home), Path(__file__).with_name(f"with_{contestant.script}.py")
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self._log.open("w") as log:
            self._process = self.enter_context(running(*command, **streams, stderr=log, env=os.environ | NO_TELEMETRY))

    def begin(self, run: str, tasks: list[Task], **options) -> None:
        order = Order(run, str(self.stage.folder / run), tasks, bus=self._bus, **options)
        self._require_alive()
        self._process.stdin.write(f"{json.dumps(asdict(order))}\n".encode())
        self._process.stdin.flush()

    def do(self, run: str, tasks: list[Task], **options) -> float:
        """The seconds that it took. The server's record and the files decide whether the work was done."""
        self.begin(run, tasks, **options)
        if not select.select([self._process.stdout], [], [], PATIENCE)[0]:
            self._process.kill()
            raise Failed(f"no end after {PATIENCE} s")
        if not (line := self._process.stdout.readline()):
            self._process.wait()
            self._require_alive()
        if "error" in (report := json.loads(line)):
            raise Failed(report["error"])
        ended = {call.task for call in self.stage.calls(run) if call.kind == "final" and call.delivered}
        written = {path.name for path in (self.stage.folder / run).rglob("*.md") if path.read_text() == CONTENT}
        lost = [t.id for t in tasks if t.id not in ended or Path(path_of(run, t.id)).name not in written]
        if lost or not ended:
            raise Failed(f"it ended with no error, but did not do {', '.join(lost[:5]) or 'the work'}")
        return report["seconds"]

    def _require_alive(self) -> None:
        if self._process.poll() is not None:
            raise Failed(f"its process has ended: {self._log.read_text()[-500:]}")
