"""One HTTP request, for searching and for fetching. aiohttp is slow to load, so import this on first use."""

import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from jiuwen_bus.phrases import Phrase, as_phrase, phrase
from jiuwen_teammate.retrieval.web.addresses import check_address
from jiuwen_teammate.retrieval.web.settings import WebError, WebSettings

USER_AGENT = "Mozilla/5.0 (compatible; JiuwenTeam)"


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    filename: str  # the name that the server suggests; may be empty
    body: bytes


class PublicResolver(aiohttp.ThreadedResolver):
    """Applies the address rule to the very answer that aiohttp connects to, so a name cannot change in between."""

    def __init__(self, allow_hosts: Sequence[str]) -> None:
        super().__init__()
        self.allow_hosts = allow_hosts

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        answers = await super().resolve(host, port, family)
        for answer in answers:
            check_address(host, answer["host"], self.allow_hosts)
        return answers


async def get_public(url: URL, settings: WebSettings) -> Response:
    """Get a URL that has passed `check_url`, if its host's addresses pass the rule too."""
    resolver, proxy = PublicResolver(settings.allow_hosts), proxy_for(url)
    if proxy and settings.fetch_by_proxy:
        with suppress(OSError):  # behind many proxies, outside names cannot be looked up at all
            await resolver.resolve(url.raw_host or "")
        return await request("GET", url, settings, proxy=proxy)
    return await request("GET", url, settings, resolver=resolver)


async def request(
    method: str, url: URL, settings: WebSettings, resolver: PublicResolver | None = None, **options: Any
) -> Response:
    """Make one request, without redirects, cookies or .netrc. The caller limits the time."""
    if (options.get("proxy") or "").startswith("socks"):
        raise WebError("web_access.socks")
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=resolver, use_dns_cache=False),
                headers={"User-Agent": USER_AGENT},
                timeout=aiohttp.ClientTimeout(),
                max_field_size=65536,  # real sites send security policies longer than the default 8 KB
            ) as session,
            session.request(method, url, allow_redirects=False, **options) as response,
        ):
            body = bytearray()
            async for chunk in response.content.iter_chunked(65536):  # decompressed piece by piece
                body += chunk
                if len(body) > settings.max_mb * 1e6:
                    raise WebError("web_access.too_large", host=url.host, mb=settings.max_mb)
            filename = response.content_disposition and response.content_disposition.filename
            return Response(response.status, response.headers, filename or "", bytes(body))
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise WebError("web_access.request_failed", host=url.host, cause=_cause(error)) from error


def proxy_for(url: URL) -> str | None:
    """Return the proxy that the environment names for a URL. This machine itself is never reached through one."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(url.raw_host or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _cause(error: Exception) -> Phrase:
    """Return aiohttp's own words, except where they would quote a URL: a proxy's may hold a password."""
    match error:
        case aiohttp.ClientConnectorDNSError():
            return phrase("web_access.name_not_found", host=error.host)
        case aiohttp.ClientHttpProxyError():
            return phrase("web_access.proxy_status", status=error.status)
        case aiohttp.ClientResponseError():
            return phrase("web_access.not_http")
        case aiohttp.ClientPayloadError():
            return phrase("web_access.cut_short")
        case aiohttp.ClientConnectionError() | OSError():
            return as_phrase(str(error) or type(error).__name__)
    return phrase("web_access.invalid_target")
