"""A file's bytes as passages that know their page, sheet, slide or heading."""

from pathlib import PurePath

from jiuwen_teammate.research.passage import Passage
from jiuwen_teammate.research.text import cut, decode

MAX_MB = 50
ENDINGS = frozenset({".txt", ".md", ".markdown"})


class Unreadable(Exception):
    """A file gives no text. The message is the reason."""


def is_clutter(name: str) -> bool:
    """Whether a file is one that programs leave beside documents: hidden, a lock or a thumbnail cache."""
    base = PurePath(name).name.lower()
    return base.startswith((".", "~$")) or base in {"thumbs.db", "desktop.ini"}


def read_document(name: str, data: bytes) -> list[Passage]:
    """The passages of a file, whose name tells its format."""
    if PurePath(name).suffix.lower() not in ENDINGS:
        raise Unreadable("its format is not supported")
    if len(data) > MAX_MB * 2**20:
        raise Unreadable(f"it is larger than {MAX_MB} MB")
    try:
        return cut(decode(data))
    except ValueError as error:
        raise Unreadable(str(error)) from error
