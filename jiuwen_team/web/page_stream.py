"""The page's one stream: how things stand, and then what changes. So a reload or a new connection loses nothing."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.replay import thread_topics
from jiuwen_bus.board.thread import thread_topic
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import TeamError
from jiuwen_team.client.subscription import Watch
from jiuwen_team.config.paths import is_led
from jiuwen_team.views.models import TaskView, rendered, round_view, trail_of
from jiuwen_team.views.steps import steps_of
from jiuwen_team.web.chat import WebChat
from jiuwen_team.web.state import Site
from jiuwen_team.web.team_list import Listed
from jiuwen_teammate.agent.steps import ModelStep
from jiuwen_teammate.models.messages import ToolCall

_FRAME_SECONDS = 0.03  # what happens within one is sent together
_LOOK_SECONDS = 2  # for what no event tells: new teams, and a leader's death
_MAX_CALLS = 24
_MAX_MESSAGES = 300


class Live:
    """A change holds only the parts that differ. Of `tasks` and `messages`, it holds only the items that do."""

    def __init__(self, site: Site, chat: WebChat) -> None:
        self._site, self._chat, self._news = site, chat, asyncio.Event()
        self._teams: list[Listed] | None = None
        self._watch: Watch | None = None
        self._thread: LiveBoard | None = None
        self._ready = self._has_threads = False
        self._fault = ""
        self._dead_lead: str | None = None
        self._sent: dict[str, object] = {}
        self._tasks: dict[tuple[int, str], TaskView] = {}
        self._calls: dict[str, tuple[object, ToolCall | None]] = {}
        self._position = -1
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
        chat, watch = self._chat, self._watch
        new, self._told = chat.transcript.messages[self._told :], len(chat.transcript.messages)
        drafts = dict(watch.drafts) if watch else {}
        swarming = drafts.pop("", "") if "swarm" in chat.state.owed else ""
        parts: dict[str, object] = {
            "chat": {
                "team": chat.name,
                "mode": chat.state.mode,
                "busy": list(chat.state.owed),
                "sources": sorted(file.name for folder in chat.state.sources for file in Path(folder).glob("*")),
                "agent": (chat.team("agent").folder / DATABASE).exists(),
                "exists": watch is not None,
                "threads": self._has_threads,
                "fault": self._fault,
            },
            "draft": chat.transcript.draft or swarming,
            "trail": self._thread and trail_of(self._thread),
        }
        if self._teams is not None:
            parts["teams"] = self._teams
        items: dict[str, object] = {"messages": [m.model_dump() | {"html": rendered(m.text)} for m in new]}
        if not (watch and (round := watch.bus.board.round)):
            parts["round"], self._position, self._tasks = None, -1, {}
        else:
            board = watch.bus.board
            parts["saying"] = {task: text[-200:] for task, text in drafts.items() if not task or task in round.owned}
            if self._position != board.position:
                self._position = board.position
                view = round_view(board, chat.name, board.lead is not None and board.lead.id != self._dead_lead)
                before, self._tasks = self._tasks, {(view.round, task.id): task for task in view.tasks}
                items["tasks"] = [task for key, task in self._tasks.items() if before.get(key) != task]
                parts["round"] = replace(view, tasks=[], artifacts=view.artifacts[:12])
                parts["files"] = max((version.position for version in board.files.values()), default=0)
                parts["calls"] = await self._latest_calls(watch.bus)
        changed = {name: part for name, part in parts.items() if name not in self._sent or self._sent[name] != part}
        self._sent |= changed
        return changed | {name: some for name, some in items.items() if some}

    async def _latest_calls(self, bus: LiveBoard) -> dict[str, ToolCall | None]:
        """What each running task last did. Its steps are read only after its model has replied again."""
        round, before, self._calls = bus.board.current, self._calls, {}
        for task in [round.tasks[name] for name in round.owned][:_MAX_CALLS]:
            stage = (round.number, task.attempt, task.usage.calls)
            if task.id in before and before[task.id][0] == stage:
                self._calls[task.id] = before[task.id]
            elif task.usage.calls and bus.board.round is round:
                steps = [step for _, steps in (await steps_of(bus, task.id))[-1:] for step in steps]
                calls = [call for step in steps if isinstance(step, ModelStep) for call in step.reply.calls]
                last = calls[-1].model_copy(update={"arguments": calls[-1].arguments[:200]}) if calls else None
                self._calls[task.id] = stage, last
        return {task: call for task, (_, call) in self._calls.items()}

    async def _list_teams(self) -> None:
        while True:
            self._teams = await self._site.directory.teams()
            self._news.set()
            await asyncio.sleep(_LOOK_SECONDS)

    async def _follow_team(self) -> None:
        """A team may not have begun yet. A temporary one ends, and one of its name may begin again."""
        await self._site.directory.look_at_bus()
        while True:
            try:
                if self._site.has(folder := self._site.folder(self._chat.name)):
                    await self._follow(folder)
            except TeamError as error:
                self._fault = str(error)
            if self._watch or self._fault or not self._ready:
                self._watch, self._thread, self._ready = None, None, True
                self._news.set()
            await asyncio.sleep(_LOOK_SECONDS if self._fault else 0.1 if self._chat.state.owed else 0.5)

    async def _follow(self, folder: Path) -> None:
        self._site.chat(folder.name)  # the conversation may have been opened before the team began
        async with self._site.watch(folder) as watch:
            while self._site.has(folder):
                name = self._chat.state.swarm_thread
                async with LiveBoard.following(watch.bus.log, thread_topic(name)) as thread:
                    with watch.waking(self._news), thread.listening(lambda event: self._news.set()):
                        while self._site.has(folder) and name == self._chat.state.swarm_thread:
                            await self._look(watch)
                            self._watch, self._thread, self._fault, self._ready = watch, thread, "", True
                            self._news.set()
                            with suppress(TimeoutError):  # this raises if the board can no longer be followed
                                await asyncio.wait_for(watch.bus.until(lambda: False), _LOOK_SECONDS)

    async def _look(self, watch: Watch) -> None:
        self._has_threads = self._has_threads or bool(thread_topics(watch.bus.log))
        lead, round = watch.bus.board.lead, watch.bus.board.round
        dead = lead.id if lead and round and round.open and not await is_led(watch.bus, watch.folder) else None
        if dead != self._dead_lead:
            self._dead_lead, self._position = dead, -1
