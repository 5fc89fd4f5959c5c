"""The page's one stream: how things stand, and then what changes. So a reload or a new connection loses nothing."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path

from jiuwen_team.basics import TeamError, Voice
from jiuwen_team.client import Subscription, TeamClient
from jiuwen_team.views.models import TeamSummary
from jiuwen_team.views.result import TaskResult
from jiuwen_team.web.chat import WebChat
from jiuwen_team.web.rendering import rendered, round_for, trail_for
from jiuwen_team.web.state import Site

_FRAME_SECONDS = 0.03  # what happens within one is sent together
_LOOK_SECONDS = 2  # for what no event tells: new teams, and a leader's death
_MAX_MESSAGES = 300
_MAX_ARTIFACTS = 12
_TASK_DETAILS = {"summary", "note", "cause", "usage"}  # the page fetches these when a task is opened


class PageStream:
    """A change holds only the parts that differ. Of `tasks` and `messages`, it holds only the items that do."""

    def __init__(self, site: Site, chat: WebChat, voice: Voice) -> None:
        self._site, self._chat, self._voice, self._news = site, chat, voice, asyncio.Event()
        self._teams: list[TeamSummary] | None = None
        self._team: Subscription | None = None
        self._ready = False
        self._fault = ""
        self._sent: dict[str, object] = {}
        self._tasks: dict[tuple[int, str], TaskResult] = {}
        self._version: object = None
        self._told = max(0, len(chat.transcript.messages) - _MAX_MESSAGES)

    async def changes(self) -> AsyncIterator[dict[str, object]]:
        followers = [asyncio.create_task(work) for work in (self._list_teams(), self._follow_team())]
        try:
            with self._chat.transcript.waking(self._news):
                while True:
                    await self._news.wait()
                    self._news.clear()
                    if self._ready and (change := await self._change()):
                        yield change | {"now": time.time()}
                    await asyncio.sleep(_FRAME_SECONDS)
        finally:
            for follower in followers:
                follower.cancel()

    async def _change(self) -> dict[str, object]:
        chat, team = self._chat, self._team
        new, self._told = chat.transcript.messages[self._told :], len(chat.transcript.messages)
        drafts = dict(team.drafts) if team else {}
        swarming = drafts.pop("", "") if "swarm" in chat.state.owed else ""
        parts: dict[str, object] = {
            "chat": {
                "team": chat.team_name,
                "mode": chat.state.mode,
                "busy": list(chat.state.owed),
                "sources": sorted(file.name for folder in chat.state.sources for file in Path(folder).glob("*")),
                "agent": chat.client("agent").is_here,
                "exists": team is not None,
                "threads": bool(team and team.has_threads),
                "fault": self._fault,
            },
            "draft": chat.transcript.draft or swarming,
            "trail": team and trail_for(team.trail(), self._voice),
        }
        if self._teams is not None:
            parts["teams"] = self._teams
        items: dict[str, object] = {"messages": [m.model_dump() | {"html": rendered(m.text)} for m in new]}
        if not team:
            parts["round"], self._version, self._tasks = None, None, {}
        else:
            claimed = team.claimed
            parts["saying"] = {task: text[-200:] for task, text in drafts.items() if not task or task in claimed}
            if self._version != team.version:
                self._version = team.version
                await self._add_round(team, parts, items)
        changed = {name: part for name, part in parts.items() if name not in self._sent or self._sent[name] != part}
        self._sent |= changed
        return changed | {name: some for name, some in items.items() if some}

    async def _add_round(self, team: Subscription, parts: dict[str, object], items: dict[str, object]) -> None:
        if not (view := team.status()):
            parts["round"] = None
            return
        before, self._tasks = self._tasks, {(view.round, task.id): task for task in view.tasks}
        changed = [task for key, task in self._tasks.items() if before.get(key) != task]
        items["tasks"] = [task.model_dump(exclude=_TASK_DETAILS) for task in changed]
        brief = view.model_copy(update={"tasks": [], "artifacts": view.artifacts[:_MAX_ARTIFACTS]})
        parts["round"], parts["files"] = round_for(brief, self._voice), team.files_version
        parts["calls"] = await team.latest_calls()

    async def _list_teams(self) -> None:
        while True:
            self._teams = await self._site.summaries(self._voice)
            self._news.set()
            await asyncio.sleep(_LOOK_SECONDS)

    async def _follow_team(self) -> None:
        """Follow the team whenever it exists. It may not have begun, and a temporary one ends and may begin again."""
        await self._site.look_at_bus()
        while True:
            try:
                while self._site.has(client := self._site.client(self._chat.team_name)):
                    await self._follow(client)
            except TeamError as error:
                self._fault = self._voice.say(error)
            if self._team or self._fault or not self._ready:
                self._team, self._ready = None, True
                self._news.set()
            await asyncio.sleep(_LOOK_SECONDS if self._fault else 0.1 if self._chat.state.owed else 0.5)

    async def _follow(self, client: TeamClient) -> None:
        """Return when the team is gone, the conversation has begun another thread, or the bus is to be tried again."""
        thread = self._site.chat(client.name).state.swarm_thread
        async with client.subscribe(thread) as team:
            team.on_change = self._news.set
            while self._site.has(client) and thread == self._chat.state.swarm_thread:
                await team.refresh()
                self._team, self._fault, self._ready = team, "", True
                self._news.set()
                await team.sleep(_LOOK_SECONDS)
                if not team.is_live:
                    return
