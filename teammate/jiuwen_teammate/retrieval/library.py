"""A team's documents and its ledger: finding passages, and giving each one that was retrieved a lasting id."""

import asyncio
import json
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.events import PassagesRetrieved, SourcesIndexed
from jiuwen_bus.format import unreadable
from jiuwen_bus.log.blobs import BlobMissing, NoSpace
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import SYSTEM, PassageRef
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.retrieval.fts import Index
from jiuwen_teammate.retrieval.passage import Evidence, Passage

logger = logging.getLogger("jiuwen_team")

T = TypeVar("T")

_CACHED_DOCUMENTS = 32
_FORGERY = re.compile(r"<\s*/?\s*data|\[S\d", re.I)


class Source(NamedTuple):
    """A line of the manifest."""

    root: str  # what the user named
    stamp: str  # changes when the file does
    document: str | None
    fault: Phrase | str = ""  # why it could not be read
    original: str | None = None  # a blob: the file or page itself


Manifest = dict[str, Source]  # by origin


@cache
def _manifests() -> TypeAdapter[Manifest]:
    return TypeAdapter(Manifest)


class Library:
    def __init__(self, live: LiveBoard, index_file: Path | None) -> None:
        self.live = live
        self.fetching: dict[str, asyncio.Lock] = {}
        self._index, self._index_lock = Index(index_file), threading.Lock()
        self._updating = asyncio.Lock()
        self._indexed: str | None = None
        self._origins: dict[str, tuple[str, str | None]] = {}  # by document: its origin and its original
        self._documents: dict[str, list[Passage]] = {}

    async def manifest(self) -> Manifest:
        if not (sources := self.live.board.sources):
            return {}
        try:
            return _manifests().validate_python(json.loads(await self.live.log.blobs.get(sources.manifest)))
        except ValidationError as error:
            raise unreadable(error, self.live.board.version("files")) from error

    async def record(self, roots: list[str], manifest: Manifest, actor: str) -> None:
        """Make these the team's sources."""
        board, data = self.live.board, json.dumps(manifest, default=vars).encode()
        while True:
            expects = board.expect("pruned")
            blob = await self.live.log.blobs.store(data, like=board.sources.manifest if board.sources else None)
            if await self.live.commit(SourcesIndexed(expects=expects, actor=actor, paths=roots, manifest=blob)):
                return

    async def store(self, passages: Sequence[Passage]) -> str:
        """Store a document's passages, and return their blob."""
        return await self.live.log.blobs.store(json.dumps(passages, ensure_ascii=False).encode(errors="replace"))

    async def keep_original(self, origin: str, data: bytes, like: str | None = None) -> str | None:
        """Store a source's own bytes. If the server has no space for them, its passages still serve."""
        try:
            return await self.live.log.blobs.store(data, like)
        except NoSpace as refusal:
            logger.warning(phrase("sources.original_not_kept", origin=origin, cause=refusal))
            return None

    async def passages(self, document: str) -> list[Passage]:
        if (passages := self._documents.get(document)) is None:
            passages = [Passage(*item) for item in json.loads(await self.live.log.blobs.get(document))]
            self._documents[document] = passages
            if len(self._documents) > _CACHED_DOCUMENTS:
                del self._documents[next(iter(self._documents))]
        return passages

    async def passage(self, ref: PassageRef) -> Passage:
        return (await self.passages(ref.document))[ref.number]

    async def index(self, document: str, passages: Sequence[Passage]) -> None:
        await self._with_index(lambda index: index.add(document, passages))

    async def search(self, query: str, limit: int) -> list[PassageRef]:
        """Return the best passages of the team's own sources."""
        if not self.live.board.sources:
            return []
        await self._update_index()
        hits = await self._with_index(lambda index: index.search(query, limit))
        return [
            PassageRef(origin=found[0], document=hit.document, number=hit.number, original=found[1])
            for hit in hits
            if (found := self._origins.get(hit.document))
        ]

    async def enter(self, refs: list[PassageRef]) -> list[Evidence]:
        """Put passages in the ledger. The log's order gives the ids, so no two processes hand out the same."""
        board = self.live.board
        new = [ref for ref in refs if not board.passage_id(ref)]
        if new or not board.current.searched:
            await self.live.commit(PassagesRetrieved(actor=SYSTEM, passages=new))
        return list((await self.look_up(board.passage_id(ref) or 0 for ref in refs)).values())

    async def look_up(self, ids: Iterable[int]) -> dict[int, Evidence]:
        """Return the passages of those ids that are in the ledger."""
        found, ledger = {}, self.live.board.ledger
        for id in ids:
            if 0 < id <= len(ledger):
                ref, at = ledger[id - 1]
                try:
                    locator, text = await self.passage(ref)
                except BlobMissing:
                    if not self.live.board.version("pruned"):
                        raise
                    continue  # nothing that was kept cites it
                found[id] = Evidence(id, ref.origin, locator, text, time.strftime("%Y-%m-%d", time.gmtime(at)))
        return found

    def close(self) -> None:
        if self._index_lock.acquire(blocking=False):  # else a thread that was given up on is still at it
            self._index.close()

    async def _with_index(self, work: Callable[[Index], T]) -> T:
        def locked() -> T:
            with self._index_lock:
                return work(self._index)

        return await in_thread(locked)

    async def _update_index(self) -> None:
        """Bring the index up to date. It is a cache of the log, so a worker on another machine builds its own."""
        async with self._updating:
            if not (sources := self.live.board.sources) or self._indexed == sources.manifest:
                return
            manifest = await self.manifest()
            origins = {line.document: (origin, line.original) for origin, line in manifest.items() if line.document}
            present = await self._with_index(Index.documents)
            for document in origins.keys() - present:
                await self.index(document, await self.passages(document))
            for document in present - origins.keys():
                await self._with_index(partial(Index.remove, document=document))
            self._indexed, self._origins = sources.manifest, origins


def show_passages(evidence: Iterable[Evidence]) -> str:
    """Put each passage under its label, fenced as data. Its text can neither close the fence nor forge a label."""

    def inert(text: str) -> str:
        return _FORGERY.sub(lambda found: found[0].replace("<", "‹").replace("[", "("), text)

    return "\n\n".join(
        f"[S{item.id}] {inert(', '.join(filter(None, (item.origin, item.locator))))}\n"
        f"<data>\n{inert(item.text)}\n</data>"
        for item in evidence
    )
