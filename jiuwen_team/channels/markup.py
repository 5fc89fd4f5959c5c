"""Markdown as styled spans. Platforms get those as data, so no text can turn into their markup or a mention."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len

Style = Literal["", "bold", "italic", "strike", "code", "block", "link"]

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")
_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike", "heading": "bold"}
_LINK_OR_MENTION = re.compile(r"(https?://[!#-;=?-~]*[\w/#=&-])|(?<![\w.])(@\w+)", re.A)
_MAX_PADDING = 32


class Span(NamedTuple):
    text: str
    style: Style = ""
    head: str = ""  # a table's header, for each message that the table runs into


def spans_of(markdown: str) -> list[Span]:
    spans: list[Span] = []
    found = (span for span in _blocks(SyntaxTreeNode(_PARSER.parse(markdown)).children, "\n\n", "") if span.text)
    for (style, head), run in groupby(found, lambda span: (span.style, span.head)):
        spans.append(Span("".join(span.text for span in run), style, head))
    return spans or [Span(markdown)]


def plain(spans: Iterable[Span]) -> str:
    return "".join(span.text for span in spans)


def unparsed(text: str, style: Style = "") -> Iterator[Span]:
    """A platform's client finds `@name` in ordinary text and calls that person, but not in code."""
    styles: tuple[Style, ...] = (style, "link", "code")
    return (Span(part, styles[n % 3]) for n, part in enumerate(_LINK_OR_MENTION.split(text)) if part)


def _blocks(nodes: list[SyntaxTreeNode], between: str, indent: str) -> Iterator[Span]:
    for number, node in enumerate(nodes):
        yield Span(between + indent if number else "")
        match node.type:
            case "fence" | "code_block":
                yield Span(node.content.rstrip("\n"), "block")
            case "table":
                yield _table(node)
            case "hr":
                yield Span("———")
            case "bullet_list" | "ordered_list":
                yield from _blocks(node.children, "\n", indent)
            case "list_item" | "blockquote":
                yield Span("▏" if node.type == "blockquote" else f"{node.info}. " if node.info else "• ")
                yield from _blocks(node.children, "\n", f"{indent}   ")
            case _:
                yield from _inline(node, "")


def _inline(node: SyntaxTreeNode, style: Style) -> Iterator[Span]:
    if node.type == "text":
        yield from unparsed(node.content, style)
    elif node.type == "code_inline":
        yield Span(node.content, "code")
    elif node.type in ("softbreak", "hardbreak"):
        yield Span("\n")
    inner = [span for child in node.children for span in _inline(child, _STYLES.get(node.type, style))]
    yield from inner
    if node.type in ("link", "image") and (target := str(node.attrs.get("href") or node.attrs.get("src") or "")):
        yield from unparsed(f" ({target})" if target != plain(inner) else "")  # no link hides where it leads


def _table(table: SyntaxTreeNode) -> Span:
    rows = [[plain(_inline(cell, "")) for cell in row.children] for part in table.children for row in part.children]
    widths = [min(max(map(cell_len, column)), _MAX_PADDING) for column in zip(*rows, strict=True)]
    head, *lines = (
        " | ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    )
    head += f"\n{'-|-'.join('-' * width for width in widths)}\n"
    return Span((head + "\n".join(lines)).rstrip("\n"), "block", head)
