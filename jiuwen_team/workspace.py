"""What a person does with a team's files: look at versions, restore one, change the memory, export a report."""

import difflib
import posixpath
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, get_args
from urllib.parse import unquote

from jiuwen_bus.board import file_key
from jiuwen_bus.bus import Bus
from jiuwen_bus.errors import UsageError
from jiuwen_bus.home import DATABASE, open_log
from jiuwen_bus.state import Version
from jiuwen_bus.values import USER, fold_name
from jiuwen_teammate import memory
from jiuwen_teammate.decoding import decode
from jiuwen_teammate.memory import Entry
from jiuwen_teammate.names import meant, no_such
from jiuwen_teammate.skills import SHARED_SKILLS, parse_skill
from jiuwen_teammate.workspace.checkout import Checkout
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import MEMBERS, TEAM_MEMORY, Refused, home, is_versioned, locate, relative, shown
from jiuwen_teammate.workspace.template import lay_out_team

if TYPE_CHECKING:
    from jiuwen_team.export import Format
    from jiuwen_teammate.research.passage import Evidence


@asynccontextmanager
async def editing(folder: Path, bus: str | None = None) -> AsyncIterator["Workspace"]:
    """The workspace on the team's home bus, with the edits in its folder taken in."""
    if (here := folder.is_dir()) and not (folder / DATABASE).exists():
        lay_out_team(folder, is_new=True)
    async with Bus.open(
        await open_log(folder, bus, create=here and not (folder / DATABASE).exists(), copy=here)
    ) as opened:
        files = Files(opened)
        checkout = Checkout(folder, files, opened.board.setup.limits.file_mb) if here else None
        try:
            if checkout:
                await checkout.scan()
            yield Workspace(files)
        except Refused as refusal:
            raise UsageError(str(refusal)) from None
        finally:
            if checkout:
                await checkout.flush()
                checkout.save()


class Workspace:
    def __init__(self, files: Files) -> None:
        self.files, self._board = files, files.bus.board

    def find(self, path: str) -> Version:
        """The latest version of a file, deleted or not. The end of its path is enough, if no other has it."""
        wanted = path.replace("\\", "/").removeprefix("./")
        known = self._board.files
        with suppress(Refused):
            if version := known.get(file_key(locate(wanted))) or known.get(file_key(wanted)):
                return version
        ending = fold_name(wanted)
        alike = [
            v for key, v in known.items() if key.endswith(f"/{ending}") or ending.endswith(f"/{fold_name(v.path)}")
        ]
        if len(alike) == 1:
            return alike[0]
        choice = f"Name one of: {', '.join(shown(v.path) for v in alike[:10])}" if alike else "`files` lists them."
        raise UsageError(f"There is no file `{path}`. {choice}")

    async def versions(self, path: str) -> list[Version]:
        """Oldest first."""
        return [version async for version in self.files.history(self.find(path).path)][::-1]

    async def version(self, path: str, number: int | None = None) -> Version:
        latest = self.find(path)
        async for version in self.files.history(latest.path):
            if number in (None, version.number):
                return version
        raise UsageError(f"{shown(latest.path)} has versions 1 to {latest.number}.")

    async def diff(self, path: str, old: int | None = None, new: int | None = None) -> str:
        """By default, what the latest version changed."""
        after = await self.version(path, new)
        old = after.number - 1 if old is None else old
        try:
            texts = [
                await self.files.text(version) for version in (await self.version(path, old) if old else None, after)
            ]
        except Refused as refusal:
            raise UsageError(str(refusal)) from None
        names = [f"{shown(after.path)}, version {number}" for number in (old, after.number)]
        return "\n".join(
            difflib.unified_diff(texts[0].splitlines(), texts[1].splitlines(), names[0], names[1], lineterm="")
        )

    async def restore(self, path: str, number: int) -> None:
        """As a new version, so nothing is lost."""
        version = await self.version(path, number)
        await self.files.put(version.path, await self.files.data(version) if version.blob else None, USER)

    async def memory(self, folder: Path | None = None) -> Sequence[Entry]:
        """The file in the team's folder counts, if one is given: its latest edit may not have reached the bus."""
        try:
            if folder and (file := folder / TEAM_MEMORY).is_file():
                return memory.parse(decode(file.read_bytes()))
            return memory.parse(await self.files.text(await self.files.latest(TEAM_MEMORY)))
        except (ValueError, Refused):
            raise UsageError(f"{TEAM_MEMORY} is not text. `files restore` brings an earlier version back.") from None

    async def memory_history(self) -> list[tuple[Version, str, Entry]]:
        """Each entry that was added or removed, with the version that did it."""
        changes: list[tuple[Version, str, Entry]] = []
        before: dict[tuple[str, ...], Entry] = {}
        for version in await self.versions(TEAM_MEMORY):
            with suppress(Refused):
                now = {entry[:3]: entry for entry in memory.parse(await self.files.text(version))}
                changes += [(version, "removed", entry) for key, entry in before.items() if key not in now]
                changes += [(version, "added", entry) for key, entry in now.items() if key not in before]
                before = dict(now.items())
        return changes

    async def notes(self, member: str) -> Sequence[Entry]:
        return await memory.notes_of(self.files, self._member(member))

    def skills_folder(self, member: str | None) -> str:
        return f"{home(self._member(member))}/skills" if member else SHARED_SKILLS

    async def add_skill(self, folder: Path, member: str | None = None) -> str:
        folder = folder.parent if folder.name.lower() == "skill.md" else folder
        try:
            skill = parse_skill("", decode((folder / "SKILL.md").read_bytes()))
        except (OSError, ValueError) as error:
            raise UsageError(f"{folder} is no skill: SKILL.md: {getattr(error, 'strerror', error)}.") from None
        target = f"{self.skills_folder(member)}/{relative(skill.name.replace('/', '-'))}"
        paths = [p for p in sorted(folder.rglob("*")) if p.is_file() and not p.is_symlink()]
        for path in sorted(paths, key=lambda path: path.name == "SKILL.md"):  # the skill counts once that is there
            if all(map(is_versioned, (inside := path.relative_to(folder)).parts)):
                await self.files.put(f"{target}/{relative(inside.as_posix())}", path.read_bytes(), USER)
        return skill.name

    def _member(self, name: str) -> str:
        names = {
            *self._board.members,
            *(v.path.split("/")[1].removesuffix("_workspace") for v in self.files.below(MEMBERS)),
        }
        if not (found := meant(name, names)):
            raise UsageError(no_such("member", name, sorted(names)))
        return found

    async def change_memory(self, add: Sequence[tuple[str, str, str]] = (), remove: Sequence[str] = ()) -> None:
        """`add` holds kind, title and text. An entry replaces one of the same title."""
        add = [(kind.strip("[] ").lower(), title, text) for kind, title, text in add]
        if any(kind not in get_args(memory.Kind) or not title.strip() for kind, title, _ in add):
            raise UsageError(f"An entry has a title, and one of the kinds {', '.join(get_args(memory.Kind))}.")

        async def changed(current: Version | None) -> bytes:
            text = await self.files.text(current)
            titles = {memory.title_key(entry.title): entry.title for entry in memory.parse(text) if entry.kind}
            for title in remove:
                if memory.title_key(title) not in titles:
                    near = difflib.get_close_matches(title, list(titles.values()), 1, 0.4)
                    raise UsageError(f"No entry is titled `{title}`." + "".join(f" Did you mean `{n}`?" for n in near))
            return memory.change(text, add, remove, f"the user, {time.strftime('%Y-%m-%d')}").encode()

        await self.files.write(TEAM_MEMORY, changed, USER)

    def last_report(self) -> str:
        rounds = [past.artifacts for past in self._board.past] + [
            self._board.round.artifacts if self._board.round else []
        ]
        for artifacts in reversed(rounds):
            if documents := [path for path in artifacts if path.lower().endswith(".md")]:
                reports = [path for path in documents if path.startswith("artifacts/reports/")] or documents
                assembled = self._board.round and self._board.round.report and artifacts is rounds[-1]
                return documents[0] if assembled else max(reports, key=lambda path: self.find(path).size)
        raise UsageError("The team has delivered no Markdown document yet. Name the file to export.")

    async def readable(self, version: Version) -> tuple[str, dict[int, "Evidence"], dict[str, bytes]]:
        """A document with its citations numbered, their passages by number, and its pictures by their paths in it."""
        from jiuwen_teammate.language import is_chinese
        from jiuwen_teammate.research.citations import cited_ids, number, references, unnumber
        from jiuwen_teammate.research.library import Library

        try:
            text = await self.files.text(version)
        except Refused as refusal:
            raise UsageError(str(refusal)) from None
        ledger = await Library(self.files.bus, None).look_up(cited_ids(unnumber(text)))
        text = number(text, ledger, is_chinese(text))
        pictures = {}
        for source in set(re.findall(r"!\[[^\n]*?\]\(<?([^)>\s]+)", text)):
            for path in (posixpath.join(posixpath.dirname(shown(version.path)), unquote(source)), unquote(source)):
                with suppress(Refused):
                    if picture := self.files.version(locate(path)):
                        pictures[unquote(source)] = await self.files.data(picture)
                        break
        return text, {n: ledger[id] for n, id in references(text).items() if id in ledger}, pictures

    async def export(self, path: str, format: "Format") -> bytes:
        from jiuwen_team.export import export
        from jiuwen_teammate.concurrency import in_thread

        if not (version := self.find(path)).blob:
            raise UsageError(f"{path} has been deleted. `files history` shows the versions that can be restored.")
        text, passages, pictures = await self.readable(version)
        return await in_thread(lambda: export(text, format, passages, lambda source: pictures.get(unquote(source))))
