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
_NOT_TEXT = f"{TEAM_MEMORY} is not text. `files restore` brings an earlier version back."


def memory_in(folder: Path) -> Sequence[Entry] | None:
    """The file in a team's folder, if it is there. Its latest edit may not have reached the bus."""
    try:
        return memory.parse(decode(file.read_bytes())) if (file := folder / TEAM_MEMORY).is_file() else None
    except ValueError:
        raise UsageError(_NOT_TEXT) from None


async def memory_of(workspace: Workspace, folder: Path | None = None) -> Sequence[Entry]:
    if folder and (entries := memory_in(folder)) is not None:
        return entries
    try:
        return memory.parse(await workspace.files.text(await workspace.files.latest(TEAM_MEMORY)))
    except FileRefused:
        raise UsageError(_NOT_TEXT) from None


async def memory_history(workspace: Workspace) -> list[tuple[Version, str, Entry]]:
    """Each entry that was added or removed, with the version that did it."""
    changes: list[tuple[Version, str, Entry]] = []
    before: dict[tuple[str, ...], Entry] = {}
    for version in await workspace.versions(TEAM_MEMORY):
        with suppress(FileRefused):
            now = {entry[:3]: entry for entry in memory.parse(await workspace.files.text(version))}
            changes += [(version, "removed", entry) for key, entry in before.items() if key not in now]
            changes += [(version, "added", entry) for key, entry in now.items() if key not in before]
            before = dict(now.items())
    return changes


class EntryExists(UsageError):
    """An entry would take the place of another, and nobody asked for that."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(
            f"The memory has a {entry.kind} entry titled `{entry.title}` already. Edit or forget that one, "
            "or choose another title."
        )
        self.entry = entry


async def change_memory(workspace: Workspace, add: Sequence[Stated] = (), remove: Sequence[str | Stated] = ()) -> None:
    """`remove` holds titles, or entries as the person saw them. No entry goes that it does not name."""
    add = [(kind.strip("[] ").lower(), title, text) for kind, title, text in add]
    if any(kind not in get_args(memory.Kind) or not title.strip(" :：") for kind, title, _ in add):
        raise UsageError(f"An entry has a title, and one of the kinds {', '.join(get_args(memory.Kind))}.")
    keys = {memory.key_of(kind, title) for kind, title, _ in add}
    if len(keys) < len(add):
        raise UsageError("Two of the new entries have the same kind and title.")

    def changed(text: str) -> str:
        entries = memory.parse(text)
        gone = [_find(entries, named) for named in remove]
        if taken := [entry for entry in entries if entry.key in keys and entry not in gone]:
            raise EntryExists(taken[0])
        return memory.change(text, add, gone, f"the user, {time.strftime('%Y-%m-%d')}")

    await workspace.files.write(TEAM_MEMORY, partial(workspace.files.edited, changed, convert=True), USER)


def _find(entries: Sequence[Entry], named: str | Stated) -> Entry:
    if not isinstance(named, str):
        if found := [entry for entry in entries if entry.kind and entry[:3] == tuple(named)]:
            return found[0]
        raise UsageError(f"The entry `{named[1]}` has changed since it was shown, or is gone. Nothing was changed.")
    if len(found := memory.titled(entries, named)) == 1:
        return found[0]
    if len(choices := {f"`[{entry.kind}] {entry.title}`": None for entry in found}) > 1:
        raise UsageError(f"Several entries are titled `{named}`. Name one: {', '.join(choices)}.")
    if found:
        raise UsageError(f"Several entries are titled `{named}`. Take the one that you mean out of TEAM_MEMORY.md.")
    near = difflib.get_close_matches(named, [entry.title for entry in entries if entry.kind], 1, 0.4)
    raise UsageError(f"No entry is titled `{named}`." + "".join(f" Did you mean `{title}`?" for title in near))
