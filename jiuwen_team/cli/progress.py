"""A round's progress on standard error: a live board on a terminal, plain lines elsewhere."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from jiuwen_bus.board.state import TaskState
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Event, MessageSent, QuestionAsked
from jiuwen_bus.types import LEADER, USER
from jiuwen_team.runs.job import Job
from jiuwen_team.views.streaming import TextStreams
from jiuwen_team.views.text import brief, duration, printable, progress_line, spending, waiting_lines
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.task.prompt import retry_note

if TYPE_CHECKING:
    from prompt_toolkit.input import Input
    from rich.console import RenderableType
    from rich.live import Live

_COLOURS = {"running": "cyan", "waiting": "yellow", "review": "magenta", "done": "green", "failed": "red"}
_ORDER = ("waiting", "running", "review", "failed", "ready", "blocked", "done", "cancelled")
_BAR = 30


class Progress:
    def __init__(self) -> None:
        self._live: Live | None = None
        self._drafts = TextStreams()
        self._told_at = 0.0

    def line(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    def reading(self, done: int, total: int) -> None:
        if total and sys.stderr.isatty():
            filled = _BAR * done // total
            end = "\n" if done == total else "\r"
            print(f"Reading sources {'█' * filled}{'░' * (_BAR - filled)} {done}/{total}", end=end, file=sys.stderr)
        elif total and (done == total or time.monotonic() - self._told_at > 5):
            self._told_at = time.monotonic()
            self.line(f"Reading sources: {done} of {total}")

    async def show(self, job: Job) -> None:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            await first_of(self._tell(job, _is_for_user), self._draw(job))
        else:
            await self.lines(job)

    async def lines(self, job: Job) -> None:
        await self._tell(job, lambda event: True)

    def pause(self, paused: bool) -> None:
        if self._live:
            (self._live.stop if paused else self._live.start)()

    async def _tell(self, job: Job, wanted: Callable[[Event], bool]) -> None:
        for line in waiting_lines(job.board):
            self.line(line)
        if not job.board.setup.limits.parallel:
            self.line("The tasks are left to `jiuwen-team worker` processes.")
        async for event in job.events():
            if wanted(event) and (text := progress_line(event)):
                self.line(text)

    async def _draw(self, job: Job) -> None:
        from rich.console import Console
        from rich.live import Live

        await job.bus.log.hear(self._drafts.hear)
        console = Console(stderr=True)
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as self._live:
            while True:
                self._live.update(self._board(job, console.height - 6), refresh=self._live.is_started)
                await asyncio.sleep(0.25)

    def _board(self, job: Job, rows: int) -> "RenderableType":
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        round, now = job.board.current, time.time()
        tasks = list(round.tasks.values())
        shown = tasks if len(tasks) <= rows else sorted(tasks, key=lambda t: _ORDER.index(t.status))[: max(3, rows)]
        table = Table(box=None, expand=True, pad_edge=False, header_style="dim")
        for title in ("task", "status", "member"):
            table.add_column(title, no_wrap=True, max_width=24)
        table.add_column("tokens", justify="right")
        table.add_column("time", justify="right", no_wrap=True)
        table.add_column("", ratio=1, no_wrap=True)
        for task in shown:
            spent = duration((task.ended or now) - task.started) if task.started else ""
            cells = (task.id, task.status, task.member or "", f"{task.usage.tokens:,}", spent, self._doing(task))
            styles = ("", _COLOURS.get(task.status, "dim"), "", "", "", "dim")
            table.add_row(*(Text(printable(cell), style) for cell, style in zip(cells, styles, strict=True)))
        done = sum(task.status == "done" for task in tasks)
        state = (
            f"{done} of {len(tasks)} tasks done"
            if round.active
            else f"the {LEADER} is {'answering' if tasks else 'planning'}"
        )
        said = "" if round.active else " ".join(self._drafts.get("", "")[-200:].split())[-100:]
        return Group(
            Text(
                printable(f"{job.team.name}, round {round.number}: {brief(round.goal, 300)}"),
                "bold",
                no_wrap=True,
                overflow="ellipsis",
            ),
            *[table] * bool(tasks),
            Text(f"{state} · {spending(round.usage)} · {duration(round.seconds(now))}"),
            *[Text(printable(said), "dim", no_wrap=True)] * bool(said),
        )

    def _doing(self, task: TaskState) -> str:
        if task.status == "running" and (said := self._drafts.get(task.id)):
            return " ".join(said.split())[-60:]
        return brief(retry_note(task) if task.status == "failed" else task.spec.title)


def _is_for_user(event: Event) -> bool:
    return (isinstance(event, QuestionAsked) and event.to == USER) or (
        isinstance(event, MessageSent) and USER in event.to
    )


async def answer_questions(job: Job, progress: Progress, attended: bool) -> None:
    """On a terminal, prompt for what waits for the user. An answer from elsewhere counts too."""
    round = job.board.current

    def is_over(asked: QuestionAsked) -> bool:
        return asked not in round.unanswered(USER)

    while True:
        await job.bus.until(lambda: attended and round.open and round.unanswered(USER))
        asked = round.unanswered(USER)[0]
        await asyncio.sleep(0.05)  # the question is printed first
        progress.pause(True)
        await first_of(_prompt(job, asked), job.bus.until(partial(is_over, asked)))
        progress.pause(False)


async def _prompt(job: Job, asked: QuestionAsked) -> None:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    session: PromptSession[str] = PromptSession(output=create_output(sys.stderr), interrupt_exception=EOFError)
    text = ""
    _drop_typed_ahead(session.input)
    try:
        while not text.strip():
            text = await session.prompt_async("Approve? (yes, or say why not) " if asked.approval else "Your answer: ")
    except EOFError:
        signal.raise_signal(signal.SIGINT)
        await asyncio.Event().wait()
    with suppress(UsageError):  # it has just been answered from elsewhere
        if not asked.approval:
            await job.send(text, request=asked.id)
        elif text.strip().lower() in ("y", "yes", "ok", "approve", "是", "好", "同意"):
            await job.approve(request=asked.id)
        else:
            await job.deny(text, request=asked.id)


def _drop_typed_ahead(keyboard: "Input") -> None:
    """What was typed before a request was shown is no answer to it."""
    from prompt_toolkit.input.typeahead import clear_typeahead

    clear_typeahead(keyboard)
    with keyboard.raw_mode():
        while keyboard.read_keys():
            pass
