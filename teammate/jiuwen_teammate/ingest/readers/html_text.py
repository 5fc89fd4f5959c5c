"""HTML as text that keeps only the marks of headings, lists, code and tables.

Marks inside a sentence would keep a quotation from matching it. The text is written from the parser's events, and no
tree is built or searched, so the time is linear however the tags nest.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from jiuwen_teammate.ingest.limits import TextLimit, check_cells
from jiuwen_teammate.ingest.readers.tables import A_TABLE, Row, to_markdown

_MAX_SPAN = 50
_MAX_INDENT = 40
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_UNSEEN = {"title", "script", "style", "template", "noscript", "svg", "nav"}
_STRUCK = {"del", "s"}
_LISTS = {"ul", "ol"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "details", "div", "figcaption", "figure", "footer", "header", "hr"),
    *("main", "p", "pre", "section", "summary", "dl", "dt", "dd", "li", "table", "caption", "tr", "td", "th"),
    *_HEADINGS,
    *_LISTS,
}
_WHITESPACE = re.compile(r"[ \t\r\n]{2,}|[\t\r]")
_NEW_LINE, _NEW_PARAGRAPH = "\n", "\n\n"


def html_to_markdown(html: str, limit: TextLimit) -> str:
    _parse(html, layout := _LayoutFinder())
    _parse(html, converter := _Converter(layout.tables, limit))
    return "".join(converter.page.parts).replace("\xa0", " ")


def _parse(html: str, target: object) -> None:
    """Have lxml call the target's `start`, `end`, `data` and `close`. It ends every tag that it starts."""
    from lxml.etree import HTMLParser

    parser = HTMLParser(target=target, huge_tree=True)
    parser.feed(f"<html>{html}")  # with the tag, lxml takes neither an XML declaration nor an empty text amiss
    parser.close()


class _LayoutFinder:
    """Finds the tables that lay out a page: those that hold a heading or another table. They are numbered from 0."""

    def __init__(self) -> None:
        self.tables: set[int] = set()
        self.open: list[int] = []
        self.numbers = count()
        self.unseen = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.unseen += tag in _UNSEEN
        if self.open and not self.unseen and (tag == "table" or tag in _HEADINGS):
            self.tables.add(self.open[-1])
        if tag == "table":
            self.open.append(next(self.numbers))

    def end(self, tag: str) -> None:
        self.unseen -= tag in _UNSEEN
        if tag == "table":
            self.open.pop()

    def close(self) -> None:
        pass


@dataclass(slots=True)
class _Cell:
    columns: int = 1
    rows: int = 1
    parts: list[str] = field(default_factory=list)


class _Table:
    """Gathers the cells of a table of data. Text outside its cells counts as its caption."""

    def __init__(self) -> None:
        self.caption: list[str] = []
        self.lines: list[list[_Cell]] = [[]]
        self.parts = self.caption  # where text goes now

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "tr":
            self.lines.append([])
        elif tag in ("td", "th"):
            columns, rows = (min(_number(attributes, name), _MAX_SPAN) for name in ("colspan", "rowspan"))
            self.lines[-1].append(cell := _Cell(columns, rows))
            self.parts = cell.parts

    def end(self, tag: str) -> None:
        if tag in ("td", "th"):
            self.parts = self.caption

    def rows(self) -> Iterator[Row]:
        """Yield the rows, with every cell in its column. One that spans rows is repeated in each of them."""
        hanging: dict[int, tuple[str, int]] = {}  # by column: a cell's text, and the number of the first row without it
        cells = 0
        for number, line in enumerate(self.lines):
            hanging = {column: (text, end) for column, (text, end) in hanging.items() if number < end}
            cells += len(hanging) + sum(cell.columns for cell in line)
            check_cells(cells, A_TABLE)
            column = 0
            for cell in line:
                for text in ["".join(cell.parts).strip(), *[""] * (cell.columns - 1)]:
                    while column in hanging:
                        column += 1
                    hanging[column] = (text, number + cell.rows)
            if any(text for text, _ in hanging.values()):
                yield [hanging[column][0] if column in hanging else "" for column in range(max(hanging) + 1)]


def _number(attributes: Mapping[str, str], name: str) -> int:
    value = attributes.get(name, "").strip()
    return int(value[:9]) if value.isdecimal() else 1


class _Page:
    """The Markdown as it is written: lines, the gaps between them, and the marks and indents of list items."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.line: list[str] = []  # running text that is yet to be written
        self.gap = ""  # what is to stand before the next line
        self.marker = ""  # of an item that has no text yet
        self.indents = [0]

    def write(self, text: str) -> None:
        for line in text.split("\n"):
            indent = " " * self.indents[-1] if line else ""
            if self.marker:
                indent = self.marker.rjust(len(indent))
            self.parts.append(f"{self.gap if self.parts else ''}{indent}{line}")
            self.gap, self.marker = _NEW_LINE, ""

    def end_line(self) -> bool:
        """Write the running text, and return whether there was any."""
        text = _WHITESPACE.sub(lambda found: "\n" if "\n" in found[0] else " ", "".join(self.line)).strip()
        self.line.clear()
        if text:
            self.write(text)
        return bool(text)

    def end_paragraph(self) -> None:
        self.end_line()
        if not self.marker:
            self.gap = _NEW_PARAGRAPH

    def write_block(self, text: str) -> None:
        self.end_paragraph()
        if text:
            self.write(text)
            self.end_paragraph()

    def start_item(self, marker: str) -> None:
        self.end_line()
        self.marker = marker
        self.indents.append(min(self.indents[-1] + len(marker), _MAX_INDENT))

    def end_item(self) -> None:
        self.end_line()
        if not self.marker:
            self.gap = _NEW_LINE
        self.marker = ""
        self.indents.pop()


class _Converter:
    """Turns the parser's events into a page. A heading, a `pre` or a table of data is gathered and written whole."""

    def __init__(self, layout_tables: set[int], limit: TextLimit) -> None:
        self.layout_tables, self.limit = layout_tables, limit
        self.page = _Page()
        self.table_numbers = count()
        self.lists: list[Iterator[int] | None] = []  # for each open list, the numbers of its items if it has any
        self.pending: list[str] = []  # the text since the last tag, which the parser hands over in pieces
        self.depth = self.unseen = self.struck = 0
        self.is_raised = False  # the next text is the start of a superscript
        self.gathering, self.gathering_depth = "", 0  # the tag that is being gathered
        self.gathered: list[str] = []
        self.table: _Table | None = None

    def data(self, text: str) -> None:
        if not self.unseen:
            self.pending.append(text)

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.take_text()
        self.depth += 1
        self.unseen += tag in _UNSEEN
        is_data_table = tag == "table" and next(self.table_numbers) not in self.layout_tables
        if self.unseen:
            return
        self.struck += tag in _STRUCK
        if tag == "sup":
            self.is_raised = True
        elif tag == "q":
            self.add('"')
        elif self.gathering:
            if tag == "br" or (tag in _BLOCKS and self.gathering != "pre"):
                self.add("\n")
            if self.table:
                self.table.start(tag, attributes)
        elif is_data_table or tag == "pre" or tag in _HEADINGS:
            self.gathering, self.gathering_depth = tag, self.depth
            self.table = _Table() if is_data_table else None
        else:
            self.start_block(tag, attributes)

    def end(self, tag: str) -> None:
        self.take_text()
        self.depth -= 1
        if self.unseen:
            self.unseen -= tag in _UNSEEN
            return
        self.struck -= tag in _STRUCK
        if tag == "sup":
            self.is_raised = False
        elif tag == "q":
            self.add('"')
        elif not self.gathering:
            self.end_block(tag)
        elif self.depth < self.gathering_depth:
            self.page.write_block(self.gathered_block())
            self.gathering, self.gathered, self.table = "", [], None
        elif tag in _BLOCKS:
            self.add("\n")
            if self.table:
                self.table.end(tag)

    def close(self) -> None:
        self.take_text()
        self.page.end_line()

    def take_text(self) -> None:
        if not (text := "".join(self.pending)):
            return
        self.pending.clear()
        if words := text.strip():
            if self.struck and not self.gathering:
                text = text.replace(words, f"~~{words}~~")
            # Without the mark, 10³ and a figure with a footnote's number would read as other figures.
            if self.is_raised and not words.startswith(("[", "st", "nd", "rd", "th")):
                text = f"^{text}"
            self.is_raised = False
        self.add(text)

    def add(self, text: str) -> None:
        (self.table.parts if self.table else self.gathered if self.gathering else self.page.line).append(text)

    def start_block(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "br":
            if not self.page.end_line():
                self.page.end_paragraph()
        elif tag == "li":
            numbers = self.lists[-1] if self.lists else None
            self.page.start_item(f"{next(numbers)}. " if numbers else "- ")
        elif tag == "dd":
            self.page.start_item(":   ")
        elif tag in _LISTS and self.lists:
            self.page.end_line()
        elif tag in _BLOCKS:
            self.page.end_paragraph()
        if tag in _LISTS:
            self.lists.append(count(_number(attributes, "start")) if tag == "ol" else None)

    def end_block(self, tag: str) -> None:
        if tag in _LISTS:
            self.lists.pop()
        if tag in ("li", "dd"):
            self.page.end_item()
        elif tag == "dt":
            self.page.end_line()
        elif tag in _BLOCKS:
            self.page.end_paragraph()

    def gathered_block(self) -> str:
        if self.table:
            caption = " ".join("".join(self.table.caption).split())
            return f"{caption}\n\n{to_markdown(self.table.rows(), self.limit)}".strip()
        text = "".join(self.gathered)
        if not text.strip():
            return ""
        if self.gathering == "pre":
            return "\n".join(["```", text.rstrip().lstrip("\n"), "```"])
        return " ".join(["#" * int(self.gathering[1]), *text.split()])
