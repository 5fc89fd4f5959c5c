"""Bringing the files, folders and addresses that the user names into the library."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from jiuwen_bus.errors import UsageError
from jiuwen_bus.log.blobs import NoSpace
from jiuwen_bus.phrases import as_phrase, phrase
from jiuwen_bus.types import SYSTEM
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.ingest.documents import ENDINGS, MAX_MB, first_few, is_clutter, is_short_text, read_document
from jiuwen_teammate.isolation import OverLimit, run_isolated
from jiuwen_teammate.retrieval.library import Library, Manifest, Source
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.retrieval.web.settings import WebError, WebSettings
from jiuwen_teammate.text.decoding import Unreadable

logger = logging.getLogger("jiuwen_team")

MAX_FILES = 50_000
READ_SECONDS, MAX_READ_SECONDS = 30, 600  # for the smallest file, and for the largest
READ_MEMORY_MB, MAX_READ_MEMORY_MB = 1024, 4096
Progress = Callable[[int, int], None]  # documents read, and to read


class Content(NamedTuple):
    data: bytes
    passages: list[Passage]


def _is_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def name_sources(sources: Sequence[str | os.PathLike[str]]) -> list[str]:
    """Return the sources as the team will remember them. Raise UsageError for one that does not exist."""
    names = []
    for source in (os.fspath(source) for source in sources):
        if not _is_address(source) and not (source and Path(source).expanduser().exists()):
            raise UsageError("sources.missing", source=source)
        names.append(source if _is_address(source) else str(Path(source).expanduser().resolve()))
    return names


async def refresh_sources(library: Library, added: Sequence[str], web: WebSettings, progress: Progress) -> None:
    """Read what is new or has changed, among the sources that the team has and those that are added."""
    live = library.live
    known = live.board.sources.paths if live.board.sources else []
    roots = list(dict.fromkeys([*known, *added]))
    if not roots:
        return
    old = await library.manifest()
    manifest, files = await in_thread(partial(_survey, roots, old))
    unread = [origin for origin, source in manifest.items() if not source.document]
    for count, origin in enumerate(unread):
        progress(count, len(unread))
        try:
            content = await (_read_file(files[origin]) if origin in files else _download(origin, web))
            document = await library.store(content.passages)
        except (Unreadable, WebError, UsageError, NoSpace) as error:
            logger.warning(phrase("sources.skipped", origin=origin, cause=error))
            manifest[origin] = manifest[origin]._replace(fault=error.phrase)
        else:
            original = await library.keep_original(
                origin, content.data, old[origin].original if origin in old else None
            )
            manifest[origin] = manifest[origin]._replace(document=document, original=original)
            await library.index(document, content.passages)
    progress(len(unread), len(unread))
    for origin in files.keys() - set(unread):  # format 1 kept no originals
        if not manifest[origin].original:
            with suppress(Unreadable):
                original = await library.keep_original(origin, await in_thread(partial(_load, files[origin])))
                manifest[origin] = manifest[origin]._replace(original=original)
    if added and not any(source.document for source in manifest.values()):
        raise UsageError("sources.none_readable", sources=list(added), endings=sorted(ENDINGS))
    if manifest != old or roots != known:
        await library.record(roots, manifest, SYSTEM)


async def forget_source(library: Library, source: str, actor: str) -> None:
    """Take a source out. Passages that were cited stay in the ledger."""
    board, manifest = library.live.board, await library.manifest()
    root = source if _is_address(source) else str(Path(source).expanduser().resolve())
    known = board.sources.paths if board.sources else []
    if root not in known and source in manifest:
        raise UsageError("sources.part_of", source=source, root=manifest[source].root)
    if root not in known:
        raise UsageError("sources.unknown", source=source, known=known or phrase("sources.has_none"))
    kept = {origin: line for origin, line in manifest.items() if line.root != root}
    await library.record([other for other in known if other != root], kept, actor)


def _survey(roots: list[str], old: Manifest) -> tuple[Manifest, dict[str, Path]]:
    """Return the manifest as it should be, with no document where one has yet to be read."""
    manifest: Manifest = {}
    files: dict[str, Path] = {}
    taken: set[Path] = set()
    for root in roots:
        if _is_address(root):
            manifest[root] = old[root] if root in old and old[root].document else Source(root, "", None)
        elif not Path(root).exists():
            logger.warning(phrase("sources.away", root=root))
            manifest |= {origin: source for origin, source in old.items() if source.root == root and source.document}
        for path in () if _is_address(root) else _files_in(Path(root)):
            if path in taken:
                continue
            taken.add(path)
            origin = os.fsencode(path.relative_to(Path(root).parent).as_posix()).decode(errors="replace")
            origin = f"{origin} ({len(taken)})" if origin in manifest else origin
            found = path.stat()
            source = Source(root, f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}", None)
            unchanged = origin in old and old[origin].document and old[origin][:2] == source[:2]
            manifest[origin], files[origin] = old[origin] if unchanged else source, path
            if len(files) > MAX_FILES:
                raise UsageError("sources.too_many", limit=MAX_FILES)
    return manifest, files


def _files_in(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
        return
    unknown = []
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(
            name for name in folders if not is_clutter(name) and name not in ("node_modules", "__MACOSX")
        )
        for path in (Path(folder, name) for name in sorted(names) if not is_clutter(name)):
            if path.suffix.lower() in ENDINGS and path.is_file():
                yield path
            else:
                unknown.append(path.name)
    if unknown:
        logger.warning(phrase("sources.unsupported", names=first_few(unknown), folder=root.name))


async def _read_file(path: Path) -> Content:
    data = await in_thread(partial(_load, path))
    return Content(data, await _read(path.name, data))


def _load(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_MB * 2**20 + 1)
    except OSError as error:
        raise Unreadable(as_phrase(error.strerror)) from error


async def _read(name: str, data: bytes) -> list[Passage]:
    """Read a document in a child process. The caps grow with its size, so a small file cannot cost much."""
    if is_short_text(name, data):  # starting a child would take longer than reading it
        return await in_thread(partial(read_document, name, data))
    megabytes = len(data) / 2**20
    seconds = min(round(READ_SECONDS + 120 * megabytes), MAX_READ_SECONDS)
    memory_mb = min(round(READ_MEMORY_MB * (1 + megabytes)), MAX_READ_MEMORY_MB)
    try:
        return await run_isolated(read_document, name, data, seconds=seconds, memory_mb=memory_mb)
    except OverLimit as cause:
        raise Unreadable(cause.phrase) from None


async def _download(address: str, web: WebSettings) -> Content:
    """Read a page that the user has named, whose host is therefore allowed wherever it is."""
    named = web.model_copy(update={"allow_hosts": (*web.allow_hosts, urlsplit(address).hostname or "")})
    return (await read_page(address, named))[1]


async def read_page(address: str, web: WebSettings) -> tuple[str, Content]:
    """Return a page's final address, and its content."""
    from jiuwen_teammate.retrieval.web.fetch import fetch

    page = await fetch(address, web)
    passages = [each._replace(locator=each.locator or page.title) for each in await _read(page.name, page.data)]
    return page.url, Content(page.data, passages)
