"""Excel workbooks and CSV files."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BytesIO, StringIO
from itertools import islice
from typing import Any

from jiuwen_bus.phrases import phrase
from jiuwen_teammate.ingest.chunking import cut_plain
from jiuwen_teammate.ingest.limits import TextLimit
from jiuwen_teammate.ingest.readers.cells import format_cell
from jiuwen_teammate.ingest.readers.tables import Row, to_markdown
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.text.decoding import Unreadable, decode

_LAST_ROW = 1_048_576  # of a sheet in Excel
# Chinese Excel has built-in date formats that a file names by number alone, and that openpyxl takes for numbers.
_CHINESE_DATES = dict.fromkeys([*range(27, 37), *range(50, 59)], "ymd") | dict.fromkeys([27, 36, 50, 52, 57], "ym")


def read_xlsx(data: bytes, limit: TextLimit) -> Iterator[Passage]:
    from openpyxl import load_workbook
    from openpyxl.utils.datetime import from_excel

    def show(cell: Any) -> str:
        if cell.value is None:
            return ""
        if cell.data_type == "n" and (date_format := _CHINESE_DATES.get(cell.style_array.numFmtId)):
            return format_cell(from_excel(cell.value, book.epoch), date_format)
        return format_cell(cell.value, cell.number_format)

    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs state a wrong size, and rows beyond it would be lost
        for number, row in enumerate(sheet.iter_rows(), 1):  # with every row that the file leaves out
            if number > _LAST_ROW:
                raise Unreadable("unreadable.too_many_rows", sheet=sheet.title, limit=_LAST_ROW)
            yield list(map(show, row))

    book: Any = load_workbook(BytesIO(data), read_only=True, data_only=True, keep_links=False)
    with closing(book):
        for sheet in book.worksheets:
            yield from _cut_sheet(rows(sheet), sheet.title, limit)


def read_xls(data: bytes, limit: TextLimit) -> Iterator[Passage]:
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=StringIO())
    except xlrd.biffh.XLRDError as error:
        if "encrypted" in str(error):
            raise Unreadable("unreadable.encrypted") from error
        raise

    def show(cell: Any) -> str:
        value = cell.value
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(value, book.datemode)
            value = moment.time() if value < 1 else moment
        elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
            value = bool(value)
        elif cell.ctype == xlrd.XL_CELL_ERROR:
            value = xlrd.error_text_from_code[value]
        key = book.xf_list[cell.xf_index].format_key
        return format_cell(value, getattr(book.format_map.get(key), "format_str", None) or _CHINESE_DATES.get(key, ""))

    for sheet in book.sheets():
        yield from _cut_sheet((list(map(show, row)) for row in sheet.get_rows()), sheet.name, limit)


def read_csv(data: bytes, limit: TextLimit) -> Iterator[Passage]:
    text = decode(data)
    if stated := re.match(r'"?sep=(.)"?\n', text):  # Excel's own way to name the separator
        separator, text = stated[1], text[stated.end() :]
    else:
        separator = max("\t;|,", key=lambda candidate: _evenness(text[:100_000], candidate))
    try:
        return cut_plain(to_markdown(_csv_rows(text, separator), limit, phrase("unreadable.the_file")))
    except csv.Error as error:
        raise Unreadable("unreadable.open_quote", cause=error) from error


def _csv_rows(text: str, separator: str) -> Iterator[Row]:
    return csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True)


def _evenness(text: str, separator: str) -> int:
    """Count the rows that a separator cuts into the same number of cells. csv.Sniffer is misled by title rows."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(len(row) for row in islice(_csv_rows(text, separator), 200) if len(row) > 1)
    return max(widths.values(), default=0)


def _cut_sheet(rows: Iterator[Row], name: str, limit: TextLimit) -> Iterator[Passage]:
    return cut_plain(to_markdown(rows, limit, phrase("unreadable.a_sheet", sheet=name)), f"sheet {name}")
