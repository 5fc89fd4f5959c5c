"""Comparing team.db with the team's stream on NATS, and putting back what the stream lacks."""

import logging
from functools import partial

from nats.js.errors import NotFoundError

from jiuwen_bus.errors import UsageError
from jiuwen_bus.log import BOARD, Record
from jiuwen_bus.server import Server, StoredTeam, stream_name, subject
from jiuwen_bus.store import Store

logger = logging.getLogger("jiuwen_team")


class Diverged(UsageError):
    def __init__(self, store: Store, server: Server) -> None:
        super().__init__(
            f"{store.path} and its log at {server.address} have diverged. Neither was changed. To go on from team.db: "
            f"jiuwen-team move --team {store.path.parent.name} --bus {server.address} --from-copy"
        )


async def holds(server: Server, team_id: str, record: Record) -> bool:
    """Whether the team's stream has this very record at its position."""
    try:
        theirs = await server.insist(partial(server.jetstream.get_msg, stream_name(team_id), record.position))
    except NotFoundError:
        return False
    return (theirs.subject, theirs.data or b"") == (subject(team_id, record.topic), record.data)


async def compare(store: Store, server: Server, *, whole: bool = False) -> range:
    """The positions that team.db has and the stream lacks. Raises Diverged if the two histories differ.

    Events carry random ids, so comparing back to the last common event finds a fork. `whole` finds a hole too.
    """
    copied = store.end()  # first: another process may be adding to both
    common = min(copied, await server.end(store.team_id) or 0)
    if common < copied and await holds(server, store.team_id, store.at(copied)):
        common = copied  # during an election, a node that is behind may tell the stream's end
    for record in map(store.at, range(common, 0, -1)):
        if not await holds(server, store.team_id, record):
            raise Diverged(store, server)
        if record.topic.startswith(BOARD) and not whole:
            break
    return range(common + 1, copied + 1)


async def refill(store: Store, server: Server, *, whole: bool = False) -> int:
    """Give the stream all that team.db has and it lacks, and return how many records that was."""
    lacking = await compare(store, server, whole=whole)
    if lacking.start == 1 and await server.end(store.team_id) is None:
        await server.create(StoredTeam(store.team_id, store.path.parent.name))
    for position, topic, data in map(store.at, lacking):
        # The message id makes a repeat harmless, ours or another process's: positions must stay as they are.
        headers = {"Nats-Msg-Id": str(position), "Nats-Expected-Last-Sequence": str(position - 1)}
        await server.insist(partial(server.jetstream.publish, subject(store.team_id, topic), data, headers=headers))
    return len(lacking)


async def mend(store: Store, server: Server) -> None:
    """Refill a stream that should have been complete."""
    if count := await refill(store, server):
        team = store.path.parent.name
        logger.warning(
            "%s had lost %d records of team %s. They were put back from team.db.", server.address, count, team
        )
