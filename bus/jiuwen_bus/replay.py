"""Reading a board's history: only the events that its fold accepted."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from jiuwen_bus.board import Board
from jiuwen_bus.bus import read_event
from jiuwen_bus.embedded import StoredLog
from jiuwen_bus.events import Event
from jiuwen_bus.log import BOARD, Log


async def accepted_events(log: Log, topic: str = BOARD, *, follow: bool = False) -> AsyncIterator[tuple[int, Event]]:
    """Each with its position, up to the present; or for ever."""
    board, end = Board(), await log.end(topic)
    if not (end or follow):
        return
    async with aclosing(log.follow(topic)) as batches:
        async for batch in batches:
            for record in batch:
                if board.apply(event := read_event(record), record.position):
                    yield record.position, event
            if board.position >= end and not follow:
                return


def thread_topics(log: Log) -> list[str]:
    """The boards of the swarm threads in a team.db."""
    return log.store.topics(f"{BOARD}.") if isinstance(log, StoredLog) else []
