"""The commands that show teams, rounds and events. They need no model and no server."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jiuwen_team.basics import Phrase, phrase, sentences
from jiuwen_team.cli.options import ACTOR, Options, command
from jiuwen_team.cli.voice import say, speak_like, voice

if TYPE_CHECKING:
    from jiuwen_team.client import TeamClient, ThreadClient
    from jiuwen_team.views.models import RoundView
    from jiuwen_team.views.steps import StepView

_SEEN = ".run/shown-requests"


def seen_requests(client: "TeamClient") -> list[str]:
    """Return the requests that `status` last printed. A command that follows it may leave their names out."""
    with suppress(OSError):
        return (client.folder / _SEEN).read_text("utf-8").split()
    return []


def thread_client(options: Options, thread: str) -> "ThreadClient":
    """Return the client of a swarm's thread. If a conversation has that name, its present thread is meant."""
    from jiuwen_team.chat.state import find_thread
    from jiuwen_team.client import TeamClient

    given = options.for_teams()
    team, name = find_thread(given.root, thread, options.team)
    return TeamClient(team, given, ACTOR).thread(name)


def clock(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


@command("help.teams")
async def teams(options: Options) -> None:
    from jiuwen_team.client import Teams
    from jiuwen_team.views.models import TeamSummary
    from jiuwen_team.views.text import brief, padded, status_word

    every = Teams(options.for_teams())
    try:
        found, on_bus = await every.in_folder(), await every.on_bus() if options.bus else {}
    finally:
        await every.close()
    here = {summary.team for summary in found}
    found += [
        TeamSummary(name, status="on the bus", goal=f"id {id}") for id, name in on_bus.items() if name not in here
    ]
    rows, lines = [], []
    for summary in found:
        goal = voice().say(summary.cause or summary.goal)
        latest = say("cli.round", round=summary.round) if summary.round else ""
        state = voice().say(status_word(summary.status))
        rows.append({"team": summary.team, "round": summary.round, "status": summary.status, "goal": goal})
        lines.append(f"{padded(summary.team, 20)} {padded(latest, 10)} {padded(state, 11)} {brief(goal, 70)}".rstrip())
    options.show(rows, *lines or [voice()("cli.no_teams", remedy="start_round")])


@command("help.status")
async def status(options: Options) -> None:
    from jiuwen_team.views.text import brief, cost_lines, request_line, summary_line, task_lines

    client = options.client()
    if not (view := await client.status()):
        return options.show({"team": options.name, "round": 0}, phrase("round.none_yet", team=options.name))
    speak_like(view.goal)
    leader, waiting = voice().say(_leader_line(view)), [voice().say(request_line(asked)) for asked in view.waiting]
    if waiting:
        with suppress(OSError):
            (client.folder / _SEEN).write_text(" ".join(asked.request for asked in view.waiting), "utf-8")
    heading = say("cli.team_goal", team=view.team, goal=brief(view.goal, 200))
    blocks = [
        [heading, voice().join(voice().say(summary_line(view)), leader)],
        task_lines(voice(), view.tasks),
        cost_lines(voice(), view),
        waiting,
        view.artifacts if view.status == "unfinished" else [view.answer, *view.artifacts],
    ]
    data = options.json and view.result().worded(voice()).model_dump() | {"leader": leader, "waiting": waiting}
    return options.show(data, "\n\n".join("\n".join(block) for block in blocks if block))


def _leader_line(view: "RoundView") -> Phrase:
    match view.leader:
        case "alive":
            return phrase("cli.led_from", host=view.host)
        case "unknown":
            return phrase("cli.last_led_from", host=view.host)
        case "dead":
            return phrase("cli.leader_died")
    paused = phrase("cli.paused") if view.status == "unfinished" else None
    return sentences(paused, view.cause)


@command("help.log")
async def log(
    options: Options,
    task: Annotated[str | None, Option(metavar="ID", help=say("help.log_task"))] = None,
    thread: Annotated[str | None, Option(metavar="ID", help=say("help.log_thread"))] = None,
    follow: Annotated[bool, Option("--follow", help=say("help.follow"))] = False,
) -> None:
    from jiuwen_team.views.text import log_line

    if task:
        return await _show_steps(options, task)
    if thread:
        events = thread_client(options, thread).events(follow=follow)
    else:
        events = options.client().events(follow=follow, with_threads=not follow)
    speaker = voice()
    async for position, event in events:
        if options.json:
            options.show({"position": position, **event.model_dump()})
        else:
            options.show(None, f"{clock(event.at)}  {speaker.say(log_line(event))}".strip())
    return None


async def _show_steps(options: Options, task: str) -> None:
    from jiuwen_team.views.steps import heading_of

    if options.json:
        for data in await options.client().steps(task):
            options.show(data)
        return
    for attempt in (await options.client().task(task)).attempts:
        heading = voice().say(heading_of(attempt.number, attempt.review))
        options.show(None, f"== {heading}", *map(_step_lines, attempt.steps))


def _step_lines(step: "StepView") -> str:
    kinds = {
        "told": "cli.told",
        "compacted": "cli.compacted",
        "returned": "cli.step_error" if step.error else "cli.step_result",
    }
    heading = step.model if step.kind == "replied" else say(kinds[step.kind])
    lines = [
        f"-- {heading}  {clock(step.at)}" if step.at else f"-- {heading}",
        step.text,
        *(f"{call.name}({call.arguments})" for call in step.calls),
    ]
    return "\n".join(filter(None, lines))
