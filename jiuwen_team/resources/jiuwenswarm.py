"""Making a team of a JiuwenSwarm team's folder, which is only read."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jiuwen_bus.connect import DATABASE, destroy
from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import Phrase, as_phrase, phrase, sentences
from jiuwen_bus.types import USER, MemberProfile
from jiuwen_leader.roster import create_member_dirs, gather_roster, member_name_fault
from jiuwen_team.resources.memory import memory_of
from jiuwen_team.resources.workspace import Workspace, editing
from jiuwen_teammate.skills import SHARED_SKILLS, skills_in
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import MEMBERS, ROOTS, TEAM_MEMORY, FileRefused, is_versioned
from jiuwen_teammate.workspace.template import MEMORY_PLACES, gathered_memory, lay_out_team

_MOUNTS = (".team", ".worktree")  # a member's views of folders that are not its own


@dataclass
class Imported:
    team: str
    files: int = 0
    entries: int = 0  # of the team's memory
    members: list[str] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)
    left_out: dict[str, Phrase] = field(default_factory=dict)  # with the cause


async def import_team(source: Path, target: Path, bus_url: str | None, actor: str) -> Imported:
    """Copy a team in. If that fails, nothing of the new team stays."""
    if not any((source / name).is_dir() for name in ROOTS):
        inside = sorted({path.parent.name for name in ROOTS for path in source.glob(f"*/{name}")})
        cause = phrase("import.not_a_team", source=source, folders=ROOTS)
        raise UsageError(sentences(cause, phrase("import.teams_inside", teams=inside) if inside else None))
    if target.exists():
        raise UsageError("import.team_exists", team=target.name)
    if target.resolve().is_relative_to(source.resolve()):
        raise UsageError("import.inside_source", source=source)
    try:
        lay_out_team(target, is_new=True)
        async with editing(target, bus_url, actor) as workspace:
            return await _fill(workspace, source, Imported(target.name))
    except BaseException:
        if (target / DATABASE).exists():
            await destroy(target, bus_url)
        shutil.rmtree(target, ignore_errors=True)
        raise


async def _fill(workspace: Workspace, source: Path, imported: Imported) -> Imported:
    files = workspace.files
    found = [path for top in ROOTS if (source / top).is_dir() for path in _walk(source, top, imported.left_out)]
    taken: set[str] = set()
    # Oldest first: recall takes the order of the versions for the notes' age.
    for path in sorted(found, key=lambda path: ((source / path).stat().st_mtime, path)):
        try:
            if path not in MEMORY_PLACES:
                await _copy(files, source, path, taken)
            imported.files += 1
        except (OSError, FileRefused) as error:
            imported.left_out[path] = as_phrase(getattr(error, "strerror", None) or error)
    if memory := gathered_memory(source):
        await files.put(TEAM_MEMORY, memory, USER)
    names = [path.name.removesuffix("_workspace") for path in (source / MEMBERS).glob("*_workspace") if path.is_dir()]
    await create_member_dirs(files, [MemberProfile(name=name) for name in names if not member_name_fault(name)])
    imported.members = sorted(member.name for member in await gather_roster(files, (), ()))
    imported.skills = [skill.name for skill in await skills_in(files, SHARED_SKILLS)]
    imported.entries = len(await memory_of(workspace))
    return imported


async def _copy(files: Files, source: Path, path: str, taken: set[str]) -> None:
    if (source / path).stat().st_size > (most := files.live.board.setup.limits.file_mb) * 1e6:
        raise FileRefused("import.too_large", limit=most)
    if (twin := files.version(path)) and twin.path in taken:
        raise FileRefused("import.same_name", other=twin.path)
    await files.put(path, (source / path).read_bytes(), USER)
    taken.add(path)


def _walk(source: Path, folder: str, left_out: dict[str, Phrase]) -> Iterator[str]:
    """Yield the files to copy. JiuwenSwarm links members' folders and skills in, and no other link is followed."""
    for item in sorted((source / folder).iterdir()):
        path = f"{folder}/{item.name}"
        if item.name in _MOUNTS or not is_versioned(item.name):
            continue
        is_skill = item.parent.name == "skills" and folder.count("/") <= 2 and (item / "SKILL.md").is_file()
        if not item.name.isprintable():
            left_out[ascii(path)] = phrase("import.unprintable")
        elif item.is_dir() and (not item.is_symlink() or folder == MEMBERS or is_skill):
            yield from _walk(source, path, left_out)
        elif item.is_file() and not item.is_symlink():
            yield path
        else:
            left_out[path] = phrase("import.special")
