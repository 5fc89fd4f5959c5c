"""Rows of cells, laid out as people do, as Markdown tables with a caption and a header."""

import re
from collections.abc import Iterable, Iterator, Sequence

from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_teammate.ingest.limits import TextLimit, check_cells

Row = list[str]

A_TABLE = phrase("unreadable.a_table")
_FIGURE = re.compile(r"(?!(?:19|20)\d\d$)[-+−($€£¥￥ ]*\d[\d.,' ]*[%)$€£]?")  # a year may head a column


def to_markdown(rows: Iterable[Sequence[str]], limit: TextLimit, what: Phrase = A_TABLE) -> str:
    """Write rows as Markdown tables. `what` names the rows in the error if there are too many cells."""
    return "\n\n".join(_render(table, limit) for table in _tables(_tidy(rows, limit, what)))


def _tidy(rows: Iterable[Sequence[str]], limit: TextLimit, what: Phrase) -> Iterator[Row]:
    """Yield the rows with each cell on one line, and with one empty row for each gap."""
    width = height = 0
    follows_text = False
    for row in rows:
        width = max(width, len(row))
        if row:
            height += 1
        check_cells(width * height, what)
        limit.count(sum(map(len, row)))
        tidy = [" ".join(cell.split()).replace("|", "\\|") for cell in row] if any(row) else []
        if any(tidy) or follows_text:
            yield tidy
        follows_text = any(tidy)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _has_figures(row: Row) -> bool:
    return any(map(_FIGURE.fullmatch, row))


def _tables(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Yield a sheet's tables, without empty rows. Another starts where figures are followed by a gap and a header."""
    table: list[Row] = []
    start = None  # where the next table would start
    for row in rows:
        if not any(row):
            if table and _has_figures(table[-1]):
                start = len(table)
            continue
        if start and _filled(row) > 1:
            if not _has_figures(row) and (start < len(table) or 2 * _filled(row) > _filled(table[start - 1]) + 1):
                yield table[:start]
                table = table[start:]
            start = None
        table.append(row)
    if table:
        yield table


def _render(rows: list[Row], limit: TextLimit) -> str:
    used = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    limit.count(len(rows) * len(used))  # the borders, which empty cells have too
    rows = [[row[column] if column < len(row) else "" for column in used] for row in rows]
    widest = max(map(_filled, rows[:20]))
    # The header is the first row that is about as full as the others, or else the one above the first figures.
    top = next(number for number, row in enumerate(rows) if 2 * _filled(row) > widest)
    if top and _has_figures(rows[top]) and _filled(rows[top - 1]) > 1:
        top -= 1
    header, *body = rows[top:]
    if len(body) > 1 and _is_second_header(header, body[0]) and _has_figures(body[1]):
        header = _join_headers(header, body.pop(0), limit)
    elif top and _filled(rows[top - 1]) > 1 and _is_second_header(rows[top - 1], header) and not header[0]:
        top -= 1
        header = _join_headers(rows[top], header, limit)
    caption = "\n".join("; ".join(filter(None, row)) for row in rows[:top])
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(used), *body))
    return f"{caption}\n\n{table}".lstrip()


def _is_second_header(header: Row, row: Row) -> bool:
    """Whether a row goes on with the header: it gives units, or the quarters of a year whose cell spans them."""
    spans = any(cell and above in ("", left) for left, above, cell in zip(header, header[1:], row[1:], strict=False))
    return (spans or not row[0]) and not _has_figures(row)


def _join_headers(upper: Row, lower: Row, limit: TextLimit) -> Row:
    joined, spanning = [], ""
    for above, below in zip(upper, lower, strict=True):
        spanning = above or spanning
        limit.count(len(spanning) - len(above))
        joined.append(" ".join(dict.fromkeys(filter(None, (spanning, below)))))
    return joined
