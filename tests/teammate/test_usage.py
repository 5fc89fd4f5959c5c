"""What calls are charged, in tokens and dollars, whatever the server reports and however its reply ends."""

import asyncio
import gzip
import itertools
import json
import signal
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import pytest
from aiohttp import web

from jiuwen_team import ModelSettings, TeamError, UsageError
from jiuwen_team.testing import Answer, say
from jiuwen_team.testing.dialects import DIALECTS, Reply
from jiuwen_team.testing.script import ToolCall as ScriptedCall
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.models.messages import (
    ModelResponse,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
    text_parts,
)
from jiuwen_teammate.models.registry import Models
from parts import free_port

LOOPBACK = "http://127.0.0.1:9/v1"
HELLO = Request("Be brief.", [UserMessage(text_parts("Hello"))])
LONG = "word " * 700  # 1,000 tokens by the product's estimate
DOLLAR_A_TOKEN = {"input": 10**6, "output": 10**6}
MEGABYTE = b"x" * 10**6


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request):
    return request.param


@pytest.fixture
def bus():
    return "embedded"


class Charges(list):
    """A meter that keeps the usage of each call."""

    def check(self):
        pass

    def spend(self, reply):
        self.append(reply.usage)


def events_of(api, text="", arguments="", reasoning="", tokens=(0, 0)):
    calls = [ScriptedCall("call_1", "tool", arguments)] if arguments else []
    return list(DIALECTS[api].write(Reply(Answer(text), calls, reasoning, *tokens)))


def with_usage(api, usage, text="Hi"):
    """A whole reply that reports this usage and no other."""
    events = events_of(api, text)
    if api == "messages":
        events[0]["message"]["usage"] = None
    last = events[-2] if api == "messages" else events[-1]
    last.get("response", last)["usage"] = usage
    return events


def counts(api, input, output, **more):
    names = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
    return dict(zip(names, (input, output), strict=True)) | more


def begun(api, text):
    """The events of a reply up to the end of its text."""
    return events_of(api, text)[: {"chat": 2, "responses": 3, "messages": 4}[api]]


def frames(events):
    return [b"data: " + json.dumps(event).encode() + b"\n\n" for event in events]


class Server:
    """Answers each request with the given bytes. The scripted model cannot hang in a reply or write an endless one."""

    def __init__(self, api, chunks, status=200, headers=None, hang=False):
        self.api, self.chunks, self.status, self.hang = api, chunks, status, hang
        self.headers = headers or {"Content-Type": "text/event-stream"}
        self.requests, self.charges, self.written = 0, Charges(), asyncio.Event()

    async def handle(self, request):
        await request.read()
        self.requests += 1
        response = web.StreamResponse(status=self.status, headers=self.headers)
        with suppress(ConnectionError):
            if self.chunks is not None:
                await response.prepare(request)
                for chunk in self.chunks() if callable(self.chunks) else self.chunks:
                    await response.write(chunk)
            self.written.set()
            if self.hang:
                await asyncio.Event().wait()
        return response

    @asynccontextmanager
    async def running(self):
        app = web.Application()
        app.router.add_post("/{path:.*}", self.handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield self
        finally:
            await runner.cleanup()

    def settings(self, name="unlisted", **more):
        if self.api == "messages":
            return ModelSettings(id=f"anthropic:{name}", base_url=self.url, **more)
        return ModelSettings(id=f"openai:{name}", base_url=self.url, api=self.api, **more)

    async def ask(self, request=HELLO, **settings):
        async with self.running(), Models({"m": self.settings(**settings), "spare": self.settings()}) as models:
            return await (await models.get("m")).ask(request, self.charges)


async def usage_of(api, events, request=HELLO, **settings):
    return (await Server(api, frames(events)).ask(request, **settings)).usage


@pytest.mark.parametrize(
    ("id", "url", "priced"),
    [
        ("openai:gpt-6.2-sol", None, True),
        ("openai:gpt-6.2-sol", LOOPBACK, True),
        ("openai:gpt-6.2-sol", "https://proxy.modal.run/v1", True),
        ("anthropic:claude-sonnet-5-6", LOOPBACK, True),
        ("openai:anthropic/claude-sonnet-5-6", LOOPBACK, True),
        ("openai:deepseek-chat", LOOPBACK, True),
        ("openai:deepseek-v4-pro", "https://api.deepseek.com", True),
        ("openai:llama-3.3-70b-versatile", "https://api.groq.com/openai/v1", True),
        ("openai:models/gemini-2.5-pro", "https://generativelanguage.googleapis.com/v1beta/openai/", True),
        ("openai:maker/unlisted", "https://openrouter.ai/api/v1", True),
        ("local:owner/name", None, True),
        ("openai:unlisted", None, False),
        ("openai:deepseek-r1:8b", LOOPBACK, False),
        ("openai:deepseek-r1", LOOPBACK, False),
        ("openai:deepseek-r1-distill-qwen-7b", LOOPBACK, False),
        ("openai:gpt-oss-20b", LOOPBACK, False),
        ("openai:mistral-nemo", LOOPBACK, False),
        ("openai:claude-3.7-sonnet-reasoning-gemma3-12B", LOOPBACK, False),
        ("openai:gpt-4", "http://127.0.0.1:11434/v1", False),
        ("anthropic:claude-sonnet-5-6", "https://api.deepseek.com/anthropic", False),
    ],
)
def test_a_list_price_applies_only_to_that_model_from_that_provider(id, url, priced):
    models = Models({"m": ModelSettings(id=id, base_url=url)})
    if priced:
        models.check_priced("m")
    else:
        with pytest.raises(UsageError, match=f"dollar limit cannot hold for {id}"):
            models.check_priced("m")


def test_a_fallback_without_a_price_is_named_with_the_way_out():
    first = ModelSettings(id="openai:gpt-6.2-sol", fallback="spare")
    with pytest.raises(UsageError, match=r"openai:x \(a fallback of first\).*price = \{ input.*drop the limit\.$"):
        Models({"first": first, "spare": ModelSettings(id="openai:x")}).check_priced("first")
    spare = ModelSettings(id="openai:x", price={"input": 0, "output": 0})
    Models({"first": first, "spare": spare}).check_priced("first")


async def test_a_self_hosted_model_gets_neither_the_price_nor_the_window_of_its_namesake():
    server = Server("chat", frames(events_of("chat", "Hi", tokens=(10, 10))))
    async with server.running(), Models({"m": server.settings("deepseek-r1:8b")}) as models:
        model = await models.get("m")
        assert (model.window, (await model.ask(HELLO, Charges())).usage.cost_usd) == (128_000, None)


async def test_reported_usage_is_taken_as_it_is(api):
    usage = await usage_of(api, events_of(api, LONG, tokens=(7, 3)), price=DOLLAR_A_TOKEN)
    assert (usage.input_tokens, usage.output_tokens, usage.estimated_tokens, usage.cost_usd) == (7, 3, 0, 10)


@pytest.mark.parametrize("figure", [0, None, -5, "many", True, float("nan"), 10**400, [1]], ids=lambda n: str(n)[:5])
async def test_a_count_that_is_missing_or_nonsense_is_estimated(api, figure):
    request = Request(LONG, [UserMessage(text_parts("Go"))])
    usage = await usage_of(api, with_usage(api, counts(api, figure, figure), LONG), request, price=DOLLAR_A_TOKEN)
    assert 1000 <= usage.input_tokens < 1100 and 1000 <= usage.output_tokens < 1010
    assert usage.estimated_tokens == usage.tokens == usage.cost_usd


async def test_only_the_missing_count_is_estimated(api):
    no_output = await Server(api, frames(with_usage(api, counts(api, 7, 0), LONG))).ask()
    assert (no_output.reported_input_tokens, no_output.usage.estimated_tokens) == (7, no_output.usage.output_tokens)
    no_input = await Server(api, frames(with_usage(api, counts(api, 0, 7), LONG))).ask()
    assert (no_input.reported_input_tokens, no_input.usage.output_tokens) == (0, 7)
    assert no_input.usage.estimated_tokens == no_input.usage.input_tokens > 0


async def test_an_estimate_covers_every_part_of_the_request_and_the_reply(api):
    arguments = json.dumps({"text": LONG})
    earlier = [
        UserMessage(text_parts(LONG)),
        ModelResponse(calls=[ToolCall.parse("1", "tool", arguments)]),
        ToolResult(0, text_parts(LONG), False),
    ]
    request = Request(LONG, earlier, [ToolSpec("tool", "", {"type": "object", "description": LONG})])
    usage = await usage_of(api, events_of(api, LONG, arguments, LONG), request)
    assert 5000 <= usage.input_tokens < 5300 and 3000 <= usage.output_tokens < 3100


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_thinking_that_is_only_in_the_total_counts_as_output(api):
    usage = await usage_of(api, with_usage(api, counts(api, 1000, 100, total_tokens=6100)))
    assert (usage.input_tokens, usage.output_tokens, usage.estimated_tokens) == (1000, 5100, 0)
    assert (await usage_of(api, with_usage(api, {"total_tokens": 6100}))).tokens == 6100


def upstream(dollars):
    return {"cost_details": {"upstream_inference_cost": dollars}}


LIST_PRICE = (1000 * 2.5 + 100 * 10) / 1e6


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0}, 0),
        ({"cost": 0.5, "is_byok": False, **upstream(0.5)}, 0.5),
        ({"cost": 0.5, **upstream(0.5)}, 0.5),
        ({"cost": 0.1, "is_byok": True, **upstream(2)}, 2.1),
        ({"cost": 0.1, **upstream(2)}, 2.1),
        ({"cost": 0, "is_byok": True, **upstream(None)}, LIST_PRICE),
        *(({"cost": nonsense}, LIST_PRICE) for nonsense in (-1, float("inf"), float("nan"), 1e300, "free", True)),
    ],
)
async def test_a_reported_cost_comes_before_the_list_price_if_it_makes_sense(api, reported, cost):
    usage = await usage_of(api, with_usage(api, counts(api, 1000, 100, **reported)), name="gpt-4o")
    assert usage.cost_usd == pytest.approx(cost)


async def test_the_users_price_comes_before_a_reported_cost(api):
    assert (await usage_of(api, with_usage(api, counts(api, 7, 3, cost=0.5)), price=DOLLAR_A_TOKEN)).cost_usd == 10


async def test_a_broken_stream_of_a_provider_that_reports_cost_is_charged_at_its_last_rate(api):
    whole = with_usage(api, counts(api, 7, 3, cost=10))
    replies = iter([whole, begun(api, LONG), whole])
    server = Server(api, lambda: frames(next(replies)))
    async with server.running(), Models({"m": server.settings()}) as models:
        for _ in range(2):
            await (await models.get("m")).ask(HELLO, server.charges)
    assert server.charges[1].cost_usd == server.charges[1].tokens > 1000


async def test_a_server_that_reports_nothing_stops_at_the_token_budget(make_team, model, api):
    model.script = lambda ask: Answer(events=with_usage(api, None, ""))
    result = await make_team(model=model.settings(api), limits={"tokens": 5000}).run("Go")
    assert (result.status, result.usage.estimated_tokens) == ("unfinished", result.usage.tokens)
    assert sum(ask.tokens for ask in model.requests[:-1]) < 5000 <= result.usage.tokens


@pytest.mark.parametrize("limit", [{"tokens": 5000, "cost_usd": 10**6}, {"cost_usd": 5000}])
@pytest.mark.parametrize("how", ["error", "drop", "unfinished"])
async def test_broken_streams_are_retried_only_up_to_the_budget(make_team, model, api, how, limit):
    model.script = lambda ask: say(LONG).but(breaks=how)
    result = await make_team(model=model.settings(api, price=DOLLAR_A_TOKEN), limits=limit).run("Go")
    assert (result.status, result.usage.calls) == ("unfinished", len(model.requests))
    assert 0 < sum(ask.tokens + len(LONG) // 4 for ask in model.requests[:-1]) < 5100
    assert result.usage.cost_usd == result.usage.tokens >= 5000


@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("chat", [{"error": {"message": "invalid_request"}, "usage": counts("chat", 70, 30)}]),
        (
            "responses",
            [{"type": "response.failed", "response": {"error": "invalid_request", "usage": counts("", 70, 30)}}],
        ),
        ("messages", [*events_of("messages", LONG, tokens=(70, 30))[:-1], {"error": "invalid_request"}]),
    ],
)
async def test_a_stream_that_fails_is_charged_what_it_reported(api, events):
    with pytest.raises(RequestFailed):
        await (server := Server(api, frames(events))).ask()
    assert [(usage.input_tokens, usage.output_tokens, usage.estimated_tokens) for usage in server.charges] == [
        (70, 30, 0)
    ]


async def test_a_stream_that_falls_silent_is_charged_for_what_it_wrote(api):
    server = Server(api, frames(begun(api, LONG)), hang=True)
    await cancel_when(server.ask(silence_seconds=0.3, outage_seconds=0), lambda: server.charges)
    assert server.charges[0].output_tokens >= 1000


async def cancel_when(asking, condition):
    """Cancel a call once the condition holds."""
    running = asyncio.ensure_future(asking)
    while not condition() and not running.done():
        await asyncio.sleep(0.01)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running


async def test_a_cancelled_call_is_charged_only_if_its_response_had_begun(api):
    shown, server = [], Server(api, frames(begun(api, LONG)), hang=True)
    await cancel_when(server.ask(replace(HELLO, on_text=shown.append), price=DOLLAR_A_TOKEN), lambda: len(shown) == 2)
    (usage,) = server.charges
    assert usage.cost_usd == usage.tokens > usage.output_tokens >= 1000
    silent = Server(api, None, hang=True)
    await cancel_when(silent.ask(), silent.written.is_set)
    assert silent.charges == []


@pytest.mark.parametrize("how", ["Ctrl-C", "stop"])
async def test_a_reply_that_is_interrupted_stays_in_the_rounds_account(cli, how):
    # A write of this size returns only once the command is reading the reply.
    padding = [b": " + MEGABYTE + b"\n\n"] * 30
    async with Server("chat", [*frames(begun("chat", LONG)), *padding], hang=True).running() as server:
        process = cli.start("run", "Go", env={"OPENAI_BASE_URL": server.url})
        await server.written.wait()
        if how == "stop":
            await asyncio.to_thread(cli, "stop")
        else:
            process.send_signal(signal.SIGINT)
        await asyncio.to_thread(cli.finish, process, None)
    usage = cli.json("status", status=None)["usage"]
    assert usage["calls"] == 1 and usage["output_tokens"] >= 1000


async def test_a_request_that_is_refused_or_never_connects_costs_nothing(api):
    with pytest.raises(RequestFailed, match="HTTP 400: No"):
        await (server := Server(api, [b'{"error": {"message": "No"}}'], status=400)).ask()
    server.url = f"http://127.0.0.1:{free_port()}"
    async with Models({"m": server.settings()}) as models:
        with pytest.raises(TeamError, match="not answering"):
            await (await models.get("m")).ask(HELLO, server.charges)
    assert server.charges == []


def endless_text(api):
    *start, delta = frames(begun(api, "x" * 100_000))
    return itertools.chain(start, itertools.repeat(delta))


def endless_calls(api):
    for n in itertools.count():
        yield from frames(
            [
                {
                    "chat": {"choices": [{"delta": {"tool_calls": [{"index": n, "function": {"name": "t"}}]}}]},
                    "responses": {"type": "response.output_item.done", "item": {"type": "function_call"}},
                    "messages": {"type": "content_block_start", "index": n, "content_block": {"type": "tool_use"}},
                }[api]
            ]
        )
        if n > 10_000:
            return


@pytest.mark.parametrize(
    ("chunks", "headers", "limit"),
    [
        (lambda api: itertools.chain([b'data: {"x": "'], itertools.repeat(MEGABYTE)), None, "32 MB"),
        (lambda api: itertools.repeat(MEGABYTE), {"Content-Type": "application/json"}, "32 MB"),
        (lambda api: itertools.repeat(gzip.compress(MEGABYTE)), {"Content-Encoding": "gzip"}, "32 MB"),
        (lambda api: itertools.repeat(b": " + MEGABYTE + b"\n"), None, "256 MB"),
        (lambda api: itertools.repeat(b"data:\n" * 10_000), None, "1,000,000 events"),
        (endless_text, None, "16,000,000 characters"),
        (endless_calls, None, "2,000 tool calls"),
    ],
)
async def test_a_reply_past_a_limit_is_refused_once_and_charged(api, chunks, headers, limit):
    with pytest.raises(RequestFailed, match=f"limit of {limit}"):
        await (server := Server(api, chunks(api), headers=headers)).ask()
    (usage,) = server.charges
    assert server.requests == 1 and 0 < usage.tokens < 130_000


async def test_an_error_or_a_redirect_with_an_endless_body_is_let_go(api):
    with pytest.raises(RequestFailed, match="HTTP 400: xxx"):
        await (refusing := Server(api, itertools.repeat(MEGABYTE), status=400)).ask()
    assert (refusing.requests, refusing.charges) == (1, [])
    async with Server(api, frames(events_of(api, "Hi"))).running() as target:
        redirecting = Server(api, itertools.repeat(MEGABYTE), status=307, headers={"Location": target.url})
        assert (await redirecting.ask()).text == "Hi"


async def test_a_large_reply_within_the_limits_arrives_whole(api):
    text = "<tool_call>{" * 400_000
    assert (await Server(api, frames(events_of(api, text))).ask()).text == text


async def test_a_long_call_from_a_server_that_repeats_its_name_stays_one_call():
    pieces = ['{"code": "', *['{\\"}' * 20] * 30_000, '"}']
    deltas = [{"tool_calls": [{"index": 0, "function": {"name": "tool", "arguments": piece}}]} for piece in pieces]
    events = [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [{"finish_reason": "stop"}]}]
    (made,) = (await Server("chat", [b"".join(frames(events))]).ask()).calls
    assert (made.arguments, made.fault) == ("".join(pieces), None)


@pytest.mark.parametrize("error", [KeyError, TypeError, ValueError, TimeoutError])
async def test_a_bug_in_a_callback_fails_the_request_at_once_and_is_charged(api, error):
    def show(text):
        raise error("our fault")

    server = Server(api, frames(events_of(api, "Hi")))
    with pytest.raises(RequestFailed, match=f"{error.__name__}.*our fault"):
        await server.ask(replace(HELLO, on_text=show), fallback="spare")
    assert (server.requests, len(server.charges)) == (1, 1)


async def test_a_bug_in_building_the_request_fails_it_at_once(api):
    with pytest.raises(RequestFailed, match="IndexError"):
        await (server := Server(api, [])).ask(
            Request("", [ToolResult(3, text_parts("A result without its call"), False)])
        )
    assert (server.requests, server.charges) == (0, [])


WRONG_SHAPES = {
    "chat": [{"choices": 5}, {"choices": [None]}, {"choices": [{"delta": {"content": 5}}]}],
    "responses": [
        {"type": "response.completed"},
        {"type": "response.output_item.done", "item": {}},
        {"type": "response.output_text.delta", "delta": 5},
    ],
    "messages": [
        {"type": "message_start", "message": 5},
        {"type": "content_block_start", "index": 0},
        {"type": "content_block_delta", "index": 9, "delta": {"type": "text_delta", "text": "x"}},
    ],
}


async def test_malformed_events_that_repeat_fail_the_request_and_are_no_outage(api):
    not_events = [b"data: {oops\n\n", b"data: \xff\n\n", b"data: " + b"[" * 100_000 + b"\n\n"]
    for chunk in [*frames([*WRONG_SHAPES[api], [1], {"other": 1}]), *not_events]:
        with pytest.raises(RequestFailed, match="malformed 3 times"):
            await (server := Server(api, [chunk])).ask()
        assert server.requests == len(server.charges) == 3


async def test_one_malformed_reply_is_retried(api):
    replies = iter([WRONG_SHAPES[api], events_of(api, "Hi")])
    assert (await Server(api, lambda: frames(next(replies))).ask()).text == "Hi"


async def test_a_reply_that_is_no_stream_is_named_and_charged_what_it_reported(api):
    body = json.dumps({"choices": [], "usage": counts(api, 70, 30)}).encode()
    with pytest.raises(RequestFailed, match="not as a stream"):
        await (server := Server(api, [body], headers={"Content-Type": "application/json"})).ask()
    assert [usage.tokens for usage in server.charges] == [100] * 3
