"""The client of one team."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.replay import accepted_events, board_at_round, thread_topics
from jiuwen_bus.board.state import PastRound
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import NotFound, UsageError
from jiuwen_bus.events import Event
from jiuwen_bus.log.records import BOARD
from jiuwen_bus.phrases import Phrase
from jiuwen_bus.types import USER
from jiuwen_leader import steering
from jiuwen_leader.lease import require_free_lease
from jiuwen_leader.requests import Decision
from jiuwen_team.client import contents
from jiuwen_team.client.access import Access, Shared
from jiuwen_team.client.boards import leader_of
from jiuwen_team.client.files import TeamFiles
from jiuwen_team.client.maintenance import Maintenance
from jiuwen_team.client.subscription import Subscription, subscribe
from jiuwen_team.client.threads import ThreadClient
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.config.paths import is_only_temporary, team_folder
from jiuwen_team.runs.request import RunRequest
from jiuwen_team.views.models import RoundView, Trail, round_view, trail_of

if TYPE_CHECKING:
    from jiuwen_team.config.resolve import TeamConfig
    from jiuwen_team.runs.job import Job
    from jiuwen_team.views.steps import TaskDetails

_MAX_THREADS = 50
_LIVENESS_SECONDS = 1  # between looks at whether another process still leads


def person_at(*where: str) -> str:
    """Name a person as the log records them, such as `user:cli` or `user:slack:U024BE7LH`."""
    return ":".join([USER, *where])


class TeamClient:
    """All that a front end can do with one team. Making one opens nothing, and the team need not exist yet.

    `actor` is recorded with each event that it writes. What it returns for people to read is a `Phrase`.
    """

    def __init__(self, name: str, options: TeamOptions, actor: str = USER, shared: Shared | None = None) -> None:
        self.options, self.folder = options, team_folder(options.root, name, options.temporary)
        self.name = self.folder.name
        self._access = access = Access(self.folder, options, actor, shared or Shared())
        self.files, self.shared_files = TeamFiles(access), TeamFiles(access, shared_only=True)
        self.memory, self.skills = contents.TeamMemory(access), contents.TeamSkills(access)
        self.sources, self.members = contents.TeamSources(access), contents.TeamMembers(access)
        self.maintenance = Maintenance(access)

    @classmethod
    def existing(cls, name: str, options: TeamOptions, actor: str = USER) -> Self:
        """Return the client of the team that has this name: a temporary one while there is no other."""
        return cls(name, replace(options, temporary=True) if is_only_temporary(options.root, name) else options, actor)

    @property
    def is_here(self) -> bool:
        """Whether the team has a log in its folder. One without may still be on a bus."""
        return (self.folder / DATABASE).exists()

    @cached_property
    def config(self) -> "TeamConfig":
        """What the team runs with."""
        from jiuwen_team.runs.nesting import configure_team

        return configure_team(self.name, self.options)

    def check(self) -> None:
        """Raise UsageError now if the options or the settings cannot work."""
        self.config  # noqa: B018

    # Running

    def job_for(self, request: RunRequest, seen: set[str] | None = None) -> "Job":
        """Return a job that has not begun. `seen` collects the requests that its `events` yields."""
        from jiuwen_team.runs.job import Job
        from jiuwen_team.runs.runner import Run

        return Job(Run(self.config, request, self._access.actor), seen)

    async def submit(self, request: RunRequest) -> "Job | Phrase":
        """Start, resume or redo, and return the job, which the caller enters to see it through.

        A task of a round that is being led is redone by whoever leads it. Then a phrase says so, and there is no job.
        """
        jobs = self._access.shared.jobs.setdefault(self.folder, [])
        if request.goal is None:
            if receipt := await self._hand_to_leader(request):
                return receipt
            if any(not job.started or job.running for job in jobs):  # the same request, sent twice
                raise UsageError("round.starting")
        job = self.job_for(request)
        job.launch(after=jobs[-1] if jobs else None).add_done_callback(lambda _: jobs.remove(job))
        jobs.append(job)
        return job

    async def _hand_to_leader(self, request: RunRequest) -> Phrase | None:
        """Return None if this process is to lead. Raise UsageError for a request that nobody can carry out."""
        from jiuwen_team.runs.start import check_continuation

        if request.only_unfinished and not (self.is_here or self.options.bus_url):
            raise UsageError("round.none_unfinished")
        async with self._access.writing() as live:
            check_continuation(request, live.board, self.name)
            if request.take_over or await leader_of(live, self.folder) in (None, "dead"):
                return None
            if request.redo is not None:
                return await steering.redo(live, self._access.actor, request.redo, request.feedback)
            if self._access.running_job:
                raise UsageError("round.running")
            await require_free_lease(live, self.name, take_over=False)
        return None

    async def is_led(self) -> bool:
        """Return whether a living process, here or elsewhere, leads an open round."""
        with suppress(NotFound):
            async with self._access.writing() as live:
                return await leader_of(live, self.folder) not in (None, "dead")
        return False

    async def wait(self) -> RoundView:
        """Wait until no process leads the round any more, and return it."""
        async with self._access.writing() as live:
            while (leader := await leader_of(live, self.folder)) == "alive":
                with suppress(TimeoutError):
                    await asyncio.wait_for(live.until(lambda: not live.board.lead), _LIVENESS_SECONDS)
            return round_view(live.board, self.folder, leader)

    # Steering, whoever leads the round

    async def send(self, text: str, request: str | None = None, seen: Collection[str] = ()) -> Phrase:
        """Send a message to the leader or to `@member`, or answer a question. `seen` names the requests shown."""
        async with self._access.writing() as live:
            return await steering.send(live, self._access.actor, text, request, seen)

    async def answer(self, decision: Decision) -> Phrase:
        """Approve, deny or answer one request that waits for the user."""
        async with self._access.writing() as live:
            return await steering.answer(live, self._access.actor, decision)

    async def stop(self) -> Phrase:
        """Give the round up, and keep what it has done."""
        async with self._access.writing() as live:
            return await steering.stop(live, self._access.actor)

    # Looking

    async def status(self, round: int | None = None) -> RoundView | None:
        """Return the latest round, or an earlier one. Return None if the team has had none."""
        if round is None and (job := self._access.running_job):
            return job.status()
        async with self._access.reading() as live:
            if not live.board.round:
                return None
            then = await board_at_round(live, round)
            return round_view(then.board, self.folder, await leader_of(then, self.folder))

    async def latest(self) -> RoundView | None:
        """Return what `status` does, but None rather than an error for a team that does not exist yet."""
        with suppress(NotFound):
            return await self.status() if self.is_here or self.options.bus_url else None
        return None

    async def rounds(self) -> list[PastRound]:
        """Return the latest rounds, the oldest first."""
        async with self._access.reading() as live:
            return [*live.board.past, live.board.round.as_past()] if live.board.round else []

    async def task(self, name: str, round: int | None = None) -> "TaskDetails":
        """Return the steps, messages and outputs of a task, or of `leader`."""
        from jiuwen_team.views.steps import task_details

        async with self._access.reading() as live:
            return await task_details(await board_at_round(live, round), name)

    async def steps(self, name: str) -> list[dict[str, object]]:
        """Return all that was recorded of each attempt at a task, or of `leader`, for programs."""
        from jiuwen_team.views.steps import steps_as_data

        async with self._access.reading() as live:
            return await steps_as_data(live, name)

    async def events(
        self, *, after: int = 0, follow: bool = False, with_threads: bool = False
    ) -> AsyncIterator[tuple[int, Event]]:
        """Yield the accepted events past a position, each with its own: up to the present, or for ever."""
        async with self._access.following() if follow else self._access.reading() as live:
            for topic in [BOARD, *thread_topics(live.log)] if with_threads else [BOARD]:
                async for position, event in accepted_events(live.log, topic, after=after, follow=follow):
                    yield position, event

    def subscribe(self, thread: str) -> AbstractAsyncContextManager[Subscription]:
        """Follow the team, and one of its swarm's threads, as they change."""
        return subscribe(self._access, thread)

    # Swarms

    def thread(self, name: str) -> ThreadClient:
        """Return the client of a swarm's thread. Threads are kept in the lasting team of this name."""
        lasting = team_folder(self.options.root, self.name)
        return ThreadClient(name, replace(self._access, folder=lasting))

    async def trails(self) -> list[Trail]:
        """Return the handoffs in a swarm's latest threads, the latest first."""
        trails = []
        async with self._access.reading() as live:
            for topic in reversed(thread_topics(live.log)[-_MAX_THREADS:]):
                async with LiveBoard.following(live.log, topic) as thread:
                    trails.append(trail_of(thread))
        return trails
