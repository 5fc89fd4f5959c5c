"""The folders and files that a new team and a new member start with."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from jiuwen_bus.errors import UsageError
from jiuwen_teammate.text.decoding import Unreadable, decode
from jiuwen_teammate.workspace.paths import SHARED, TEAM_MEMORY

MEMORY_PLACES = (TEAM_MEMORY, f"{SHARED}/{TEAM_MEMORY}", f"{SHARED}/TEAM_MEMORY.md")  # where JiuwenSwarm writes it
TEMPLATE = "template"  # the author of the files that a team starts with
_KEEP = ".gitkeep"


def _tree(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    for item in folder.iterdir():
        if item.is_dir():
            yield from _tree(item, f"{prefix}{item.name}/")
        else:
            yield prefix + item.name, item


@cache
def _template(name: str) -> dict[str, bytes]:
    return {path: item.read_bytes() for path, item in _tree(files("workspace_template") / name)}


def template_file(path: str) -> bytes | None:
    return _template("team").get(path)


def _lay_out(template: str, target: Path, with_files: bool) -> None:
    for name, data in _template(template).items():
        (file := target / name).parent.mkdir(parents=True, exist_ok=True)
        if with_files and file.name != _KEEP and not file.exists():
            file.write_bytes(data)


def lay_out_team(root: Path, *, is_new: bool) -> None:
    """Create a team's folders, and overwrite nothing. Only a new team gets files: an old one may have deleted them."""
    target = root / TEAM_MEMORY
    brings_memory = any((root / name).is_file() for name in MEMORY_PLACES[1:])
    if brings_memory and (is_new or not target.parent.exists()) and (memory := gathered_memory(root)):
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(memory)
    _lay_out("team", root, is_new)


def gathered_memory(root: Path) -> bytes:
    """Join the TEAM_MEMORY.md files of a folder into one, the latest last."""
    found = [path for name in MEMORY_PLACES if (path := root / name).is_file() and not path.is_symlink()]
    texts: list[str] = []
    for path in sorted(found, key=lambda path: path.stat().st_mtime):
        try:
            text = decode(path.read_bytes()).strip() + "\n"
        except Unreadable as error:
            raise UsageError("reading.failed", path=path, cause=error) from None
        if not any(text in other for other in texts):
            texts = [*(other for other in texts if other not in text), text]
    # Under a heading, the first lines of one file do not join the last entry of another.
    later = [text if text.startswith("#") else f"# Team memory\n\n{text}" for text in texts[1:]]
    return "\n".join([*texts[:1], *later]).lstrip().encode()


def lay_out_member(folder: Path) -> None:
    _lay_out("member", folder, with_files=False)


def agent_file(role: str, instructions: str = "") -> bytes:
    """Return a member's AGENT.md. The role is quoted as a JSON string, which is valid YAML too."""
    template = _template("member")["AGENT.md"].decode()
    return template.format(role=json.dumps(role, ensure_ascii=False), instructions=instructions).encode()
