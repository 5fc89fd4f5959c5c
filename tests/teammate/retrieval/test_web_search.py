"""Searching, against a server on loopback that answers as each service does."""

import asyncio
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from ddgs.base import BaseSearchEngine
from ddgs.ddgs import DDGS

from jiuwen_bus.errors import UsageError
from jiuwen_teammate.retrieval.web.search import WebHit, check_search, search_web
from jiuwen_teammate.retrieval.web.settings import WebError, WebSettings

KEY = "key-0123456789"
HIT = WebHit("https://news.test/cars", "Cars", "Sales & prices rose.")
ROW = {"url": HIT.url, "title": HIT.title, "content": HIT.snippet}
QUOTA = '{"type": "ErrorResponse", "error": {"status": 429, "code": "QUOTA_LIMITED"}}'


@pytest.fixture(autouse=True)
async def service(monkeypatch):
    """Gives its `replies` in turn, and stands in for all of ddgs's engines, so that no test reaches a real one."""
    service = SimpleNamespace(replies=[], requests=[], bodies=[])

    async def handle(request):
        service.requests.append(request)
        service.bodies.append(await request.json() if request.can_read_body else None)
        if not service.replies:
            await asyncio.Event().wait()
        reply = service.replies.pop(0)
        return web.json_response(reply) if isinstance(reply, dict) else reply

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    monkeypatch.setenv("BRAVE_API_KEY", KEY)
    async with RawTestServer(handle) as server:
        service.url = f"http://127.0.0.1:{server.port}"
        service.settings = lambda search, **more: WebSettings(**{"search": search, "url": service.url} | more)

        class Engine(BaseSearchEngine):
            name, category, provider = "loopback", "text", "loopback"
            search_url, search_method, items_xpath = service.url, "GET", "//li"
            elements_xpath = {"title": "a/text()", "href": "a/@href", "body": "p/text()"}

            def build_payload(self, query, region, **rest):
                return {"q": query, "region": region}

        monkeypatch.setattr(DDGS, "_get_engines", lambda *args: [Engine(timeout=30)])
        yield service


@pytest.mark.parametrize(("query", "region"), [("cars", "us-en"), ("汽车 销量", "cn-zh"), ("車の販売", "us-en")])
async def test_the_default_is_ddgs_in_the_querys_language(service, query, region):
    service.replies = [web.Response(text=f"<ul><li><a href='{HIT.url}'>Cars</a><p>Sales &amp; prices rose.</p></ul>")]
    assert await search_web(query, WebSettings()) == [HIT]
    assert service.requests[0].query == {"q": query, "region": region}


@pytest.mark.parametrize("status", [200, 429])
async def test_ddgs_cannot_tell_no_results_from_a_refusal_and_says_so(service, status):
    service.replies = [web.Response(status=status, text="<ul></ul>")]
    with pytest.raises(WebError, match="there are none, or its engines refused"):
        await search_web("cars", WebSettings())


async def test_a_failure_of_ddgs_is_not_taken_for_no_results(service):
    service.replies = [web.Response(body=b"not gzip", headers={"Content-Encoding": "gzip"})]
    with pytest.raises(WebError, match="ddgs failed"):
        await search_web("cars", WebSettings())


@pytest.mark.parametrize("path", ["/searx", "/searx/", "/searx/search"])
async def test_searxng_is_asked_for_json_and_gets_no_commands(service, path):
    service.replies = [{"results": [ROW], "unresponsive_engines": [["bing", "timeout"]]}]
    assert await search_web("!!g C++ & 汽车 <100 site:a.cn", service.settings("searxng", url=service.url + path)) == [
        HIT
    ]
    assert service.requests[0].path == "/searx/search"
    assert service.requests[0].query == {"q": "g C++ & 汽车 100 site:a.cn", "format": "json"}


async def test_tavily_gets_the_key_from_the_named_variable(service, monkeypatch):
    monkeypatch.setenv("MY_KEY", "other\n")
    service.replies = [{"results": [ROW]}]
    assert await search_web("cars", service.settings("tavily", api_key_env="MY_KEY"), limit=3) == [HIT]
    [request] = service.requests
    assert (request.method, request.path, request.headers["Authorization"]) == ("POST", "/search", "Bearer other")
    assert service.bodies == [{"query": "cars", "max_results": 3}]


@pytest.mark.parametrize(("query", "sent"), [("a " * 60, "a " * 49 + "a"), ("车" * 500, "车" * 400)], ids=["en", "zh"])
async def test_brave_is_asked_within_its_limits(service, query, sent):
    service.replies = [{"type": "search", "web": {"results": [{**ROW, "description": "Sales &amp; prices rose."}]}}]
    assert await search_web(query, service.settings("brave"), limit=99) == [HIT]
    [request] = service.requests
    assert (request.path, request.headers["X-Subscription-Token"]) == ("/res/v1/web/search", KEY)
    assert (request.query["q"], request.query["count"]) == (sent, "20")
    assert request.query.get("search_lang") == ("zh-hans" if "车" in query else None)


@pytest.mark.parametrize(
    ("search", "reply"), [("searxng", {"results": []}), ("tavily", {"results": []}), ("brave", {"type": "search"})]
)
async def test_no_results_is_an_empty_list(service, search, reply):
    service.replies = [reply]
    assert await search_web("cars", service.settings(search)) == []


async def test_hits_are_web_addresses_each_once_up_to_the_limit(service):
    rows = [{"url": "magnet:?x"}, {"url": None}, ROW, ROW, {"url": "http://b.test", "content": None}]
    service.replies = [{"results": [*rows, {"url": "http://c.test"}]}]
    assert await search_web("cars", service.settings("searxng"), limit=2) == [HIT, WebHit("http://b.test", "", "")]


async def test_a_short_rate_limit_is_waited_out(service):
    service.replies = [web.Response(status=429, headers={"X-RateLimit-Reset": "0, 1419704"}), {"type": "search"}]
    assert await search_web("cars", service.settings("brave")) == []


async def test_a_rate_limit_that_stays_is_given_up_on(service):
    service.replies = [web.Response(status=429, headers={"Retry-After": "0"}) for _ in range(9)]
    with pytest.raises(WebError, match="HTTP 429"):
        await search_web("cars", service.settings("tavily"))
    assert len(service.requests) == 6


@pytest.mark.parametrize(
    ("search", "reply", "cause"),
    [
        ("tavily", {"status": 401, "text": f'{{"detail": {{"error": "Invalid key {KEY}"}}}}'}, "401.*Invalid key"),
        ("tavily", {"status": 429, "headers": {"Retry-After": "60"}}, "429"),
        ("tavily", {"status": 432, "text": '{"detail": {"error": "Over the usage limit"}}'}, "432.*usage limit"),
        ("tavily", {"text": "[]"}, "not what Tavily sends"),
        ("brave", {"status": 422, "text": '{"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}'}, "TOKEN_INVALID"),
        ("brave", {"status": 429, "headers": {"X-RateLimit-Reset": "1, 1419704"}, "text": QUOTA}, "QUOTA_LIMITED"),
        ("brave", {"text": '{"results": []}'}, "not what Brave sends"),
        ("brave", {"status": 302, "headers": {"Location": "/elsewhere"}}, "redirects"),
        ("searxng", {"status": 403}, "search.formats"),
        ("searxng", {"status": 429}, "server.limiter"),
        ("searxng", {"text": "<html>"}, "not what SearXNG sends"),
        ("searxng", {"text": '{"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}'}, "bing .CAPTCHA"),
    ],
)
async def test_a_failure_names_its_cause_and_never_the_key(service, search, reply, cause):
    service.replies = [web.Response(**reply)]
    with pytest.raises(WebError, match=cause) as caught:
        await search_web("cars", service.settings(search))
    assert KEY not in str(caught.value)
    assert len(service.requests) == 1


async def test_a_service_that_never_answers_runs_into_the_time_limit(service):
    with pytest.raises(WebError, match=r"within 0\.1 seconds"):
        await search_web("cars", service.settings("searxng", seconds=0.1))


async def test_an_empty_query_is_not_sent(service):
    with pytest.raises(WebError, match="empty"):
        await search_web(" \n", service.settings("tavily"))


@pytest.mark.parametrize(
    ("settings", "way_out"),
    [
        ({"search": "searxng"}, "`url`"),
        ({"search": "searxng", "url": "localhost:8080"}, "http://"),
        ({"search": "tavily", "api_key_env": "UNSET_SEARCH_KEY"}, "UNSET_SEARCH_KEY"),
        ({"search": "brave", "api_key_env": KEY}, "not the key"),
        ({"url": "http://searx.test"}, "searxng"),
        ({}, r"pip install 'jiuwen-team\[web\]'"),
    ],
)
async def test_settings_that_cannot_work_name_the_way_out(settings, way_out, monkeypatch):
    monkeypatch.setitem(sys.modules, "ddgs", None)
    with pytest.raises(UsageError, match=way_out):
        check_search(WebSettings(**settings))


async def test_the_heavy_libraries_load_on_first_use():
    code = "import sys, jiuwen_teammate.retrieval.web.fetch, jiuwen_teammate.retrieval.web.search; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "ddgs", "trafilatura"} & set(loaded)
