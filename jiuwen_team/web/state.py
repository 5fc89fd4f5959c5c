"""All that one server holds: its conversations, the boards that it watches, and the list of teams."""

import asyncio
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from jiuwen_bus.connect import DATABASE, bus_url_of
from jiuwen_bus.privacy import ROOT
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.client.subscription import Watch, Watches
from jiuwen_team.config.paths import TEMPORARY, existing_folder
from jiuwen_team.web.chat import WebChat
from jiuwen_team.web.team_list import Directory


class Site:
    def __init__(self, options: dict[str, Any]) -> None:
        self.options, self.root = options, Path(ROOT).absolute()
        self.bus: str | None = options["bus"] or options["config"].bus
        self.upload_bytes = int(options["config"].limits.file_mb * 1e6)
        self.chats: dict[str, WebChat] = {}
        self.shown: set[str] = set()  # the requests that programs have fetched
        self.watches = Watches()
        self.directory = Directory(self.root, self.bus, self.chats, self.watches)
        self.closing = asyncio.Event()

    def folder(self, team: str, agent: bool = False) -> Path:
        """With `agent`, that of the single agent in the team's conversation."""
        return self.chat(team).team("agent").folder if agent else existing_folder(self.root, team)

    def address(self, folder: Path) -> str | None:
        """A team stays on its home bus, whichever the server starts new teams on."""
        home = bus_url_of(folder)
        return home if home and EMBEDDED in (home, self.bus) else self.bus or home

    def has(self, folder: Path) -> bool:
        return (folder / DATABASE).exists() or folder.name in self.directory.on_bus

    def chat(self, team: str) -> WebChat:
        """Each team has one conversation on the web. It may begin before the team does."""
        folder = self.folder(team)
        if not (chat := self.chats.get(folder.name)):
            chat = self.chats[folder.name] = WebChat(folder.name, self.options)
        if not chat.joined and self.has(folder):
            chat.join(self.address(folder), temporary=folder.parent.name == TEMPORARY)
        elif chat.joined and not self.has(folder):
            chat.part(self.options)
        return chat

    async def existing(self, team: str, agent: bool = False) -> Path:
        if not self.has(folder := self.folder(team, agent)):
            await self.directory.look_at_bus()
        if not self.has(folder):
            raise HTTPException(404, f"There is no team `{team}`. A message in team mode starts one.")
        return folder

    def watch(self, folder: Path) -> AbstractAsyncContextManager[Watch]:
        return self.watches.open(folder, self.address)

    async def close(self) -> None:
        """Rounds pause, and go on when the server starts again."""
        self.closing.set()
        await asyncio.gather(*(chat.cancel() for chat in self.chats.values()), self.directory.close())
        await self.watches.close()


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]
