"""All that one server holds: its teams and their conversations."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Request

from jiuwen_team.basics import NotFound, Phrase, TeamError, Voice
from jiuwen_team.client import RunRequest, TeamClient, Teams
from jiuwen_team.views.models import State, TeamSummary
from jiuwen_team.views.text import brief
from jiuwen_team.web.chat import ACTOR, WebChat
from jiuwen_team.web.language import language_asked_for


class Site:
    def __init__(self, teams: Teams) -> None:
        self.teams = teams
        self.upload_bytes = int(teams.options.settings.limits.file_mb * 1e6)
        self.chats: dict[str, WebChat] = {}
        self.seen: set[str] = set()  # the requests that programs have fetched
        self.closing = asyncio.Event()
        self._on_bus: set[str] = set()

    def client(self, team: str) -> TeamClient:
        """Return a team's client. A team that exists stays on its home bus, whichever new teams start on."""
        return self.teams.client(team, ACTOR, self.teams.options_of(team))

    def has(self, client: TeamClient) -> bool:
        return client.is_here or client.name in self._on_bus

    async def existing(self, team: str, agent: bool = False) -> TeamClient:
        """Return the client of a team that exists; with `agent`, that of its conversation's single agent."""
        client = self.chat(team).client("agent") if agent else self.client(team)
        if not self.has(client):
            await self.look_at_bus()
        if not self.has(client):
            raise NotFound("web.no_team", team=team)
        return client

    def chat(self, team: str) -> WebChat:
        """Return a team's one conversation on the web, which may begin before the team does."""
        client = self.client(team)
        if not (chat := self.chats.get(client.name)):
            chat = self.chats[client.name] = WebChat(client.name, self.teams)
        if not chat.state.team and self.has(client):  # it was begun elsewhere, so it is what the user talks to
            chat.store.state = chat.state.model_copy(update={"mode": "team"})
        return chat

    async def submit(self, team: str, request: RunRequest) -> None:
        """Resume or redo, with the files and the privacy of the team's conversation, where the answer will appear."""
        await self.existing(team)
        chat = self.chat(team)
        outcome = await chat.client().submit(replace(request, attended=True, private=chat.state.private))
        if not isinstance(outcome, Phrase):
            chat.follow(outcome)

    async def summaries(self, voice: Voice) -> list[TeamSummary]:
        """Return the teams in the folder, on the bus, and those that are only a conversation so far, latest first."""
        await self.look_at_bus()
        found = {name: TeamSummary(name, status="on the bus") for name in self._on_bus}
        for summary in await self.teams.in_folder():
            goal = voice.say(summary.cause) if summary.cause else brief(summary.goal)
            found[summary.team] = replace(
                summary, goal=goal, status="new" if summary.status == "swarm" else summary.status
            )
        for name, chat in self.chats.items():
            if (said := chat.transcript.messages) and not (name in found and found[name].status != "new"):
                goal = next((each.text for each in said if each.sender == "user" and not each.text.startswith("/")), "")
                state: State | None = "running" if chat.state.owed else None
                found[name] = TeamSummary(name, state=state, goal=brief(goal), at=said[-1].at)
        return sorted(found.values(), key=lambda summary: (-summary.at, summary.team))

    async def look_at_bus(self) -> None:
        with suppress(TeamError, TimeoutError):  # the teams in the folder can be shown without it
            async with asyncio.timeout(1):
                self._on_bus = set((await self.teams.on_bus()).values())

    async def close(self) -> None:
        """Pause the rounds, which go on when the server starts again."""
        self.closing.set()
        await asyncio.gather(*(chat.cancel() for chat in self.chats.values()))
        await self.teams.close()


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _voice(request: Request) -> Voice:
    return Voice(language_asked_for(request) or "en")


TheSite = Annotated[Site, Depends(_site)]
TheVoice = Annotated[Voice, Depends(_voice)]
