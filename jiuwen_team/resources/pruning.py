"""Working out what of a team's log can be dropped: all that nothing that is kept refers to.

Events always stay. What can go are agents' steps, blobs and snapshots.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from jiuwen_bus.board.live import SNAPSHOT, LiveBoard
from jiuwen_bus.board.replay import thread_topics
from jiuwen_bus.log.records import BLOB, DELTA
from jiuwen_bus.log.sqlite.database import Database
from jiuwen_team.views.models import PrunePlan
from jiuwen_teammate.agent.steps import STEPS, InputStep, agent_key, read_step, split_steps_topic
from jiuwen_teammate.citations.numbering import cited_ids
from jiuwen_teammate.retrieval.library import Library
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import FileRefused

_BARE_LABEL = re.compile(r"\bS(\d{1,9})\b", re.A)  # as in a delivered report's list of references
_BLOB_ID = re.compile(rb"[0-9a-f]{64}")


async def plan_prune(live: LiveBoard, database: Database, keep: int) -> PrunePlan:
    """Return what to drop. `live` is the board of `database`."""
    kept, end = _Kept(live), database.end() + 1
    dropped_steps = await _keep_steps(kept, database, keep)
    versions = await _keep_versions(kept, keep)
    await _keep_sources(kept)
    drops = dict.fromkeys(dropped_steps, end) | dict(_old_snapshots(database, end))
    pointers = [record for record in database.pointers() if record.position >= drops.get(record.topic, 0)]
    kept.blobs |= kept.pinned | {record.points_to for record in pointers if not record.topic.startswith(DELTA)}
    await _keep_bases(kept, {record.topic: record.points_to for record in pointers})
    # A delta goes before all that it needs, so that a prune which is cut short leaves none without its base.
    for topic in (*reversed(database.topics(f"{DELTA}.")), *database.topics(f"{BLOB}.")):
        if topic.split(".")[1] not in kept.blobs:
            drops[topic] = end
    sizes = {topic: database.size_of(topic, before) for topic, before in drops.items()}
    return PrunePlan(
        keep=keep,
        drops={topic: before for topic, before in drops.items() if sizes[topic]},
        pages=[url for url, page in live.board.pages.items() if page.document not in kept.blobs],
        pinned=sorted(kept.pinned - live.board.pinned),
        versions=versions,
        rounds=len({split_steps_topic(topic)[0] for topic in dropped_steps}),
        size=sum(sizes.values()),
    )


class _Kept:
    """The blobs that stay, and the labels of the passages that what stays may cite."""

    def __init__(self, live: LiveBoard) -> None:
        self.live = live
        self.blobs: set[str | None] = {*live.board.unremembered, *live.board.pinned}
        self.pinned: set[str] = set()
        self.labels: set[int] = set()

    def note_citations(self, text: str) -> None:
        self.labels.update(cited_ids(text), map(int, _BARE_LABEL.findall(text)))


async def _keep_steps(kept: _Kept, database: Database, keep: int) -> list[str]:
    """Keep the steps of the latest rounds, of the team and of each swarm thread. Return the topics of the others."""
    log, board = kept.live.log, kept.live.board
    topics, dropped = database.topics(f"{STEPS}."), []
    latest_of_thread = {}
    for topic in thread_topics(log):
        async with LiveBoard.following(log, topic) as thread:
            latest_of_thread[agent_key(topic)] = thread.board.round.number if thread.board.round else 0
    latest = board.round.number if board.round else 0
    for topic in topics:
        round, key = split_steps_topic(topic)
        is_thread = key in latest_of_thread
        if round > latest_of_thread.get(key, latest) - keep or (not is_thread and round in board.unremembered.values()):
            async for record in log.read(topic):
                kept.blobs.update(name.decode() for name in _BLOB_ID.findall(record.data))
                kept.note_citations(record.data.decode(errors="replace"))
            continue
        dropped.append(topic)
        if is_thread:
            async for record in log.read(topic):
                if isinstance(step := read_step(record).step, InputStep) and step.system:
                    kept.pinned.add(step.system)
    return dropped


async def _keep_versions(kept: _Kept, keep: int) -> int:
    """Keep the latest versions of each file, and return how many others there are."""
    files, dropped = Files(kept.live), 0
    for key, latest in kept.live.board.files.items():
        async for version in files.history(latest.path):
            if version.number <= latest.number - keep:
                dropped += version.number - kept.live.board.oldest_kept.get(key, 1) + 1
                break
            kept.blobs.add(version.blob)
            with suppress(FileRefused):
                kept.note_citations(await files.text(version))
    return dropped


async def _keep_sources(kept: _Kept) -> None:
    """Keep the present sources, and each document that a kept file, step or answer cites, with its original."""
    board = kept.live.board
    texts = [past.answer for past in board.past]
    if round := board.round:
        texts += [round.answer, *(task.summary for task in round.tasks.values())]
    kept.note_citations("\n".join(texts))
    for id, (passage, _) in enumerate(board.ledger, 1):
        if id in kept.labels:
            kept.blobs |= {passage.document, passage.original}
    for page in board.pages.values():
        if page.document in kept.blobs:
            kept.blobs.add(page.original)
    if board.sources:
        kept.blobs.add(board.sources.manifest)
    for source in (await Library(kept.live, None).manifest()).values():
        kept.blobs |= {source.document, source.original}


async def _keep_bases(kept: _Kept, pointed_to: dict[str, str | None]) -> None:
    """Keep what each kept delta needs: its base, and the blob that holds it if it is large."""
    queue = [name for name in kept.blobs if name]
    for name in queue:
        if delta := await kept.live.log.blobs.delta(name):
            kept.blobs.add(pointed_to.get(f"{DELTA}.{name}"))
            if delta.base not in kept.blobs:
                kept.blobs.add(delta.base)
                queue.append(delta.base)


def _old_snapshots(database: Database, end: int) -> Iterator[tuple[str, int]]:
    """Yield each topic of snapshots with the position of its last one, if this release reads that."""
    for topic in database.topics("snapshot."):
        last = database.last(topic)
        yield topic, last.position if last and topic.startswith(f"{SNAPSHOT}.") else end
