"""The folders and files that a new team and a new member start with."""

import json
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

_KEEP = ".gitkeep"


def _tree(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    for item in folder.iterdir():
        if item.is_dir():
            yield from _tree(item, f"{prefix}{item.name}/")
        else:
            yield prefix + item.name, item


def _lay_out(template: str, target: Path, with_files: bool) -> None:
    for name, item in _tree(files("workspace_template") / template):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if with_files and item.name != _KEEP and not (target / name).exists():
            (target / name).write_bytes(item.read_bytes())


def lay_out_team(root: Path, *, is_new: bool) -> None:
    """Files that are there already stay. Only a new team gets files: in an old one, a missing file was deleted."""
    _lay_out("team", root, is_new)


def lay_out_member(folder: Path) -> None:
    _lay_out("member", folder, with_files=False)


def agent_file(role: str, instructions: str = "") -> bytes:
    """JSON's strings are YAML's too."""
    template = (files("workspace_template") / "member" / "AGENT.md").read_text("utf-8")
    return template.format(role=json.dumps(role, ensure_ascii=False), instructions=instructions).encode()
