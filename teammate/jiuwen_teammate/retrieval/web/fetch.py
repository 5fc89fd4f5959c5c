"""Fetch a web address as a document that can be read: a page's main text, or a file as it is."""

import asyncio
import re
import warnings
from dataclasses import replace
from http.client import responses
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urljoin

from yarl import URL

from jiuwen_bus.errors import UsageError
from jiuwen_bus.extras import needs_extra
from jiuwen_bus.phrases import phrase
from jiuwen_teammate.isolation import OverLimit, run_isolated
from jiuwen_teammate.retrieval.web.addresses import check_url
from jiuwen_teammate.retrieval.web.settings import WebError, WebSettings

if TYPE_CHECKING:
    from jiuwen_teammate.retrieval.web.client import Response

MAX_REDIRECTS = 10
PAGE_SECONDS, PAGE_MEMORY_MB = 30, 2048  # for finding the main text of a page
ENDINGS = {
    "text/html": ".html",
    "application/xhtml+xml": ".html",
    "application/pdf": ".pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
    "application/msword": ".doc",
    "application/vnd.ms-excel": ".xls",
    "application/vnd.ms-powerpoint": ".ppt",
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
    "text/markdown": ".md",
    "text/plain": ".txt",
}
SIGNATURES = {
    ".pdf": rb"\s*%PDF-",
    ".docx": rb"PK\x03\x04.*?word/document\.xml",
    ".xlsx": rb"PK\x03\x04.*?xl/workbook\.xml",
    ".pptx": rb"PK\x03\x04.*?ppt/presentation\.xml",
    ".html": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)",
}


class Page(NamedTuple):
    url: str  # after redirects
    title: str
    name: str  # its ending says how to read `data`
    data: bytes


async def fetch(url: str, settings: WebSettings) -> Page:
    """Download a public address. An HTML page comes back as Markdown."""
    from jiuwen_teammate.retrieval.web.client import proxy_for

    start = check_url(url, settings.allow_hosts)
    unused_proxy = not settings.fetch_by_proxy and proxy_for(start)
    remedy = "fetch_by_proxy" if unused_proxy else None
    try:
        async with asyncio.timeout(settings.seconds):
            final, reply = await _download(start, settings)
        return await _page(final, reply)
    except TimeoutError:
        raise WebError("web_access.fetch_timeout", remedy=remedy, url=start, seconds=settings.seconds) from None
    except (WebError, UsageError) as error:
        if remedy and isinstance(error.__cause__, OSError):
            raise WebError(replace(error.phrase, remedy=remedy)) from error
        raise WebError(error.phrase) from error


async def _download(url: URL, settings: WebSettings) -> tuple[URL, "Response"]:
    from jiuwen_teammate.retrieval.web.client import get_public

    for _ in range(MAX_REDIRECTS + 1):
        reply = await get_public(url, settings)
        if 200 <= reply.status < 300:
            return url, reply
        if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
            reason = responses.get(reply.status) or phrase("web_access.unknown_status")
            raise WebError("web_access.status", url=url, status=reply.status, reason=reason)
        try:
            url = check_url(urljoin(str(url), reply.headers["Location"]), settings.allow_hosts)
        except (WebError, ValueError) as error:
            raise WebError("web_access.redirect_refused", url=url, cause=error) from error
    raise WebError("web_access.too_many_redirects", url=url, count=MAX_REDIRECTS)


async def _page(url: URL, reply: "Response") -> Page:
    if not reply.body.strip():
        raise WebError("web_access.empty", url=url)
    # Header bytes that are not UTF-8 arrive as lone surrogates, which could not be stored.
    name = unquote(reply.filename).encode(errors="ignore").decode() or url.name or url.host or ""
    if (ending := _ending(url, reply)) != ".html":
        return Page(str(url), name, f"page{ending}", reply.body)
    label = reply.headers.get("Content-Type")
    try:
        title, text = await run_isolated(
            _main_text, str(url), label, reply.body, seconds=PAGE_SECONDS, memory_mb=PAGE_MEMORY_MB
        )
    except OverLimit as cause:
        raise WebError("web_access.unreadable", url=url, cause=cause) from None
    if not text:
        raise WebError("web_access.no_text", url=url)
    return Page(str(url), title or name, "page.md", text.encode())


def _ending(url: URL, reply: "Response") -> str:
    """Tell the file's ending. Servers often mislabel downloads, so the bytes count most and the label least."""
    label = reply.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    labelled = ENDINGS.get(label, ".txt" if re.search(r"^text/|[/+](json|xml)$", label) else "")
    clues = [
        *(ending for ending, signature in SIGNATURES.items() if re.match(signature, reply.body, re.DOTALL)),
        PurePosixPath(reply.filename).suffix.lower(),
        labelled if labelled == ".html" else url.suffix.lower(),  # a page about a file often bears the file's name
        labelled,
    ]
    for ending in clues:
        if ending in ENDINGS.values():
            return ending
    if not label:
        raise WebError("web_access.unknown_type", url=url)
    raise WebError("web_access.wrong_type", url=url, type=repr(label))


def _main_text(url: str, label: str | None, body: bytes) -> tuple[str | None, str | None]:
    """Return a page's title, and its text as Markdown without menus, advertisements and readers' comments."""
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")  # about trafilatura's downloader, which is not used
    with needs_extra("web", phrase("web_access.page_purpose")):
        from trafilatura import extract, extract_metadata, load_html
        from trafilatura.settings import Extractor
        from w3lib.encoding import html_to_unicode

    _, html = html_to_unicode(label, body, url=url)  # as a browser decodes
    if "\0" in html[:1024]:
        raise WebError("web_access.binary_page", url=url)
    if (tree := load_html(f"<!doctype html>{html}")) is None:  # a bare fragment would be turned down
        return None, None
    options = Extractor(output_format="markdown", comments=False)
    text = extract(tree, options=options)
    if text and len(text) < options.min_extracted_size:
        # trafilatura took so little text for a miss and fell back on bare lines, which loses headings and tables.
        options.min_extracted_size = 1
        text = extract(tree, options=options) or text
    return extract_metadata(tree, extensive=False).title, text
