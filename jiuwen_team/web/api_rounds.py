"""The API for teams, their conversations and their rounds."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request
from pydantic import AfterValidator, BaseModel, Field
from pydantic_core import to_json
from sse_starlette import EventSourceResponse, ServerSentEvent

from jiuwen_team.basics import Phrase, UsageError, Voice, first_of, fix_surrogates, phrase
from jiuwen_team.chat.state import Mode
from jiuwen_team.client import MAX_GOAL_CHARACTERS, Decision, RunRequest
from jiuwen_team.views.models import TeamSummary, Trail
from jiuwen_team.views.steps import TaskDetails
from jiuwen_team.web.chat import ChatMessage
from jiuwen_team.web.language import error_body, language_asked_for
from jiuwen_team.web.page_stream import PageStream
from jiuwen_team.web.rendering import Round, round_for, trail_for
from jiuwen_team.web.state import Site, TheSite, TheVoice

router = APIRouter(tags=["rounds"])

Text = Annotated[str, Field(max_length=MAX_GOAL_CHARACTERS), AfterValidator(fix_surrogates)]
Number = Annotated[int | None, Query(description="An earlier round, in place of the latest.")]
_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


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
    tokens: int | None = Field(default=None, gt=0)
    cost_usd: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    minutes: float | None = Field(default=None, gt=0, allow_inf_nan=False)


@dataclass
class Done:
    message: str


@router.get("/teams")
async def list_teams(site: TheSite, voice: TheVoice) -> list[TeamSummary]:
    """Every team, whoever started it. The latest is first."""
    return await site.summaries(voice)


@router.get("/teams/{team}")
async def get_round(site: TheSite, voice: TheVoice, team: str, round: Number = None) -> Round:
    """The team's latest round."""
    if not (view := await (await site.existing(team)).status(round)):
        raise UsageError("round.none_yet", team=team)
    site.seen.update(asked.request for asked in view.waiting)
    return round_for(view, voice)


@router.get("/teams/{team}/rounds")
async def list_rounds(site: TheSite, team: str) -> list[dict[str, Any]]:
    """The number, goal, status, answer and artifacts of each round. The latest is first."""
    return [round._asdict() for round in reversed(await (await site.existing(team)).rounds())]


@router.get("/teams/{team}/tasks/{task:path}")
async def get_task(site: TheSite, voice: TheVoice, team: str, task: str, round: Number = None) -> TaskDetails:
    """The steps, messages and outputs of a task, or of `leader`."""
    details = await (await site.existing(team)).task(task, round)
    if not details.task:
        return details
    worded = details.task.worded(voice)
    return replace(details, task=worded, note=worded.note)


@router.get("/teams/{team}/threads")
async def list_threads(site: TheSite, voice: TheVoice, team: str) -> list[Trail]:
    """The handoffs in a swarm's latest threads."""
    return [trail_for(trail, voice) for trail in await (await site.existing(team)).trails()]


@router.get("/teams/{team}/messages")
async def list_messages(site: TheSite, team: str, after: int = 0) -> list[ChatMessage]:
    """The team's conversation, past the message of a number."""
    return [message for message in site.chat(team).transcript.messages if message.number > after]


@router.post("/teams/{team}/messages")
async def post_message(site: TheSite, team: str, body: Saying, request: Request) -> list[ChatMessage]:
    """Say what `chat` takes: a message or a `/` command. Returns it with the replies that came at once."""
    return await site.chat(team).hear(body.text, language_asked_for(request))


@router.put("/teams/{team}/mode")
async def set_mode(site: TheSite, voice: TheVoice, team: str, body: Choice) -> Done:
    """Like `/mode`, but it leaves no message."""
    chat = site.chat(team)
    chat.set_mode(body.mode)
    chat.store.change(team=chat.team_name)
    return Done(voice("chat.mode", mode=body.mode))


@router.put(
    "/teams/{team}/sources/{name}", openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}}
)
async def upload_source(site: TheSite, voice: TheVoice, team: str, name: str, request: Request) -> Done:
    """The body is a file for the next message to draw on."""
    file = site.chat(team).add_source(name, await request.body())
    return Done(voice("web.added", name=file.name))


@router.post("/teams/{team}/send")
async def send(site: TheSite, voice: TheVoice, team: str, body: Sending) -> Done:
    """A correction for the leader or for `@member`, or the answer to a question, whoever leads the round."""
    seen = set(site.seen)
    return Done(voice.say(await (await site.existing(team)).send(body.text, body.request, seen)))


@router.post("/teams/{team}/approve")
async def approve(site: TheSite, voice: TheVoice, team: str, body: Verdict | None = None) -> Done:
    """Allow the plan or the call that waits."""
    return Done(voice.say(await _decide(site, team, True, body or Verdict())))


@router.post("/teams/{team}/deny")
async def deny(site: TheSite, voice: TheVoice, team: str, body: Verdict | None = None) -> Done:
    """Refuse it, and say why."""
    return Done(voice.say(await _decide(site, team, False, body or Verdict())))


async def _decide(site: Site, team: str, approved: bool, body: Verdict) -> Phrase:
    """Decide a request. One that is named may also be of the conversation's single agent, or of its swarm."""
    decision = Decision(approved, body.text, body.request, body.task, seen=set(site.seen))
    client = await site.existing(team)
    if body.request is None:
        return await client.answer(decision)
    return await site.chat(team).decide(decision) or phrase("web.swarm_goes_on")


@router.post("/teams/{team}/stop")
async def stop(site: TheSite, voice: TheVoice, team: str) -> Done:
    """Give the round up, and keep what it has done."""
    return Done(voice.say(await (await site.existing(team)).stop()))


@router.post("/teams/{team}/resume")
async def resume(site: TheSite, voice: TheVoice, team: str, body: Budget | None = None) -> Done:
    """Carry a paused round on in this server, with a higher budget if one is given."""
    await site.submit(team, RunRequest(only_unfinished=True, budget=body.model_dump(exclude_none=True) if body else {}))
    return Done(voice("web.goes_on"))


@router.post("/teams/{team}/redo")
async def redo(site: TheSite, voice: TheVoice, team: str, body: Redo) -> Done:
    """Do a finished task again, and then only what depends on it."""
    await site.submit(team, RunRequest(redo=body.task, feedback=body.feedback))
    return Done(voice("steering.redone", task=body.task))


@router.get("/teams/{team}/events", response_class=EventSourceResponse, responses=_STREAM)
async def stream_events(
    site: TheSite,
    voice: TheVoice,
    team: str,
    after: Annotated[int, Query(ge=0, description="The position to go on from.")] = 0,
    follow: Annotated[bool, Query(description="False: end at the present.")] = True,
    thread: Annotated[str | None, Query(description="A swarm's thread, in place of the team's board.")] = None,
    last_event_id: Annotated[int | None, Header(ge=0, description="Overrules `after`.")] = None,
) -> EventSourceResponse:
    """The events that the board accepted, as `log --json` prints them. Each one's id is its position."""
    client, start = await site.existing(team), after if last_event_id is None else last_event_id

    async def events() -> AsyncIterator[ServerSentEvent]:
        async for position, event in (client.thread(thread) if thread else client).events(after=start, follow=follow):
            if event.kind == "asked":
                site.seen.add(event.request)
            yield _event({"position": position, **event.model_dump()}, id=str(position))

    return _stream(site, voice, events())


@router.get("/teams/{team}/live", response_class=EventSourceResponse, responses=_STREAM)
async def stream_page(site: TheSite, voice: TheVoice, team: str) -> EventSourceResponse:
    """What the page shows, and then its changes. Its form may change with the page; programs use `events`."""
    chat = site.chat(team)
    chat.chosen_language = voice.language
    return _stream(site, voice, (_event(change) async for change in PageStream(site, chat, voice).changes()))


def _event(data: object, id: str | None = None, event: str | None = None) -> ServerSentEvent:
    return ServerSentEvent(to_json(data).decode(), id=id, event=event, sep="\n")


def _stream(site: Site, voice: Voice, events: AsyncIterator[ServerSentEvent]) -> EventSourceResponse:
    """Stream events until they or the server end. Their source runs in a task of its own, where it can clean up."""
    queue: asyncio.Queue[ServerSentEvent | None] = asyncio.Queue(1)

    async def pass_on() -> None:
        async for event in events:
            await queue.put(event)

    async def fill() -> None:
        try:
            await first_of(pass_on(), site.closing.wait())
        except Exception as error:
            await queue.put(_event(error_body(error, voice), event="error"))
        await queue.put(None)

    async def drain() -> AsyncIterator[ServerSentEvent]:
        filling = asyncio.create_task(fill())
        try:
            while event := await queue.get():
                yield event
        finally:
            filling.cancel()

    return EventSourceResponse(drain(), sep="\n", send_timeout=60)
