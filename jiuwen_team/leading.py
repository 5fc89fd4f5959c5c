"""Leading a team for one order, from opening its folder to giving the lead up."""

import logging
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.board import Board
from jiuwen_bus.bus import Bus, Lost
from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.events import Started, new_id
from jiuwen_bus.home import DATABASE, destroy, open_log
from jiuwen_bus.values import Limits, Report, Setup, Task
from jiuwen_leader import steering
from jiuwen_leader.conduct import conduct
from jiuwen_leader.extractor import remember
from jiuwen_leader.lead import holding, require_free_lead, take_lead
from jiuwen_leader.plan import BadPlan, check_plan
from jiuwen_leader.roster import gather_roster, house
from jiuwen_leader.team_skills import load_team_skill
from jiuwen_team.result import Result, result_of
from jiuwen_team.workplaces import open_workplace
from jiuwen_teammate.agent.work import Workplace
from jiuwen_teammate.budget import BudgetSpent
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.models.messages import well_formed
from jiuwen_teammate.models.settings import default_model, resolve
from jiuwen_teammate.models.tokens import clip
from jiuwen_teammate.names import no_such
from jiuwen_teammate.research.sources import Progress, name_sources, refresh_sources
from jiuwen_teammate.workspace.checkout import Checkout
from jiuwen_teammate.workspace.paths import home
from jiuwen_teammate.workspace.template import lay_out_team

if TYPE_CHECKING:
    from jiuwen_team.team import Team

logger = logging.getLogger("jiuwen_team")

MOST_GOAL_CHARACTERS = 200_000


@dataclass(frozen=True)
class Order:
    """A goal; or a task to do again, with feedback; or neither, which resumes."""

    goal: str | None = None
    redo: tuple[str, str] | None = None
    tasks: Sequence[Task] = ()
    report: Report | None = None
    skill: str | None = None
    background: str = ""
    solo: bool = False
    review_plan: bool = False
    attended: bool = False  # somebody will answer the leader's questions
    take_over: bool = False
    on_progress: Progress = lambda done, total: None  # of reading the sources


@dataclass
class Leading:
    team: "Team"
    order: Order
    on_open: Callable[[Bus], None]
    on_start: Callable[[], None]
    on_answer: Callable[[Result], None]

    async def run(self) -> Result:
        team, order = self.team, self.order
        if order.goal is not None and not order.goal.strip():
            raise UsageError("The goal is empty. Say what the team should do.")
        if len(order.goal or "") > MOST_GOAL_CHARACTERS:
            raise UsageError(f"The goal is longer than {MOST_GOAL_CHARACTERS:,} characters. Pass material as sources.")
        self._sources = name_sources(team.sources)
        is_new = not (team.folder / DATABASE).exists()
        if is_new and order.goal and not team.equipment.model:
            default_model()  # fail before anything is made
        log = await open_log(team.folder, team.bus, create=order.goal is not None, copy=True)
        async with (
            Bus.open(log) as bus,
            open_workplace(bus, team.equipment, team.folder / ".run" / "index.db") as place,
        ):
            place.attended = order.attended
            self.on_open(bus)
            await self._lead(place)
            result = result_of(bus.board, team.folder)
        if bus.board.current.start.temporary and not bus.board.current.open:
            result = _copy_out(result, team.root.parent)
            await destroy(team.folder, team.bus)
        return result

    async def _lead(self, place: Workplace) -> None:
        bus, team = place.bus, self.team
        free = await require_free_lead(bus, team.name, self.order.take_over)
        starts = await self._starts_a_round(bus)
        setup = self._setup(place, starts)
        lay_out_team(team.folder, is_new=not bus.board.files)
        self._link_workspaces()
        checkout = Checkout(team.folder, place.files, setup.limits.file_mb)
        await checkout.scan()
        roster = await gather_roster(place.files, team.equipment.profiles, setup.tools)
        for member in roster if setup.limits.parallel else ():
            if lacking := [name for name in member.tools if name not in place.toolbox.sources]:
                raise UsageError(f"{member.name}'s AGENT.md: {no_such('tool', lacking[0], place.toolbox.sources)}")
            if member.model:
                place.models.check(member.model)
        lead = await take_lead(bus, team.name, free, setup, roster)
        try:
            with suppress(BudgetSpent):
                async with holding(bus, lead):
                    await house(place.files, roster)
                    await first_of(self._work(place, lead, checkout, starts), checkout.keep_up(), checkout.watch())
        except Lost:
            raise TeamError("Another process has taken the lead, and carries the round on.") from None
        finally:
            with suppress(TeamError):
                await checkout.flush()
            checkout.save()

    async def _starts_a_round(self, bus: Bus) -> bool:
        """Raises, with nothing changed, if the order does not fit the board."""
        order, round = self.order, bus.board.round
        if order.goal is None:
            if not round:
                raise UsageError(f"Team `{self.team.name}` has had no round yet. Start one with `run GOAL`.")
            if order.redo:
                steering.redoing(bus.board, *order.redo)
            return False
        # A leader that died after the round's end may not have shown the answer.
        unfinished = round and (round.open or (bus.board.lead and round.status != "stopped" and not order.solo))
        if round and unfinished and round.goal.split() == order.goal.split():
            return False
        if round and round.open and order.solo:
            await steering.stop(bus)
        elif round and round.open:
            raise UsageError(
                f"Team `{self.team.name}` has an unfinished round (“{clip(' '.join(round.goal.split()), 25)}”). "
                "Carry it on with `resume`, give it up with `stop`, or use another --team."
            )
        return True

    def _setup(self, place: Workplace, starts: bool) -> Setup:
        """A round that goes on keeps what it was started with, but for what is set anew."""
        team, board = self.team, place.bus.board
        model = team.equipment.model or (None if starts else board.setup.model) or _default_model(board)
        place.models.check(model)
        kept = {} if starts else board.setup.limits.model_dump(exclude={"parallel"})
        if resolve(model, team.equipment.models).provider == "local":  # it answers one request at a time
            kept["parallel"] = 1
        limits = Limits(**kept | team.limits.model_dump(exclude_unset=True))
        web = team.web
        if web is None:
            web = not (self._sources or board.sources) and (starts or board.setup.web)
        if web:
            from jiuwen_teammate.research.web_search import check_search

            try:
                check_search(place.web)
            except UsageError as error:
                if team.web or place.web.model_fields_set:
                    raise
                logger.warning("The web is off. %s", error)
                web = False
        return Setup(
            model=model, limits=limits, web=web, tools=team.equipment.grantable, approvals=team.equipment.approvals
        )

    def _link_workspaces(self) -> None:
        for name, member in self.team.equipment.members.items():
            if member.workspace:
                link, target = self.team.folder / home(name), Path(member.workspace).expanduser().resolve()
                if not target.is_dir():
                    raise UsageError(f"The workspace of {name}, {target}, is not a folder.")
                if self.team.temporary and link.exists():
                    continue
                if link.resolve() != target and (link.exists() or link.is_symlink()):
                    raise UsageError(f"{name} has a workspace already, at {link}. Move it away to link {target} in.")
                if not link.exists() and self.team.temporary:  # it may leave no trace there
                    shutil.copytree(target, link, symlinks=True)
                elif not link.exists():
                    link.symlink_to(target, target_is_directory=True)

    async def _work(self, place: Workplace, lead: dict[str, int], checkout: Checkout, starts: bool) -> None:
        bus, order = place.bus, self.order
        if starts or order.redo or bus.board.current.open:
            await refresh_sources(place.library, self._sources, place.web, order.on_progress)
            await place.model_of("")
        if starts:
            await bus.commit(await self._started(place, lead))
        elif redo := order.redo:
            await bus.decide(lambda: steering.redoing(bus.board, *redo))
        if not starts and (bound := bus.board.current.bound):  # the user's new figure overrules the skill's
            raised = dict.fromkeys(self.team.limits.model_fields_set & {"tokens", "minutes"})
            await bus.commit(bound.model_copy(update={"id": new_id(), "expects": lead, **raised}))
        bus.require(lead)
        self.on_start()
        if starts and bus.board.unremembered:
            await first_of(remember(place, lead), bus.until(lambda: not bus.board.current.open))
        if bus.board.current.open:
            await conduct(place, lead)
        await checkout.flush()
        if not bus.board.current.start.temporary:
            self.on_answer(result_of(bus.board, self.team.folder))
        if bus.board.current.status != "stopped":
            await remember(place, lead)
        await checkout.scan()

    async def _started(self, place: Workplace, lead: dict[str, int]) -> Started:
        order, board = self.order, place.bus.board
        try:
            followed = await load_team_skill(place.files, order.skill) if order.skill else None
            recruits = followed.recruits if followed else []
            plan = check_plan(board, {}, recruits, order.tasks, report=order.report) if order.tasks else None
        except ValueError as error:
            raise UsageError(str(error)) from None
        except BadPlan as faults:
            raise UsageError(f"The tasks cannot be run:\n{faults}") from None
        await house(place.files, plan.members if plan else [], followed.instructions if followed else None)
        return Started(
            expects=lead,
            round=board.round.number + 1 if board.round else 1,
            goal=well_formed(order.goal or "").strip(),
            background=order.background,
            solo=order.solo,
            review_plan=order.review_plan,
            temporary=self.team.temporary,
            bound=followed.bound if followed else None,
            members=plan.members if plan else [],
            tasks=plan.tasks if plan else [],
            report=plan.report if plan else None,
        )


def _default_model(board: Board) -> str:
    """That of the provider whose key is set; with no key, the one that the team last used."""
    try:
        return default_model()
    except UsageError:
        if not board.setup.model:
            raise
        return board.setup.model


def _copy_out(result: Result, beside: Path) -> Result:
    if not result.artifacts:
        return result
    names = (f"{result.team}-deliverables{f'-{n}' if n > 1 else ''}" for n in count(1))
    target = next(beside / name for name in names if not (beside / name).exists())
    try:
        for path in result.artifacts:
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(result.workspace / path, target / path)
    except OSError as error:
        raise TeamError(
            f"Cannot copy the deliverables to {target} ({error.strerror}). Mend that, then resume."
        ) from error
    return result.model_copy(update={"workspace": target})
