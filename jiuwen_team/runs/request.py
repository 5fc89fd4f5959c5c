"""What a user asks of a team, and how that fits the team's board."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import RoundStarted
from jiuwen_bus.types import Fence, Report, Task
from jiuwen_leader import steering
from jiuwen_leader.plan import BadPlan, check_plan
from jiuwen_leader.roster import create_member_dirs
from jiuwen_leader.team_skills import load_team_skill
from jiuwen_teammate.agent.work import Runtime
from jiuwen_teammate.ingest.sources import Progress
from jiuwen_teammate.models.messages import fix_surrogates
from jiuwen_teammate.text.tokens import clip

MAX_GOAL_CHARACTERS = 200_000


@dataclass(frozen=True)
class RunRequest:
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
        if len(self.goal or "") > MAX_GOAL_CHARACTERS:
            raise UsageError(f"The goal is longer than {MAX_GOAL_CHARACTERS:,} characters. Pass material as sources.")

    async def starts_a_round(self, bus: LiveBoard, team: str) -> bool:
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

    async def started(self, runtime: Runtime, lead: Fence, temporary: bool) -> RoundStarted:
        board = runtime.live.board
        try:
            followed = await load_team_skill(runtime.files, self.skill) if self.skill else None
            roles = followed.recruits if followed else []
            plan = check_plan(board, {}, [], self.tasks, report=self.report, roles=roles) if self.tasks else None
        except ValueError as error:
            raise UsageError(str(error)) from None
        except BadPlan as faults:
            raise UsageError(f"The tasks cannot be run:\n{faults}") from None
        await create_member_dirs(
            runtime.files, plan.members if plan else [], followed.instructions if followed else None
        )
        return RoundStarted(
            expects=lead,
            round=board.round.number + 1 if board.round else 1,
            goal=fix_surrogates(self.goal or "").strip(),
            background=self.background,
            solo=self.solo,
            review_plan=self.review_plan,
            temporary=temporary,
            bound=followed.bound if followed else None,
            members=plan.members if plan else [],
            tasks=plan.tasks if plan else [],
            report=plan.report if plan else None,
        )
