"""Finding what a model or a person meant by a name."""

from collections.abc import Collection
from difflib import get_close_matches

from jiuwen_bus.board import Board
from jiuwen_bus.values import LEADER, fold_name


def _bare(name: str) -> str:
    return "".join(char for char in fold_name(name) if char.isalnum())


def meant(name: str, names: Collection[str]) -> str | None:
    """The one of the names that is plainly meant: letter case, spaces, `@`, `-` and `_` aside."""
    if name in names:
        return name
    alike = [known for known in names if _bare(known) == _bare(name)]
    return alike[0] if len(alike) == 1 else None


def no_such(what: str, name: str, names: Collection[str]) -> str:
    listed = list(names) if len(names) <= 30 else get_close_matches(name, names, 10, 0)
    return f"There is no {what} `{name}`. The {what}s: {', '.join(listed) or 'none'}."


def recipients(board: Board, to: str, sender: str) -> list[str]:
    """Raises LookupError for a name that is nobody's."""
    names = [LEADER, *board.members]
    if found := meant(to, names):
        return [found]
    if _bare(to) in ("all", "everyone", "team"):
        return [name for name in board.members if name != sender]
    raise LookupError(no_such("member", to, names))
