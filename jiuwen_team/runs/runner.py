"""Leading a team for one request, from opening its folder to giving the lead up."""

import asyncio
from contextlib import nullcontext, suppress
from dataclasses import replace

from jiuwen_bus.board.live import ClaimLost, LiveBoard
from jiuwen_bus.connect import DATABASE, destroy, open_log
from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.events import Event, new_id
from jiuwen_bus.types import Fence, MemberProfile, RoundConfig
from jiuwen_leader import steering
from jiuwen_leader.lease import acquire_lease, hold_lease, require_free_lease
from jiuwen_leader.memory_extractor import remember
from jiuwen_leader.roster import create_member_dirs, gather_roster
from jiuwen_leader.round import drive_round
from jiuwen_team.config.resolve import TeamConfig
from jiuwen_team.runs.admission import admitted
from jiuwen_team.runs.links import link_workspaces
from jiuwen_team.runs.request import RunRequest
from jiuwen_team.runs.round_config import limits_set_anew, round_config, sets_dollar_limit
from jiuwen_team.runs.runtime import CALLER, open_runtime
from jiuwen_team.runs.start import round_started, starts_a_round
from jiuwen_team.runs.temporary import copy_out
from jiuwen_team.views.result import Result, result_of
from jiuwen_teammate.agent.work import Runtime
from jiuwen_teammate.budget import BudgetSpent
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.ingest.sources import name_sources, refresh_sources
from jiuwen_teammate.models.registry import Models
from jiuwen_teammate.models.settings import default_model
from jiuwen_teammate.text.names import no_such
from jiuwen_teammate.workspace.checkout import Checkout
from jiuwen_teammate.workspace.template import lay_out_team


class Run:
    """One request to one team, and how far it has come."""

    live: LiveBoard  # once the log is open

    def __init__(self, team: TeamConfig, request: RunRequest, actor: str) -> None:
        self.team, self.request, self.actor = team, request, actor
        self.events: list[Event] = []
        self.started = False
        self.answer: Result | None = None
        self.changed = asyncio.Event()

    def notify(self) -> None:
        self.changed.set()
        self.changed.clear()

    def record(self, event: Event) -> None:
        self.events.append(event)
        self.notify()


async def run_round(run: Run) -> Result:
    """Open the team, lead it until its round ends or pauses, and return the result."""
    team = run.team
    run.request.check()
    if (caller := CALLER.get()) and not caller.has_web:
        run.request = replace(run.request, private=True)
    # A team that is another's tool does not wait to be admitted, since the other waits for it.
    async with nullcontext() if caller else admitted(team.name, team.limits.parallel):
        sources, has_goal = name_sources(team.sources), run.request.goal is not None
        if has_goal and not (team.folder / DATABASE).exists():  # fail before anything is made
            model = team.equipment.model or default_model()
            Models(team.equipment.models).check(model, needs_prices=sets_dollar_limit(team, run.request))
        async with (
            LiveBoard.open(await open_log(team.folder, team.bus_url, create=has_goal, copy=True)) as live,
            open_runtime(live, team.equipment, team.folder / ".run" / "index.db") as runtime,
        ):
            run.live, runtime.attended = live, run.request.attended
            live.listen(run.record)
            await _lead(run, runtime, sources)
            result = result_of(live.board, team.folder)
        if live.board.current.start.temporary and not live.board.current.open:
            result = copy_out(result, team, live.board)
            await destroy(team.folder, team.bus_url)
        return result


async def _lead(run: Run, runtime: Runtime, sources: list[str]) -> None:
    """Take the lead, and keep the team's folder in step with its log while the work goes on."""
    live, team, request = runtime.live, run.team, run.request
    free = await require_free_lease(live, team.name, request.take_over)
    starts = await starts_a_round(request, live, team.name, run.actor)
    config = round_config(team, request, runtime, starts)
    raised = limits_set_anew(team, request, live.board.setup).keys() & {"tokens", "minutes"}
    checkout = Checkout(team.folder, runtime.files, config.limits.file_mb)
    lay_out_team(team.folder, is_new=not live.board.files)
    link_workspaces(team)
    await checkout.scan()
    roster = await _checked_roster(team, runtime, config)
    fence = await acquire_lease(live, team.name, run.actor, free, config, roster)

    async def work() -> None:
        if starts or request.redo is not None or live.board.current.open:
            await refresh_sources(runtime.library, sources, runtime.web, request.on_progress)
            await runtime.model_of("")
        if starts:
            await live.commit(await round_started(request, runtime, fence, run.actor, team.temporary))
        else:
            await _continue(run, fence, raised)
        await _work(run, runtime, fence, checkout, starts)

    try:
        with suppress(BudgetSpent):
            async with hold_lease(live, fence):
                await create_member_dirs(runtime.files, roster)
                await first_of(work(), checkout.keep_up(), checkout.watch())
    except ClaimLost:
        raise TeamError("team.lead_passed_on") from None
    finally:
        with suppress(TeamError):
            await checkout.flush()
        checkout.save()


async def _checked_roster(team: TeamConfig, runtime: Runtime, config: RoundConfig) -> list[MemberProfile]:
    """Return the members. If this process does their tasks, it must have their tools and models."""
    roster, tools = await gather_roster(runtime.files, team.equipment.profiles, config.tools), runtime.toolbox.sources
    for member in roster if config.limits.parallel else ():
        if lacking := [name for name in member.tools if name not in tools]:
            raise UsageError("settings.agent_file", member=member.name, cause=no_such("tool", lacking[0], tools))
        if member.model:
            runtime.models.check(member.model, needs_prices=config.needs_prices)
    return roster


async def _continue(run: Run, fence: Fence, raised: set[str]) -> None:
    """Reopen the task that is to be done again. A limit that the user has set anew overrules the team skill's."""
    live, request = run.live, run.request
    if (task := request.redo) is not None:
        await live.transact(lambda: steering.reopening(live.board, run.actor, task, request.feedback))
    if skill := live.board.current.bound:
        anew = {"id": new_id(), "expects": fence, "actor": run.actor, **dict.fromkeys(raised)}
        await live.commit(skill.model_copy(update=anew))


async def _work(run: Run, runtime: Runtime, fence: Fence, checkout: Checkout, starts: bool) -> None:
    """Drive the round to its answer, and then write the team's memory."""
    live, board = runtime.live, runtime.live.board
    live.require(fence)
    run.started = True
    run.notify()
    if starts and board.unremembered:
        await first_of(remember(runtime, fence), live.until(lambda: not board.current.open))
    if board.current.open:
        await drive_round(runtime, fence)
    await checkout.flush()
    if not board.current.start.temporary:  # its files get their lasting paths only when it is destroyed
        run.answer = result_of(board, run.team.folder)
        run.notify()
    if board.current.status != "stopped":
        await remember(runtime, fence)
    await checkout.scan()
