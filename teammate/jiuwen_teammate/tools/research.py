"""Tools that find evidence and draw it."""

import asyncio
import re
from functools import partial

from jiuwen_bus.board.state import Version
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import PageFetched
from jiuwen_bus.log.blobs import NoSpace
from jiuwen_bus.types import PassageRef
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.charts.chart import Kind, Series, draw
from jiuwen_teammate.citations.numbering import cited_ids
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.ingest.sources import read_page
from jiuwen_teammate.retrieval.bm25 import best
from jiuwen_teammate.retrieval.library import show_passages
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.retrieval.web.settings import WebError
from jiuwen_teammate.text.decoding import Unreadable
from jiuwen_teammate.text.tokens import count_tokens
from jiuwen_teammate.tools.files import store
from jiuwen_teammate.tools.registry import builtin
from jiuwen_teammate.workspace.paths import relative

HITS = 6
_LABELS = re.compile(r"(?:\[?S\d{1,9}\]?[\s,，]*)+", re.I)


async def _show(work: Work, refs: list[PassageRef]) -> str:
    """Show as many whole passages as fit in the result, and at least one."""
    library, tokens_left = work.runtime.library, work.max_result_tokens
    kept: list[PassageRef] = []
    for ref in refs:
        tokens_left -= count_tokens((await library.passage(ref)).text) + 50
        if tokens_left > 0 or not kept:
            kept.append(ref)
    return show_passages(await library.enter(kept))


@builtin(roles=("leader", "teammate", "reviewer", "agent"), when=lambda work: work.can_cite, concurrent=True)
async def search(work: Work, query: str) -> str:
    """Search the sources for passages. A query of labels, such as "S3 S12", returns those passages."""
    library = work.runtime.library
    if _LABELS.fullmatch(query.strip()) and (known := await library.look_up(map(int, re.findall(r"\d+", query)))):
        return show_passages(known.values())
    refs, trouble = await library.search(query, HITS), ""
    if work.runtime.has_web:
        from jiuwen_teammate.retrieval.web.search import search_web

        try:
            for hit in await search_web(query, work.runtime.web, HITS):
                document = await library.store([Passage(hit.title, hit.snippet or hit.title)])
                refs.append(PassageRef(origin=hit.url, document=document, number=0))
        except (WebError, UsageError) as error:
            trouble = f"\n\nThe web search failed: {error}"
    found = await _show(work, refs)
    return (found or "Nothing was found. Try other words, or say that there is no evidence.") + trouble


@builtin(roles=("leader", "teammate", "reviewer", "agent"), when=lambda work: work.runtime.has_web, concurrent=True)
async def fetch(work: Work, url: str, query: str = "") -> str:
    """Read a web page or PDF. Returns the passages that bear on `query`, or on your task."""
    library, url = work.runtime.library, url.strip().partition("#")[0]
    async with library.fetching.setdefault(url, asyncio.Lock()):
        if url not in work.board.pages:
            try:
                origin, content = await read_page(url, work.runtime.web)
                document = await library.store(content.passages)
            except (WebError, Unreadable, UsageError, NoSpace) as error:
                raise TryAgain(f"Cannot read {url}: {error}") from None
            original = await library.keep_original(origin, content.data)
            await work.live.commit(
                PageFetched(actor=work.member, url=url, origin=origin, document=document, original=original)
            )
    page = work.board.pages[url]
    passages = await library.passages(page.document)
    query = query or (f"{work.task.spec.title}\n{work.task.spec.description}" if work.task else work.round.goal)
    chosen = list(dict.fromkeys([*best(passages, query, HITS), *range(min(HITS, len(passages)))]))[:HITS]
    refs = [PassageRef(origin=page.origin, document=page.document, number=n, original=page.original) for n in chosen]
    shown = await _show(work, refs)
    if len(passages) > HITS:
        shown += f"\n\n(It has {len(passages)} passages. Another `query` finds others.)"
    return shown


@builtin(roles=("teammate",))
async def chart(
    work: Work,
    path: str,
    kind: Kind,
    title: str,
    labels: list[str],
    series: list[Series],
    source: str,
    y_label: str = "",
) -> str:
    """Draw a PNG chart: a value for each label in each series (scatter: numeric labels are x). `source` holds the
    labels of the passages with the data."""
    if not path.lower().endswith(".png"):
        raise TryAgain("The path must end in .png.")
    note = await _source_note(work, source, series, f"{title} {y_label}")
    try:
        picture = await in_thread(partial(draw, kind, title, labels, series, note, y_label=y_label))
    except (ValueError, UsageError) as error:
        raise TryAgain(str(error)) from None

    async def replace(_: Version | None) -> bytes:
        return picture

    await store(work, path, replace)
    return f"Drawn. To show it: ![{title}]({relative(path)})"


async def _source_note(work: Work, source: str, series: list[Series], caption: str) -> str:
    """Check a chart's figures, and return its note, which names their real origins.

    A picture cannot be checked later, as a text is.
    """
    from jiuwen_teammate.citations.claims import check

    ids = cited_ids(source) or cited_ids(f"[{source}]")
    ledger = await work.runtime.library.look_up(ids)
    figures = (
        ""
        if "[calculated]" in source or "[计算值]" in source
        else "; ".join(f"{v:.12g}" for s in series for v in s.values)
    )
    labels = "".join(f"[S{id}]" for id in ids)
    # The title and the names of the series may give the unit, as a table's header does.
    header = " ".join(f"{caption} {' '.join(one.name for one in series)}".replace("|", " ").split())
    claim = f"| {header} |\n|---|\n| {figures} {labels} |" if ids else source
    if problems := check(claim, ledger, work.board.addresses):
        raise TryAgain(
            f"{problems[0].message} Give the values as the passages state them; "
            "if you worked them out, add [calculated] to `source`."
        )
    origins = "; ".join(dict.fromkeys(item.origin for item in ledger.values()))
    if origins:
        return origins[:380] + ("" if figures else " [calculated]")
    return source if "[unverified]" in source or not work.can_cite else f"{source} [unverified]"
