"""PDF, page by page, through PDFium."""

import re
import threading
import unicodedata
from bisect import bisect
from contextlib import closing
from itertools import pairwise
from typing import Any

from jiuwen_teammate.ingest.chunking import cut_plain
from jiuwen_teammate.ingest.limits import TextLimit
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.text.decoding import Unreadable

_PDFIUM = threading.Lock()  # it must not be entered by two threads, even for different documents
_STAMP = 40  # characters: a scanner's mark and a page number are no text
# Fonts map some glyphs to ligatures (ﬁ) and to radicals that look like characters (⾦ for 金), which no query holds.
_LOOK_ALIKES = {
    **{code: unicodedata.normalize("NFKC", chr(code)) for code in (*range(0x2F00, 0x2FD6), *range(0xFB00, 0xFB07))},
    **dict(zip(map(ord, "⻋⻓⻔⻘⻛⻜⻝⻢⻩⻬⻰⻄⻅⻉⻚⺠⻥⻦"), "车长门青风飞食马黄齐龙西见贝页民鱼鸟", strict=True)),
}
_CHINESE_WRAP = re.compile("[\u4e00-\u9fff，、][\u4e00-\u9fff]")


def read_pdf(data: bytes, limit: TextLimit) -> list[Passage]:
    """Return the passages of each page. A page that is a picture gives a passage with no text."""
    import pypdfium2 as pdfium

    texts, scanned = [], set()
    with _PDFIUM:
        try:
            document = pdfium.PdfDocument(data)
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                raise Unreadable("unreadable.encrypted") from error
            raise
        with closing(document):
            for number, page in enumerate(document, 1):
                with closing(page):
                    texts.append(text := _text(page.get_textpage()))
                    limit.count(len(text))
                    if len(text.strip()) < _STAMP and any(page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])):
                        scanned.add(number)
    if scanned and all(len(text.strip()) < _STAMP for text in texts):
        raise Unreadable("unreadable.scanned")
    passages = [
        passage for n, text in enumerate(texts, 1) for passage in cut_plain(_undo_typesetting(text), f"page {n}")
    ]
    return passages + [Passage(f"page {number}", "") for number in sorted(scanned)]


def _text(page: Any) -> str:
    """Return a page's text with ^ before a raised digit, so that 10³ or a footnote's mark does not read as 103."""
    from pypdfium2 import raw

    def mark(digit: re.Match[str]) -> str:
        index = raw.FPDFText_GetCharIndexFromTextIndex(page, digit.start() + bisect(astral, digit.start()))
        if index < 1:
            return digit[0]
        left, bottom, _, top = page.get_charbox(index - 1, loose=True)
        next_left, next_bottom, _, next_top = page.get_charbox(index, loose=True)
        height = top - bottom
        is_raised = next_left > left and next_bottom > bottom + 0.15 * height and next_top - next_bottom < 0.9 * height
        return f"^{digit[0]}" if is_raised else digit[0]

    text: str = page.get_text_range()
    astral = [match.start() for match in re.finditer("[\U00010000-\U0010ffff]", text)]  # PDFium counts these twice
    return re.sub(r"(?<=\d)\d", mark, text)


def _undo_typesetting(text: str) -> str:
    """Undo what typesetting did to words. PDFium gives a hyphen at a line's end as \\ufffe."""
    lines = (
        re.sub("(?<=[^\\W\\d])\ufffe(?=[a-z])", "", text).replace("\ufffe", "-").translate(_LOOK_ALIKES).splitlines()
    )
    full = max(0.7 * max(map(len, lines), default=0), 15)
    joined = []
    for line, following in pairwise([*lines, ""]):
        is_prose = len(line) > full and (" " not in line or "，" in line or "。" in line)  # not a table's row
        joined.append(line if is_prose and _CHINESE_WRAP.match(line[-1] + following[:1]) else f"{line}\n")
    return "".join(joined)
