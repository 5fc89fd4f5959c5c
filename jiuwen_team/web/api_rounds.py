"""The API for teams, their conversations and their rounds."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request
from pydantic import AfterValidator, BaseModel, Field
from pydantic_core import to_json
from sse_starlette import EventSourceResponse, ServerSentEvent

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.replay import accepted_events, thread_topics
from jiuwen_bus.board.state import PastRound
from jiuwen_bus.board.thread import thread_topic
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import QuestionAsked
from jiuwen_bus.log.log import BOARD
from jiuwen_bus.types import Amount, Count
from jiuwen_leader import steering
from jiuwen_leader.requests import Decision, is_named
from jiuwen_team.chat import commands
from jiuwen_team.chat.state import Mode
from jiuwen_team.config.paths import is_led
from jiuwen_team.runs.request import MAX_GOAL_CHARACTERS
from jiuwen_team.views.models import RoundView, TaskDetails, Trail, at_round, round_view, task_details, trail_of
from jiuwen_team.web.chat import ChatMessage
from jiuwen_team.web.page_stream import Live
from jiuwen_team.web.state import Site, TheSite
from jiuwen_team.web.team_list import Listed
from jiuwen_teammate.concurrency import first_of
from jiuwen_teammate.models.messages import fix_surrogates

router = APIRouter(tags=["rounds"])

Text = Annotated[str, Field(max_length=MAX_GOAL_CHARACTERS), AfterValidator(fix_surrogates)]
Number = Annotated[int | None, Query(description="An earlier round, in place of the latest.")]
_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}
_MAX_THREADS = 50


class Body(BaseModel, extra="forbid"):
    pass


class Saying(Body):
    text: Text = Field(pattern=r"\S")


class Choice(Body):
    mode: Mode


class Sending(Saying):
    request: Text | None = Field(default=None, description="The `id` of the question in `waiting` that this answers.")


class Verdict(Body):
    request: Text | None = Field(default=None, description="The `id` of the request in `waiting`.")
    task: Text | None = Field(default=None, description="In place of `request`: a task's id, or `leader`.")
    text: Text = ""


class Redo(Body):
    task: Text
    feedback: Text = ""


class Budget(Body):
    tokens: Count | None = None
    cost_usd: Amount | None = None
    minutes: Amount | None = None


@dataclass
class Done:
    message: str


@router.get("/teams")
async def list_teams(site: TheSite) -> list[Listed]:
    """Every team, whoever started it. The latest is first."""
    return await site.directory.teams()


@router.get("/teams/{team}")
async def get_round(site: TheSite, team: str, round: Number = None) -> RoundView:
    """The team's latest round."""
    async with site.watch(folder := await site.existing(team)) as watch:
        bus = await at_round(watch.bus, round)
        view = round_view(bus.board, folder.name, await is_led(bus, folder))
    site.shown.update(asked.request for asked in view.waiting)
    return view


@router.get("/teams/{team}/rounds")
async def list_rounds(site: TheSite, team: str) -> list[dict[str, Any]]:
    """The number, goal, status, answer and artifacts of each round. The latest is first."""
    async with site.watch(await site.existing(team)) as watch:
        now = watch.bus.board.round
        latest = [PastRound(now.number, now.goal, now.status, now.answer, now.artifacts)] if now else []
        return [round._asdict() for round in reversed([*watch.bus.board.past, *latest])]


@router.get("/teams/{team}/tasks/{task:path}")
async def get_task(site: TheSite, team: str, task: str, round: Number = None) -> TaskDetails:
    """The steps, messages and outputs of a task, or of `leader`."""
    async with site.watch(await site.existing(team)) as watch:
        return await task_details(await at_round(watch.bus, round), task)


@router.get("/teams/{team}/threads")
async def list_threads(site: TheSite, team: str) -> list[Trail]:
    """The handoffs in a swarm's latest threads."""
    trails = []
    async with site.watch(await site.existing(team)) as watch:
        for topic in reversed(thread_topics(watch.bus.log)[-_MAX_THREADS:]):
            async with LiveBoard.following(watch.bus.log, topic) as thread:
                trails.append(trail_of(thread))
    return trails


@router.get("/teams/{team}/messages")
async def list_messages(site: TheSite, team: str, after: int = 0) -> list[ChatMessage]:
    """The team's conversation, past the message of a number."""
    return [message for message in site.chat(team).transcript.messages if message.number > after]


@router.post("/teams/{team}/messages")
async def post_message(site: TheSite, team: str, body: Saying) -> list[ChatMessage]:
    """Say what `chat` takes: a message or a `/` command. Returns it with the replies that came at once."""
    return await site.chat(team).hear(body.text)


@router.put("/teams/{team}/mode")
async def set_mode(site: TheSite, team: str, body: Choice) -> Done:
    """Like `/mode`, but it leaves no message."""
    chat = site.chat(team)
    if body.mode == "swarm":
        chat.swarm()  # settings that cannot work are refused now
    chat.change(mode=body.mode, team=chat.name)
    return Done(f"Mode: {body.mode}.")


@router.put(
    "/teams/{team}/sources/{name}", openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}}
)
async def upload_source(site: TheSite, team: str, name: str, request: Request) -> Done:
    """The body is a file for the next message to draw on."""
    return Done(f"Added {site.chat(team).add_source(name, await request.body()).name}.")


@router.post("/teams/{team}/send")
async def send(site: TheSite, team: str, body: Sending) -> Done:
    """A correction for the leader or for `@member`, or the answer to a question, whoever leads the round."""
    shown = set(site.shown)
    async with site.watch(await site.existing(team)) as watch:
        return Done(await steering.send(watch.bus, body.text, body.request, shown))


@router.post("/teams/{team}/approve")
async def approve(site: TheSite, team: str, body: Verdict | None = None) -> Done:
    """Allow the plan or the call that waits."""
    return await _decide(site, team, True, body or Verdict())


@router.post("/teams/{team}/deny")
async def deny(site: TheSite, team: str, body: Verdict | None = None) -> Done:
    """Refuse it, and say why."""
    return await _decide(site, team, False, body or Verdict())


async def _decide(site: Site, team: str, approved: bool, body: Verdict) -> Done:
    decision = Decision(approved, body.text, body.request, body.task, shown=set(site.shown))
    async with site.watch(await site.existing(team)) as watch:
        round = watch.bus.board.round
        if body.request is None or (round and any(is_named(q.asked, body.request) for q in round.questions.values())):
            return Done(await steering.decide(watch.bus, decision))
    return Done(await commands.decide(site.chat(team), decision) or "The swarm goes on.")


@router.post("/teams/{team}/stop")
async def stop(site: TheSite, team: str) -> Done:
    """Give the round up, and keep what it has done."""
    async with site.watch(await site.existing(team)) as watch:
        return Done(await steering.stop(watch.bus))


@router.post("/teams/{team}/resume")
async def resume(site: TheSite, team: str, body: Budget | None = None) -> Done:
    """Carry a paused round on in this server, with a higher budget if one is given."""
    async with site.watch(folder := await site.existing(team)) as watch:
        led, round, chat = await is_led(watch.bus, folder), watch.bus.board.round, site.chat(team)
        if (running := led or chat.busy("team")) or not (round and round.open):
            raise UsageError("The round is running." if running else "No round is unfinished.")
    chat.begin("team", None, budget=body.model_dump(exclude_none=True) if body else {})
    return Done(f"Round {round.number} goes on.")


@router.post("/teams/{team}/redo")
async def redo(site: TheSite, team: str, body: Redo) -> Done:
    """Do a finished task again, and then only what depends on it."""
    async with site.watch(folder := await site.existing(team)) as watch:
        if await is_led(watch.bus, folder):
            return Done(await steering.redo(watch.bus, body.task, body.feedback))
        steering.redoing(watch.bus.board, body.task, body.feedback)  # what cannot be done is refused now
    site.chat(team).redo(body.task, body.feedback)
    return Done(f"Task {body.task} will be done again.")


@router.get("/teams/{team}/events", response_class=EventSourceResponse, responses=_STREAM)
async def stream_events(
    site: TheSite,
    team: str,
    after: Annotated[int, Query(ge=0, description="The position to go on from.")] = 0,
    follow: Annotated[bool, Query(description="False: end at the present.")] = True,
    thread: Annotated[str | None, Query(description="A swarm's thread, in place of the team's board.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0, description="Overrules `after`.")] = None,
) -> EventSourceResponse:
    """The events that the board accepted, as `log --json` prints them. Each one's id is its position."""
    folder, start = await site.existing(team), after if last_event_id is None else last_event_id
    topic = thread_topic(thread) if thread else BOARD

    async def events() -> AsyncIterator[ServerSentEvent]:
        async with site.watch(folder) as watch:
            async for position, event in accepted_events(watch.bus.log, topic, after=start, follow=follow):
                if isinstance(event, QuestionAsked):
                    site.shown.add(event.request)
                yield _event({"position": position, **event.model_dump()}, id=str(position))

    return _stream(site, events())


@router.get("/teams/{team}/live", response_class=EventSourceResponse, responses=_STREAM)
async def stream_page(site: TheSite, team: str) -> EventSourceResponse:
    """What the page shows, and then its changes. Its form may change with the page; programs use `events`."""
    changes = Live(site, site.chat(team)).changes()
    return _stream(site, (_event(change) async for change in changes))


def _event(data: object, id: str | None = None, event: str | None = None) -> ServerSentEvent:
    return ServerSentEvent(to_json(data).decode(), id=id, event=event, sep="\n")


def _stream(site: Site, events: AsyncIterator[ServerSentEvent]) -> EventSourceResponse:
    """It ends in good order when the server does. Its source runs in a task of its own, where it can clean up."""
    queue: asyncio.Queue[ServerSentEvent | None] = asyncio.Queue(1)

    async def pass_on() -> None:
        async for event in events:
            await queue.put(event)

    async def fill() -> None:
        try:
            await first_of(pass_on(), site.closing.wait())
        except Exception as error:
            await queue.put(_event({"detail": str(error)}, event="error"))
        await queue.put(None)

    async def drain() -> AsyncIterator[ServerSentEvent]:
        filling = asyncio.create_task(fill())
        try:
            while event := await queue.get():
                yield event
        finally:
            filling.cancel()

    return EventSourceResponse(drain(), sep="\n", send_timeout=60)
