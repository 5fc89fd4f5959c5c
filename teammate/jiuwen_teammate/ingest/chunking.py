"""Cutting text into passages."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from jiuwen_teammate.ingest.limits import check_passages
from jiuwen_teammate.retrieval.passage import Passage

# Sizes are UTF-8 bytes, which weigh both languages alike: 1,350 are about 220 English words or 450 Chinese characters.
ENOUGH, MAX_BYTES = 900, 1350
MAX_ROW, MAX_CAPTION = 4 * MAX_BYTES, 400
MAX_HEADING = 120  # characters

_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
# Where text may be split, best first: a sentence's end, a line's, a clause's, a word's, anywhere outside a figure.
_BORDERS = [
    re.compile(border)
    for border in (
        r"[。！？][”’」』）]*\s*|[.!?][\"'”’)]*\s+(?![\sa-z\d])",
        r"\n",
        r"[；、]|(?<!\d)，|[;,]\s",
        r"\s",
        r"[^\d.,．，]",
    )
]


def cut(text: str, locator: str = "") -> list[Passage]:
    """Cut plain text or Markdown into passages. Each locator is `locator`, followed by the heading above."""
    passages: list[Passage] = []
    for heading, blocks in _sections(text):
        passages += (Passage(", ".join(filter(None, (locator, heading))), piece) for piece in _pack(blocks))
        check_passages(len(passages))
    return passages


def cut_plain(text: str, locator: str = "") -> Iterator[Passage]:
    """Cut paragraphs and tables that share one locator, such as a page. Here `#` starts no heading."""
    return (Passage(locator, piece) for piece in _pack(filter(str.strip, text.split("\n\n"))))


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _sections(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each heading with its blocks. It is also the first block, as it may hold a year that a claim cites."""
    heading, has_body = "", False
    blocks: list[str] = []
    for title, block in _blocks(text):
        if title and has_body:
            yield heading, blocks
            blocks = []
        heading, has_body = title or heading, not title
        blocks.append(block)
    yield heading, blocks


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """Yield headings (each with its title), paragraphs, tables and fenced code."""
    lines: list[str] = []
    fence = ""
    for line in map(str.rstrip, text.splitlines()):
        mark = _FENCE.match(line)
        if fence or mark:
            if mark and not fence:
                fence = mark[1]
            elif line.lstrip().startswith(fence):
                fence = ""
            lines.append(line)
        elif len(lines) == 1 and _UNDERLINE.fullmatch(line) and not _UNDERLINE.fullmatch(lines[0]):
            yield _title(lines[0]), f"{lines.pop()}\n{line}"
        elif (heading := _HEADING.match(line)) or not line:
            yield from _paragraphs(lines)
            lines = []
            if heading:
                yield _title(heading[1]), line
        else:
            lines.append(line)
    yield from _paragraphs(lines)


def _title(heading: str) -> str:
    bare = heading.rstrip("#")
    words = (bare if bare.endswith(" ") else heading).replace("**", "").split()
    return " ".join(words)[:MAX_HEADING]


def _paragraphs(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Yield lines that stand together, with a table set apart from the text that touches it."""
    has_table = any(_TABLE_RULE.fullmatch(line) for line in lines)
    for _, group in groupby(lines, lambda line: has_table and "|" in line):
        yield "", "\n".join(group)


def _pack(blocks: Iterable[str]) -> Iterator[str]:
    """Join short blocks and split long ones."""
    pending = caption = ""
    for block in blocks:
        lines = block.split("\n")
        is_table = len(lines) > 2 and _is_table_head(lines[0], lines[1])
        if _size(joined := _join(pending, block)) <= MAX_BYTES:
            pieces = [joined]
        elif is_table:
            pieces = [pending.removesuffix(caption), *_split_table(_join(caption, "\n".join(lines[:2])), lines[2:])]
        elif _size(pending) >= ENOUGH or pending.endswith("|"):
            pieces = [pending, *_split(block, MAX_BYTES)]
        else:
            pieces = list(_split(joined, MAX_BYTES))
        *done, pending = pieces
        yield from filter(None, map(str.strip, done))
        # The short lines above a table name its subject and its unit.
        above = (_join(caption, block), block)
        caption = "" if is_table else next((text for text in above if _size(text) < MAX_CAPTION), "")
    if pending := pending.strip():
        yield pending


def _is_table_head(header: str, rule: str) -> bool:
    """Whether two lines start a table, and are short enough to be repeated in each of its passages."""
    return bool(_TABLE_RULE.fullmatch(rule)) and _size(header) < MAX_ROW and len(rule) < 2 * MAX_ROW


def _join(first: str, second: str) -> str:
    return f"{first}\n\n{second}" if first else second


def _split_table(head: str, lines: list[str]) -> Iterator[str]:
    """Yield whole rows, each group under the table's caption and header."""
    bytes_left = max(MAX_BYTES - _size(head), _size(head))
    rows: list[str] = []
    used = 0
    for row in (part for line in lines for part in _split(line, MAX_ROW)):
        if rows and used + _size(row) >= bytes_left:
            yield "\n".join([head, *rows])
            rows, used = [], 0
        rows.append(row)
        used += _size(row) + 1
    yield "\n".join([head, *rows])


def _split(text: str, most: int) -> Iterator[str]:
    """Yield pieces of up to `most` bytes, each cut at the best border in its second half. The last may be empty."""
    start = 0
    while True:
        fits = len(text[start : start + most].encode(errors="replace")[:most].decode(errors="ignore"))
        if start + fits == len(text):
            yield text[start:].strip()
            return
        end = _border(text, start + fits // 2, start + fits)
        if piece := text[start:end].strip():
            yield piece
        start = end


def _border(text: str, low: int, high: int) -> int:
    for border in _BORDERS:
        if ends := [match.end() for match in border.finditer(text, low, high)]:
            return ends[-1]
    return high
