"""Adding a skill's folder to a team or to a member."""

from pathlib import Path

from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import USER
from jiuwen_team.resources.workspace import Workspace
from jiuwen_teammate.skills import SHARED_SKILLS, parse_skill
from jiuwen_teammate.text.decoding import decode
from jiuwen_teammate.workspace.paths import is_versioned, member_dir, relative


def skills_folder(workspace: Workspace, member: str | None) -> str:
    return f"{member_dir(workspace.member(member))}/skills" if member else SHARED_SKILLS


async def add_skill(workspace: Workspace, folder: Path, member: str | None = None) -> str:
    folder = folder.parent if folder.name.lower() == "skill.md" else folder
    try:
        skill = parse_skill("", decode((folder / "SKILL.md").read_bytes()))
    except (OSError, ValueError) as error:
        raise UsageError("files.no_skill", folder=folder, cause=getattr(error, "strerror", error)) from None
    target = f"{skills_folder(workspace, member)}/{relative(skill.name.replace('/', '-'))}"
    paths = [p for p in sorted(folder.rglob("*")) if p.is_file() and not p.is_symlink()]
    for path in sorted(paths, key=lambda path: path.name == "SKILL.md"):  # the skill counts once that is there
        if all(map(is_versioned, (inside := path.relative_to(folder)).parts)):
            await workspace.files.put(f"{target}/{relative(inside.as_posix())}", path.read_bytes(), USER)
    return skill.name
