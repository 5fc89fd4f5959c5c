"""Opening a team's log on its home bus, and moving it to another."""

import logging
import shutil
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.errors import UsageError
from jiuwen_bus.log.log import Log
from jiuwen_bus.log.sqlite.database import Database, new_team_id
from jiuwen_bus.log.sqlite.log import EmbeddedLog, ReadOnlyLog
from jiuwen_bus.privacy import IGNORE_FILE, ROOT
from jiuwen_bus.urls import EMBEDDED, public_address

if TYPE_CHECKING:
    from jiuwen_bus.log.nats.connection import NatsConnection

DATABASE = "team.db"


def no_such_team(folder: Path) -> UsageError:
    known = sorted(path.parent.name for path in folder.parent.glob(f"*/{DATABASE}"))
    hint = f"Name one with --team: {', '.join(known)}." if known else "Start one with `jiuwen-team run GOAL`."
    return UsageError(f"There is no team `{folder.name}` in {folder.parent}. {hint}")


def bus_url_of(folder: Path) -> str | None:
    if not (folder / DATABASE).exists():
        return None
    with closing(Database.for_reading(folder / DATABASE)) as database:
        return database.fact("bus")


def read_log(folder: Path) -> Log:
    """The team's folder as it is, with no server."""
    if not (folder / DATABASE).exists():
        raise no_such_team(folder)
    return ReadOnlyLog(Database.for_reading(folder / DATABASE))


async def open_log(folder: Path, bus: str | None, *, create: bool = False, copy: bool = False) -> Log:
    """Open the log on the team's home bus. With `copy`, keep team.db complete while it is open.

    A team that has no folder is created if `create` says so, and else looked for by name on `bus`.
    """
    path = folder / DATABASE
    async with AsyncExitStack() as on_failure:
        database = on_failure.enter_context(closing(Database(path))) if path.exists() else None
        home = database.fact("bus") if database else public_address(bus or EMBEDDED)
        if bus and (bus == EMBEDDED) != (home == EMBEDDED):
            raise _elsewhere(folder, home, bus)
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

        connection = await NatsConnection.connect(bus or home)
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


def _elsewhere(folder: Path, home: str, bus: str) -> UsageError:
    return UsageError(
        f"Team `{folder.name}` lives on {home}. Leave the bus out, or move the team: "
        f"jiuwen-team move --team {folder.name} --bus {public_address(bus)}"
    )


async def _find(connection: "NatsConnection", name: str) -> str:
    found = [team.id for team in await connection.teams() if name in (team.name, team.id)]
    if len(found) > 1:
        raise UsageError(f"Several teams at {connection.address} are named `{name}`. Give one's id: {', '.join(found)}")
    if not found:
        raise UsageError(f"There is no team `{name}` here or at {connection.address}.")
    await connection.end(found[0])  # it refuses a newer format
    return found[0]


async def _complete_stream(database: Database, connection: "NatsConnection", is_copy: bool) -> None:
    """Make sure that the server holds this team's log, and no less of it than team.db does."""
    from jiuwen_bus.log.nats.replication import compare, mend, refill

    folder, home = database.path.parent, database.fact("bus")
    if connection.address != home and await compare(database, connection):
        raise _elsewhere(folder, home, connection.address)
    if is_copy:
        logging.getLogger("jiuwen_team").info("%s is a copy of a team's folder, and now a team of its own.", folder)
    await (refill if is_copy else mend)(database, connection)


async def move(folder: Path, bus: str, *, from_copy: bool = False) -> None:
    """Make `bus` the team's home, by replaying team.db onto it. The caller has brought team.db up to date.

    With `from_copy`, a stream that has diverged from team.db is set aside, and the team gets a new one.
    """
    with closing(Database(folder / DATABASE)) as database:
        database.take_ownership()
        if bus != EMBEDDED:
            await _replay(database, bus, from_copy)
        database.set_fact("bus", public_address(bus))


async def _replay(database: Database, bus: str, from_copy: bool) -> None:
    from jiuwen_bus.log.nats.connection import NatsConnection
    from jiuwen_bus.log.nats.replication import Diverged, refill

    connection = await NatsConnection.connect(bus)
    try:
        await refill(database, connection, whole=True)
    except Diverged:
        if not from_copy:
            raise
        await connection.rename(database.team_id, f"{database.path.parent.name} (diverged)")
        database.renew_id()
        await refill(database, connection)
    finally:
        await connection.close()


async def destroy(folder: Path, bus: str | None) -> None:
    """Leave nothing of a team behind, on disk or on its bus."""
    with closing(Database(folder / DATABASE)) as database:
        home, team_id = database.fact("bus"), database.team_id
    if home != EMBEDDED:
        from jiuwen_bus.log.nats.connection import NatsConnection

        connection = await NatsConnection.connect(bus or home)
        try:
            await connection.delete(team_id)
        finally:
            await connection.close()
    shutil.rmtree(folder)
    with suppress(OSError):
        folder.parent.rmdir()
        if (root := folder.parent.parent).name == ROOT and [path.name for path in root.iterdir()] == [IGNORE_FILE]:
            (root / IGNORE_FILE).unlink()
        root.rmdir()
