"""A conversation in the terminal, or on a pipe."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jiuwen_team import Job
from jiuwen_team.basics import Voice, in_thread, phrase
from jiuwen_team.chat.commands import COMMANDS, handle
from jiuwen_team.chat.conversation import Conversation
from jiuwen_team.cli.options import ACTOR
from jiuwen_team.cli.output import print_answer
from jiuwen_team.client import Teams
from jiuwen_team.config.language import chosen_language
from jiuwen_team.views.streaming import TextStreams
from jiuwen_team.views.text import brief, duration, printable, progress_line, spending, tasks_done


class Terminal:
    """The surface of a conversation on standard output."""

    def __init__(self) -> None:
        self.drafts, self._voice = TextStreams(), Voice()

    async def say(self, text: str, files: Sequence[Path] = ()) -> None:
        self.drafts.clear()
        print_answer(text, files, self._voice)

    async def show(self, job: Job, voice: Voice) -> None:
        self.drafts, self._voice = await job.drafts(), voice
        if job.status().solo:
            return
        async for event in job.events():
            if event.kind not in ("asked", "sent") and (line := progress_line(event)):
                print(printable(f"  {voice.say(line)}"), file=sys.stderr, flush=True)


async def converse(thread: str, team: str | None, teams: Teams) -> int:
    terminal, typed = Terminal(), sys.stdin.isatty()
    chat = Conversation(thread, terminal, teams, ACTOR, team=team, attended=typed)
    chat.chosen_language = chosen_language()
    if chat.state.queued:  # what waited when the user left is not taken up unasked
        chat.store.change(queued=[])
    try:
        await (_typed(chat, terminal) if typed else _piped(chat))
    finally:
        if chat.is_busy("team"):
            print(chat.voice("chat.paused", remedy="carry_on"), file=sys.stderr)
        await chat.cancel()
    return int(chat.failed and not typed)


async def _piped(chat: Conversation) -> None:
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as lines:
        while line := await in_thread(lines.readline):
            await handle(chat, line, ACTOR)
            await chat.settled()


async def _typed(chat: Conversation, terminal: Terminal) -> None:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.patch_stdout import patch_stdout

    def toolbar() -> str:
        if not (job := next(iter(chat.jobs.values()), None)):
            return chat.voice("chat.toolbar")
        view = job.status()
        draft = "" if view.active else brief(terminal.drafts.get("", "")[-200:], 200)[-60:]
        parts = (tasks_done(view) if view.tasks else "", spending(view.usage), duration(view.seconds), draft)
        return printable(" · ".join(chat.voice.say(part) for part in parts if part))

    words = [*(f"/{name}" for name in COMMANDS), "/mode agent", "/mode team", "/mode swarm"]
    session: PromptSession[str] = PromptSession(
        completer=WordCompleter(words, sentence=True),
        complete_while_typing=False,
        bottom_toolbar=toolbar,
        refresh_interval=0.25,
    )
    with patch_stdout(raw=True):
        if "team" in chat.state.owed:
            await chat.say(phrase("chat.unfinished", remedy="resume_or_stop"))
        while True:
            try:
                await handle(chat, await session.prompt_async(lambda: f"{chat.state.mode}> "), ACTOR)
            except (EOFError, KeyboardInterrupt):
                if not session.default_buffer.text:  # Ctrl-C first drops what was typed
                    return
