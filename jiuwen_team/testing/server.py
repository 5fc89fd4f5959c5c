"""The scripted model's server. It runs on a thread of its own, so sync code and other processes can call it."""

import asyncio
import inspect
import json
import secrets
import threading
from functools import partial
from typing import Self

from aiohttp import web

from jiuwen_team.testing.dialects import DIALECTS, Reply
from jiuwen_team.testing.script import Answer, Ask, Fault, Script, ToolCall
from jiuwen_team.testing.strictness import faults_of
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.models.settings import Api, ModelSettings

_PATHS: dict[str, Api] = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "messages"}
_OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


class ScriptedModel:
    """`with ScriptedModel(script) as model: Team(model=model.settings())`.

    The script, sync or async, turns each Ask into a text, an Answer or a Fault. Leaving the block raises if the
    script did, or if a request broke a provider's rules.
    """

    def __init__(self, script: Script | None = None, *, window: int = 200_000, reasoning: bool = True) -> None:
        self.script: Script = script or (lambda ask: "OK")
        self.window, self._reasoning = window, reasoning
        self.requests: list[Ask] = []
        self.answered: list[Ask] = []  # those that got a whole reply
        self.in_flight = self.input_tokens = self.output_tokens = 0
        self.problems: list[BaseException] = []
        self._issued: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self.problems:
            raise self.problems[0]

    def settings(self, api: Api = "chat", **more: object) -> ModelSettings:
        """Return the settings of a model that this server plays. `more` are further fields of `ModelSettings`."""
        if api == "messages":
            return ModelSettings.model_validate({"id": "anthropic:scripted", "base_url": self.url} | more)
        return ModelSettings.model_validate({"id": "openai:scripted", "base_url": f"{self.url}/v1", "api": api} | more)

    @property
    def environment(self) -> dict[str, str]:
        """With these variables, `--model openai:ANY` and `--model anthropic:ANY` reach this server."""
        addresses = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}
        return addresses | dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "sk-scripted-secret")

    def asked(self, role: str | None = None, task: str | None = None) -> list[Ask]:
        """Return the requests so far, or only those of a role or a task."""
        return [ask for ask in list(self.requests) if role in (None, ask.role) and task in (None, ask.task)]

    async def _start(self) -> None:
        app = web.Application(client_max_size=2**28)
        app.add_routes(web.post(path, partial(self._handle, api)) for path, api in _PATHS.items())
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, api: Api, request: web.Request) -> web.StreamResponse:
        raw = await request.read()
        self.in_flight += 1
        try:
            (system, *messages), tools = DIALECTS[api].read(body := json.loads(raw))
            key = request.headers.get("x-api-key") or request.headers.get("Authorization", "").removeprefix("Bearer ")
            self.requests.append(ask := Ask(api, system.text, messages, tools, body, len(raw), key))
            if faults := list(faults_of(ask, self._issued)):
                raise AssertionError(f"A provider would refuse this request: {'; '.join(faults)}")
            if (tokens := ask.tokens) > self.window:
                return _error(Fault(400, f"prompt is too long: {tokens} tokens > {self.window} maximum"))
            outcome = await result if inspect.isawaitable(result := self.script(ask)) else result
            if isinstance(outcome, Fault):
                return _error(outcome)
            return await self._stream(request, ask, tokens, Answer(outcome) if isinstance(outcome, str) else outcome)
        except ConnectionError:
            return web.Response(status=499)
        except Exception as error:
            self.problems.append(error)
            return _error(Fault(400, str(error)))
        finally:
            self.in_flight -= 1

    async def _stream(self, request: web.Request, ask: Ask, tokens: int, answer: Answer) -> web.StreamResponse:
        reasoning = f"thought-{secrets.token_hex(4)}" if self._reasoning else ""
        calls = [ToolCall(f"toolu_{secrets.token_hex(6)}", *made) for made in answer.calls]
        self._issued |= dict.fromkeys([reasoning, *(call.id for call in calls)], reasoning)
        written = len(answer.text + "".join(call.arguments for call in calls)) // 4 + 1
        reply = Reply(answer, calls, reasoning, answer.input_tokens or tokens, written)
        events = list(answer.events or DIALECTS[ask.api].write(reply))
        if answer.breaks:
            events = events[:-1]
        if answer.breaks == "error":
            events.append(_OVERLOADED)
        data = b"".join(map(_frame, events))
        if ask.api == "chat" and not answer.breaks:
            data += b"data: [DONE]\n\n"
        if answer.breaks == "drop":
            await (response := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
            await response.write(data)
            assert request.transport
            request.transport.close()
            return response
        if not answer.breaks:
            self.answered.append(ask)
            self.input_tokens += reply.input_tokens
            self.output_tokens += written
        return web.Response(body=data, content_type="text/event-stream")


def _frame(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _error(fault: Fault) -> web.Response:
    body = {"type": "error", "error": {"type": "error", "message": fault.message}}
    return web.json_response(body, status=fault.status, headers=fault.headers)
