"""How much a document may yield. A small file can stand for a vast text, since it may use one string in many places."""

from jiuwen_bus.phrases import Phrase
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
            raise Unreadable("unreadable.too_much_text", limit=self.most)


def check_cells(cells: int, what: Phrase) -> None:
    if cells > MAX_CELLS:
        raise Unreadable("unreadable.too_many_cells", what=what, limit=MAX_CELLS)


def check_passages(passages: int) -> None:
    if passages > MAX_PASSAGES:
        raise Unreadable("unreadable.too_many_passages", limit=MAX_PASSAGES)
