"""Finding what a model or a person meant by a name."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Literal

from jiuwen_bus.board.board import Board
from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import LEADER, name_key

Kind = Literal["agent", "grantable_tool", "member", "skill", "task", "tool"]


def _bare(name: str) -> str:
    return "".join(char for char in name_key(name) if char.isalnum())


def match_name(name: str, names: Collection[str]) -> str | None:
    """Return the one name that is plainly meant, ignoring letter case, spaces, `@`, `-` and `_`."""
    if name in names:
        return name
    alike = [known for known in names if _bare(known) == _bare(name)]
    return alike[0] if len(alike) == 1 else None


def no_such(what: Kind, name: str, names: Collection[str]) -> Phrase:
    """Say that nothing has this name, and list the names that exist."""
    listed = list(names) if len(names) <= 30 else get_close_matches(name, names, 10, 0)
    return phrase(f"names.no_{what}", name=name, names=listed or phrase("common.none"))


def recipients(board: Board, to: str, sender: str) -> list[str]:
    """Return the members that `to` names. Raise UsageError if it names nobody."""
    names = [LEADER, *board.members]
    if found := match_name(to, names):
        return [found]
    if _bare(to) in ("all", "everyone", "team"):
        return [name for name in board.members if name != sender]
    raise UsageError(no_such("member", to, names))
