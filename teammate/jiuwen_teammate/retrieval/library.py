"""A team's documents and its ledger: finding passages, and giving each one that was retrieved a lasting id."""

import asyncio
import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.events import PassagesRetrieved
from jiuwen_bus.types import PassageRef
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.retrieval.fts import Index
from jiuwen_teammate.retrieval.passage import Evidence, Passage

T = TypeVar("T")

_CACHED_DOCUMENTS = 32
_FORGERY = re.compile(r"<\s*/?\s*data|\[S\d", re.I)


class Source(NamedTuple):
    """A line of the manifest."""

    root: str  # what the user named
    stamp: str  # changes when the file does
    document: str | None
    fault: str = ""  # why it could not be read


Manifest = dict[str, Source]  # by origin


class Library:
    def __init__(self, live: LiveBoard, index_file: Path | None) -> None:
        self.live = live
        self.fetching: dict[str, asyncio.Lock] = {}
        self._index, self._index_lock = Index(index_file), threading.Lock()
        self._updating = asyncio.Lock()
        self._indexed: str | None = None
        self._origins: dict[str, str] = {}
        self._documents: dict[str, list[Passage]] = {}

    async def manifest(self) -> Manifest:
        if not (sources := self.live.board.sources):
            return {}
        return {
            origin: Source(*line) for origin, line in json.loads(await self.live.log.get_blob(sources.manifest)).items()
        }

    def store(self, passages: Sequence[Passage]) -> str:
        return self.live.log.put_blob(json.dumps(passages, ensure_ascii=False).encode(errors="replace"))

    async def passages(self, document: str) -> list[Passage]:
        if (passages := self._documents.get(document)) is None:
            passages = [Passage(*item) for item in json.loads(await self.live.log.get_blob(document))]
            self._documents[document] = passages
            if len(self._documents) > _CACHED_DOCUMENTS:
                del self._documents[next(iter(self._documents))]
        return passages

    async def passage(self, sighting: PassageRef) -> Passage:
        return (await self.passages(sighting.document))[sighting.number]

    async def index(self, document: str, passages: Sequence[Passage]) -> None:
        await self._with_index(lambda index: index.add(document, passages))

    async def search(self, query: str, limit: int) -> list[PassageRef]:
        """The best passages of the team's own sources."""
        if not self.live.board.sources:
            return []
        await self._update_index()
        hits = await self._with_index(lambda index: index.search(query, limit))
        return [
            PassageRef(origin=origin, document=hit.document, number=hit.number)
            for hit in hits
            if (origin := self._origins.get(hit.document))
        ]

    async def enter(self, sightings: list[PassageRef]) -> list[Evidence]:
        """Put passages in the ledger. The log's order gives the ids, so no two processes hand out the same."""
        board = self.live.board
        new = [sighting for sighting in sightings if not board.passage_id(sighting)]
        if new or not board.current.searched:
            await self.live.commit(PassagesRetrieved(passages=new))
        return list((await self.look_up(board.passage_id(sighting) or 0 for sighting in sightings)).values())

    async def look_up(self, ids: Iterable[int]) -> dict[int, Evidence]:
        """Those of the ids that are in the ledger."""
        found, ledger = {}, self.live.board.ledger
        for id in ids:
            if 0 < id <= len(ledger):
                sighting, at = ledger[id - 1]
                locator, text = await self.passage(sighting)
                found[id] = Evidence(id, sighting.origin, locator, text, time.strftime("%Y-%m-%d", time.gmtime(at)))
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
        """The index is a cache of the log, so a worker on another machine builds its own."""
        async with self._updating:
            if not (sources := self.live.board.sources) or self._indexed == sources.manifest:
                return
            origins = {source.document: origin for origin, source in (await self.manifest()).items() if source.document}
            present = await self._with_index(Index.documents)
            for document in origins.keys() - present:
                await self.index(document, await self.passages(document))
            for document in present - origins.keys():
                await self._with_index(partial(Index.remove, document=document))
            self._indexed, self._origins = sources.manifest, origins


def show_passages(evidence: Iterable[Evidence]) -> str:
    """Each passage under its label, and fenced as data. Its text can neither close the fence nor forge a label."""

    def inert(text: str) -> str:
        return _FORGERY.sub(lambda found: found[0].replace("<", "‹").replace("[", "("), text)

    return "\n\n".join(
        f"[S{item.id}] {inert(', '.join(filter(None, (item.origin, item.locator))))}\n"
        f"<data>\n{inert(item.text)}\n</data>"
        for item in evidence
    )
