"""A round's progress on standard error: a live board on a terminal, plain lines elsewhere."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING

from jiuwen_team import Event, Job
from jiuwen_team.basics import Phrase, UsageError, first_of, phrase
from jiuwen_team.cli.voice import say, voice
from jiuwen_team.views.models import RoundView
from jiuwen_team.views.result import TaskResult
from jiuwen_team.views.streaming import TextStreams
from jiuwen_team.views.text import (
    brief,
    duration,
    printable,
    progress_line,
    request_line,
    spending,
    status_word,
    tasks_done,
)

if TYPE_CHECKING:
    from prompt_toolkit.input import Input
    from rich.console import RenderableType
    from rich.live import Live

_COLOURS = {"running": "cyan", "waiting": "yellow", "review": "magenta", "done": "green", "failed": "red"}
_ORDER = ("waiting", "running", "review", "failed", "ready", "blocked", "done", "cancelled")
_BAR = 30
_YES = ("y", "yes", "ok", "approve", "是", "好", "同意", "批准")


class Progress:
    def __init__(self) -> None:
        self._display: Live | None = None
        self._drafts = TextStreams()
        self._told_at = 0.0

    def line(self, text: Phrase) -> None:
        print(printable(voice().say(text)), file=sys.stderr, flush=True)

    def reading(self, done: int, total: int) -> None:
        if total and sys.stderr.isatty():
            bar = ("█" * (_BAR * done // total)).ljust(_BAR, "░")
            text = say("cli.reading_bar", bar=bar, done=done, total=total)
            print(text, end="\n" if done == total else "\r", file=sys.stderr)
        elif total and (done == total or time.monotonic() - self._told_at > 5):
            self._told_at = time.monotonic()
            self.line(phrase("cli.reading", done=done, total=total))

    async def show(self, job: Job) -> None:
        view = job.status()
        if not view.limits.parallel:
            self.line(phrase("cli.left_to_workers"))
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            await asyncio.gather(self._tell(job.events_for_user()), self._draw(job))
        else:
            for asked in view.waiting:
                self.line(request_line(asked))
            await self._tell(job.events())

    def pause(self, paused: bool) -> None:
        if self._display:
            (self._display.stop if paused else self._display.start)()

    async def _tell(self, events: AsyncIterator[Event]) -> None:
        async for event in events:
            if text := progress_line(event):
                self.line(text)

    async def _draw(self, job: Job) -> None:
        from rich.console import Console
        from rich.live import Live

        self._drafts, console = await job.drafts(), Console(stderr=True)
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as self._display:
            while True:
                self._display.update(self._board(job.status(), console.height - 6), refresh=self._display.is_started)
                await asyncio.sleep(0.25)

    def _board(self, view: RoundView, rows: int) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        title = say("cli.board_title", team=view.team, round=view.round, goal=brief(view.goal, 300))
        parts: list[RenderableType] = [Text(printable(title), "bold", no_wrap=True, overflow="ellipsis")]
        if view.tasks:
            parts.append(self._table(view.tasks, rows))
        leader_state = phrase("cli.answering" if view.tasks else "cli.planning")
        figures = (tasks_done(view) if view.active else leader_state, spending(view.usage), duration(view.seconds))
        parts.append(Text(" · ".join(map(voice().say, figures))))
        if not view.active and (said := " ".join(self._drafts.get("", "")[-200:].split())[-100:]):
            parts.append(Text(printable(said), "dim", no_wrap=True))
        return Group(*parts)

    def _table(self, tasks: list[TaskResult], rows: int) -> "RenderableType":
        from rich.table import Table
        from rich.text import Text

        if len(tasks) > rows:
            tasks = sorted(tasks, key=lambda task: _ORDER.index(task.status))[: max(3, rows)]
        table, worded = Table(box=None, expand=True, pad_edge=False, header_style="dim"), voice().say
        for title in ("cli.column_task", "cli.column_status", "cli.column_member"):
            table.add_column(say(title), no_wrap=True, max_width=24)
        table.add_column(say("cli.column_tokens"), justify="right")
        table.add_column(say("cli.column_time"), justify="right", no_wrap=True)
        table.add_column("", ratio=1, no_wrap=True)
        for task in tasks:
            spent = worded(duration((task.ended or time.time()) - task.started)) if task.started else ""
            status = worded(status_word(task.status))
            cells = (task.id, status, task.member or "", f"{task.tokens:,}", spent, self._doing(task))
            styles = ("", _COLOURS.get(task.status, "dim"), "", "", "", "dim")
            table.add_row(*(Text(printable(cell), style) for cell, style in zip(cells, styles, strict=True)))
        return table

    def _doing(self, task: TaskResult) -> str:
        if task.status == "running" and (said := self._drafts.get(task.id)):
            return " ".join(said.split())[-60:]
        return brief(voice().say(task.cause) if task.status == "failed" else task.title)


async def answer_requests(job: Job, progress: Progress) -> None:
    """Prompt on the terminal for what waits for the user. An answer from elsewhere counts too."""
    while True:
        asked = await job.next_request()
        await asyncio.sleep(0.05)  # the question is printed first
        progress.pause(True)
        await first_of(_prompt(job, asked.id, asked.approval), job.until_settled(asked))
        progress.pause(False)


async def _prompt(job: Job, request: str, is_approval: bool) -> None:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    session: PromptSession[str] = PromptSession(output=create_output(sys.stderr), interrupt_exception=EOFError)
    question, text = say("cli.ask_approval" if is_approval else "cli.ask_answer"), ""
    _drop_typed_ahead(session.input)
    try:
        while not text.strip():
            text = await session.prompt_async(question)
    except EOFError:
        signal.raise_signal(signal.SIGINT)
        await asyncio.Event().wait()
    with suppress(UsageError):  # it has just been answered from elsewhere
        if not is_approval:
            await job.send(text, request=request)
        elif text.strip().lower() in _YES:
            await job.approve(request=request)
        else:
            await job.deny(text, request=request)


def _drop_typed_ahead(keyboard: "Input") -> None:
    """Drop what was typed before a request was shown, since that is no answer to it."""
    from prompt_toolkit.input.typeahead import clear_typeahead

    clear_typeahead(keyboard)
    with keyboard.raw_mode():
        while keyboard.read_keys():
            pass
