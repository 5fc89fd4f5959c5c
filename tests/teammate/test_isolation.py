"""Functions that run in a child process, under a cap on time and memory."""

import asyncio
import logging
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import Voice, phrase
from jiuwen_teammate.ingest.documents import read_document
from jiuwen_teammate.isolation import MAX_CHILDREN, OverLimit, run_isolated
from jiuwen_teammate.text.decoding import Unreadable

run = partial(run_isolated, seconds=30, memory_mb=200)


class TwoPartError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def refuse():
    raise UsageError("Name a file.")


def fail_oddly():
    raise TwoPartError("cannot be", "unpickled")


def spin(note=None):
    """Never ends, and never lets another thread of its process run."""
    if note:
        Path(f"{note}.new").write_text(str(os.getpid()))
        Path(f"{note}.new").rename(note)
    re.match("(a+)+b", "a" * 100)


def grow():
    held = [b"x" * 2**20 for _ in range(600)]
    time.sleep(60)
    return len(held)


def chatter():
    print("noise", flush=True)
    logging.getLogger("jiuwen_team").warning("Page %d is 100%% picture.", 3)
    return "done"


def warn():
    logging.getLogger("jiuwen_team").warning(phrase("reading.pictures_skipped", name="100%.pdf", locators=["1", "2"]))


async def pid_in(note):
    while not note.exists():
        await asyncio.sleep(0.01)
    return int(note.read_text())


async def ended(pid):
    with suppress(psutil.NoSuchProcess):
        async with asyncio.timeout(20):
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.01)


async def test_a_result_comes_back_from_a_child_that_is_used_again():
    assert await run(bytes.upper, b"a" * 5_000_000) == b"A" * 5_000_000
    assert await run(os.getpid) == await run(os.getpid) != os.getpid()


async def test_an_error_keeps_its_type():
    with pytest.raises(UsageError) as caught:
        await run(refuse)
    assert str(caught.value) == "Name a file."
    with pytest.raises(RuntimeError, match="TwoPartError: cannot be unpickled"):
        await run(fail_oddly)


@pytest.mark.parametrize(
    ("call", "seconds", "cause"),
    [
        ((spin,), 0.2, "it took longer than 0.2 seconds"),
        ((time.sleep, 600), 0.05, "it took longer than 0.05 seconds"),
        ((grow,), 30, "it needed more than 200 MB of memory"),
        ((bytearray, 2**60), 30, "it needed more than 200 MB of memory"),
        ((os._exit, 3), 30, "it crashed the process that handled it"),
    ],
)
async def test_a_call_over_a_limit_is_stopped_and_the_next_one_works(call, seconds, cause):
    with pytest.raises(OverLimit) as caught:
        await run(*call, seconds=seconds)
    assert str(caught.value) == cause
    assert await run(abs, -1) == 1


async def test_time_without_the_processor_does_not_count_in_full():
    assert await run(time.sleep, 0.6, seconds=0.3) is None


async def test_warnings_reach_the_logger_and_printing_does_no_harm(caplog):
    assert await run(chatter) == "done"
    assert caplog.record_tuples == [("jiuwen_team", logging.WARNING, "Page 3 is 100% picture.")]


async def test_a_phrase_from_a_child_can_be_worded_in_chinese(caplog):
    await run(warn)
    assert Voice("zh").say(caplog.records[0].msg) == "100%.pdf 中以下部分是图片，未被读取：1、2。"
    with pytest.raises(Unreadable) as raised:
        await run(read_document, "a.doc", b"x")
    assert Voice("zh").say(raised.value) == "不支持这种格式；请另存为 .docx"


async def test_a_child_that_died_while_idle_is_replaced():
    psutil.Process(pid := await run(os.getpid)).kill()
    async with asyncio.timeout(20):
        while psutil.pid_exists(pid):
            await asyncio.sleep(0.01)
    assert await run(os.getpid) != pid


def test_many_event_loops_share_a_few_children():
    async def several():
        return await asyncio.gather(*(run(os.getpid) for _ in range(10)))

    with ThreadPoolExecutor(3) as threads:
        pids = [pid for batch in threads.map(lambda _: asyncio.run(several()), range(3)) for pid in batch]
    assert len(pids) == 30 and os.getpid() not in pids and len(set(pids)) <= MAX_CHILDREN


async def test_cancelling_ends_the_child(tmp_path):
    call = asyncio.create_task(run(spin, tmp_path / "pid", seconds=600))
    pid = await pid_in(tmp_path / "pid")
    call.cancel()
    await ended(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere a child that holds the GIL lasts until its timer.")
async def test_the_child_ends_when_its_parent_is_killed(tmp_path):
    script = f"""
import asyncio, test_isolation
asyncio.run(test_isolation.run(test_isolation.spin, {str(tmp_path / "pid")!r}, seconds=60))
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parent) as parent:
        try:
            pid = await pid_in(tmp_path / "pid")
        finally:
            parent.kill()
    await ended(pid)


def test_a_script_without_a_main_guard_runs_once_and_keeps_its_keys(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import asyncio, os
from jiuwen_teammate.isolation import run_isolated
open(__file__ + ".runs", "a").write("run")
print(asyncio.run(run_isolated(os.getenv, "SOME_API_KEY", seconds=30, memory_mb=200)))
""")
    environment = os.environ | {"SOME_API_KEY": "secret"}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment)
    assert (done.stdout, done.stderr, (tmp_path / "script.py.runs").read_text()) == ("None\n", "", "run")
