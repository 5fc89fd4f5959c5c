"""The API for what a team holds: files, memory and members. Files are read from the log, never from a path."""

import posixpath
from dataclasses import dataclass
from typing import Annotated, Literal, Self
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from pydantic import Field

from jiuwen_team.export import Format
from jiuwen_team.views.files import EntryView, FileView, MemberView
from jiuwen_team.web.api_rounds import Body, Done, Text
from jiuwen_team.web.state import TheSite, TheVoice

router = APIRouter(prefix="/teams/{team}", tags=["contents"])

Agent = Annotated[bool, Query(description="The workspace of the conversation's single agent, not the team's.")]
Number = Annotated[int | None, Query(description="An earlier version, in place of the latest.")]


@dataclass
class File:
    path: str
    version: int
    size: int
    deleted: bool
    author: str
    task: str | None
    at: float
    held_by: str | None

    @classmethod
    def of(cls, view: FileView) -> Self:
        return cls(view.path, view.number, view.size, not view.blob, view.author, view.task, view.at, view.held_by)


@dataclass
class FilePreview:
    file: File
    text: str | None  # none for a file that is large, or no text
    html: str | None  # of Markdown, with its charts and citations
    versions: list[File]


class Restoring(Body):
    version: int


class Remembering(Body):
    kind: Literal["decision", "lesson", "member", "context"]
    title: Text
    text: Text


class MemoryEdit(Body):
    add: list[Remembering] = []
    remove: list[Remembering | Text] = Field(default=[], description="Titles, or whole entries as they were listed.")


def _download(data: bytes, name: str) -> Response:
    """Send a file, but never with its own type: a browser must not run an artifact, even if it is opened directly."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(posixpath.basename(name))}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return Response(data, headers=headers, media_type="application/octet-stream")


@router.get("/files")
async def list_files(site: TheSite, team: str, agent: Agent = False) -> list[File]:
    """The shared workspace, with its deleted files: those can be restored."""
    client = await site.existing(team, agent)
    return [File.of(view) for view in await client.shared_files.all(deleted=True)]


@router.get("/files/{path:path}", response_class=Response)
async def download_file(site: TheSite, team: str, path: str, version: Number = None, agent: Agent = False) -> Response:
    """A file's bytes."""
    client = await site.existing(team, agent)
    view, data = await client.shared_files.read(path, version)
    return _download(data, view.path)


@router.get("/preview/{path:path}")
async def preview_file(
    site: TheSite, team: str, path: str, version: Number = None, agent: Agent = False
) -> FilePreview:
    """A file for reading, and all its versions."""
    client = await site.existing(team, agent)
    found = await client.shared_files.preview(path, version)
    return FilePreview(File.of(found.file), found.text, found.html, [File.of(view) for view in found.versions])


@router.get("/diff/{path:path}")
async def diff_file(
    site: TheSite, team: str, path: str, old: int | None = None, new: int | None = None, agent: Agent = False
) -> dict[str, str]:
    """A unified `diff` between two versions. By default, what the latest changed."""
    client = await site.existing(team, agent)
    return {"diff": await client.shared_files.diff(path, old, new)}


@router.post("/restore/{path:path}")
async def restore_file(site: TheSite, team: str, path: str, body: Restoring, agent: Agent = False) -> File:
    """Make an earlier version the latest."""
    client = await site.existing(team, agent)
    return File.of(await client.shared_files.restore(path, body.version))


@router.get("/export/{path:path}", response_class=Response)
async def export_file(site: TheSite, team: str, path: str, format: Format = "html", agent: Agent = False) -> Response:
    """A Markdown file as one HTML, Word or PDF file."""
    client = await site.existing(team, agent)
    path, data = await client.shared_files.export(path, format)
    return _download(data, f"{posixpath.splitext(path)[0]}.{format}")


@router.get("/memory")
async def list_memory(site: TheSite, team: str) -> list[EntryView]:
    """What the team remembers, oldest first."""
    return await (await site.existing(team)).memory.entries()


@router.patch("/memory")
async def change_memory(site: TheSite, voice: TheVoice, team: str, body: MemoryEdit) -> Done:
    """Add and remove entries. To replace one, remove it in the same call. One that has changed is not removed."""
    added = [(entry.kind, entry.title, entry.text) for entry in body.add]
    removed = [entry if isinstance(entry, str) else (entry.kind, entry.title, entry.text) for entry in body.remove]
    await (await site.existing(team)).memory.change(added, removed)
    return Done(voice("web.memory_changed"))


@router.get("/members")
async def list_members(site: TheSite, team: str) -> list[MemberView]:
    """The roster, with each member's AGENT.md, skills and memory."""
    return await (await site.existing(team)).members.all()
