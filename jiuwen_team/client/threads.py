"""The client of one thread of a swarm."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.replay import accepted_events
from jiuwen_bus.board.thread import thread_topic
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import NotFound
from jiuwen_bus.events import Event
from jiuwen_leader.requests import Decision, with_request
from jiuwen_team.client.access import Access
from jiuwen_team.client.boards import leader_of
from jiuwen_team.views.models import RoundView, round_view

if TYPE_CHECKING:
    from jiuwen_team.runs.swarm import SwarmReply, SwarmRunner


class ThreadClient:
    """The swarm is that of team.toml. Each message of the thread is a round."""

    def __init__(self, name: str, access: Access) -> None:
        self.name, self._access = name, access

    def check(self) -> None:
        """Raise UsageError now if the settings describe no swarm that can work."""
        self._swarm  # noqa: B018

    async def reply(self, message: str) -> "SwarmReply":
        """Return the agents' reply to a user's message."""
        return await self._swarm.reply(message, self.name)

    async def answer_user(self, text: str) -> "SwarmReply":
        """Answer the user as a person from the team."""
        return await self._swarm.answer(text, self.name)

    async def pin(self, decision: Decision) -> Decision:
        """Return the decision with the request that it is for now, so that it can wait for its turn."""
        async with self._board() as live:
            return with_request(live.board.current, decision)

    async def answer(self, decision: Decision) -> "SwarmReply":
        """Approve or deny what waits, and return what the agents then reply."""
        return await self._swarm.decide(self.name, decision)

    async def stop(self) -> None:
        """Give up the message that is being answered, or that waits for approval."""
        await self._swarm.stop(self.name)

    async def latest(self) -> RoundView | None:
        """Return the round of the latest message, if there is one."""
        folder = self._access.folder
        if not (folder / DATABASE).exists():
            return None
        async with self._board() as live:
            return round_view(live.board, folder, await leader_of(live, folder)) if live.board.round else None

    async def events(self, *, after: int = 0, follow: bool = False) -> AsyncIterator[tuple[int, Event]]:
        """Yield the thread's accepted events past a position. Without `follow`, the thread must exist."""
        topic = thread_topic(self.name)
        async with self._access.following() if follow else self._access.reading() as team:
            if not (follow or await team.log.end(topic)):
                raise NotFound("team.no_thread", team=self._access.folder.name, thread=self.name)
            async for position, event in accepted_events(team.log, topic, after=after, follow=follow):
                yield position, event

    @cached_property
    def _swarm(self) -> "SwarmRunner":
        from jiuwen_team.runs.nesting import configure_swarm
        from jiuwen_team.runs.swarm import SwarmRunner

        return SwarmRunner(configure_swarm(self._access.folder.name, self._access.options), self._access.actor)

    @asynccontextmanager
    async def _board(self) -> AsyncIterator[LiveBoard]:
        async with self._access.reading() as team, LiveBoard.following(team.log, thread_topic(self.name)) as thread:
            yield thread
