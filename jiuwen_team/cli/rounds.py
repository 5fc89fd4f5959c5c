"""The commands that call models."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jiuwen_team.basics import Phrase, TeamError, UsageError, decode, first_of, sentences
from jiuwen_team.cli.options import ACTOR, Options, command
from jiuwen_team.cli.voice import say, speak_like, voice

if TYPE_CHECKING:
    from jiuwen_team.client import RunRequest, TeamClient

WORKING = ("model", "sources", "web", "parallel", "tokens", "cost_usd", "minutes", "temporary")
TakeOver = Annotated[bool, Option("--take-over", help=say("help.take_over"))]


@command("help.run", *WORKING)
async def run(
    options: Options,
    goal: Annotated[str, Argument(help=say("help.goal"))],
    skill: Annotated[str | None, Option(metavar="NAME", help=say("help.skill"))] = None,
    review_plan: Annotated[bool, Option("--review-plan", help=say("help.review_plan"))] = False,
    take_over: TakeOver = False,
) -> int:
    from jiuwen_team.client import RunRequest, TeamClient

    if goal == "-":
        try:
            goal = decode(sys.stdin.buffer.read(2**20))
        except ValueError as error:
            raise UsageError("cli.goal_unreadable", cause=error) from None
    speak_like(goal)
    client = TeamClient(options.name, options.for_teams(), ACTOR)
    return await _submit(options, client, RunRequest(goal, skill=skill, review_plan=review_plan, take_over=take_over))


@command("help.resume", *WORKING)
async def resume(options: Options, take_over: TakeOver = False) -> int:
    from jiuwen_team.client import RunRequest

    return await _submit(options, options.client(), RunRequest(take_over=take_over, budget=options.budget))


@command("help.redo", *WORKING)
async def redo(
    options: Options,
    task: Annotated[str, Argument(help=say("help.redo_task"))],
    feedback: Annotated[str, Argument(help=say("help.feedback"))] = "",
) -> int:
    from jiuwen_team.client import RunRequest

    return await _submit(options, options.client(), RunRequest(redo=task, feedback=feedback, budget=options.budget))


async def _submit(options: Options, client: "TeamClient", request: "RunRequest") -> int:
    from jiuwen_team.cli.output import print_answer
    from jiuwen_team.cli.progress import Progress, answer_requests
    from jiuwen_team.views.result import EXIT_STATUS
    from jiuwen_team.views.text import summary_line

    client.check()
    progress, attended = Progress(), sys.stdin.isatty() and sys.stderr.isatty()
    job = await client.submit(replace(request, attended=attended, on_progress=progress.reading))
    if isinstance(job, Phrase):
        options.tell(job)
        return 0
    async with job:
        speak_like(job.status().goal)
        try:
            await first_of(job.answer(), progress.show(job), *([answer_requests(job, progress)] if attended else []))
            delivered = await job.answer()
            if not options.json:
                print_answer(delivered.answer, delivered.files, voice())
            result = await job.result()
        except TeamError:
            if (view := job.status()).status == "unfinished":
                options.show(view.result().worded(voice()))
            raise
    progress.line(sentences(summary_line(result), result.cause))
    options.show(result.worded(voice()))
    return EXIT_STATUS[result.status]


@command("help.chat", *WORKING)
async def chat(
    options: Options, thread: Annotated[str, Option(metavar="ID", help=say("help.conversation"))] = "terminal"
) -> int:
    from jiuwen_team.cli.terminal import converse
    from jiuwen_team.client import Teams

    teams = Teams(options.for_teams().loaded())
    teams.client(options.name).check()
    return await converse(thread, options.team, teams)


@command("help.worker", "model", "parallel", "web")
async def worker(options: Options) -> None:
    from jiuwen_team.client import Teams

    await Teams(options.for_teams()).work(options.team)
