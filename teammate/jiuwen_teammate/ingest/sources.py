"""Bringing the files, folders and addresses that the user names into the library."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import SourcesIndexed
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


def _is_address(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def name_sources(sources: Sequence[str | os.PathLike[str]]) -> list[str]:
    """The sources as the team will remember them. Raises for one that does not exist."""
    names = []
    for source in (os.fspath(source) for source in sources):
        if not _is_address(source) and not (source and Path(source).expanduser().exists()):
            raise UsageError(f"The source `{source}` does not exist.")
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
    changed = [origin for origin, source in manifest.items() if not source.document]
    for count, origin in enumerate(changed):
        progress(count, len(changed))
        try:
            passages = await (_read_file(files[origin]) if origin in files else _download(origin, web))
        except (Unreadable, WebError, UsageError) as error:
            logger.warning("Skipped %s: %s", origin, error)
            manifest[origin] = manifest[origin]._replace(fault=str(error))
        else:
            manifest[origin] = manifest[origin]._replace(document=(document := library.store(passages)))
            await library.index(document, passages)
    progress(len(changed), len(changed))
    if added and not any(source.document for source in manifest.values()):
        raise UsageError(f"Nothing in {', '.join(added)} could be read. Sources may be: {' '.join(sorted(ENDINGS))}")
    if manifest != old or roots != known:
        await _record(library, roots, manifest)


async def forget_source(library: Library, source: str) -> None:
    """Passages that were cited stay in the ledger."""
    live, root = library.live, source if _is_address(source) else str(Path(source).expanduser().resolve())
    known = live.board.sources.paths if live.board.sources else []
    if root not in known and (line := (await library.manifest()).get(source)):
        raise UsageError(f"`{source}` came with the source {line.root}. Forget that, or take the file out of it.")
    if root not in known:
        raise UsageError(f"`{source}` is not one of the team's sources: {', '.join(known) or 'it has none'}.")
    manifest = {origin: line for origin, line in (await library.manifest()).items() if line.root != root}
    await _record(library, [other for other in known if other != root], manifest)


async def _record(library: Library, roots: list[str], manifest: Manifest) -> None:
    await library.live.commit(
        SourcesIndexed(paths=roots, manifest=library.live.log.put_blob(json.dumps(manifest).encode()))
    )


def _survey(roots: list[str], old: Manifest) -> tuple[Manifest, dict[str, Path]]:
    """The manifest as it should be, with no document where one has yet to be read."""
    manifest: Manifest = {}
    files: dict[str, Path] = {}
    taken: set[Path] = set()
    for root in roots:
        if _is_address(root):
            manifest[root] = old[root] if root in old and old[root].document else Source(root, "", None)
        elif not Path(root).exists():
            logger.warning("The source %s is not there now, so the team's last copy of it is used.", root)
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
                raise UsageError(f"The sources hold more than {MAX_FILES:,} files. Name smaller folders.")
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
        logger.warning("Skipped %s in %s: the format is not supported.", first_few(unknown), root.name)


async def _read_file(path: Path) -> list[Passage]:
    return await _read(path.name, await in_thread(partial(_load, path)))


def _load(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_MB * 2**20 + 1)
    except OSError as error:
        raise Unreadable(error.strerror) from error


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
        raise Unreadable(str(cause)) from None


async def _download(address: str, web: WebSettings) -> list[Passage]:
    """The user named this address, so its host is allowed wherever it is."""
    named = web.model_copy(update={"allow_hosts": (*web.allow_hosts, urlsplit(address).hostname or "")})
    return (await read_page(address, named))[1]


async def read_page(address: str, web: WebSettings) -> tuple[str, list[Passage]]:
    """A page's final address, and its passages."""
    from jiuwen_teammate.retrieval.web.fetch import fetch

    page = await fetch(address, web)
    passages = await _read(page.name, page.data)
    return page.url, [passage._replace(locator=passage.locator or page.title) for passage in passages]
