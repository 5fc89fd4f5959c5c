"""Leading a team for one order, from opening its folder to giving the lead up."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from jiuwen_bus.board.live import ClaimLost, LiveBoard
from jiuwen_bus.connect import DATABASE, destroy, open_log
from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.events import new_id
from jiuwen_bus.types import Fence
from jiuwen_leader import steering
from jiuwen_leader.lease import acquire_lease, hold_lease, require_free_lease
from jiuwen_leader.memory_extractor import remember
from jiuwen_leader.roster import create_member_dirs, gather_roster
from jiuwen_leader.round import drive_round
from jiuwen_team.runs.admission import admitted
from jiuwen_team.runs.request import RunRequest
from jiuwen_team.runs.round_config import limits_set_anew, sets_dollar_limit, setup_for
from jiuwen_team.runs.runtime import CALLER, open_workplace
from jiuwen_team.runs.temporary import copy_out, link_workspaces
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

if TYPE_CHECKING:
    from jiuwen_team.team import Team


@dataclass
class Leading:
    team: "Team"
    order: RunRequest
    on_open: Callable[[LiveBoard], None]
    on_start: Callable[[], None]
    on_answer: Callable[[Result], None]

    async def run(self) -> Result:
        self.order.check()
        if caller := CALLER.get():  # this team is another's tool, and the other waits for it
            self.order = replace(self.order, private=self.order.private or not caller.has_web)
        async with nullcontext() if caller else admitted(self.team.name, self.team.limits.parallel):
            return await self._run()

    async def _run(self) -> Result:
        team, order = self.team, self.order
        self._sources = name_sources(team.sources)
        is_new = not (team.folder / DATABASE).exists()
        if is_new and order.goal:  # fail before anything is made
            models, model = Models(team.equipment.models), team.equipment.model or default_model()
            models.check(model, needs_prices=sets_dollar_limit(team, order))
        log = await open_log(team.folder, team.bus, create=order.goal is not None, copy=True)
        async with (
            LiveBoard.open(log) as bus,
            open_workplace(bus, team.equipment, team.folder / ".run" / "index.db") as runtime,
        ):
            runtime.attended = order.attended
            self.on_open(bus)
            await self._lead(runtime)
            result = result_of(bus.board, team.folder)
        if bus.board.current.start.temporary and not bus.board.current.open:
            result = copy_out(result, team, bus.board)
            await destroy(team.folder, team.bus)
        return result

    async def _lead(self, runtime: Runtime) -> None:
        bus, team = runtime.live, self.team
        free = await require_free_lease(bus, team.name, self.order.take_over)
        starts = await self.order.starts_a_round(bus, team.name)
        setup = setup_for(team, self.order, runtime, starts)
        self._set_anew = limits_set_anew(team, self.order, bus.board.setup)
        checkout = Checkout(team.folder, runtime.files, setup.limits.file_mb)
        lay_out_team(team.folder, is_new=not bus.board.files)
        link_workspaces(team)
        await checkout.scan()
        roster = await gather_roster(runtime.files, team.equipment.profiles, setup.tools)
        for member in roster if setup.limits.parallel else ():
            if lacking := [name for name in member.tools if name not in runtime.toolbox.sources]:
                raise UsageError(f"{member.name}'s AGENT.md: {no_such('tool', lacking[0], runtime.toolbox.sources)}")
            if member.model:
                runtime.models.check(member.model, needs_prices=setup.needs_prices)
        lead = await acquire_lease(bus, team.name, free, setup, roster)
        try:
            with suppress(BudgetSpent):
                async with hold_lease(bus, lead):
                    await create_member_dirs(runtime.files, roster)
                    await first_of(self._work(runtime, lead, checkout, starts), checkout.keep_up(), checkout.watch())
        except ClaimLost:
            raise TeamError("Another process has taken the lead, and carries the round on.") from None
        finally:
            with suppress(TeamError):
                await checkout.flush()
            checkout.save()

    async def _work(self, runtime: Runtime, lead: Fence, checkout: Checkout, starts: bool) -> None:
        bus, order = runtime.live, self.order
        if starts or order.redo or bus.board.current.open:
            await refresh_sources(runtime.library, self._sources, runtime.web, order.on_progress)
            await runtime.model_of("")
        if starts:
            await bus.commit(await order.started(runtime, lead, self.team.temporary))
        elif redo := order.redo:
            await bus.transact(lambda: steering.redoing(bus.board, *redo))
        if not starts and (bound := bus.board.current.bound):  # the user's new figure overrules the skill's
            raised = dict.fromkeys(self._set_anew.keys() & {"tokens", "minutes"})
            await bus.commit(bound.model_copy(update={"id": new_id(), "expects": lead, **raised}))
        bus.require(lead)
        self.on_start()
        if starts and bus.board.unremembered:
            await first_of(remember(runtime, lead), bus.until(lambda: not bus.board.current.open))
        if bus.board.current.open:
            await drive_round(runtime, lead)
        await checkout.flush()
        if not bus.board.current.start.temporary:
            self.on_answer(result_of(bus.board, self.team.folder))
        if bus.board.current.status != "stopped":
            await remember(runtime, lead)
        await checkout.scan()
