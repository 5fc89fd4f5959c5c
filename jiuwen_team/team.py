"""The Python interface to a team."""

import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from jiuwen_bus.phrases import Phrase
from jiuwen_bus.privacy import ROOT
from jiuwen_bus.types import Limits, Report, Task
from jiuwen_team.client import Decision, RunRequest, TeamClient, person_at
from jiuwen_team.config.members import Member, ToolLike
from jiuwen_team.config.options import PathLike, TeamOptions
from jiuwen_team.config.resolve import stated_limits
from jiuwen_team.config.settings import Settings
from jiuwen_team.runs.job import Job
from jiuwen_team.runs.nesting import team_tool
from jiuwen_team.views.result import Result
from jiuwen_teammate.concurrency import run_to_end
from jiuwen_teammate.models.settings import ModelSettings
from jiuwen_teammate.tools.functions import FunctionTool

P = ParamSpec("P")
T = TypeVar("T")

PROGRAM = person_at("python")


def blocking(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Make the twin of a coroutine method that waits for its result. It also works in a notebook."""

    @wraps(method)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_to_end(method(*args, **kwargs))

    return twin


class Team:
    """A leader and its teammates, with a workspace and a memory that last from round to round.

    The arguments overrule team.toml. `tools` are those that the leader may grant to the members that it recruits.
    """

    def __init__(
        self,
        name: str = "default",
        *,
        model: str | ModelSettings | None = None,
        bus: str | None = None,
        sources: Sequence[PathLike] | PathLike = (),
        members: Sequence[Member] = (),
        tools: Sequence[ToolLike] = (),
        web: bool | None = None,
        limits: Limits | Mapping[str, float] | None = None,
        parallel: int | None = None,
        temporary: bool = False,
        config: PathLike | Settings | None = None,
        root: PathLike = ROOT,
    ) -> None:
        options = TeamOptions(
            model=model,
            bus=bus,
            sources=[sources] if isinstance(sources, str | os.PathLike) else sources,
            members=members,
            tools=tools,
            web=web,
            limits=limits if parallel is None else stated_limits(limits) | {"parallel": parallel},
            temporary=temporary,
            config=config,
            root=Path(root).absolute(),
        )
        self._client = TeamClient(name, options.loaded(), PROGRAM)
        self._client.check()
        self._seen: set[str] = set()  # the requests that the program has had, from `status` or a job's `events`

    @property
    def name(self) -> str:
        """The team's name, as its folder spells it."""
        return self._client.name

    @property
    def folder(self) -> Path:
        """The folder with the team's log, workspace and memory."""
        return self._client.folder

    def start(
        self,
        goal: str | None = None,
        *,
        tasks: Sequence[Task] = (),
        report: Report | None = None,
        skill: str | None = None,
        background: str = "",
        budget: Mapping[str, float] | None = None,
        review_plan: bool = False,
        attended: bool = False,
        take_over: bool = False,
    ) -> Job:
        """Return a job, for `async with team.start(goal) as job`. With no goal, the unfinished round goes on.

        `tasks` and `report` are a plan of your own. `skill` names the team skill to follow, and `background` is text
        for the leader. `budget` holds `tokens`, `cost_usd` and `minutes` for this round alone. With `review_plan`, the
        plan waits for approval. With `attended`, the leader may ask your program questions. `take_over` takes the lead
        from a process that is still alive.
        """
        request = RunRequest(
            goal,
            tasks=tasks,
            report=report,
            skill=skill,
            background=background,
            budget=budget or {},
            review_plan=review_plan,
            attended=attended,
            take_over=take_over,
        )
        return self._client.job_for(request, self._seen)

    async def run(
        self,
        goal: str,
        *,
        tasks: Sequence[Task] = (),
        report: Report | None = None,
        skill: str | None = None,
        background: str = "",
        budget: Mapping[str, float] | None = None,
        review_plan: bool = False,
        attended: bool = False,
        take_over: bool = False,
    ) -> Result:
        """Take a goal to its answer. The other arguments are those of `start`."""
        job = self.start(
            goal,
            tasks=tasks,
            report=report,
            skill=skill,
            background=background,
            budget=budget,
            review_plan=review_plan,
            attended=attended,
            take_over=take_over,
        )
        return await _result_of(job)

    async def resume(
        self, *, budget: Mapping[str, float] | None = None, attended: bool = False, take_over: bool = False
    ) -> Result:
        """Carry the unfinished round on. If there is none, return the last round's result."""
        return await _result_of(self.start(budget=budget, attended=attended, take_over=take_over))

    async def redo(
        self,
        task: str,
        feedback: str = "",
        *,
        budget: Mapping[str, float] | None = None,
        attended: bool = False,
        take_over: bool = False,
    ) -> Result:
        """Do a finished task of the last round again, and then only what depends on it.

        If another process leads the round, that one does the work, and this waits for it.
        """
        request = RunRequest(redo=task, feedback=feedback, budget=budget or {}, attended=attended, take_over=take_over)
        outcome = await self._client.submit(request)
        return (await self._client.wait()).result() if isinstance(outcome, Phrase) else await _result_of(outcome)

    run_sync = blocking(run)
    resume_sync = blocking(resume)
    redo_sync = blocking(redo)

    async def status(self) -> Result | None:
        """Return the latest round, or None if there has been none. It needs no model and no server."""
        view = await self._client.latest()
        self._seen.update(waiting.request for waiting in (view.requests if view else ()))
        return view.result() if view else None

    async def send(self, text: str, *, request: str | None = None) -> str:
        """Send a correction to the leader or to `@member`, or answer a question, whoever leads the round."""
        return str(await self._client.send(text, request, set(self._seen)))

    async def approve(
        self,
        text: str = "",
        task: str | None = None,
        arguments: dict[str, Any] | None = None,
        *,
        request: str | None = None,
    ) -> str:
        """Allow what waits, with other `arguments` if they are given. `request` makes sure that nothing else is."""
        return str(await self._client.answer(Decision(True, text, request, task, arguments, set(self._seen))))

    async def deny(self, text: str = "", task: str | None = None, *, request: str | None = None) -> str:
        """Refuse what waits, and say why."""
        return str(await self._client.answer(Decision(False, text, request, task, seen=set(self._seen))))

    async def stop(self) -> str:
        """Give the round up, and keep what it has done."""
        return str(await self._client.stop())

    async def move(self, to: str, *, from_copy: bool = False) -> None:
        """Make another bus the team's home. `from_copy` does without the old one, which may hold newer events."""
        await self._client.maintenance.move(to, from_copy=from_copy)
        self._client = TeamClient(self.name, replace(self._client.options, bus=to), PROGRAM)

    def as_tool(self, name: str = "ask_team") -> FunctionTool:
        """Return a tool with which an agent, such as a swarm's, gives this team a goal and gets its answer."""
        return team_tool(self._client.config, name)


async def _result_of(job: Job) -> Result:
    async with job:
        return await job.result()
