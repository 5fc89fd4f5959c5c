"""The API for what a team holds: files, memory and members. All of it is read from the log, never from a path."""

import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field

from jiuwen_bus.board.board import file_key
from jiuwen_bus.board.state import Version
from jiuwen_bus.log.sqlite.database import Unwritable
from jiuwen_bus.urls import EMBEDDED
from jiuwen_team.export import Format, html_body
from jiuwen_team.resources import memory as memories
from jiuwen_team.resources import reports
from jiuwen_team.resources.skills import skills_folder
from jiuwen_team.resources.workspace import Workspace, editing
from jiuwen_team.web.api_rounds import Body, Done, Text
from jiuwen_team.web.state import Site, TheSite
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.memory import Entry, Kind, notes_of
from jiuwen_teammate.skills import skills_in
from jiuwen_teammate.workspace.paths import SHARED, FileRefused, display_path, locate, member_dir

router = APIRouter(prefix="/teams/{team}", tags=["contents"])

Agent = Annotated[bool, Query(description="The workspace of the conversation's single agent, not the team's.")]
Number = Annotated[int | None, Query(description="An earlier version, in place of the latest.")]
_PREVIEW_BYTES = 1_000_000


@dataclass
class FileView:
    path: str
    version: int
    size: int
    deleted: bool
    author: str
    task: str | None
    at: float
    held_by: str | None


@dataclass
class Preview:
    file: FileView
    text: str | None  # none for a file that is large, or no text
    html: str | None  # of Markdown, with its charts and citations
    versions: list[FileView]


@dataclass
class EntryView:
    kind: str
    title: str
    text: str
    origin: str


@dataclass
class MemberView:
    name: str
    role: str
    model: str | None
    tools: list[str]
    agent_md: str
    skills: dict[str, str]  # their descriptions
    memory: list[EntryView]


class Restoring(Body):
    version: int


class Remembering(Body):
    kind: Kind
    title: Text
    text: Text


class MemoryChange(Body):
    add: list[Remembering] = []
    remove: list[Remembering | Text] = Field(default=[], description="Titles, or whole entries as they were listed.")


@asynccontextmanager
async def _reading(site: Site, team: str, agent: bool = False, *, scan: bool = False) -> AsyncIterator[Workspace]:
    """`scan` takes a person's edits in first. While a process leads the team, that one does."""
    async with site.watch(folder := await site.existing(team, agent)) as watch:
        if scan and not watch.bus.board.lead and site.address(folder) == EMBEDDED:
            with suppress(Unwritable, OSError):  # on a full or read-only disk, the log can still be read
                async with editing(folder):
                    pass
            await watch.bus.catch_up()
        yield watch.workspace


@asynccontextmanager
async def _writing(site: Site, team: str, agent: bool = False) -> AsyncIterator[Workspace]:
    folder = await site.existing(team, agent)
    async with editing(folder, site.address(folder)) as workspace:
        yield workspace


def _known(workspace: Workspace, path: str) -> str:
    """Only the exact path of a shared file counts, so that nothing reaches a member's private folder."""
    if not (version := workspace.files.live.board.files.get(file_key(locate(path)))):
        raise HTTPException(404, f"There is no file `{path}`.")
    return version.path


def _file_view(workspace: Workspace, v: Version) -> FileView:
    holder = task.member if (task := workspace.files.holder(v.path)) else None
    return FileView(display_path(v.path), v.number, v.size, not v.blob, v.author, v.task, v.at, holder)


def _entry_view(entry: Entry) -> EntryView:
    return EntryView(entry.kind, entry.title, entry.text, entry.origin)


def _download(data: bytes, name: str) -> Response:
    """Never with its own type: a browser must not run an artifact, even if it is opened directly."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(posixpath.basename(name))}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return Response(data, headers=headers, media_type="application/octet-stream")


@router.get("/files")
async def list_files(site: TheSite, team: str, agent: Agent = False) -> list[FileView]:
    """The shared workspace, with its deleted files: those can be restored."""
    async with _reading(site, team, agent, scan=True) as workspace:
        versions = sorted(workspace.files.live.board.files.items())
        return [_file_view(workspace, version) for _, version in versions if version.path.startswith(f"{SHARED}/")]


@router.get("/files/{path:path}", response_class=Response)
async def download_file(site: TheSite, team: str, path: str, version: Number = None, agent: Agent = False) -> Response:
    """A file's bytes."""
    async with _reading(site, team, agent) as workspace:
        if not (found := await workspace.version(_known(workspace, path), version)).blob:
            raise HTTPException(404, f"`{path}` was deleted in version {found.number}. Name an earlier one.")
        return _download(await workspace.files.data(found), found.path)


@router.get("/preview/{path:path}")
async def preview_file(site: TheSite, team: str, path: str, version: Number = None, agent: Agent = False) -> Preview:
    """A file for reading, and all its versions."""
    async with _reading(site, team, agent) as workspace:
        found, text, html = await workspace.version(path := _known(workspace, path), version), None, None
        if found.blob and found.size <= _PREVIEW_BYTES:
            with suppress(FileRefused):
                text = await workspace.files.text(found)
        if text is not None and path.lower().endswith((".md", ".markdown")):
            numbered, passages, pictures = await reports.readable(workspace, found)
            html = await in_thread(lambda: html_body(numbered, passages, lambda source: pictures.get(unquote(source))))
        versions = [_file_view(workspace, each) for each in reversed(await workspace.versions(path))]
        return Preview(_file_view(workspace, found), text, html, versions)


@router.get("/diff/{path:path}")
async def diff_file(
    site: TheSite, team: str, path: str, old: int | None = None, new: int | None = None, agent: Agent = False
) -> dict[str, str]:
    """A unified `diff` between two versions. By default, what the latest changed."""
    async with _reading(site, team, agent) as workspace:
        return {"diff": await workspace.diff(_known(workspace, path), old, new)}


@router.post("/restore/{path:path}")
async def restore_file(site: TheSite, team: str, path: str, body: Restoring, agent: Agent = False) -> FileView:
    """Make an earlier version the latest."""
    async with _writing(site, team, agent) as workspace:
        await workspace.restore(path := _known(workspace, path), body.version)
        return _file_view(workspace, workspace.find(path))


@router.get("/export/{path:path}", response_class=Response)
async def export_file(site: TheSite, team: str, path: str, format: Format = "html", agent: Agent = False) -> Response:
    """A Markdown file as one HTML, Word or PDF file."""
    async with _reading(site, team, agent) as workspace:
        data = await reports.export_file(workspace, _known(workspace, path), format)
    return _download(data, f"{posixpath.splitext(path)[0]}.{format}")


@router.get("/memory")
async def list_memory(site: TheSite, team: str) -> list[EntryView]:
    """What the team remembers, oldest first."""
    async with _reading(site, team) as workspace:
        return [_entry_view(entry) for entry in await memories.memory_of(workspace, site.folder(team))]


@router.patch("/memory")
async def change_memory(site: TheSite, team: str, body: MemoryChange) -> Done:
    """Add and remove entries. To replace one, remove it in the same call. One that has changed is not removed."""
    async with _writing(site, team) as workspace:
        gone = [e if isinstance(e, str) else (e.kind, e.title, e.text) for e in body.remove]
        await memories.change_memory(workspace, [(e.kind, e.title, e.text) for e in body.add], gone)
    return Done("The memory is changed.")


@router.get("/members")
async def list_members(site: TheSite, team: str) -> list[MemberView]:
    """The roster, with each member's AGENT.md, skills and memory."""
    members = []
    async with _reading(site, team, scan=True) as workspace:
        files = workspace.files
        for name, member in list(files.live.board.members.items()):
            agent_md = (await files.data(files.version(f"{member_dir(name)}/AGENT.md"))).decode(errors="replace")
            skills = {skill.name: skill.description for skill in await skills_in(files, skills_folder(workspace, name))}
            notes = [_entry_view(entry) for entry in await notes_of(files, name)]
            members.append(MemberView(name, member.role, member.model, list(member.tools), agent_md, skills, notes))
    return members
