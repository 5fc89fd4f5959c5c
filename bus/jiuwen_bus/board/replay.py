"""Reading a board's history: only the events that its fold accepted."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard, latest_snapshot, read_event
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import Event, RoundStarted
from jiuwen_bus.log.log import Log
from jiuwen_bus.log.records import BOARD


async def accepted_events(
    log: Log, topic: str = BOARD, *, after: int = 0, follow: bool = False
) -> AsyncGenerator[tuple[int, Event]]:
    """Yield the accepted events, each with its position: up to the present, or for ever."""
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
    """Return the topics of the swarm threads' boards, oldest first."""
    return log.topics(f"{BOARD}.")


async def board_at_round(live: LiveBoard, number: int | None) -> LiveBoard:
    """Return the board as an earlier round left it, for reading. With no number, return it as it is."""
    latest = live.board.round.number if live.board.round else 0
    if number in (None, latest):
        return live
    if not 1 <= (number or 0) < latest:
        raise UsageError("round.out_of_range", latest=latest)
    then = LiveBoard(live.log, live.topic)
    async with aclosing(accepted_events(live.log)) as events:
        async for position, event in events:
            if isinstance(event, RoundStarted) and event.round - 1 == number:
                break
            then.board.apply(event, position)
    return then
