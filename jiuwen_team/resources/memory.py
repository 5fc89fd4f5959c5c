"""A person's reading and changing of the team's memory."""

import difflib
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import get_args

from jiuwen_bus.board.state import Version
from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import USER
from jiuwen_team.resources.workspace import Workspace
from jiuwen_teammate import memory
from jiuwen_teammate.memory import Entry
from jiuwen_teammate.text.decoding import decode
from jiuwen_teammate.workspace.paths import TEAM_MEMORY, FileRefused

Stated = tuple[str, str, str]  # an entry's kind, title and text


def memory_in(folder: Path) -> Sequence[Entry] | None:
    """Return the entries of the file in a team's folder, if it is there. It may be newer than the log."""
    try:
        return memory.parse(decode(file.read_bytes())) if (file := folder / TEAM_MEMORY).is_file() else None
    except ValueError:
        raise UsageError("memory.not_text", path=TEAM_MEMORY) from None


async def memory_of(workspace: Workspace) -> Sequence[Entry]:
    try:
        return memory.parse(await workspace.files.text(await workspace.files.latest(TEAM_MEMORY)))
    except FileRefused:
        raise UsageError("memory.not_text", path=TEAM_MEMORY) from None


async def memory_history(workspace: Workspace) -> list[tuple[Version, str, Entry]]:
    """Return each entry that was added or removed, with the version that did it."""
    changes: list[tuple[Version, str, Entry]] = []
    before: dict[tuple[str, ...], Entry] = {}
    for version in await workspace.versions(TEAM_MEMORY):
        with suppress(FileRefused):
            now = {entry[:3]: entry for entry in memory.parse(await workspace.files.text(version))}
            changes += [(version, "removed", entry) for key, entry in before.items() if key not in now]
            changes += [(version, "added", entry) for key, entry in now.items() if key not in before]
            before = dict(now.items())
    return changes


async def change_memory(workspace: Workspace, add: Sequence[Stated] = (), remove: Sequence[str | Stated] = ()) -> None:
    """Add and remove entries. `remove` holds titles, or entries as the person saw them. No other entry goes."""
    add = [(kind.strip("[] ").lower(), title, text) for kind, title, text in add]
    if any(kind not in get_args(memory.Kind) or not title.strip(" :：") for kind, title, _ in add):
        raise UsageError("memory.bad_entry", kinds=get_args(memory.Kind))
    keys = {memory.key_of(kind, title) for kind, title, _ in add}
    if len(keys) < len(add):
        raise UsageError("memory.entry_twice")

    def changed(text: str) -> str:
        entries = memory.parse(text)
        gone = [_find(entries, named) for named in remove]
        if taken := [entry for entry in entries if entry.key in keys and entry not in gone]:
            raise UsageError("memory.entry_exists", kind=taken[0].kind, title=taken[0].title)
        return memory.change(text, add, gone, f"the user, {time.strftime('%Y-%m-%d')}")

    await workspace.files.write(TEAM_MEMORY, partial(workspace.files.edited, changed, convert=True), USER)


def _find(entries: Sequence[Entry], named: str | Stated) -> Entry:
    if not isinstance(named, str):
        if found := [entry for entry in entries if entry.kind and entry[:3] == tuple(named)]:
            return found[0]
        raise UsageError("memory.entry_changed", title=named[1])
    if len(found := memory.titled(entries, named)) == 1:
        return found[0]
    if len(choices := {f"`[{entry.kind}] {entry.title}`": None for entry in found}) > 1:
        raise UsageError("memory.several_kinds", title=named, choices=list(choices))
    if found:
        raise UsageError("memory.several_alike", title=named)
    near = difflib.get_close_matches(named, [entry.title for entry in entries if entry.kind], 1, 0.4)
    raise UsageError("memory.no_entry", remedy="did_you_mean" if near else None, title=named, near=near)
