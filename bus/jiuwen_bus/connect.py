"""Opening a team's log on its home bus, checking it, moving it to another, and destroying it.

The NATS client is imported only where a team needs it, since that takes a while.
"""

import logging
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.errors import NotFound, TeamError, UsageError
from jiuwen_bus.log.log import Log
from jiuwen_bus.log.sqlite.database import Database, new_team_id
from jiuwen_bus.log.sqlite.log import EmbeddedLog, ReadOnlyLog
from jiuwen_bus.phrases import phrase
from jiuwen_bus.privacy import IGNORE_FILE, ROOT
from jiuwen_bus.urls import EMBEDDED, public_address

if TYPE_CHECKING:
    from jiuwen_bus.log.nats.connection import NatsConnection

DATABASE = "team.db"


def no_such_team(folder: Path) -> NotFound:
    known = sorted(path.parent.name for path in folder.parent.glob(f"*/{DATABASE}"))
    remedy = "name_team" if known else "start_round"
    return NotFound("team.not_found", remedy=remedy, team=folder.name, root=folder.parent, known=known)


def bus_url_of(folder: Path) -> str | None:
    """Return the address of a team's home bus, or None if the folder holds no team."""
    if not (folder / DATABASE).exists():
        return None
    with closing(Database.for_reading(folder / DATABASE)) as database:
        return database.fact("bus")


def read_log(folder: Path) -> Log:
    """Open the log as the team's folder has it, with no server."""
    if not (folder / DATABASE).exists():
        raise no_such_team(folder)
    return ReadOnlyLog(Database.for_reading(folder / DATABASE))


@asynccontextmanager
async def connection_to(bus_url: str) -> AsyncIterator["NatsConnection"]:
    from jiuwen_bus.log.nats.connection import NatsConnection

    connection = await NatsConnection.connect(bus_url)
    try:
        yield connection
    finally:
        await connection.close()


async def open_log(folder: Path, bus_url: str | None, *, create: bool = False, copy: bool = False) -> Log:
    """Open the log on the team's home bus. With `copy`, keep team.db complete while it is open.

    A team that has no folder is created if `create` says so, and else looked for by name on the bus.
    """
    path = folder / DATABASE
    async with AsyncExitStack() as on_failure:
        database = on_failure.enter_context(closing(Database(path))) if path.exists() else None
        home = database.fact("bus") if database else public_address(bus_url or EMBEDDED)
        if bus_url and (bus_url == EMBEDDED) != (home == EMBEDDED):
            raise _lives_elsewhere(folder, home, bus_url)
        is_copy = bool(database and database.take_ownership())
        if home == EMBEDDED:
            if not (database or create):
                raise no_such_team(folder)
            database = database or on_failure.enter_context(closing(Database.create(path, new_team_id(), home)))
            embedded = await EmbeddedLog.open(database)
            on_failure.pop_all()
            return embedded

        from jiuwen_bus.log.nats.connection import NatsConnection
        from jiuwen_bus.log.nats.log import JetStreamLog

        connection = await NatsConnection.connect(bus_url or home)
        on_failure.push_async_callback(connection.close)
        team_id = database.team_id if database else new_team_id() if create else await _find(connection, folder.name)
        if not database and (create or copy):
            database = on_failure.enter_context(closing(Database.create(path, team_id, home)))
        if database:
            team_id = database.team_id
            await _complete_stream(database, connection, is_copy)
        log = await JetStreamLog.open(connection, team_id)
        if database and copy:
            log.keep_copy(database)
        elif database:
            database.close()
        on_failure.pop_all()
        return log


def _lives_elsewhere(folder: Path, home: str, bus_url: str) -> UsageError:
    return UsageError("team.lives_elsewhere", team=folder.name, home=home, bus=public_address(bus_url))


async def _find(connection: "NatsConnection", name: str) -> str:
    found = [team.id for team in await connection.teams() if name in (team.name, team.id)]
    if len(found) > 1:
        raise UsageError("team.ambiguous", bus=connection.address, team=name, ids=found)
    if not found:
        raise NotFound("team.not_on_bus", team=name, bus=connection.address)
    await connection.end(found[0])  # it refuses a newer format
    return found[0]


async def _complete_stream(database: Database, connection: "NatsConnection", is_copy: bool) -> None:
    """Make sure that the server holds this team's log, and no less of it than team.db does."""
    from jiuwen_bus.log.nats.replication import compare, refill, repair

    folder, home = database.path.parent, database.fact("bus")
    if connection.address != home and await compare(database, connection):
        raise _lives_elsewhere(folder, home, connection.address)
    if is_copy:
        logging.getLogger("jiuwen_team").info(phrase("team.is_copy", folder=folder))
        await refill(database, connection)
    else:
        await repair(database, connection)


async def check_bus(folder: Path, bus_url: str) -> int:
    """Return how many teams a NATS server has. Raise TeamError if its stream lacks any record of this team."""
    from jiuwen_bus.log.nats.replication import compare

    async with connection_to(bus_url) as connection:
        if bus_url_of(folder) not in (None, EMBEDDED):
            with closing(Database.for_reading(folder / DATABASE)) as database:
                if lacking := len(await compare(database, connection, whole=True)):
                    raise TeamError("bus.lacks_records", bus=connection.address, count=lacking, team=folder.name)
        return len(await connection.teams())


async def move(folder: Path, bus_url: str, *, from_copy: bool = False) -> None:
    """Make a bus the team's home, by replaying team.db onto it. The caller has brought team.db up to date.

    With `from_copy`, a stream that has diverged from team.db is set aside, and the team gets a new one.
    """
    with closing(Database(folder / DATABASE)) as database:
        database.take_ownership()
        if bus_url != EMBEDDED:
            await _replay(database, bus_url, from_copy)
        database.set_fact("bus", public_address(bus_url))


async def _replay(database: Database, bus_url: str, from_copy: bool) -> None:
    from jiuwen_bus.log.nats.replication import Diverged, refill

    async with connection_to(bus_url) as connection:
        try:
            await refill(database, connection, whole=True)
        except Diverged:
            if not from_copy:
                raise
            await connection.rename(database.team_id, f"{database.path.parent.name} (diverged)")
            database.renew_id()
            await refill(database, connection)


async def destroy(folder: Path, bus_url: str | None) -> None:
    """Leave nothing of a team behind, on disk or on its bus."""
    with closing(Database(folder / DATABASE)) as database:
        home, team_id = database.fact("bus"), database.team_id
    if home != EMBEDDED:
        async with connection_to(bus_url or home) as connection:
            await connection.delete(team_id)
    shutil.rmtree(folder)
    with suppress(OSError):
        folder.parent.rmdir()
        if (root := folder.parent.parent).name == ROOT and [path.name for path in root.iterdir()] == [IGNORE_FILE]:
            (root / IGNORE_FILE).unlink()
        root.rmdir()
