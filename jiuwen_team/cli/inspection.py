"""The commands that show teams, rounds and events. They need no model and no server."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.privacy import ROOT
from jiuwen_team.cli.options import Options, command

if TYPE_CHECKING:
    from contextlib import AbstractAsyncContextManager

    from jiuwen_bus.board.live import LiveBoard
    from jiuwen_bus.board.state import Round

_SHOWN = ".run/shown-requests"


def opened(options: Options, folder: Path | None = None) -> "AbstractAsyncContextManager[LiveBoard]":
    """The team's folder; or its bus, if that is named or there is no folder."""
    from jiuwen_team.config.paths import inspected

    folder = folder or options.folder
    return inspected(folder, options.address() if options.bus or not folder.exists() else None)


def shown_requests(folder: Path) -> list[str]:
    """The requests that `status` last printed. A command that follows it may leave their names out."""
    with suppress(OSError):
        return (folder / _SHOWN).read_text("utf-8").split()
    return []


def clock(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


@command()
async def teams(options: Options) -> None:
    """List the teams in this folder, and those on --bus."""
    from rich.cells import cell_len

    from jiuwen_bus.board.replay import thread_topics
    from jiuwen_team.config.paths import inspected, team_folders
    from jiuwen_team.views.text import brief

    rows = []
    for folder in team_folders(ROOT):
        try:
            async with inspected(folder) as bus:
                round = bus.board.round
                state = (
                    (round.number, round.status, round.goal)
                    if round
                    else (0, "swarm" if thread_topics(bus.log) else "new", "")
                )
        except TeamError as error:
            state = (0, "damaged", str(error))
        rows.append(dict(zip(("team", "round", "status", "goal"), (folder.name, *state), strict=True)))
    if options.bus and options.bus != "embedded":
        from jiuwen_bus.log.nats.connection import NatsConnection

        server = await NatsConnection.connect(options.address() or "")
        try:
            here = {row["team"] for row in rows}
            elsewhere = [team for team in await server.teams() if team.name not in here]
        finally:
            await server.close()
        rows += [{"team": team.name, "round": 0, "status": "on the bus", "goal": f"id {team.id}"} for team in elsewhere]
    lines = []
    for team, number, status, goal in (row.values() for row in rows):
        gap, latest = " " * (20 - cell_len(str(team))), f"round {number}" if number else ""
        lines.append(f"{team}{gap} {latest:10} {status!s:11} {brief(str(goal), 70)}".rstrip())
    options.show(rows, *lines or ["There are no teams here. Start one with `jiuwen-team run GOAL`."])


@command()
async def status(options: Options) -> None:
    """Show the latest round: its tasks, its spending, and what waits for you."""
    from jiuwen_team.views import text as narration
    from jiuwen_team.views.result import result_of

    async with opened(options) as bus:
        board = bus.board
        if not board.round:
            return options.show({"team": options.name, "round": 0}, f"Team {options.name} has had no round yet.")
        result, leader = result_of(board, options.folder), await _leader(bus, board.round, options.folder)
    if waiting := narration.waiting_lines(board):
        with suppress(OSError):
            (options.folder / _SHOWN).write_text(" ".join(each.request for each in result.requests), "utf-8")
    summary = narration.summary_line(result)
    blocks = [
        [f"Team {result.team}: {narration.brief(result.goal, 200)}", f"{summary} {leader}".strip()],
        narration.task_lines(result),
        narration.cost_lines(result),
        waiting,
        [result.answer, *result.artifacts] if not board.round.open else result.artifacts,
    ]
    data = options.json and result.model_dump() | {"leader": leader, "waiting": waiting}
    return options.show(data, "\n\n".join("\n".join(block) for block in blocks if block))


async def _leader(bus: "LiveBoard", round: "Round", folder: Path) -> str:
    from jiuwen_bus.connect import bus_url_of

    if not round.open:
        return ""
    if not (lead := bus.board.lead):
        return f"It is paused; `resume` carries it on. {bus.board.paused_for}".strip()
    if not bus.log.reconnects and bus_url_of(folder) != "embedded":  # only the bus can tell whether it lives
        return f"It was last led from {lead.host}."
    if await bus.log.ping(lead.process) == "gone":
        return "Its leader has died; `resume` carries it on."
    return f"It is running, led from {lead.host}."


@command()
async def log(
    options: Options,
    task: Annotated[str | None, Option(metavar="ID", help="The steps of a task, or of `leader`.")] = None,
    thread: Annotated[str | None, Option(metavar="ID", help="A swarm thread's trail.")] = None,
    follow: Annotated[bool, Option("--follow", help="Keep showing events as they come.")] = False,
) -> None:
    """Show what happened, an event a line."""
    from jiuwen_bus.board.replay import accepted_events, thread_topics
    from jiuwen_bus.board.thread import thread_topic
    from jiuwen_bus.log.log import BOARD
    from jiuwen_team.chat.state import find_thread
    from jiuwen_team.config.paths import connected
    from jiuwen_team.views.text import log_line

    if thread:
        options.team, thread = find_thread(Path(ROOT), thread, options.team)
    async with connected(options.folder, options.address()) if follow else opened(options) as bus:
        if task:
            return await _steps(options, bus, task)
        if thread and not await bus.log.end(thread_topic(thread)):
            raise UsageError(f"Team {options.name} has no thread `{thread}`.")
        topics = [thread_topic(thread)] if thread else [BOARD] if follow else [BOARD, *thread_topics(bus.log)]
        for topic in topics:
            async for position, event in accepted_events(bus.log, topic, follow=follow):
                data = options.json and {"position": position, **event.model_dump()}
                options.show(data, f"{clock(event.at)}  {log_line(event)}".strip())
    return None


async def _steps(options: Options, bus: "LiveBoard", name: str) -> None:
    from jiuwen_team.views.steps import step_lines, steps_of

    for heading, steps in await steps_of(bus, name):
        options.show({"part": heading, "steps": steps}, f"== {heading}", *step_lines(steps))
