"""A team's files as a person sees them: finding one, and its versions."""

import difflib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

from jiuwen_bus.board.board import file_key
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.state import Version
from jiuwen_bus.connect import DATABASE, open_log
from jiuwen_bus.errors import NotFound, UsageError
from jiuwen_bus.types import USER, name_key
from jiuwen_teammate.text.names import match_name, no_such
from jiuwen_teammate.workspace.checkout import Checkout
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import MEMBERS, FileRefused, display_path, locate
from jiuwen_teammate.workspace.template import lay_out_team


@asynccontextmanager
async def editing(folder: Path, bus_url: str | None = None, actor: str = USER) -> AsyncIterator["Workspace"]:
    """Open the workspace on the team's home bus, with the edits in its folder taken in."""
    is_here = folder.is_dir()
    if is_new := is_here and not (folder / DATABASE).exists():
        lay_out_team(folder, is_new=True)
    async with LiveBoard.open(await open_log(folder, bus_url, create=is_new, copy=is_here)) as live:
        with reading(live) as workspace:
            workspace.files.person = actor
            checkout = Checkout(folder, workspace.files, live.board.setup.limits.file_mb) if is_here else None
            try:
                if checkout:
                    await checkout.scan()
                yield workspace
            finally:
                if checkout:
                    await checkout.flush()
                    checkout.save()


@contextmanager
def reading(live: LiveBoard) -> Iterator["Workspace"]:
    """Look at the workspace of an open board. What an agent would be refused is the person's error."""
    try:
        with closing(Files(live)) as files:
            yield Workspace(files)
    except FileRefused as refusal:
        raise UsageError(refusal.phrase) from None


class Workspace:
    def __init__(self, files: Files) -> None:
        self.files, self.board = files, files.live.board

    def find(self, path: str) -> Version:
        """Return the latest version of a file, deleted or not. The end of its path is enough, if no other has it."""
        wanted = path.replace("\\", "/").removeprefix("./")
        known = self.board.files
        with suppress(FileRefused):
            if version := known.get(file_key(locate(wanted))) or known.get(file_key(wanted)):
                return version
        ending = name_key(wanted)
        alike = [v for key, v in known.items() if key.endswith(f"/{ending}") or ending.endswith(f"/{name_key(v.path)}")]
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise UsageError("files.ambiguous", path=path, paths=[display_path(v.path) for v in alike[:10]])
        raise NotFound("files.not_found", path=path)

    async def versions(self, path: str) -> list[Version]:
        """Return a file's versions, the oldest first."""
        return [version async for version in self.files.history(self.find(path).path)][::-1]

    async def version(self, path: str, number: int | None = None) -> Version:
        latest = self.find(path)
        oldest = latest
        async for oldest in self.files.history(latest.path):
            if number in (None, oldest.number):
                return oldest
        if 1 <= (number or 0) < oldest.number:
            raise UsageError(
                "files.version_pruned", path=display_path(latest.path), number=number, oldest=oldest.number
            )
        raise UsageError(
            "files.no_such_version", path=display_path(latest.path), oldest=oldest.number, latest=latest.number
        )

    async def diff(self, path: str, old: int | None = None, new: int | None = None) -> str:
        """Return a unified diff. By default, it shows what the latest version changed."""
        after = await self.version(path, new)
        old = after.number - 1 if old is None else old
        texts = [await self.files.text(each) for each in (await self.version(path, old) if old else None, after)]
        names = [f"{display_path(after.path)}, version {number}" for number in (old, after.number)]
        return "\n".join(
            difflib.unified_diff(texts[0].splitlines(), texts[1].splitlines(), names[0], names[1], lineterm="")
        )

    async def restore(self, path: str, number: int) -> None:
        """Store an earlier version again as the latest, so that nothing is lost."""
        version = await self.version(path, number)
        await self.files.put(version.path, await self.files.data(version) if version.blob else None, USER)

    def member(self, name: str) -> str:
        names = {
            *self.board.members,
            *(v.path.split("/")[1].removesuffix("_workspace") for v in self.files.below(MEMBERS)),
        }
        if not (found := match_name(name, names)):
            raise UsageError(no_such("member", name, sorted(names)))
        return found
