"""Comparing team.db with the team's stream on NATS, and putting back what the stream lacks."""

import logging
from contextlib import suppress
from functools import partial

from nats.js.errors import NotFoundError

from jiuwen_bus.errors import UsageError
from jiuwen_bus.format import FORMAT
from jiuwen_bus.log.nats.connection import NatsConnection, StoredTeam, stream_name, subject
from jiuwen_bus.log.records import BOARD, DROPPED, PRUNED, Record
from jiuwen_bus.log.sqlite.database import Database
from jiuwen_bus.phrases import phrase

logger = logging.getLogger("jiuwen_team")


class Diverged(UsageError):
    def __init__(self, database: Database, connection: NatsConnection) -> None:
        super().__init__("bus.diverged", path=database.path, bus=connection.address, team=database.path.parent.name)


async def holds(connection: NatsConnection, team_id: str, record: Record) -> bool:
    """Return whether the team's stream has this very record at its position, or one of the two has been pruned."""
    stream, theirs = stream_name(team_id), None
    with suppress(NotFoundError):
        theirs = await connection.with_retries(partial(connection.jetstream.get_msg, stream, record.position))
    if theirs and theirs.subject != subject(team_id, PRUNED):
        is_same = (theirs.subject, theirs.data or b"") == (subject(team_id, record.topic), record.data)
        return is_same or record.topic == PRUNED
    if record.topic == PRUNED:
        return True
    with suppress(NotFoundError):
        dropped = await connection.with_retries(
            partial(connection.jetstream.get_last_msg, stream, subject(team_id, DROPPED))
        )
        return not record.topic.startswith(BOARD) and record.position < (dropped.seq or 0)
    return False


async def compare(database: Database, connection: NatsConnection, *, whole: bool = False) -> range:
    """Return the positions that team.db has and the stream lacks. Raises Diverged if the two histories differ.

    Events carry random ids, so comparing back to the last common event finds a fork. `whole` finds a hole too.
    """
    copied = database.end()  # first: another process may be adding to both
    common = min(copied, await connection.end(database.team_id) or 0)
    if common < copied and await holds(connection, database.team_id, database.at(copied)):
        common = copied  # during an election, a node that is behind may tell the stream's end
    for record in map(database.at, range(common, 0, -1)):
        if not await holds(connection, database.team_id, record):
            raise Diverged(database, connection)
        if record.topic.startswith(BOARD) and not whole:
            break
    return range(common + 1, copied + 1)


async def refill(database: Database, connection: NatsConnection, *, whole: bool = False) -> int:
    """Give the stream all that team.db has and it lacks, and return how many records that was."""
    lacking = await compare(database, connection, whole=whole)
    if lacking.start == 1 and await connection.end(database.team_id) is None:
        await connection.create(StoredTeam(database.team_id, database.path.parent.name, str(database.format)))
    if lacking and whole:  # the team is being moved here
        await connection.require_space(database.team_id, database.size_from(lacking.start))
    if lacking and database.format == FORMAT:
        await connection.raise_format(database.team_id)
    for position, topic, data in map(database.at, lacking):
        # The message id makes a repeat harmless, ours or another process's: positions must stay as they are.
        headers = {"Nats-Msg-Id": str(position), "Nats-Expected-Last-Sequence": str(position - 1)}
        await connection.with_retries(
            partial(connection.jetstream.publish, subject(database.team_id, topic), data, headers=headers)
        )
    return len(lacking)


async def repair(database: Database, connection: NatsConnection) -> None:
    """Refill a stream that should have been complete."""
    if count := await refill(database, connection):
        logger.warning(phrase("bus.repaired", bus=connection.address, count=count, team=database.path.parent.name))
