"""PowerPoint: each slide's text, tables, chart data and notes."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import groupby
from typing import Any

from jiuwen_bus.phrases import phrase
from jiuwen_teammate.ingest.chunking import cut_plain
from jiuwen_teammate.ingest.limits import TextLimit, check_cells
from jiuwen_teammate.ingest.readers.cells import format_cell
from jiuwen_teammate.ingest.readers.tables import to_markdown
from jiuwen_teammate.retrieval.passage import Passage


def read_slides(data: bytes, limit: TextLimit) -> Iterator[Passage]:
    from pptx import Presentation

    for number, slide in enumerate(Presentation(BytesIO(data)).slides, 1):
        blocks = list(_blocks(slide.shapes, limit))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
            blocks.append(notes.text)
        yield from cut_plain("\n\n".join(blocks).replace("\v", "\n"), f"slide {number}")  # \v is a line break


def _blocks(shapes: Iterable[Any], limit: TextLimit) -> Iterator[str]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):  # a group
            yield from _blocks(shape.shapes, limit)
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            # Not by `table.rows`, which lists all rows again for each one.
            rows = groupby(shape.table.iter_cells(), lambda cell: cell._tc.getparent())
            yield to_markdown(([cell.text for cell in row] for _, row in rows), limit)
        elif getattr(shape, "has_chart", False):
            yield _chart(shape.chart.element, limit)


def _chart(chart: Any, limit: TextLimit) -> str:
    """Read a chart's titles and data from its XML, as python-pptx knows neither 3-D plots nor number formats."""
    titles = ["".join(title.itertext("{*}t", "{*}v")) for title in chart.iter("{*}title")]
    limit.count(sum(map(len, titles)))  # many shapes may show one chart
    header, rows = [""], dict[int, list[str]]()
    all_series = list(chart.iter("{*}ser"))
    for column, series in enumerate(all_series, 1):
        header.append(series.findtext("{*}tx//{*}v", ""))
        for at, tags in ((0, ("cat", "xVal")), (column, ("val", "yVal"))):
            for part in (part for tag in tags for part in series.findall(f"{{*}}{tag}")):
                for index, text in _points(part, series.find("{*}dLbls/{*}numFmt") if at else None):
                    if index not in rows:
                        check_cells(len(rows) * len(all_series), phrase("unreadable.a_chart"))
                        rows[index] = [""] * (len(all_series) + 1)
                    rows[index][at] = rows[index][at] or text
    return "\n".join([*titles, "", to_markdown([header, *(rows[index] for index in sorted(rows))], limit)])


def _points(part: Any, label_format: Any) -> Iterator[tuple[int, str]]:
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    number_format = part.findtext(".//{*}formatCode", "")
    if label_format is not None and label_format.get("sourceLinked") != "1":
        number_format = label_format.get("formatCode", "")
    for point in part.iter("{*}pt"):
        value = point.findtext("{*}v", "")
        if point.getparent().tag.endswith(("numCache", "numLit")) and value[-1:].isdigit():
            value = from_excel(float(value)) if is_date_format(number_format) else float(value)
        yield int(point.get("idx")), format_cell(value, number_format)
