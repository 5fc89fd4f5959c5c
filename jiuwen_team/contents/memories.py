"""A person's reading and changing of the team's memory."""

import difflib
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from jiuwen_bus.errors import UsageError
from jiuwen_bus.state import Version
from jiuwen_bus.values import USER
from jiuwen_team.contents.workspace import Workspace
from jiuwen_teammate import memory
from jiuwen_teammate.decoding import decode
from jiuwen_teammate.memory import Entry
from jiuwen_teammate.workspace.paths import TEAM_MEMORY, Refused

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
    except Refused:
        raise UsageError(_NOT_TEXT) from None


async def memory_history(workspace: Workspace) -> list[tuple[Version, str, Entry]]:
    """Each entry that was added or removed, with the version that did it."""
    changes: list[tuple[Version, str, Entry]] = []
    before: dict[tuple[str, ...], Entry] = {}
    for version in await workspace.versions(TEAM_MEMORY):
        with suppress(Refused):
            now = {entry[:3]: entry for entry in memory.parse(await workspace.files.text(version))}
            changes += [(version, "removed", entry) for key, entry in before.items() if key not in now]
            changes += [(version, "added", entry) for key, entry in now.items() if key not in before]
            before = dict(now.items())
    return changes


async def change_memory(
    workspace: Workspace, add: Sequence[tuple[str, str, str]] = (), remove: Sequence[str] = ()
) -> None:
    """`add` holds kind, title and text. An entry replaces one of the same title."""
    add = [(kind.strip("[] ").lower(), title, text) for kind, title, text in add]
    if any(kind not in get_args(memory.Kind) or not title.strip() for kind, title, _ in add):
        raise UsageError(f"An entry has a title, and one of the kinds {', '.join(get_args(memory.Kind))}.")

    async def changed(current: Version | None) -> bytes:
        text = await workspace.files.text(current)
        titles = {memory.title_key(entry.title): entry.title for entry in memory.parse(text) if entry.kind}
        for title in remove:
            if memory.title_key(title) not in titles:
                near = difflib.get_close_matches(title, list(titles.values()), 1, 0.4)
                raise UsageError(f"No entry is titled `{title}`." + "".join(f" Did you mean `{n}`?" for n in near))
        return memory.change(text, add, remove, f"the user, {time.strftime('%Y-%m-%d')}").encode()

    await workspace.files.write(TEAM_MEMORY, changed, USER)
