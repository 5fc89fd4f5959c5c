"""The commands for what a team holds: files, memory, skills and sources."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, confirm

from jiuwen_bus.errors import UsageError
from jiuwen_team.cli.inspection import clock, opened
from jiuwen_team.cli.options import Options, command

if TYPE_CHECKING:
    from jiuwen_bus.board.state import Version
    from jiuwen_team.resources.workspace import Workspace
    from jiuwen_teammate.memory import Entry

Member = Annotated[str | None, Option(metavar="NAME", help="A member's own, in place of the team's.")]

_FORMATS = {"html": "html", "htm": "html", "docx": "docx", "word": "docx", "pdf": "pdf"}


def _words(usage: str) -> Any:
    return Argument(metavar=f"[{usage}]", show_default=False)


@asynccontextmanager
async def workspace_of(options: Options, *, writes: bool = False, fresh: bool = True) -> AsyncIterator["Workspace"]:
    """Reading needs no server. With `fresh`, and the log at hand, a person's latest edits are taken in first."""
    from jiuwen_bus.connect import bus_url_of
    from jiuwen_bus.log.sqlite.database import Unwritable
    from jiuwen_team.resources.workspace import Workspace, editing
    from jiuwen_teammate.workspace.files import Files

    folder = options.folder
    async with AsyncExitStack() as stack:
        workspace = None
        if writes:
            workspace = await stack.enter_async_context(editing(folder, options.address()))
        elif folder.is_dir() and bus_url_of(folder) in (None, *["embedded"] * fresh):
            with suppress(Unwritable, OSError):  # on a full or read-only disk, the log can still be read
                workspace = await stack.enter_async_context(editing(folder))
        yield workspace or Workspace(Files(await stack.enter_async_context(opened(options))))


def _numbers(words: list[str]) -> list[int]:
    if not all(word.lstrip("vV").isdecimal() for word in words):
        raise UsageError(f"A version is a number, not `{' '.join(words)}`. `files history PATH` lists them.")
    return [int(word.lstrip("vV")) for word in words]


def _describe(version: "Version") -> str:
    task = f" for task {version.task}" if version.task else ""
    size = f"{version.size:,} bytes" if version.blob else "deleted"
    return f"version {version.number}, {size}, by {version.author}{task}, {clock(version.at)}"


@command()
async def files(
    options: Options,
    words: Annotated[
        list[str] | None, _words("list | show PATH [N] | history PATH | diff PATH [N [M]] | restore PATH N")
    ] = None,
) -> None:
    """List the workspace; show, compare and restore the versions of a file."""
    from jiuwen_teammate.workspace.paths import SHARED, display_path

    words = words or ["list"]
    verb, *rest = words if words[0] in ("list", "show", "history", "diff", "restore") else ["show", *words]
    most = {"list": 0, "history": 1, "diff": 3}.get(verb, 2)
    if not {"list": 0, "restore": 2}.get(verb, 1) <= len(rest) <= most:
        raise UsageError("Write: files [list | show PATH [N] | history PATH | diff PATH [N [M]] | restore PATH N]")
    path, numbers = "".join(rest[:1]), _numbers(rest[1:])
    async with workspace_of(options, writes=verb == "restore") as workspace:
        if verb == "list":
            rows = [(version, workspace.files.holder(version.path)) for version in workspace.files.below(SHARED)]
            data = [v._asdict() | {"path": display_path(v.path), "held_by": h and h.member} for v, h in rows]
            lines = [f"{display_path(v.path)}  ({_describe(v)}{f'; held by {h.member}' if h else ''})" for v, h in rows]
            options.show(data, *lines or ["There are no files."])
        elif verb == "history":
            versions = await workspace.versions(path)
            options.show([version._asdict() for version in versions], *map(_describe, versions))
        elif verb == "diff":
            options.show({"diff": (diff := await workspace.diff(path, *numbers))}, diff)
        elif verb == "restore":
            await workspace.restore(path, numbers[0])
            options.show(
                (now := workspace.find(path))._asdict(),
                f"Restored. {display_path(now.path)} is now at version {now.number}.",
            )
        elif not (version := await workspace.version(path, *numbers)).blob:
            raise UsageError(
                f"{display_path(version.path)} was deleted in version {version.number}. Name an earlier one."
            )
        elif options.json or sys.stdout.isatty():
            text = (await workspace.files.data(version)).decode(errors="replace")
            options.show(version._asdict() | {"text": text}, text)
        else:
            sys.stdout.buffer.write(await workspace.files.data(version))


@command()
async def memory(
    options: Options,
    words: Annotated[
        list[str] | None, _words("list | search QUERY | add KIND TITLE TEXT | forget TITLE | history")
    ] = None,
    member: Member = None,
    replace: Annotated[
        bool, Option("--replace", help="`add` may replace an entry of the same kind and title.")
    ] = False,
) -> None:
    """List, search and change what the team remembers."""
    from jiuwen_team.resources.memory import change_memory, memory_history

    verb, *rest = words or ["list"]
    if not {"list": not rest, "history": not rest, "search": rest, "forget": rest, "add": len(rest) >= 3}.get(verb):
        raise UsageError("Write: memory [list | search QUERY | add KIND TITLE TEXT | forget TITLE | history]")
    if member and verb not in ("list", "search"):
        raise UsageError("A member's memory is plain files in its folder. Edit them there.")
    if verb == "add":
        return options.show({"done": True}, await _add_entry(options, (rest[0], rest[1], " ".join(rest[2:])), replace))
    if verb == "forget":
        async with workspace_of(options, writes=True) as workspace:
            await change_memory(workspace, remove=[" ".join(rest)])
        return options.show({"done": True}, "Forgotten. `memory history` still has it.")
    if verb == "history":
        async with workspace_of(options) as workspace:
            changes = await memory_history(workspace)
        data = [{"change": change, **_entry(e), "by": v.author, "at": v.at} for v, change, e in changes]
        return options.show(data, *(f"{clock(v.at)}  {v.author} {change} {str(e)[2:]}" for v, change, e in changes))
    entries = await _entries(options, member, " ".join(rest))
    blocks = [
        f"{f'[{e.kind}] ' if e.kind else ''}{e.title} ({e.origin or 'written by hand'})\n{e.text}".strip()
        if not member
        else str(e)
        for e in entries
    ]
    nothing = "Nothing matches." if rest else "Nothing is remembered yet."
    return options.show([_entry(entry) for entry in entries], "\n\n".join(blocks) or nothing)


async def _add_entry(options: Options, entry: tuple[str, str, str], replace: bool) -> str:
    from jiuwen_team.resources.memory import EntryExists, change_memory
    from jiuwen_team.views.text import printable

    try:
        async with workspace_of(options, writes=True) as workspace:
            await change_memory(workspace, [entry])
        return "Added."
    except EntryExists as exists:
        old = exists.entry
        if not (replace or (sys.stdin.isatty() and confirm(printable(f"{old}\nReplace this entry?"), err=True))):
            raise UsageError(f"{exists} To replace it, pass --replace.") from None
    async with workspace_of(options, writes=True) as workspace:
        await change_memory(workspace, [entry], [(old.kind, old.title, old.text)])
    return "Replaced. `memory history` still has the old entry."


async def _entries(options: Options, member: str | None, query: str) -> Sequence["Entry"]:
    """The team's file is enough, where there is one: a large log takes longer to open."""
    from jiuwen_team.resources.memory import memory_in, memory_of
    from jiuwen_teammate.memory import notes_of, search

    if member or (entries := memory_in(options.folder)) is None:
        async with workspace_of(options, fresh=bool(member)) as workspace:
            entries = await (notes_of(workspace.files, workspace.member(member)) if member else memory_of(workspace))
    return [entries[n] for n in search(entries, query, 20)] if query else entries


def _entry(entry: "Entry") -> dict[str, str]:
    return {key: getattr(entry, key) for key in ("kind", "title", "text", "origin")}


@command()
async def skills(
    options: Options, words: Annotated[list[str] | None, _words("list | add FOLDER")] = None, member: Member = None
) -> None:
    """List the team's skills, or add one."""
    from jiuwen_team.resources.skills import add_skill, skills_folder
    from jiuwen_teammate.skills import skills_in
    from jiuwen_teammate.workspace.paths import display_path

    verb, *rest = words or ["list"]
    if (verb, len(rest)) not in (("list", 0), ("add", 1)):
        raise UsageError("Write: skills [list | add FOLDER]")
    if verb == "add" and not options.folder.exists() and Path(rest[0]).exists():
        options.folder.mkdir(parents=True)
    async with workspace_of(options, writes=verb == "add") as workspace:
        if verb == "add":
            name = await add_skill(workspace, Path(rest[0]), member)
            return options.show({"added": name}, f"Added the skill {name}.")
        found = await skills_in(workspace.files, skills_folder(workspace, member))
    data = [
        {"name": s.name, "description": s.description, "path": display_path(s.path), "team_skill": s.for_teams}
        for s in found
    ]
    lines = [f"{s.name}{' (team skill)' * s.for_teams}: {s.description}" for s in found]
    return options.show(data, *lines or ["There are no skills."])


@command()
async def sources(options: Options, words: Annotated[list[str] | None, _words("list | forget PATH")] = None) -> None:
    """List the documents that the team searches, or take a source out."""
    from jiuwen_teammate.ingest.sources import forget_source
    from jiuwen_teammate.retrieval.library import Library

    verb, *rest = words or ["list"]
    if (verb, len(rest)) not in (("list", 0), ("forget", 1)):
        raise UsageError("Write: sources [list | forget PATH]")
    async with workspace_of(options, writes=verb == "forget", fresh=False) as workspace:
        library = Library(workspace.files.live, None)
        if verb == "forget":
            await forget_source(library, rest[0])
        manifest = await library.manifest()
    data = [{"origin": origin, "source": source.root, "fault": source.fault} for origin, source in manifest.items()]
    lines = [origin + (f"  (skipped: {source.fault})" if source.fault else "") for origin, source in manifest.items()]
    options.show(data, *lines or ["The team has no sources."])


@command()
async def export(
    options: Options,
    path: Annotated[str | None, Argument(help="A Markdown file of the workspace.  [default: the last report]")] = None,
    format: Annotated[
        str | None, Option("--format", "--to", help="html, docx or pdf.  [default: by --output, or html]")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="[default: its name, here]")] = None,
) -> None:
    """Write a report as one HTML, Word or PDF file."""
    from jiuwen_team.resources.reports import export_file, last_report

    asked, ending = (name.lower().lstrip(".") for name in (format or "", output.suffix if output else ""))
    chosen: Any = _FORMATS.get(name := asked or ending or "html", name)
    if _FORMATS.get(ending, chosen) != chosen:
        raise UsageError(f"--format {asked} does not fit the name {output}. Leave --format out, or change the name.")
    async with workspace_of(options) as workspace:
        data = await export_file(workspace, path := path or last_report(workspace), chosen)
    name = f"{Path(path).stem}.{chosen}"
    target = output / name if output and output.is_dir() else output or Path(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    options.show({"path": str(target)}, str(target))
