"""A conversation in the terminal, or on a pipe."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jiuwen_bus.events import MessageSent, QuestionAsked
from jiuwen_team.chat.conversation import Conversation
from jiuwen_team.cli.output import print_answer
from jiuwen_team.runs.job import Job
from jiuwen_team.views.streaming import TextStreams
from jiuwen_team.views.text import brief, duration, printable, progress_line, spending
from jiuwen_teammate.concurrency import in_thread


class Terminal:
    def __init__(self) -> None:
        self.drafts = TextStreams()

    async def say(self, text: str, files: Sequence[Path] = ()) -> None:
        self.drafts.clear()
        print_answer(text, files)

    async def show(self, job: Job) -> None:
        await job.bus.log.hear(self.drafts.hear)
        async for event in job.events():
            if not (job.board.current.start.solo or isinstance(event, QuestionAsked | MessageSent)) and (
                line := progress_line(event)
            ):
                print(printable(f"  {line}"), file=sys.stderr, flush=True)


async def converse(thread: str, team: str | None, options: dict[str, Any]) -> int:
    terminal, typed = Terminal(), sys.stdin.isatty()
    chat = Conversation(thread, terminal, team=team, attended=typed, **options)
    if chat.state.queued:  # what waited when the user left is not taken up unasked
        chat.change(queued=[])
    try:
        await (_typed(chat, terminal) if typed else _piped(chat))
    finally:
        if chat.busy("team"):
            print("The round is paused. /resume carries it on.", file=sys.stderr)
        await chat.cancel()
    return int(chat.failed and not typed)


async def _piped(chat: Conversation) -> None:
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as lines:
        while line := await in_thread(lines.readline):
            await chat.handle(line)
            await chat.settled()


async def _typed(chat: Conversation, terminal: Terminal) -> None:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.patch_stdout import patch_stdout

    from jiuwen_team.chat.commands import COMMANDS

    def toolbar() -> str:
        for job in chat.jobs.values():
            round = job.board.current
            done = sum(task.status == "done" for task in round.tasks.values())
            tasks = f"{done} of {len(round.tasks)} tasks · " if round.tasks else ""
            draft = "" if round.active else f" · {brief(terminal.drafts.get('', '')[-200:], 200)[-60:]}"
            return printable(f"{tasks}{spending(round.usage)} · {duration(round.seconds(time.time()))}{draft}")
        return "/help lists the commands. Ctrl-D leaves."

    words = [*(f"/{name}" for name in COMMANDS), "/mode agent", "/mode team", "/mode swarm"]
    session: PromptSession[str] = PromptSession(
        completer=WordCompleter(words, sentence=True),
        complete_while_typing=False,
        bottom_toolbar=toolbar,
        refresh_interval=0.25,
    )
    with patch_stdout(raw=True):
        if "team" in chat.state.owed:
            await terminal.say("A round is unfinished. /resume carries it on, and /stop gives it up.")
        while True:
            try:
                await chat.handle(await session.prompt_async(lambda: f"{chat.state.mode}> "))
            except (EOFError, KeyboardInterrupt):
                if not session.default_buffer.text:  # Ctrl-C first drops what was typed
                    return
