"""What a user asks of a team, and how that fits the team's board."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jiuwen_bus.bus import Bus
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Started
from jiuwen_bus.values import Report, Task
from jiuwen_leader import steering
from jiuwen_leader.plan import BadPlan, check_plan
from jiuwen_leader.roster import house
from jiuwen_leader.team_skills import load_team_skill
from jiuwen_teammate.agent.work import Workplace
from jiuwen_teammate.models.messages import well_formed
from jiuwen_teammate.models.tokens import clip
from jiuwen_teammate.research.sources import Progress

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
    budget: dict[str, float] = field(default_factory=dict)  # limits for this round, which overrule the team's
    private: bool = False  # it comes from where the web is off, so only the user's own word turns the web on
    on_progress: Progress = lambda done, total: None  # of reading the sources

    def check(self) -> None:
        if self.goal is not None and not self.goal.strip():
            raise UsageError("The goal is empty. Say what the team should do.")
        if len(self.goal or "") > MOST_GOAL_CHARACTERS:
            raise UsageError(f"The goal is longer than {MOST_GOAL_CHARACTERS:,} characters. Pass material as sources.")

    async def starts_a_round(self, bus: Bus, team: str) -> bool:
        """Raises, with nothing changed, if the order does not fit the board."""
        round = bus.board.round
        if self.goal is None:
            if not round:
                raise UsageError(f"Team `{team}` has had no round yet. Start one with `run GOAL`.")
            if self.redo:
                steering.redoing(bus.board, *self.redo)
            return False
        # A leader that died after the round's end may not have shown the answer.
        unfinished = round and (round.open or (bus.board.lead and round.status != "stopped" and not self.solo))
        if round and unfinished and round.goal.split() == self.goal.split():
            return False
        if round and round.open and self.solo:
            await steering.stop(bus)
        elif round and round.open:
            raise UsageError(
                f"Team `{team}` has an unfinished round (“{clip(' '.join(round.goal.split()), 25)}”). "
                "Carry it on with `resume`, give it up with `stop`, or use another --team."
            )
        return True

    async def started(self, place: Workplace, lead: dict[str, int], temporary: bool) -> Started:
        board = place.bus.board
        try:
            followed = await load_team_skill(place.files, self.skill) if self.skill else None
            roles = followed.recruits if followed else []
            plan = check_plan(board, {}, [], self.tasks, report=self.report, roles=roles) if self.tasks else None
        except ValueError as error:
            raise UsageError(str(error)) from None
        except BadPlan as faults:
            raise UsageError(f"The tasks cannot be run:\n{faults}") from None
        await house(place.files, plan.members if plan else [], followed.instructions if followed else None)
        return Started(
            expects=lead,
            round=board.round.number + 1 if board.round else 1,
            goal=well_formed(self.goal or "").strip(),
            background=self.background,
            solo=self.solo,
            review_plan=self.review_plan,
            temporary=temporary,
            bound=followed.bound if followed else None,
            members=plan.members if plan else [],
            tasks=plan.tasks if plan else [],
            report=plan.report if plan else None,
        )
