"""The `/` commands, written once for every channel. None of them waits for a model."""

import re
from collections.abc import Awaitable, Callable
from difflib import get_close_matches

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.thread import thread_topic
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import Limits
from jiuwen_leader import steering
from jiuwen_leader.requests import Decision, is_named, split_name, with_request
from jiuwen_team.chat.conversation import Conversation, in_chat_words
from jiuwen_team.chat.state import Mode
from jiuwen_team.config.paths import inspected
from jiuwen_team.config.settings import validated
from jiuwen_team.resources.memory import memory_of
from jiuwen_team.resources.workspace import Workspace
from jiuwen_team.views import text as narration
from jiuwen_team.views.result import Result, result_of
from jiuwen_teammate.skills import SHARED_SKILLS, skills_in
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import SHARED, display_path

Command = Callable[[Conversation, str], Awaitable[str]]

COMMANDS: dict[str, Command] = {}
_SPELLINGS = {"new_session": "new", "start": "help"}
_MODES: dict[str, Mode] = {"agent": "agent", "code": "agent", "team": "team", "code.team": "team", "swarm": "swarm"}
_WHO = {
    "agent": "One agent answers.",
    "team": "Each goal goes to a team.",
    "swarm": "The swarm's agents answer, and hand off to each other.",
}
# A mention may stand before the command, and the bot's name after it. A path such as /etc/hosts is no command.
_COMMAND = re.compile(r"\s*+(?:<?[@＠][^\s/／]++\s*+)*+[/／]([A-Za-z_]+)(?:@\S+)?(?:\s++(.*))?\Z", re.S)
# Phones turn two hyphens into a dash.
_BUDGET = re.compile(r"[-–—]*(tokens|cost[-_ ]usd|minutes)[\s=:]*(\d+(?:,\d{3})*(?:\.\d+)?)", re.I)
_MAX_LINES = 60


def parse_command(text: str) -> Callable[[Conversation], Awaitable[str]] | None:
    if not (found := _COMMAND.match(text)):
        return None
    name = _SPELLINGS.get(found[1].lower(), found[1].lower())
    if name not in COMMANDS:
        near = "".join(f" Did you mean /{match}?" for match in get_close_matches(name, COMMANDS, 1))
        raise UsageError(f"There is no command /{name}.{near} /help lists them.")
    return lambda chat: COMMANDS[name](chat, (found[2] or "").strip())


def is_urgent(text: str) -> bool:
    """Whether this is a command that may overtake earlier messages: any but one that brings a message itself."""
    found = _COMMAND.match(text)
    return bool(found and not (found[1].lower() == "mode" and len((found[2] or "").split()) > 1))


def command(function: Command) -> Command:
    COMMANDS[function.__name__.rstrip("_")] = function
    return function


@command
async def mode(chat: Conversation, rest: str) -> str:
    """/mode [agent|team|swarm] [MESSAGE]: show or change who answers"""
    word, _, message = re.sub(r"\s", " ", rest, count=1).partition(" ")
    if word:
        if not (chosen := _MODES.get(word.lower()) or _MODES.get(word.lower().partition(".")[0])):
            raise UsageError(f"There is no mode `{word}`. The modes: agent, team, swarm.")
        if chosen == "swarm":
            chat.swarm()  # settings that cannot work are refused now
        chat.change(mode=chosen)
    await chat.surface.say(f"Mode: {chat.state.mode}. {_WHO[chat.state.mode]}")
    if message.strip():
        await chat.take(message.strip())
    return ""


def _subject(chat: Conversation) -> Mode:
    """Commands mean a team that is at work. The single agent, while it is idle, also yields to one that was."""
    if chat.busy("team"):
        return "team"
    mode = chat.state.mode
    return mode if mode != "agent" or chat.busy(mode) or not (chat.team().folder / DATABASE).exists() else "team"


async def _latest(chat: Conversation) -> Result | None:
    if job := chat.jobs.get(subject := _subject(chat)):
        return result_of(job.board, job.team.folder)
    if subject != "swarm":
        return await chat.team(subject).status()
    board = await _swarm_board(chat)
    return result_of(board, chat.team().folder) if board.round else None


async def _swarm_board(chat: Conversation) -> Board:
    if not ((folder := chat.team().folder) / DATABASE).exists():
        return Board()
    async with (
        inspected(folder) as team,
        LiveBoard.following(team.log, thread_topic(chat.state.swarm_thread)) as thread,
    ):
        return thread.board


def _listing(lines: list[str], otherwise: str) -> str:
    more = [f"… and {len(lines) - _MAX_LINES} more"] * (len(lines) > _MAX_LINES)
    return "\n".join(f"- {line}" for line in [*lines[:_MAX_LINES], *more]) or otherwise


@command
async def status(chat: Conversation, rest: str) -> str:
    """/status: the mode, and how the round stands"""
    subject = _subject(chat)
    lines = [f"Mode: {chat.state.mode}." + f" Team: {chat.team().name}." * (subject == "team")]
    result, busy, job = await _latest(chat), chat.busy(subject), chat.jobs.get(subject)
    if not result or (busy and result.status != "unfinished"):
        return f"{lines[0]} {'A round is starting.' if busy else 'No round has run yet.'}"
    paused = " /resume carries it on, and /stop gives it up." * (
        result.status == "unfinished" and subject == "team" and not busy
    )
    summary = narration.summary_line(result).replace("is unfinished", "is running" if busy else "is unfinished")
    lines += [f"Goal: {narration.brief(result.goal)}", f"{summary} {result.reason}{paused}".strip()]
    boards = [job.board] if job else []
    if result.requests and not job:
        boards = [await (_swarm_board if subject == "swarm" else _board_elsewhere)(chat)]
    chat.shown.update(asked.request for board in boards for asked in board.requests)
    return in_chat_words("\n".join([*lines, *(line for board in boards for line in narration.waiting_lines(board))]))


@command
async def tasks(chat: Conversation, rest: str) -> str:
    """/tasks: the round's tasks"""
    result = await _latest(chat)
    return _listing(
        [" ".join(line.split()) for line in narration.task_lines(result)] if result else [], "There are no tasks."
    )


@command
async def cost(chat: Conversation, rest: str) -> str:
    """/cost: the round's tokens and cost, by member"""
    if not (result := await _latest(chat)):
        return "Nothing has been spent."
    return f"Round {result.round}: {narration.spending(result.usage)}\n{_listing(narration.cost_lines(result), '')}"


async def _from_workspace(chat: Conversation, read: Callable[[Workspace], Awaitable[list[str]]], otherwise: str) -> str:
    if not ((folder := chat.team(_subject(chat)).folder) / DATABASE).exists():
        return otherwise
    async with inspected(folder) as bus:
        return _listing(await read(Workspace(Files(bus))), otherwise)


@command
async def files(chat: Conversation, rest: str) -> str:
    """/files: the workspace"""

    async def read(workspace: Workspace) -> list[str]:
        kept = [v for v in workspace.files.below(SHARED) if not v.path.startswith(f"{SHARED_SKILLS}/")]
        return [f"{display_path(v.path)} (version {v.number}, by {v.author})" for v in kept]

    return await _from_workspace(chat, read, "There are no files.")


@command
async def memory(chat: Conversation, rest: str) -> str:
    """/memory: what the team remembers, newest first"""

    async def read(workspace: Workspace) -> list[str]:
        return [narration.brief(str(entry)[2:], 300) for entry in reversed(await memory_of(workspace))]

    return await _from_workspace(chat, read, "The team remembers nothing yet.")


@command
async def skills(chat: Conversation, rest: str) -> str:
    """/skills: the team's skills"""

    async def read(workspace: Workspace) -> list[str]:
        return [f"{skill.name}: {skill.description}" for skill in await skills_in(workspace.files, SHARED_SKILLS)]

    return await _from_workspace(chat, read, "There are no skills yet: the first round brings them.")


async def _is_unfinished(chat: Conversation) -> bool:
    result = await chat.team().status()
    return bool(result and result.status == "unfinished")


async def decide(chat: Conversation, decision: Decision) -> str:
    """The team, the single agent and the swarm may each have a request waiting."""
    jobs, swarm = list(chat.jobs.values()), await _swarm_board(chat)
    asking = [board for board in (*(job.board for job in jobs), swarm, await _board_elsewhere(chat)) if board.requests]
    if len(asking) > 1:
        request = decision.request or split_name(asking[0].current, decision.text)[0] or ""
        names = ", ".join(asked.request for board in asking for asked in board.requests)
        if not (asking := [board for board in asking if any(is_named(asked, request) for asked in board.requests)]):
            raise UsageError(f"Name the one that you mean. Waiting: {names}.")
    if not asking and not await _is_unfinished(chat):
        raise UsageError("Nothing is waiting for your approval.")
    if asking and asking[0] is swarm:
        decision = with_request(swarm.current, decision)  # now, since it may have to wait for its turn
        chat.in_swarm(lambda swarm, thread: swarm.decide(thread, decision))
        return ""
    async with chat.board_of(next((job for job in jobs if asking and job.board is asking[0]), None)) as bus:
        return await steering.decide(bus, decision)


async def _board_elsewhere(chat: Conversation) -> Board:
    """The team's board, if this conversation does not lead it."""
    if "team" in chat.jobs or not ((folder := chat.team().folder) / DATABASE).exists():
        return Board()
    async with inspected(folder) as bus:
        return bus.board


@command
async def approve(chat: Conversation, rest: str) -> str:
    """/approve [REQUEST]: allow what is waiting"""
    return await decide(chat, Decision(True, rest, shown=set(chat.shown)))


@command
async def deny(chat: Conversation, rest: str) -> str:
    """/deny [REQUEST] [REASON]: refuse it"""
    return await decide(chat, Decision(False, rest, shown=set(chat.shown)))


@command
async def redo(chat: Conversation, rest: str) -> str:
    """/redo TASK [FEEDBACK]: do a finished task again, and then what depends on it"""
    task, *feedback = rest.split(maxsplit=1) or [""]
    if not task:
        raise UsageError("Name the task: /redo TASK [FEEDBACK]. /tasks lists them.")
    if job := await chat.running("team"):
        return await job.redo(task, "".join(feedback))
    if await chat.is_led_elsewhere():
        async with chat.board_of(None) as bus:
            return await steering.redo(bus, task, "".join(feedback))
    chat.redo(task, "".join(feedback))
    return ""


@command
async def resume(chat: Conversation, rest: str) -> str:
    """/resume [--tokens N] [--cost-usd N] [--minutes N]: carry an unfinished round on, with a new budget"""
    if _BUDGET.sub("", rest).strip():
        raise UsageError("Write: /resume [--tokens N] [--cost-usd N] [--minutes N]")
    figures = {re.sub(r"\W", "_", name.lower()): figure.replace(",", "") for name, figure in _BUDGET.findall(rest)}
    budget = validated(Limits, figures).model_dump(exclude_unset=True)
    if chat.busy("team"):
        return "The round is running."
    if not await _is_unfinished(chat):
        return "No round is unfinished."
    chat.begin("team", None, budget=budget)
    return ""


@command
async def stop(chat: Conversation, rest: str) -> str:
    """/stop: give the running work up"""
    modes: list[Mode] = [chat.state.mode, "team", "agent", "swarm"]
    for mode in modes:
        job = chat.jobs.get(mode)
        if job and job.board.current.open:
            await job.stop()
            return ""  # the job's own reply says what there is so far
        waits = mode == "swarm" == chat.state.mode and narration.waiting_lines(await _swarm_board(chat))
        if waits or chat.busy(mode):
            await chat.cancel(mode)
            chat.change(queued=[entry for entry in chat.state.queued if entry[0] != mode])
            chat.settle(mode)
            if mode == "swarm":
                await chat.swarm().stop(chat.state.swarm_thread)
            elif mode == "team" and await _is_unfinished(chat):
                await chat.team().stop()
            return "Stopped."
    return await chat.team().stop() if await _is_unfinished(chat) else "Nothing is running."


@command
async def new(chat: Conversation, rest: str) -> str:
    """/new: start afresh, in the same mode"""
    if any(map(chat.busy, _MODES.values())):
        raise UsageError("Work is running. Wait for it, or /stop it first.")
    chat.change(generation=chat.state.generation + 1, sources=[], private=False, owed={}, queued=[])
    return f"A new conversation has begun. Mode: {chat.state.mode}."


@command
async def help_(chat: Conversation, rest: str) -> str:
    """/help: this list"""
    lines = _listing([function.__doc__ or "" for function in COMMANDS.values()], "")
    return f"{lines}\n\nWhile a team works, what you write goes to its leader, or to `@member`."
