"""Opening a team's log on its home bus, and moving it to another."""

import logging
import shutil
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.addresses import EMBEDDED, public_address
from jiuwen_bus.embedded import EmbeddedLog, StoredLog
from jiuwen_bus.errors import UsageError
from jiuwen_bus.log import Log
from jiuwen_bus.privacy import IGNORE_FILE, ROOT
from jiuwen_bus.store import Store, new_team_id

if TYPE_CHECKING:
    from jiuwen_bus.server import Server

DATABASE = "team.db"


def no_such_team(folder: Path) -> UsageError:
    known = sorted(path.parent.name for path in folder.parent.glob(f"*/{DATABASE}"))
    hint = f"Name one with --team: {', '.join(known)}." if known else "Start one with `jiuwen-team run GOAL`."
    return UsageError(f"There is no team `{folder.name}` in {folder.parent}. {hint}")


def home_of(folder: Path) -> str | None:
    if not (folder / DATABASE).exists():
        return None
    with closing(Store.for_reading(folder / DATABASE)) as store:
        return store.fact("bus")


def read_log(folder: Path) -> Log:
    """The team's folder as it is, with no server."""
    if not (folder / DATABASE).exists():
        raise no_such_team(folder)
    return StoredLog(Store.for_reading(folder / DATABASE))


async def open_log(folder: Path, bus: str | None, *, create: bool = False, copy: bool = False) -> Log:
    """Open the log on the team's home bus. With `copy`, keep team.db complete while it is open.

    A team that has no folder is created if `create` says so, and else looked for by name on `bus`.
    """
    path = folder / DATABASE
    async with AsyncExitStack() as on_failure:
        store = on_failure.enter_context(closing(Store(path))) if path.exists() else None
        home = store.fact("bus") if store else public_address(bus or EMBEDDED)
        if bus and (bus == EMBEDDED) != (home == EMBEDDED):
            raise _elsewhere(folder, home, bus)
        is_copy = bool(store and store.take_ownership())
        if home == EMBEDDED:
            if not (store or create):
                raise no_such_team(folder)
            store = store or on_failure.enter_context(closing(Store.create(path, new_team_id(), home)))
            embedded = await EmbeddedLog.open(store)
            on_failure.pop_all()
            return embedded

        from jiuwen_bus.jetstream import JetStreamLog
        from jiuwen_bus.server import Server

        server = await Server.connect(bus or home)
        on_failure.push_async_callback(server.close)
        team_id = store.team_id if store else new_team_id() if create else await _find(server, folder.name)
        if not store and (create or copy):
            store = on_failure.enter_context(closing(Store.create(path, team_id, home)))
        if store:
            team_id = store.team_id
            await _complete_stream(store, server, is_copy)
        log = await JetStreamLog.open(server, team_id)
        if store and copy:
            log.keep_copy(store)
        elif store:
            store.close()
        on_failure.pop_all()
        return log


def _elsewhere(folder: Path, home: str, bus: str) -> UsageError:
    return UsageError(
        f"Team `{folder.name}` lives on {home}. Leave the bus out, or move the team: "
        f"jiuwen-team move --team {folder.name} --bus {public_address(bus)}"
    )


async def _find(server: "Server", name: str) -> str:
    found = [team.id for team in await server.teams() if name in (team.name, team.id)]
    if len(found) > 1:
        raise UsageError(f"Several teams at {server.address} are named `{name}`. Give one's id: {', '.join(found)}")
    if not found:
        raise UsageError(f"There is no team `{name}` here or at {server.address}.")
    await server.end(found[0])  # it refuses a newer format
    return found[0]


async def _complete_stream(store: Store, server: "Server", is_copy: bool) -> None:
    """Make sure that the server holds this team's log, and no less of it than team.db does."""
    from jiuwen_bus.replication import compare, mend, refill

    folder, home = store.path.parent, store.fact("bus")
    if server.address != home and await compare(store, server):
        raise _elsewhere(folder, home, server.address)
    if is_copy:
        logging.getLogger("jiuwen_team").info("%s is a copy of a team's folder, and now a team of its own.", folder)
    await (refill if is_copy else mend)(store, server)


async def move(folder: Path, bus: str, *, from_copy: bool = False) -> None:
    """Make `bus` the team's home, by replaying team.db onto it. The caller has brought team.db up to date.

    With `from_copy`, a stream that has diverged from team.db is set aside, and the team gets a new one.
    """
    with closing(Store(folder / DATABASE)) as store:
        store.take_ownership()
        if bus != EMBEDDED:
            await _replay(store, bus, from_copy)
        store.set_fact("bus", public_address(bus))


async def _replay(store: Store, bus: str, from_copy: bool) -> None:
    from jiuwen_bus.replication import Diverged, refill
    from jiuwen_bus.server import Server

    server = await Server.connect(bus)
    try:
        await refill(store, server, whole=True)
    except Diverged:
        if not from_copy:
            raise
        await server.rename(store.team_id, f"{store.path.parent.name} (diverged)")
        store.renew_id()
        await refill(store, server)
    finally:
        await server.close()


async def destroy(folder: Path, bus: str | None) -> None:
    """Leave nothing of a team behind, on disk or on its bus."""
    with closing(Store(folder / DATABASE)) as store:
        home, team_id = store.fact("bus"), store.team_id
    if home != EMBEDDED:
        from jiuwen_bus.server import Server

        server = await Server.connect(bus or home)
        try:
            await server.delete(team_id)
        finally:
            await server.close()
    shutil.rmtree(folder)
    with suppress(OSError):
        folder.parent.rmdir()
        if (root := folder.parent.parent).name == ROOT and [path.name for path in root.iterdir()] == [IGNORE_FILE]:
            (root / IGNORE_FILE).unlink()
        root.rmdir()
