"""The list of teams: those in the folder, those that are only a conversation so far, and those on the bus."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import Ending
from jiuwen_bus.log.sqlite.stale_journal import journal_of
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.client.subscription import Watches
from jiuwen_team.config.paths import inspected, is_led, team_folders
from jiuwen_team.views.models import State, state_of
from jiuwen_team.views.text import brief
from jiuwen_team.web.chat import WebChat

if TYPE_CHECKING:
    from jiuwen_bus.log.nats.connection import NatsConnection


@dataclass
class Listed:
    team: str
    round: int = 0
    status: Ending | Literal["unfinished", "new", "damaged", "on the bus"] = "new"
    state: State | None = None
    goal: str = ""
    at: float = 0  # its latest activity


class Directory:
    def __init__(self, root: Path, bus: str | None, chats: Mapping[str, WebChat], watches: Watches) -> None:
        self._root, self._bus, self._chats, self._watches = root, bus, chats, watches
        self._known: dict[Path, tuple[object, Listed]] = {}
        self._server: NatsConnection | None = None
        self._turn = asyncio.Lock()
        self.on_bus: set[str] = set()

    async def teams(self) -> list[Listed]:
        """The latest first."""
        await self.look_at_bus()
        found = {name: Listed(name, status="on the bus") for name in self.on_bus}
        found |= {folder.name: await self._listed(folder) for folder in team_folders(self._root)}
        for name, chat in self._chats.items():
            if (said := chat.transcript.messages) and not (name in found and found[name].status != "new"):
                goal = next((m.text for m in said if m.sender == "user" and not m.text.startswith("/")), "")
                found[name] = Listed(
                    name, state="running" if chat.state.owed else None, goal=brief(goal), at=said[-1].at
                )
        return sorted(found.values(), key=lambda listed: (-listed.at, listed.team))

    async def look_at_bus(self) -> None:
        if self._bus in (None, EMBEDDED):
            return
        from jiuwen_bus.log.nats.connection import NatsConnection

        with suppress(TeamError, TimeoutError):  # the teams in the folder can be shown without it
            async with asyncio.timeout(1), self._turn:
                self._server = self._server or await NatsConnection.connect(self._bus or "")
                self.on_bus = {team.name for team in await self._server.teams()}

    async def close(self) -> None:
        if self._server:
            await self._server.close()

    async def _listed(self, folder: Path) -> Listed:
        """A log is read only if this process does not follow it already, and it has changed or its leader may die."""
        if (chat := self._chats.get(folder.name)) and (job := chat.jobs.get("team")):
            return _describe(job.bus, folder, led=True)
        stamps = [_stamp(folder / DATABASE), _stamp(journal_of(folder / DATABASE))]
        before, listed = self._known.get(folder) or (None, None)
        if not listed or stamps != before or listed.state in ("running", "waiting"):
            try:
                if watch := self._watches.get(folder):
                    return _describe(watch.bus, folder, await is_led(watch.bus, folder))
                async with inspected(folder) as bus:
                    listed = _describe(bus, folder, await is_led(bus, folder))
            except TeamError as error:
                listed = Listed(folder.name, status="damaged", state="failed", goal=str(error))
            self._known[folder] = stamps, listed
        return listed


def _describe(bus: LiveBoard, folder: Path, led: bool) -> Listed:
    if not (round := bus.board.round):
        return Listed(folder.name, at=bus.board.last_at)
    return Listed(folder.name, round.number, round.status, state_of(round, led), brief(round.goal), round.start.at)


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns
