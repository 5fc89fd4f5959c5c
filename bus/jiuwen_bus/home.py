"""Opening a team's log on its home bus, and moving it to another."""

import shutil
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.addresses import EMBEDDED, public_address
from jiuwen_bus.embedded import EmbeddedLog, StoredLog
from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import new_id
from jiuwen_bus.log import BOARD, Log
from jiuwen_bus.store import Store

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
    with closing(Store(folder / DATABASE)) as store:
        return store.fact("bus")


def read_log(folder: Path) -> Log:
    """The team's folder as it is, with no server."""
    if not (folder / DATABASE).exists():
        raise no_such_team(folder)
    return StoredLog(Store(folder / DATABASE))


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
        if home == EMBEDDED:
            if not (store or create):
                raise no_such_team(folder)
            store = store or on_failure.enter_context(closing(Store.create(path, new_id() + new_id(), home)))
            embedded = await EmbeddedLog.open(store)
            on_failure.pop_all()
            return embedded

        from jiuwen_bus.jetstream import JetStreamLog
        from jiuwen_bus.server import Server

        server = await Server.connect(bus or home)
        on_failure.push_async_callback(server.close)
        team_id = store.team_id if store else new_id() + new_id() if create else await _find(server, folder.name)
        if not store and (create or copy):
            store = on_failure.enter_context(closing(Store.create(path, team_id, home)))
        if store:
            team_id = store.team_id
            await _check_stream(store, server, folder)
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
    return found[0]


async def _check_stream(store: Store, server: "Server", folder: Path) -> None:
    """Make sure that the server holds this team's log, and no less of it than the copy does."""
    from jiuwen_bus.server import StoredTeam

    copied = store.end()
    end = await server.end(store.team_id)
    if end is None and copied == 0:
        await server.create(StoredTeam(store.team_id, folder.name))
    elif (end is None or end < copied) and server.address != store.fact("bus"):
        raise _elsewhere(folder, store.fact("bus"), server.address)
    elif end is None or end < copied:
        raise UsageError(
            f"{server.address} has lost some of team `{folder.name}`. Put it back from team.db: "
            f"jiuwen-team move --team {folder.name} --bus {server.address}"
        )
    else:
        await _check_same(store, server, copied)


async def _check_same(store: Store, server: "Server", position: int) -> None:
    """Events carry random ids, so two histories that have diverged differ in their last common event."""
    from jiuwen_bus.server import stream_name, subject

    for record in (store.at(at) for at in range(position, 0, -1)):
        theirs = await server.insist(partial(server.jetstream.get_msg, stream_name(store.team_id), record.position))
        if (theirs.subject, theirs.data or b"") != (subject(store.team_id, record.topic), record.data):
            raise UsageError(f"{store.path} and its log at {server.address} have diverged. Neither was changed.")
        if record.topic.startswith(BOARD):
            return


async def move(folder: Path, bus: str) -> None:
    """Make `bus` the team's home, by replaying team.db onto it. The caller has brought team.db up to date."""
    with closing(Store(folder / DATABASE)) as store:
        if bus != EMBEDDED:
            await _replay(store, bus, folder.name)
        store.set_fact("bus", public_address(bus))


async def _replay(store: Store, bus: str, name: str) -> None:
    from jiuwen_bus.server import Server, StoredTeam, subject

    server = await Server.connect(bus)
    try:
        if (end := await server.end(store.team_id)) is None:
            await server.create(StoredTeam(store.team_id, name))
        await _check_same(store, server, min(end or 0, store.end()))
        for position in range((end or 0) + 1, store.end() + 1):
            _, topic, data = store.at(position)
            # The message id makes a repeat after a time-out harmless: positions must stay as they are.
            headers = {"Nats-Msg-Id": str(position), "Nats-Expected-Last-Sequence": str(position - 1)}
            await server.insist(partial(server.jetstream.publish, subject(store.team_id, topic), data, headers=headers))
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
        folder.parent.parent.rmdir()
