"""Cut prose into the units that cite: sentences and table rows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jiuwen_teammate.citations.prose import BLOCK, BULLET, INLINE, LINE, MARKER, Span, cover

QUOTATION = re.compile(
    r"“[^“”]{1,2000}+”|「[^「」]{1,2000}+」|『[^『』]{1,2000}+』|‘(?:[^‘’]|’(?=[a-z])){1,2000}+’"
    r'|(?<![0-9A-Za-z=])"(?!\s)[^"]{1,2000}+"'
)

_HEADING = r"#{1,6}[ \t]+(?:\d{1,2}(?:\.\d{1,2})*[.、]?[ \t]+)?"
_OPENING = re.compile(rf"[\s>]*+(?:(?P<heading>{_HEADING}|(?=\*\*[^*]+\*\*\s*+$))|(?P<item>{BULLET}))?")
_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s>|:-]++$")
_SOURCE_NOTE = re.compile(r"[*_(（]*+(?:(?:data )?sources?|(?:数据|资料)?来源)[*_]*+[:：]", re.I)
_CLOSERS = r"[\"'”’」』)）*_]*+"
# Markers after the full stop belong to the sentence before it, unless they are the subject of the next: "[S1] says".
_END = re.compile(
    rf"(?:[。！？]++{_CLOSERS}(?:\s*+{MARKER}++)*+"
    rf"|(?<![.!?])[.!?]++{_CLOSERS}(?:(?:\s*+{MARKER}++)++(?! [a-z])|(?=\s++[^a-z]|[一-鿿])))[.。]?"
)
_ABBREVIATION = re.compile(
    r"\b(?:[A-Z]|[a-z]\.[a-z]|Mrs?|Ms|Dr|Prof|St|Nos?|Inc|Corp|Co|Ltd|Fig|Rs|vs|approx|ca|c|est|pp?|al"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\Z"
)


class Sentence(NamedTuple):
    span: Span
    lenders: tuple[Span, ...] = ()  # whose citations hold if it has none: its list item; its table's header and note
    heads: tuple[Span, ...] = ()  # where the units of a row's figures may stand: its table's caption and header


class _Block(NamedTuple):
    kind: str
    span: Span


def sentences(prose: str) -> Iterator[Sentence]:
    """Yield the sentences of a text whose code and markers are covered."""
    blocks = _blocks(prose)
    for at, (kind, span) in enumerate(blocks):
        if kind == "row":
            continue
        if kind != "header":
            yield from (Sentence(part, (span,) if kind == "item" else ()) for part in _split(prose, *span))
            continue
        end = at + 1
        while end < len(blocks) and blocks[end].kind == "row":
            end += 1
        note = [block.span for block in blocks[end : end + 1] if _SOURCE_NOTE.match(prose, *block.span)]
        caption = [block.span for block in blocks[at - 1 : at] if block.kind != "row"]
        yield Sentence(span)
        yield from (Sentence(row.span, (span, *note), (span, *caption, *note)) for row in blocks[at + 1 : end])


def _blocks(prose: str) -> list[_Block]:
    blocks: list[_Block] = []
    lines = list(LINE.finditer(prose))
    before = ""  # the kind of the line above
    for at, line in enumerate(lines):
        opening = _OPENING.match(line[0])
        assert opening
        body = line[0][opening.end() :].rstrip()
        if not body or body[0] == BLOCK:
            before = ""
            continue
        if _RULE.match(body):
            continue
        start = line.start() + opening.end()
        end = start + len(body)
        kind = opening.lastgroup or "paragraph"
        if "|" in body and before in ("header", "row"):
            kind = "row"
        elif body[0] == "|" or ("|" in body and at + 1 < len(lines) and _RULE.match(lines[at + 1][0])):
            kind = "header"
        elif kind == "paragraph" and before in ("paragraph", "item"):
            kind, (start, _) = blocks.pop()
        blocks.append(_Block(kind, (start, end)))
        before = kind
    return blocks


def _split(prose: str, start: int, end: int) -> Iterator[Span]:
    block = prose[start:end]
    # A quotation is checked whole, so only its last full stop can end a sentence.
    block = cover(block, ((found.start() + 1, found.end() - 2) for found in QUOTATION.finditer(block)), INLINE)
    stops = [
        stop.end()
        for stop in _END.finditer(block)
        if stop[0] != "." or not _ABBREVIATION.search(block, max(0, stop.start() - 6), stop.start())
    ]
    for left, right in zip([0, *stops], [*stops, len(block)], strict=True):
        if part := block[left:right].lstrip():
            yield start + right - len(part), start + right
