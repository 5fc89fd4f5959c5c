"""Running one command in a folder of its own: under bubblewrap, or as a plain process where that is not to be had."""

import asyncio
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT

from jiuwen_bus.errors import PhrasedError
from jiuwen_bus.phrases import Phrase, as_phrase, phrase

MAX_OUTPUT = 1_000_000
MAX_PROCESSES = 1024

_INSIDE = "/team"
_PYTHON = "/python"
_PATH = "/usr/local/bin:/usr/bin:/bin"
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
# Not all of /usr and /etc: projects are kept in /usr/src, and keys in /etc and /usr/local/etc.
SYSTEM = (
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in _PROGRAMS),
    *(f"/etc/{name}" for name in ("alternatives", "fonts", "ld.so.cache", "localtime", "matplotlibrc")),
)


class ShellUnavailable(PhrasedError, OSError):
    """The shell for a command did not start. The message is the cause, as a clause."""


@dataclass(frozen=True)
class Cell:
    """Where a command runs, and what it may use."""

    sandboxed: bool
    start: str = "."  # this and `home` are paths in the command's folder
    home: str = "."
    private: Sequence[Path] = ()  # folders to hide, should they lie in the system's
    memory_bytes: int = 2**30
    file_bytes: int = 2**20
    folder_bytes: int = 2**20


class Command(asyncio.SubprocessProtocol):
    """A shell that waits for its command. `folder` is a descriptor, which stays good after the command's end."""

    folder: int
    transport: asyncio.SubprocessTransport

    def __init__(self) -> None:
        self._output = bytearray()
        self.spoke, self._ended, self._drained = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @property
    def output(self) -> str:
        return self._output[:MAX_OUTPUT].decode(errors="replace").removeprefix("\n").replace("\0", "")

    async def run(self, text: str, seconds: float) -> int | str:
        """Run a command, and return its exit status or why it was stopped."""
        stdin = self.transport.get_pipe_transport(0)
        assert isinstance(stdin, asyncio.WriteTransport)
        stdin.write(text.encode(errors="replace"))
        stdin.write_eof()
        try:
            await asyncio.wait_for(self._ended.wait(), seconds)
        except TimeoutError:
            return f"it ran for more than {seconds:g} seconds"
        finally:
            await self.end()
        if len(self._output) > MAX_OUTPUT:
            return f"it printed more than {MAX_OUTPUT:,} bytes"
        return self.transport.get_returncode() or 0

    async def end(self) -> None:
        """End the shell and whatever it left running in the background."""
        if not self.transport.is_closing():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.transport.get_pid(), signal.SIGKILL)
            try:
                with suppress(TimeoutError):  # with no sandbox, a process that left the group may hold the pipe
                    await asyncio.wait_for(self._drained.wait(), 2)
            finally:
                self.transport.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.spoke.set()
        if len(self._output) <= MAX_OUTPUT:
            self._output += data
        if len(self._output) > MAX_OUTPUT:
            self._ended.set()

    def process_exited(self) -> None:
        self._ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.spoke.set()
        self._drained.set()


@asynccontextmanager
async def prepared(cell: Cell) -> AsyncIterator[Command]:
    """Start a shell that waits for its command. Raises OSError if it does not start.

    The sandbox's folder is a file system in memory, which is what bounds its size. We reach it through /proc.
    """
    with ExitStack() as stack:
        info = stack.enter_context(tempfile.TemporaryFile())
        root = _INSIDE if cell.sandboxed else stack.enter_context(tempfile.TemporaryDirectory())
        start, home = f"{root}/{cell.start}", f"{root}/{cell.home}"
        limits = f"ulimit -c 0 -f {cell.file_bytes // 1024 + 1}; ulimit -d {cell.memory_bytes // 1024} 2>/dev/null"
        if cell.sandboxed:
            limits += f"; ulimit -u {MAX_PROCESSES} 2>/dev/null"
        script = f'{limits}; mkdir -p "$1" "$HOME" && cd "$1" && shift && echo && eval "$(cat)"'
        python = f"{_PYTHON}/bin" if cell.sandboxed else Path(sys.executable).parent
        # bubblewrap itself gets the clean environment: its own can be read from inside.
        env = {"PATH": f"{python}:{_PATH}", "HOME": home, "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1"}
        scratch = "/tmp" if cell.sandboxed else stack.enter_context(tempfile.TemporaryDirectory())
        env |= dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), scratch)
        wrapper = _bubblewrap(cell, info.fileno()) if cell.sandboxed else []
        transport, command = await asyncio.get_running_loop().subprocess_exec(
            Command,
            *(*wrapper, "bash", "--norc", "-c", script, "bash", start),
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            env=env,
            cwd="/",
            start_new_session=True,
            pass_fds=[info.fileno()] if cell.sandboxed else [],
        )
        command.transport = transport
        try:
            await command.spoke.wait()
            if command.output or transport.get_returncode() is not None:  # a shell that is ready prints an empty line
                output = " ".join(command.output.split())
                raise ShellUnavailable(as_phrase(output) if output else phrase("tool_hosts.shell_ended"))
            if cell.sandboxed:
                info.seek(0)
                root = f"/proc/{json.load(info)['child-pid']}/root{_INSIDE}"
            command.folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, command.folder)
            yield command
        finally:
            await command.end()


async def sandbox_fault() -> Phrase | None:
    """Return why the sandbox does not work on this machine, or None if it does."""
    try:
        async with asyncio.timeout(30), prepared(Cell(sandboxed=True)):
            return None
    except TimeoutError:
        return phrase("tool_hosts.bubblewrap_hangs")
    except OSError as error:
        return as_phrase(error)


def _bubblewrap(cell: Cell, info: int) -> list[str]:
    if not (program := shutil.which("bwrap")):
        raise ShellUnavailable("tool_hosts.no_bubblewrap")
    # Of our own Python, only the interpreter and the libraries: its folder may be a home or a project too.
    interpreter = Path(sys.executable).resolve()
    bases = {Path(sys.base_prefix), Path(sys.base_prefix).resolve()}
    shown = {*map(Path, SYSTEM), interpreter, *(base / name for base in bases for name in ("lib", "lib64"))}
    mounts = {path: ["--ro-bind", str(path)] for path in shown if path.exists()}
    for name in ("lib", "lib64", "pyvenv.cfg") if sys.prefix != sys.base_prefix else ():
        mounts[Path(_PYTHON, name)] = ["--ro-bind-try", f"{sys.prefix}/{name}"]
    hidden = {
        runtime / private.relative_to(source)
        for runtime, (_, bound) in mounts.items()
        for private in (path.resolve() for path in cell.private if path.is_dir())
        if (source := Path(bound).resolve()) in private.parents
    }
    mounts |= {path: ["--tmpfs"] for path in hidden}
    mounts |= {Path(_PYTHON, "bin", name): ["--symlink", str(interpreter)] for name in ("python", "python3")}
    mounts |= {Path("/proc"): ["--proc"], Path("/dev"): ["--dev"]}
    for path, size in {"/tmp": cell.memory_bytes, "/dev/shm": cell.memory_bytes, _INSIDE: cell.folder_bytes}.items():
        mounts[Path(path)] = ["--size", str(size), "--tmpfs"]
    return [
        *(program, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--die-with-parent"),
        *("--hostname", "sandbox", "--info-fd", str(info)),
        *(word for path in sorted(mounts) for word in (*mounts[path], str(path))),  # a folder before what is in it
        *(word for path in (*hidden, "/proc", "/dev", "/") for word in ("--remount-ro", str(path))),
    ]
