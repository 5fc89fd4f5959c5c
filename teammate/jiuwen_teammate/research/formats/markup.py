"""HTML, and Word by way of HTML, as text that keeps only the marks of headings, lists and tables."""

import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import TYPE_CHECKING

from jiuwen_teammate.decoding import Unreadable, decode
from jiuwen_teammate.research.cutting import cut
from jiuwen_teammate.research.formats.tables import Row, to_markdown
from jiuwen_teammate.research.passage import Passage

if TYPE_CHECKING:
    from bs4 import Tag

MAX_MARKUP_MB = 20  # its tree takes some 50 times as much memory
_MAX_SPAN = 50
_HEADINGS = ["h1", "h2", "h3", "h4", "h5", "h6"]
_UNSEEN = ["title", "script", "style", "template", "noscript", "svg", "nav"]
# Marks inside a sentence would keep a quotation from matching it.
_PLAIN = ["a", "b", "strong", "i", "em", "code", "kbd", "samp", "blockquote", "hr", "img", "video"]


def read_html(data: bytes) -> list[Passage]:
    _check_size(len(data))
    return cut(_markdown(decode(data)))


def read_word(data: bytes) -> list[Passage]:
    import mammoth

    with zipfile.ZipFile(BytesIO(data)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist() if member.filename.endswith(".xml")))
    html = mammoth.convert_to_html(
        BytesIO(data),
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        convert_image=lambda image: [],
    ).value
    # Notes are gathered at the end, where they would seem to belong to the last heading.
    return cut(_markdown(html.replace('<ol><li id="footnote-', '<h1>Footnotes</h1><ol><li id="footnote-', 1)))


def _check_size(size: int) -> None:
    if size > MAX_MARKUP_MB * 2**20:
        raise Unreadable(f"its text and markup are larger than {MAX_MARKUP_MB} MB")


def _markdown(html: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    class Converter(MarkdownConverter):
        def convert_table(self, el: "Tag", text: str, parent_tags: set[str]) -> str:
            caption = el.caption.get_text().strip() if el.caption else ""
            return f"\n\n{caption}\n\n{to_markdown(_rows(el))}\n\n"

    soup = BeautifulSoup(f"<html>{html}", "lxml")  # the tag keeps it from warning of text that looks like XML or a URL
    for tag in soup.find_all(_UNSEEN):
        tag.clear()
    for tag in soup.find_all("ol"):
        if len(tag) > 2000:  # markdownify numbers each item by counting those before it
            tag.name = "ul"
    for tag in soup.find_all("sup"):  # or 10³ and a figure with a footnote's mark would read as other figures
        tag.insert(0, "" if tag.get_text().startswith(("[", "st", "nd", "rd", "th")) else "^")
    for tag in soup.select("td br, th br, td p, td div, td li, th p, th div"):
        tag.insert_after(" ")
    for table in soup.find_all("table"):
        if table.find(["table", *_HEADINGS]):  # it lays out a page
            for tag in table.find_all(["tr", "td", "th"]):
                if tag.find_parent("table") is table:
                    tag.name = "div"
            table.name = "div"
    converter = Converter(
        heading_style="atx", bullets="-", strip=_PLAIN, escape_asterisks=False, escape_underscores=False
    )
    try:
        return converter.convert_soup(soup).replace("\xa0", " ")
    except RecursionError:  # tags that are never closed nest without end
        return soup.get_text(" ")


def _rows(table: "Tag") -> Iterator[Row]:
    """A table's rows, with every cell in its column. One that spans rows is repeated in each of them."""
    hanging: dict[int, tuple[str, int]] = {}  # by column: a cell's text, and the number of the first row without it
    for number, line in enumerate(table.find_all("tr")):
        row = {column: text for column, (text, end) in hanging.items() if number < end}
        column = 0
        for cell in line.find_all(["td", "th"]):
            for text in [cell.get_text(), *[""] * (_span(cell, "colspan") - 1)]:
                while column in row:
                    column += 1
                row[column] = text
                hanging[column] = (text, number + _span(cell, "rowspan"))
        if any(text.strip() for text in row.values()):
            yield [row.get(column, "") for column in range(max(row) + 1)]


def _span(cell: "Tag", name: str) -> int:
    value = str(cell.get(name, "")).strip()
    return min(int(value), _MAX_SPAN) if value.isdecimal() else 1
