"""Search the web through ddgs, which needs no key, or through SearXNG, Tavily or Brave."""

import asyncio
import html
import json
import os
import random
import re
from typing import Any, NamedTuple

from yarl import URL

from jiuwen_bus.errors import UsageError
from jiuwen_bus.extras import needs_extra
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_teammate.retrieval.web.settings import WebError, WebSettings

# Brave's limits. Tavily's are as wide or wider, and no engine does better with more.
MAX_CHARACTERS, MAX_WORDS, MAX_HITS = 400, 50, 20
TRIES = 6  # members search side by side, and Brave's smallest plan takes one query a second


class WebHit(NamedTuple):
    url: str
    title: str
    snippet: str


class Service(NamedTuple):
    name: str
    url: str = ""
    path: str = ""
    key_env: str = ""


SERVICES = {
    "ddgs": Service("ddgs"),
    "searxng": Service("SearXNG", path="/search"),
    "tavily": Service("Tavily", "https://api.tavily.com", "/search", "TAVILY_API_KEY"),
    "brave": Service("Brave", "https://api.search.brave.com", "/res/v1/web/search", "BRAVE_API_KEY"),
}


def check_search(settings: WebSettings) -> None:
    """Raise UsageError if searching cannot work with these settings. Sends nothing."""
    if settings.search != "ddgs":
        _endpoint(settings)
        _key(settings)
    elif settings.url:  # most likely `search` was forgotten, and queries meant for one service would go to many
        raise UsageError("web_access.url_needs_search")
    else:
        with needs_extra("web", phrase("web_access.search_purpose")):
            import ddgs  # noqa: F401


async def search_web(query: str, settings: WebSettings, limit: int = 8) -> list[WebHit]:
    """Return the best hits, each address once. A query past the services' limits is cut."""
    check_search(settings)
    if not (query := " ".join(query.split()[:MAX_WORDS])[:MAX_CHARACTERS]):
        raise WebError("web_access.empty_query")
    limit = max(1, min(limit, MAX_HITS))
    name = SERVICES[settings.search].name
    search = {"ddgs": _ddgs, "searxng": _searxng, "tavily": _tavily, "brave": _brave}[settings.search]
    hits: dict[str, WebHit] = {}
    try:
        async with asyncio.timeout(settings.seconds):
            for hit in await search(query, settings, limit):
                if hit.url.startswith(("http://", "https://")):
                    hits.setdefault(hit.url, hit)
    except TimeoutError:
        raise WebError("web_access.search_timeout", service=name, seconds=settings.seconds) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise WebError("web_access.strange_reply", service=name) from error
    return list(hits.values())[:limit]


async def _ddgs(query: str, settings: WebSettings, limit: int) -> list[WebHit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    region = "cn-zh" if _is_chinese(query) else "us-en"
    try:
        results = await asyncio.to_thread(lambda: DDGS().text(query, region=region, max_results=limit))
    except DDGSException as error:
        if str(error) == "No results found.":  # it says the same if every engine answers 403 or 429
            raise WebError("web_access.ddgs_no_results") from None
        raise WebError("web_access.ddgs_failed", cause=_excerpt(str(error))) from None
    return _hits(results, "href", "body")


async def _searxng(query: str, settings: WebSettings, limit: int) -> list[WebHit]:
    # To SearXNG, !!g is a redirect to Google, :de a language and <100 a timeout of 100 ms.
    query = re.sub(r"(?<!\S)[!:<]+", "", query)
    reply = await _ask("GET", settings, params={"q": query, "format": "json"})
    if not reply["results"] and (failed := reply.get("unresponsive_engines")):
        causes = ", ".join(f"{engine} ({cause})" for engine, cause in failed)
        raise WebError("web_access.engines_failed", engines=_excerpt(causes))
    return _hits(reply["results"], "url", "content")


async def _tavily(query: str, settings: WebSettings, limit: int) -> list[WebHit]:
    headers = {"Authorization": f"Bearer {_key(settings)}"}
    reply = await _ask("POST", settings, headers=headers, json={"query": query, "max_results": limit})
    return _hits(reply["results"], "url", "content")


async def _brave(query: str, settings: WebSettings, limit: int) -> list[WebHit]:
    headers = {"X-Subscription-Token": _key(settings), "Accept": "application/json"}
    params = {"q": query, "count": limit, "result_filter": "web", "text_decorations": "false"}
    if _is_chinese(query):
        params["search_lang"] = "zh-hans"
    reply = await _ask("GET", settings, headers=headers, params=params)
    if reply["type"] == "search" and not reply.get("web"):
        return []
    hits = _hits(reply["web"]["results"], "url", "description")
    return [WebHit(url, html.unescape(title), html.unescape(snippet)) for url, title, snippet in hits]


async def _ask(method: str, settings: WebSettings, **options: Any) -> Any:
    """Return the service's JSON reply. The user chose its address, so the address rule does not apply."""
    from jiuwen_teammate.retrieval.web.client import proxy_for, request

    url = _endpoint(settings)
    for tries_left in reversed(range(TRIES)):
        reply = await request(method, url, settings, proxy=proxy_for(url), **options)
        if reply.status == 200:
            return json.loads(reply.body)
        # Brave lists the seconds left of each window, shortest first: "1, 1419704".
        wait = reply.headers.get("Retry-After", reply.headers.get("X-RateLimit-Reset", "")).partition(",")[0]
        transient = reply.status == 429 and b"QUOTA_LIMITED" not in reply.body  # Brave's monthly quota is a 429 too
        if not transient or not tries_left or not wait.isdecimal() or int(wait) > settings.seconds / TRIES:
            break
        await asyncio.sleep(int(wait) * random.uniform(1, 1.5))
    detail: Phrase | str = _excerpt(reply.body.decode(errors="replace"), _key(settings))
    if settings.search == "searxng" and reply.status == 403:
        detail = phrase("web_access.searxng_json")
    elif settings.search == "searxng" and reply.status == 429:
        detail = phrase("web_access.searxng_limiter")
    elif 300 <= reply.status < 400:  # not followed, because the key would go along
        detail = phrase("web_access.search_redirects")
    service = SERVICES[settings.search].name
    if not detail:
        raise WebError("web_access.search_status", service=service, status=reply.status)
    raise WebError("web_access.search_status_with_detail", service=service, status=reply.status, detail=detail)


def _endpoint(settings: WebSettings) -> URL:
    """Return the service's search address. The setting may be that address or the service's root."""
    service = SERVICES[settings.search]
    try:
        url = URL(settings.url or service.url)
    except (ValueError, IndexError):
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError("web_access.needs_url", service=service.name)
    return url.with_path(url.path.rstrip("/").removesuffix(service.path) + service.path, keep_query=True)


def _key(settings: WebSettings) -> str:
    service = SERVICES[settings.search]
    if not service.key_env:
        return ""
    variable = settings.api_key_env or service.key_env
    if not re.fullmatch(r"\w+", variable):  # perhaps the key itself, so it is not quoted
        raise UsageError("web_access.key_as_variable")
    if not re.fullmatch(r"[!-~]+", key := os.environ.get(variable, "").strip()):
        raise UsageError("web_access.needs_key", service=service.name, variable=variable)
    return key


def _hits(results: list[dict[str, Any]], url: str, snippet: str) -> list[WebHit]:
    return [WebHit(*(" ".join((row.get(key) or "").split()) for key in (url, "title", snippet))) for row in results]


def _is_chinese(query: str) -> bool:
    """Whether it has Han characters and no Japanese kana. Unless told, ddgs and Brave prefer English pages."""
    return bool(re.search(r"[\u4e00-\u9fff]", query)) and not re.search(r"[\u3040-\u30ff]", query)


def _excerpt(text: str, key: str = "") -> str:
    """Return one line of what a service said, without the key or the password in a URL."""
    text = re.sub(r"(?<=://)[^/\s]+@", "", text.replace(key, "[key]") if key else text)
    return " ".join(text.split())[:400]
