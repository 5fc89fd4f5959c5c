"""A team's files and their versions."""

from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote

from jiuwen_bus.board.board import file_key
from jiuwen_bus.board.state import Version
from jiuwen_bus.errors import NotFound
from jiuwen_team.client.access import Access
from jiuwen_team.views.files import FileView, Preview
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.workspace.paths import SHARED, FileRefused, display_path, locate

if TYPE_CHECKING:
    from jiuwen_team.export import Format
    from jiuwen_team.resources.workspace import Workspace

_PREVIEW_BYTES = 1_000_000


class TeamFiles:
    """The end of a path is enough to name a file, a member's too.

    With `shared_only`, only the whole path of a shared file counts, so that nothing reaches a member's private folder.
    """

    def __init__(self, access: Access, shared_only: bool = False) -> None:
        self._access, self._shared_only = access, shared_only

    async def all(self, *, deleted: bool = False, fresh: bool = True) -> list[FileView]:
        """Return the latest version of each file in the shared workspace. With `fresh`, edits on disk count."""
        async with self._access.workspace(fresh=fresh) as workspace:
            versions = workspace.files.below(SHARED)
            if deleted:
                versions += [
                    v for v in workspace.board.files.values() if not v.blob and v.path.startswith(f"{SHARED}/")
                ]
            return [_view(workspace, version) for version in sorted(versions, key=lambda v: file_key(v.path))]

    async def history(self, path: str) -> list[FileView]:
        """Return a file's versions, the oldest first."""
        async with self._access.workspace(fresh=not self._shared_only) as workspace:
            return [_view(workspace, version) for version in await workspace.versions(self._named(workspace, path))]

    async def read(self, path: str, number: int | None = None) -> tuple[FileView, bytes]:
        """Return the latest version of a file, or an earlier one, with its bytes."""
        async with self._access.workspace(fresh=not self._shared_only) as workspace:
            version = await workspace.version(self._named(workspace, path), number)
            if not version.blob:
                raise NotFound("files.deleted_in", path=display_path(version.path), number=version.number)
            return _view(workspace, version), await workspace.files.data(version)

    async def preview(self, path: str, number: int | None = None) -> Preview:
        """Return a file for reading, and all its versions."""
        from jiuwen_team.export import html_body
        from jiuwen_team.resources.reports import readable

        async with self._access.workspace(fresh=not self._shared_only) as workspace:
            version, text, html = await workspace.version(path := self._named(workspace, path), number), None, None
            if version.blob and version.size <= _PREVIEW_BYTES:
                with suppress(FileRefused):
                    text = await workspace.files.text(version)
            if text is not None and path.lower().endswith((".md", ".markdown")):
                numbered, passages, pictures = await readable(workspace, version)
                html = await in_thread(
                    lambda: html_body(numbered, passages, lambda source: pictures.get(unquote(source)))
                )
            versions = [_view(workspace, each) for each in reversed(await workspace.versions(path))]
            return Preview(_view(workspace, version), text, html, versions)

    async def diff(self, path: str, old: int | None = None, new: int | None = None) -> str:
        """Return a unified diff between two versions. By default, it shows what the latest changed."""
        async with self._access.workspace(fresh=not self._shared_only) as workspace:
            return await workspace.diff(self._named(workspace, path), old, new)

    async def restore(self, path: str, number: int) -> FileView:
        """Make an earlier version the latest, and return the version that this adds."""
        async with self._access.editing() as workspace:
            await workspace.restore(path := self._named(workspace, path), number)
            return _view(workspace, workspace.find(path))

    async def export(self, path: str | None, format: "Format") -> tuple[str, bytes]:
        """Return a Markdown file's path, and the file in another format. With no path, export the last report."""
        from jiuwen_team.resources.reports import export_file, last_report

        async with self._access.workspace(fresh=not self._shared_only) as workspace:
            path = path or last_report(workspace)
            return path, await export_file(workspace, self._named(workspace, path), format)

    def _named(self, workspace: "Workspace", path: str) -> str:
        if not self._shared_only:
            return path
        if not (version := workspace.board.files.get(file_key(locate(path)))):
            raise NotFound("files.not_found", path=path)
        return version.path


def _view(workspace: "Workspace", version: Version) -> FileView:
    holder = workspace.files.holder(version.path)
    fields = version._replace(path=display_path(version.path))._asdict()
    return FileView(**fields, full_path=version.path, held_by=holder.member if holder else None)
