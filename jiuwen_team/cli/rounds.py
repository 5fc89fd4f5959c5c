"""The commands that call models."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_team.cli.options import Options, command

if TYPE_CHECKING:
    from jiuwen_team.team import Team

WORKING = ("model", "sources", "web", "parallel", "tokens", "cost_usd", "minutes", "temporary")
TakeOver = Annotated[bool, Option("--take-over", help="Take the lead from a leader that is still alive.")]


@command(*WORKING)
async def run(
    options: Options,
    goal: Annotated[str, Argument(help="What the team should do. `-` reads it from standard input.")],
    skill: Annotated[str | None, Option(metavar="NAME", help="The team skill to follow.")] = None,
    review_plan: Annotated[bool, Option("--review-plan", help="Wait for `approve` or `deny` on the plan.")] = False,
    take_over: TakeOver = False,
) -> int:
    """Take a goal to its answer: plan, work, deliver, remember."""
    if goal == "-":
        from jiuwen_teammate.text.decoding import decode

        try:
            goal = decode(sys.stdin.buffer.read(2**20))
        except ValueError as error:
            raise UsageError(f"Cannot read the goal: {error}.") from None
    return await _lead(options, options.build(), goal, skill=skill, review_plan=review_plan, take_over=take_over)


@command(*WORKING)
async def resume(options: Options, take_over: TakeOver = False) -> int:
    """Carry the team's unfinished round on."""
    team, budget = _with_new_budget(options)
    return await _lead(options, team, None, take_over=take_over, budget=budget)


def _with_new_budget(options: Options) -> tuple["Team", dict[str, float]]:
    """The team, and apart from its standing limits the budget that this command gives its round."""
    given = {"tokens": options.tokens, "cost_usd": options.cost_usd, "minutes": options.minutes}
    team = replace(options, tokens=None, cost_usd=None, minutes=None).build(existing=True)
    return team, {key: value for key, value in given.items() if value is not None}


@command(*WORKING)
async def redo(
    options: Options,
    task: Annotated[str, Argument(help="A task of the last round.")],
    feedback: Annotated[str, Argument(help="What should be different.")] = "",
) -> int:
    """Do a finished task again, and then only what depends on it."""
    from jiuwen_leader import steering
    from jiuwen_leader.lease import Busy
    from jiuwen_team.config.paths import connected

    team, budget = _with_new_budget(options)
    try:
        return await _lead(options, team, None, redo=(task, feedback), budget=budget)
    except Busy:
        async with connected(team.folder, team.bus) as bus:
            if not (bus.board.round and bus.board.round.open):
                raise
            said = await steering.redo(bus, task, feedback)
    options.show({"message": said}, said)
    return 0


async def _lead(options: Options, team: "Team", goal: str | None, **order: Any) -> int:
    from jiuwen_team.cli.output import print_answer
    from jiuwen_team.cli.progress import Progress, answer_questions
    from jiuwen_team.views.result import EXIT_STATUS, result_of
    from jiuwen_team.views.text import summary_line
    from jiuwen_teammate.concurrency import first_of

    progress, attended = Progress(), sys.stdin.isatty() and sys.stderr.isatty()
    async with team.start(goal, attended=attended, on_progress=progress.reading, **order) as job:
        try:
            await first_of(job.answer(), progress.show(job), answer_questions(job, progress, attended))
            delivered = await job.answer()
            if not options.json:
                print_answer(delivered.answer, delivered.files)
            result = await job.result()
        except TeamError:
            if options.json and job.board.current.open:
                options.show(result_of(job.board, team.folder))
            raise
    progress.line(f"{summary_line(result)} {result.reason}".strip())
    options.show(result)
    return EXIT_STATUS[result.status]


@command(*WORKING)
async def chat(
    options: Options, thread: Annotated[str, Option(metavar="ID", help="The conversation.")] = "terminal"
) -> int:
    """Talk to one agent, a team or a swarm. /help lists the commands."""
    from jiuwen_team.cli.terminal import converse

    options.build()  # wrong settings are refused at the start
    return await converse(thread, options.team, options.arguments())


@command("model", "parallel", "web")
async def worker(options: Options) -> None:
    """Claim tasks from the bus, for --team or for every team on it."""
    from jiuwen_team.runs.worker_process import work_for_teams

    await work_for_teams(options.build(), every_team=options.team is None)
