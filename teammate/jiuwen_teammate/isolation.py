"""Running a function in a child process, under a cap on time and memory.

A thread cannot be stopped, and its memory is ours, so work whose cost an input decides is done here. The children are
fresh interpreters: `multiprocessing` would either fork our threads or run the user's script again. Calls and outcomes
are pickled, but they only cross the pipes between us and our own children, and are never stored.
"""

import ctypes
import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple, TypeVar, TypeVarTuple

import psutil

from jiuwen_bus.errors import PhrasedError, TeamError
from jiuwen_bus.phrases import Phrase
from jiuwen_teammate.concurrency import in_thread

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

logger = logging.getLogger("jiuwen_team")

MAX_CHILDREN = 4
_MAX_IDLE_MB = 256  # a child that holds more after a call is ended, which gives the memory back
_CHECK_SECONDS = 0.02
_START_SECONDS = 120
_WALL_FACTOR = 10  # a call may last this many times its processor time, as on a busy machine
_PR_SET_PDEATHSIG = 1
# What Python needs to start and to find libraries, fonts and a temporary folder. No key is among them.
_INHERITED = {
    *("PATH", "HOME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("FONTCONFIG_FILE", "FONTCONFIG_PATH", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_DIRS", "XDG_DATA_HOME"),
    *("PYTHONDONTWRITEBYTECODE", "PYTHONHOME", "PYTHONPYCACHEPREFIX", "PYTHONUSERBASE", "PYTHONUTF8", "PYTHONWARNINGS"),
    *("APPDATA", "LOCALAPPDATA", "SYSTEMROOT", "TEMP", "TMP", "USERPROFILE", "WINDIR"),
}


class OverLimit(PhrasedError):
    """A call was stopped. The message is the cause, as a clause: "it took longer than 30 seconds"."""


async def run_isolated(
    function: Callable[[*Arguments], T], /, *arguments: *Arguments, seconds: float, memory_mb: int
) -> T:
    """Call a module-level function in a child process. Returns what it returns and raises what it raises.

    Raises `OverLimit` if the call uses more than `seconds` of processor time, lasts ten times as long, takes more than
    `memory_mb` of memory, or crashes. Waiting for a free child and importing the function's module do not count.
    The child has neither our working directory nor our environment. What it logs to `jiuwen_team` is logged here.
    """
    call = _Call(pickle.dumps((function, arguments)), seconds, memory_mb)
    cancelled = threading.Event()
    try:
        outcome = await in_thread(partial(_pool.run, call, cancelled))
    finally:
        cancelled.set()
    if outcome.error is not None:
        raise outcome.error
    result: T = outcome.result
    return result


class _Call(NamedTuple):
    pickled: bytes  # the function and its arguments
    seconds: float
    memory_mb: int

    def too_slow(self) -> OverLimit:
        return OverLimit("isolation.too_slow", seconds=self.seconds)

    def too_large(self) -> OverLimit:
        return OverLimit("isolation.too_large", mb=self.memory_mb)


class _Usage(NamedTuple):
    """What a process has used so far. A child sends this as it begins a call."""

    pid: int
    seconds: float
    memory_mb: float


class _Logged(NamedTuple):
    level: int
    text: Phrase | str


class _Outcome(NamedTuple):
    result: Any = None
    error: Exception | None = None


def _usage(pid: int) -> _Usage:
    process = psutil.Process(pid)
    times = process.cpu_times()
    return _Usage(pid, times.user + times.system, process.memory_info().rss / 2**20)


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


class _Child:
    """A child process, as its parent sees it."""

    def __init__(self) -> None:
        self.messages: SimpleQueue[_Usage | _Logged | _Outcome] = SimpleQueue()
        self.pid = 0  # of the interpreter; on Windows, `process` may be only its launcher
        started: Future[subprocess.Popen[bytes]] = Future()
        threading.Thread(target=self._start_and_listen, args=(started,), daemon=True).start()
        self.process = started.result()

    def _start_and_listen(self, started: Future[subprocess.Popen[bytes]]) -> None:
        """Linux ends the child when the thread that started it ends, so the thread that outlives it starts it."""
        try:
            environment = {name: value for name, value in os.environ.items() if name in _INHERITED}
            environment["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=os.sep,
                env=environment,
                start_new_session=True,  # Ctrl-C is for the parent
            )
        except Exception as error:
            started.set_exception(TeamError("isolation.cannot_start", cause=error))
            return
        started.set_result(process)
        assert process.stdout
        with process.stdout, suppress(Exception):  # whatever breaks the stream, the child is of no more use
            while True:
                self.messages.put(pickle.load(process.stdout))
        self.messages.put(_Outcome(error=OverLimit("isolation.crashed")))
        process.kill()
        process.wait()

    def run(self, call: _Call, cancelled: threading.Event) -> _Outcome:
        """Send a call and wait for its outcome. Raises if the call is over a limit or is cancelled.

        The child is measured from outside. The kernel's caps on memory exist only on Linux, count memory that is
        reserved and never used, and reach a parser as an error that it may swallow.
        """
        assert self.process.stdin
        with suppress(OSError):  # the listener reports a child that has died
            _send(self.process.stdin, call)
        start: _Usage | None = None
        patience: float = _START_SECONDS  # spent check by check, so the time that a laptop sleeps does not count
        while not cancelled.is_set():
            try:
                message = self.messages.get(timeout=_CHECK_SECONDS)
            except Empty:
                patience -= _CHECK_SECONDS
            else:
                if isinstance(message, _Outcome):
                    return message
                if isinstance(message, _Logged):
                    logger.log(message.level, message.text)
                else:
                    start, self.pid, patience = message, message.pid, _WALL_FACTOR * call.seconds
                    continue
            if patience <= 0:
                raise call.too_slow()
            if start and (now := self.usage()):
                if now.memory_mb - start.memory_mb > call.memory_mb:
                    raise call.too_large()
                if now.seconds - start.seconds > call.seconds:
                    raise call.too_slow()
        raise CancelledError

    def usage(self) -> _Usage | None:
        """Return what the child has used so far, or None if it has died."""
        with suppress(psutil.Error):
            return _usage(self.pid) if self.pid and self.process.poll() is None else None
        return None

    def end(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()


class _Pool:
    """The children of this process, shared by all its threads and event loops."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.slots = threading.Semaphore(MAX_CHILDREN)
        self.idle: list[_Child] = []

    def run(self, call: _Call, cancelled: threading.Event) -> _Outcome:
        with self.slots:
            if cancelled.is_set():
                raise CancelledError
            child = self.take()
            try:
                outcome = child.run(call, cancelled)
            except BaseException:
                child.end()
                raise
            usage = child.usage()
            if usage and usage.memory_mb <= _MAX_IDLE_MB and not isinstance(outcome.error, OverLimit):
                self.idle.append(child)
            else:
                child.end()
            return outcome

    def take(self) -> _Child:
        """Return the child that worked last, which has most likely imported what is needed, or else a new one."""
        while True:
            try:
                child = self.idle.pop()
            except IndexError:
                return _Child()
            if child.usage():
                return child
            child.end()


_pool = _Pool()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_pool.reset)  # a program that forks must not share its children with its copy


def serve() -> None:
    """The child's main function: answer calls until the parent has gone."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000)  # at the usual 700, a parser spends much of its time on collecting its growing tree
    parent = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what a library prints must not get among the messages
    logger.addHandler(_Forwarder(parent))
    logger.setLevel(logging.INFO)
    logger.propagate = False
    calls: SimpleQueue[_Call] = SimpleQueue()
    threading.Thread(target=_receive, args=(os.fdopen(os.dup(0), "rb"), calls), daemon=True).start()
    try:
        while True:
            _answer(calls.get(), parent)
    finally:
        os._exit(1)


def _receive(parent: IO[bytes], calls: SimpleQueue[_Call]) -> None:
    """The pipe closes when the parent ends, however it ends, and this thread notices that even during a call."""
    try:
        while True:
            calls.put(pickle.load(parent))
    finally:
        os._exit(0)


def _answer(call: _Call, parent: IO[bytes]) -> None:
    try:
        function, arguments = pickle.loads(call.pickled)
        if sys.platform != "win32":
            # This timer ends an orphan whose call holds the GIL, and so keeps `_receive` from running.
            signal.setitimer(signal.ITIMER_PROF, 2 * call.seconds + 10)
        _send(parent, _usage(os.getpid()))
        _send(parent, _Outcome(result=function(*arguments)))
    except MemoryError:
        _send(parent, _Outcome(error=call.too_large()))
    except Exception as error:
        _send(parent, _Outcome(error=_portable(error)))


def _portable(error: Exception) -> Exception:
    """Return a copy of the error that can be pickled, with its traceback as a note."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(f"In the child process:\n{''.join(traceback.format_tb(error.__traceback__))}")
    return copy


class _Forwarder(logging.Handler):
    def __init__(self, parent: IO[bytes]) -> None:
        super().__init__()
        self.parent = parent

    def emit(self, record: logging.LogRecord) -> None:
        text = record.msg if isinstance(record.msg, Phrase) else self.format(record)
        _send(self.parent, _Logged(record.levelno, text))
