"""The `/` commands, written once for every channel. None of them waits for a model."""

import re
from collections.abc import Awaitable, Callable
from difflib import get_close_matches

from jiuwen_team import Limits
from jiuwen_team.basics import Phrase, TeamError, UsageError, fix_surrogates, phrase, sentences
from jiuwen_team.chat.conversation import SENDER, Conversation
from jiuwen_team.chat.state import Mode
from jiuwen_team.client import Decision, RunRequest
from jiuwen_team.config.settings import validated
from jiuwen_team.views.models import RoundView
from jiuwen_team.views.text import brief, cost_lines, request_line, spending, summary_line, task_lines

# A command is given the words after its name. It returns its reply, or None if that comes later.
Command = Callable[[Conversation, str], Awaitable[Phrase | str | None]]
COMMANDS: dict[str, Command] = {}

_SPELLINGS = {"new_session": "new", "start": "help"}
_MODES: dict[str, Mode] = {"agent": "agent", "code": "agent", "team": "team", "code.team": "team", "swarm": "swarm"}
_WHO_ANSWERS = {
    "agent": "chat.agent_answers",
    "team": "chat.team_answers",
    "swarm": "chat.swarm_answers",
}
# A mention may stand before the command, and the bot's name after it. A path such as /etc/hosts is no command.
_COMMAND = re.compile(r"\s*+(?:<?[@＠][^\s/／]++\s*+)*+[/／]([A-Za-z_]+)(?:@\S+)?(?:\s++(.*))?\Z", re.S)
# Phones turn two hyphens into a dash.
_BUDGET = re.compile(r"[-–—]*(tokens|cost[-_ ]usd|minutes)[\s=:]*(\d+(?:,\d{3})*(?:\.\d+)?)", re.I)
_MAX_LINES = 60


async def handle(chat: Conversation, text: str, sender: str) -> None:
    """Take one message. A command is answered at once; other work goes on in the background."""
    text, token = fix_surrogates(text), SENDER.set(sender)
    try:
        if found := _COMMAND.match(text):
            if reply := await _command_named(found[1].lower())(chat, (found[2] or "").strip()):
                await chat.say(reply)
        elif text.strip():
            await chat.take(text.strip())
    except (TeamError, OSError) as error:
        await chat.say(error)
    finally:
        SENDER.reset(token)


def is_urgent(text: str) -> bool:
    """Return whether this is a command that may overtake earlier messages: any but one that brings a message."""
    found = _COMMAND.match(text)
    return bool(found and not (found[1].lower() == "mode" and len((found[2] or "").split()) > 1))


def command(function: Command) -> Command:
    """Make a function the command of its name. Its line in /help is `help_NAME` in the catalog's chat.toml."""
    COMMANDS[function.__name__.rstrip("_")] = function
    return function


def _command_named(name: str) -> Command:
    if (name := _SPELLINGS.get(name, name)) in COMMANDS:
        return COMMANDS[name]
    near = [phrase("chat.did_you_mean", name=match) for match in get_close_matches(name, COMMANDS, 1)]
    unknown = phrase("chat.no_command", name=name)
    raise UsageError(sentences(unknown, *near, phrase("chat.see_help")))


async def _latest(chat: Conversation) -> RoundView | None:
    if job := chat.jobs.get(subject := chat.subject):
        return job.status()
    return await (chat.thread() if subject == "swarm" else chat.client(subject)).latest()


def _listing(chat: Conversation, lines: list[str]) -> str:
    """Return the lines as a Markdown list, which is empty if they are."""
    if (more := len(lines) - _MAX_LINES) > 0:
        lines = [*lines[:_MAX_LINES], chat.voice("chat.more", count=more)]
    return "\n".join(f"- {line}" for line in lines)


@command
async def mode(chat: Conversation, rest: str) -> None:
    word, _, message = re.sub(r"\s", " ", rest, count=1).partition(" ")
    if word:
        if not (chosen := _MODES.get(word.lower()) or _MODES.get(word.lower().partition(".")[0])):
            raise UsageError("chat.no_mode", mode=word)
        chat.set_mode(chosen)
    chat.note_language(message)
    await chat.say(sentences(phrase("chat.mode", mode=chat.state.mode), phrase(_WHO_ANSWERS[chat.state.mode])))
    if message.strip():
        await chat.take(message.strip())


@command
async def status(chat: Conversation, rest: str) -> Phrase | str:
    subject, view = chat.subject, await _latest(chat)
    is_busy = chat.is_busy(subject)
    team = phrase("chat.team", team=chat.client().name) if subject == "team" else None
    heading = sentences(phrase("chat.mode", mode=chat.state.mode), team)
    if not view or (is_busy and view.status != "unfinished"):
        return sentences(heading, phrase("chat.starting" if is_busy else "chat.no_round"))
    is_paused = view.state == "paused" and subject == "team" and not is_busy
    summary = summary_line(view, "running" if is_busy or view.state == "running" else None)
    chat.seen.update(asked.request for asked in view.waiting)
    lines = [
        heading,
        phrase("chat.goal", goal=brief(view.goal)),
        sentences(summary, view.cause, phrase("remedy.resume_or_stop") if is_paused else None),
        *map(request_line, view.waiting),
    ]
    return "\n".join(map(chat.voice.say, lines))


@command
async def tasks(chat: Conversation, rest: str) -> Phrase | str:
    view = await _latest(chat)
    lines = [" ".join(line.split()) for line in task_lines(chat.voice, view.tasks if view else [])]
    return _listing(chat, lines) or phrase("chat.no_tasks")


@command
async def cost(chat: Conversation, rest: str) -> Phrase:
    if not (view := await _latest(chat)):
        return phrase("chat.nothing_spent")
    members = _listing(chat, cost_lines(chat.voice, view))
    return phrase("chat.cost", round=view.round, spending=spending(view.usage), members=members)


@command
async def files(chat: Conversation, rest: str) -> Phrase | str:
    client = chat.client(chat.subject)
    found = (
        [file for file in await client.files.all(fresh=False) if not file.path.startswith("skills/")]
        if client.is_here
        else []
    )
    lines = [chat.voice("chat.file", path=file.path, number=file.number, author=file.author) for file in found]
    return _listing(chat, lines) or phrase("files.none")


@command
async def memory(chat: Conversation, rest: str) -> Phrase | str:
    client = chat.client(chat.subject)
    entries = await client.memory.entries() if client.is_here else []
    return _listing(chat, [brief(str(entry), 300) for entry in reversed(entries)]) or phrase("chat.no_memory")


@command
async def skills(chat: Conversation, rest: str) -> Phrase | str:
    client = chat.client(chat.subject)
    found = await client.skills.all(fresh=False) if client.is_here else []
    return _listing(chat, [f"{skill.name}: {skill.description}" for skill in found]) or phrase("chat.no_skills")


@command
async def approve(chat: Conversation, rest: str) -> Phrase | None:
    return await chat.decide(Decision(True, rest, seen=set(chat.seen)))


@command
async def deny(chat: Conversation, rest: str) -> Phrase | None:
    return await chat.decide(Decision(False, rest, seen=set(chat.seen)))


@command
async def redo(chat: Conversation, rest: str) -> Phrase | None:
    task, *feedback = rest.split(maxsplit=1) or [""]
    if not task:
        raise UsageError("chat.redo_usage")
    return await chat.submit(RunRequest(redo=task, feedback="".join(feedback)))


@command
async def resume(chat: Conversation, rest: str) -> Phrase | None:
    if _BUDGET.sub("", rest).strip():
        raise UsageError("chat.resume_usage")
    figures = {re.sub(r"\W", "_", name.lower()): figure.replace(",", "") for name, figure in _BUDGET.findall(rest)}
    budget = validated(Limits, figures, "/resume").model_dump(exclude_unset=True)
    return await chat.submit(RunRequest(only_unfinished=True, budget=budget))


@command
async def stop(chat: Conversation, rest: str) -> Phrase | None:
    modes: list[Mode] = [chat.state.mode, "team", "agent", "swarm"]
    for mode in modes:
        if mode in chat.jobs and chat.jobs[mode].running:
            await chat.client(mode).stop()
            return None  # the job's own reply says what there is so far
        waits = mode == "swarm" == chat.state.mode and (view := await chat.thread().latest()) and view.waiting
        if waits or chat.is_busy(mode):
            await chat.cancel(mode)
            chat.queue.drop(mode)
            if mode == "swarm":
                await chat.thread().stop()
            elif mode == "team":
                await _stop_if_unfinished(chat)
            return phrase("chat.stopped")
    return await _stop_if_unfinished(chat) or phrase("chat.nothing_runs")


async def _stop_if_unfinished(chat: Conversation) -> Phrase | None:
    view = await chat.client().latest()
    return await chat.client().stop() if view and view.status == "unfinished" else None


@command
async def new(chat: Conversation, rest: str) -> Phrase:
    if any(map(chat.is_busy, _MODES.values())):
        raise UsageError("chat.is_busy")
    chat.store.change(generation=chat.state.generation + 1, sources=[], private=False, owed={}, queued=[])
    return sentences(phrase("chat.begun"), phrase("chat.mode", mode=chat.state.mode))


@command
async def help_(chat: Conversation, rest: str) -> Phrase:
    commands = _listing(chat, [chat.voice(f"chat.help_{name}") for name in COMMANDS])
    return phrase("chat.help", commands=commands)
