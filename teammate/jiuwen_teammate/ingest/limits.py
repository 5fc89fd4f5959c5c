"""How much a document may yield. A small file can stand for a vast text, since it may use one string in many places."""

from jiuwen_teammate.text.decoding import Unreadable

MAX_CELLS = 5_000_000  # in one sheet or table, with the empty ones between them
MAX_PASSAGES = 500_000
# The text of a file may be 100 characters for each of its bytes, within these bounds.
_CHARACTERS_PER_BYTE, _LOWEST_LIMIT, _HIGHEST_LIMIT = 100, 10_000_000, 150_000_000


class TextLimit:
    """Counts the text of one document. A reader counts text before it copies it, so a refusal costs little."""

    def __init__(self, file_size: int) -> None:
        self.most = min(max(_CHARACTERS_PER_BYTE * file_size, _LOWEST_LIMIT), _HIGHEST_LIMIT)
        self.characters = 0

    def count(self, characters: int) -> None:
        self.characters += characters
        if self.characters > self.most:
            raise Unreadable(f"it yields more than {self.most:,} characters of text, the limit for a file of its size")


def check_cells(cells: int, name: str) -> None:
    if cells > MAX_CELLS:
        raise Unreadable(f"{name} has more than {MAX_CELLS:,} cells")


def check_passages(passages: int) -> None:
    if passages > MAX_PASSAGES:
        raise Unreadable(f"it yields more than {MAX_PASSAGES:,} passages")
