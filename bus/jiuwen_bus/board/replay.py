"""Reading a board's history: only the events that its fold accepted."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import latest_snapshot, read_event
from jiuwen_bus.events import Event
from jiuwen_bus.log.log import BOARD, Log
from jiuwen_bus.log.sqlite.log import ReadOnlyLog


async def accepted_events(
    log: Log, topic: str = BOARD, *, after: int = 0, follow: bool = False
) -> AsyncIterator[tuple[int, Event]]:
    """Each with its position, up to the present; or for ever."""
    if (end := await log.end(topic)) <= after and not follow:
        return
    if not after or (board := (await latest_snapshot(log, topic))[0]).position > after:
        board = Board()
    async with aclosing(log.follow(topic, board.position)) as batches:
        async for batch in batches:
            for record in batch:
                if board.apply(event := read_event(record), record.position) and record.position > after:
                    yield record.position, event
            if board.position >= end and not follow:
                return
            await asyncio.sleep(0)  # a long history must not stall a server's other teams


def thread_topics(log: Log) -> list[str]:
    """The boards of the swarm threads in a team.db."""
    return log.database.topics(f"{BOARD}.") if isinstance(log, ReadOnlyLog) else []
