"""The commands for what a team holds: files, memory, skills and sources."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, confirm

from jiuwen_team.basics import Phrase, UsageError, phrase
from jiuwen_team.cli.inspection import clock
from jiuwen_team.cli.options import Options, command
from jiuwen_team.cli.voice import say, voice

if TYPE_CHECKING:
    from jiuwen_team.client import TeamClient
    from jiuwen_team.views.files import EntryView, FileView

Member = Annotated[str | None, Option(metavar="NAME", help=say("help.member"))]
_FORMATS = {"html": "html", "htm": "html", "docx": "docx", "word": "docx", "pdf": "pdf"}
_FILES = "[list | show PATH [N] | history PATH | diff PATH [N [M]] | restore PATH N]"
_FILES_WORDS = {"list": (0, 0), "show": (1, 2), "history": (1, 1), "diff": (1, 3), "restore": (2, 2)}  # least, most
_MEMORY = "[list | search QUERY | add KIND TITLE TEXT | forget TITLE | history]"
_SKILLS = "[list | add FOLDER]"
_SOURCES = "[list | forget PATH]"


def _words(usage: str) -> Any:
    return Argument(metavar=usage, show_default=False)


def _misused(name: str, usage: str) -> UsageError:
    return UsageError("cli.usage", command=name, usage=usage)


def _numbers(words: list[str]) -> list[int]:
    if not all(word.lstrip("vV").isdecimal() for word in words):
        raise UsageError("cli.version_is_number", given=" ".join(words))
    return [int(word.lstrip("vV")) for word in words]


def _describe(file: "FileView") -> Phrase:
    size = phrase("cli.bytes", size=file.size) if file.blob else phrase("cli.deleted")
    author = phrase("cli.for_task", author=file.author, task=file.task) if file.task else file.author
    return phrase("cli.version", number=file.number, size=size, author=author, time=clock(file.at))


def _version_data(file: "FileView") -> dict[str, object]:
    """Return a version as data. It may be of a member's file, so its path counts from the team's folder."""
    return asdict(file) | {"path": file.full_path}


def _file_line(file: "FileView") -> Phrase:
    code = "cli.file_held" if file.held_by else "cli.file"
    return phrase(code, path=file.path, version=_describe(file), member=file.held_by)


@command("help.files")
async def files(options: Options, words: Annotated[list[str] | None, _words(_FILES)] = None) -> None:
    words = words or ["list"]
    verb, *rest = words if words[0] in _FILES_WORDS else ["show", *words]
    least, most = _FILES_WORDS[verb]
    if not least <= len(rest) <= most:
        raise _misused("files", _FILES)
    path, numbers, files = "".join(rest[:1]), _numbers(rest[1:]), options.client().files
    if verb == "list":
        found = await files.all()
        options.show(found, *[_file_line(file) for file in found] or [phrase("files.none")])
    elif verb == "history":
        versions = await files.history(path)
        options.show([_version_data(file) for file in versions], *map(_describe, versions))
    elif verb == "diff":
        options.show({"diff": (diff := await files.diff(path, *numbers))}, diff)
    elif verb == "restore":
        now = await files.restore(path, numbers[0])
        options.show(_version_data(now), phrase("cli.restored", path=now.path, number=now.number))
    else:
        file, data = await files.read(path, *numbers)
        if options.json or sys.stdout.isatty():
            options.show(_version_data(file) | {"text": (text := data.decode(errors="replace"))}, text)
        else:
            sys.stdout.buffer.write(data)


@command("help.memory")
async def memory(
    options: Options,
    words: Annotated[list[str] | None, _words(_MEMORY)] = None,
    member: Member = None,
    replace: Annotated[bool, Option("--replace", help=say("help.replace"))] = False,
) -> None:
    verb, *rest = words or ["list"]
    if not {"list": not rest, "history": not rest, "search": rest, "forget": rest, "add": len(rest) >= 3}.get(verb):
        raise _misused("memory", _MEMORY)
    if member and verb not in ("list", "search"):
        raise UsageError("cli.member_memory")
    client = options.client()
    if verb == "add":
        options.show({"done": True}, await _add_entry(client, rest[0], rest[1], " ".join(rest[2:]), replace))
    elif verb == "forget":
        await client.memory.change(remove=[" ".join(rest)])
        options.show({"done": True}, phrase("cli.forgotten"))
    elif verb == "history":
        changes = await client.memory.history()
        data = [
            {"change": "added" if c.added else "removed", **asdict(c.entry), "by": c.author, "at": c.at}
            for c in changes
        ]
        lines = [
            phrase(
                "cli.entry_added" if c.added else "cli.entry_removed", time=clock(c.at), author=c.author, entry=c.entry
            )
            for c in changes
        ]
        options.show(data, *lines)
    else:
        entries = await client.memory.entries(" ".join(rest), member)
        blocks = [f"- {entry}" if member else _entry_block(entry) for entry in entries]
        nothing = phrase("cli.no_match" if rest else "cli.no_memory")
        options.show(entries, "\n\n".join(blocks) or nothing)


def _entry_block(entry: "EntryView") -> str:
    title = f"[{entry.kind}] {entry.title}" if entry.kind else entry.title
    origin = entry.origin or say("cli.by_hand")
    return f"{title} ({origin})\n{entry.text}".strip()


async def _add_entry(client: "TeamClient", kind: str, title: str, text: str, replace: bool) -> Phrase:
    from jiuwen_team.views.text import printable

    old = await client.memory.displaced_by(kind, title)
    if old and not replace and sys.stdin.isatty():
        replace = confirm(printable(say("cli.replace_entry", entry=old)), err=True)
    await client.memory.change([(kind, title, text)], [(old.kind, old.title, old.text)] if old and replace else [])
    return phrase("cli.replaced" if old else "cli.added")


@command("help.skills")
async def skills(
    options: Options, words: Annotated[list[str] | None, _words(_SKILLS)] = None, member: Member = None
) -> None:
    verb, *rest = words or ["list"]
    if (verb, len(rest)) == ("add", 1):
        name = await options.client().skills.add(Path(rest[0]), member)
        options.show({"added": name}, phrase("cli.skill_added", name=name))
    elif (verb, len(rest)) == ("list", 0):
        found = await options.client().skills.all(member)
        lines = [
            phrase(
                "cli.team_skill" if skill.team_skill else "cli.skill", name=skill.name, description=skill.description
            )
            for skill in found
        ]
        options.show(found, *lines or [phrase("cli.no_skills")])
    else:
        raise _misused("skills", _SKILLS)


@command("help.sources")
async def sources(options: Options, words: Annotated[list[str] | None, _words(_SOURCES)] = None) -> None:
    verb, *rest = words or ["list"]
    if (verb, len(rest)) not in (("list", 0), ("forget", 1)):
        raise _misused("sources", _SOURCES)
    client = options.client()
    if verb == "forget":
        await client.sources.forget(rest[0])
    found = await client.sources.all()
    lines = [say("cli.skipped", origin=each.origin, cause=each.fault) if each.fault else each.origin for each in found]
    data = [asdict(each) | {"fault": voice().say(each.fault or "")} for each in found]
    options.show(data, *lines or [say("cli.no_sources")])


@command("help.export")
async def export(
    options: Options,
    path: Annotated[str | None, Argument(help=say("help.export_path"))] = None,
    format: Annotated[str | None, Option("--format", "--to", help=say("help.format"))] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help=say("help.output"))] = None,
) -> None:
    asked, ending = (name.lower().lstrip(".") for name in (format or "", output.suffix if output else ""))
    chosen: Any = _FORMATS.get(name := asked or ending or "html", name)
    if _FORMATS.get(ending, chosen) != chosen:
        raise UsageError("cli.format_and_name", format=asked, output=output)
    path, data = await options.client().files.export(path, chosen)
    name = f"{Path(path).stem}.{chosen}"
    target = output / name if output and output.is_dir() else output or Path(name)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    options.show({"path": str(target)}, str(target))
