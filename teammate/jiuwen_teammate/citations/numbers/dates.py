"""Read dates, quarters and half-years, in English and Chinese."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jiuwen_teammate.citations.numbers.numerals import HAN_DIGIT, ORDINALS, read_number
from jiuwen_teammate.citations.prose import Span, cover


class Date(NamedTuple):
    """A date or a period. A part that is not written is 0."""

    span: Span
    year: int = 0
    month: int = 0
    day: int = 0
    quarter: int = 0
    half: int = 0


_NAMES = "January February March April May June July August September October November December"
_MONTHS = {name[:3]: n for n, name in enumerate(_NAMES.split(), 1)}
_NAME = rf"(?:{_NAMES.replace(' ', '|')}|Sept|{'|'.join(_MONTHS)})(?![A-Za-z])"
_Y, _M, _D = r"(?:1[6-9]|20)\d\d(?!\d)", r"(?:1[0-2]|0?[1-9])(?!\d)", r"(?:3[01]|[12]\d|0?[1-9])(?!\d)"
_HAN_Y = rf"(?:{_Y}|(?:一九|二[〇零]){HAN_DIGIT}{{2}})"
_HAN_M, _HAN_D = rf"(?:{_M}|十[一二]?|[一二三四五六七八九])", rf"(?:{_D}|[二三]?十{HAN_DIGIT}?|{HAN_DIGIT})"
_TO, _TH = r" ?(?:[-–—~至到]|to|and) ?", r"(?:st|nd|rd|th)?"
_NO_AMOUNT = r"(?![.,]\d| ?(?:%|per ?cent|[mb]illion|thousand|[万亿]))"
_START = r"(?<!\d)(?<!\d\.)"

# A group named with a 2 is the other end of a range. What one pattern has read is hidden from those after it.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_START}(?P<year>{_Y})(?P<by>[-/.])(?P<month>{_M})(?P=by)(?P<day>{_D})",
        rf"{_START}(?P<either>{_D})(?P<by>[-/.])(?P<other>{_D})(?P=by)(?P<year>{_Y})",
        rf"{_START}(?P<year>{_Y})[-/](?P<year2>[1-9]\d)(?![\d-]){_NO_AMOUNT}",
        rf"{_START}(?P<year>{_Y})[-/](?P<month>{_M}){_NO_AMOUNT}",
        rf"{_START}(?:(?P<year>{_HAN_Y}) ?年 ?)?(?P<month>{_HAN_M})(?:{_TO}(?P<month2>{_HAN_M}))? ?月"
        rf"(?: ?(?P<day>{_HAN_D})(?: ?[日号]?{_TO}(?P<day2>{_HAN_D}))? ?[日号])?",
        rf"{_START}(?P<day>{_D}){_TH}(?:{_TO}(?P<day2>{_D}){_TH})?[ -](?:of )?(?P<month>{_NAME})"
        rf"(?:\.?,?[ -](?P<year>{_Y}))?",
        rf"(?<![A-Za-z])(?P<month>{_NAME})\.? (?P<day>{_D}){_TH}{_NO_AMOUNT}"
        rf"(?:{_TO}(?P<day2>{_D}){_TH}{_NO_AMOUNT})?(?:,? (?P<year>{_Y}))?",
        rf"(?<![A-Za-z])(?P<month>{_NAME})(?:\.?,?[ -](?:of )?(?P<year>{_Y}))?",
        rf"(?P<year>(?:一九|二[〇零]){HAN_DIGIT}{{2}})",
        r"(?<![A-Za-z])FY ?'?(?P<year>(?:20)?\d\d)(?!\d)",
        r"(?<![A-Za-z])Q(?P<quarter>[1-4])(?!\d)",
        r"(?<![A-Za-z\d.])(?P<quarter>[1-4])Q(?P<year>(?:20)?\d\d)?(?![A-Za-z\d])",
        r"(?i)\b(?P<quarter>first|second|third|fourth|1st|2nd|3rd|4th)[ -](?:fiscal )?quarter\b",
        r"(?i)\bfirst (?P<quarter>three) quarters",
        r"[第前]?(?P<quarter>[1-4一二三四])(?:季度|财季)",
        r"(?<![A-Za-z])H(?P<half>[12])(?![A-Za-z\d])",
        r"(?i)\b(?P<half>first|second)[ -]half\b",
        r"(?P<half>[上下])半年",
    )
]


def find_dates(text: str) -> Iterator[list[Date]]:
    """Yield each date in the text as the ways to read it: 3/5/2024 has two. A year in digits alone is left out."""
    for pattern in _PATTERNS:
        matches = list(pattern.finditer(text))
        for found in matches:
            parts = {name: _value(part) for name, part in found.groupdict().items() if part and name != "by"}
            yield from _dates(found.span(), parts)
        if matches:
            text = cover(text, (found.span() for found in matches))


def _dates(span: Span, parts: dict[str, int]) -> Iterator[list[Date]]:
    if "either" in parts:
        year, either, other = parts["year"], parts["either"], parts["other"]
        yield [Date(span, year, either, other), Date(span, year, other, either)]
        return
    if 0 < parts.get("year", 0) < 100:
        parts["year"] += 2000
    if "year2" in parts:
        if parts["year2"] <= 12 and parts["year2"] != parts["year"] % 100 + 1:  # 2023-11 is a month, 2010-11 two years
            parts["month"] = parts.pop("year2")
        else:
            parts["year2"] += parts["year"] // 100 * 100
    first = {name: value for name, value in parts.items() if not name.endswith("2")}
    yield [Date(span, **first)]
    if last := {name[:-1]: value for name, value in parts.items() if name.endswith("2")}:
        yield [Date(span, **first | last)]


def _value(part: str) -> int:
    named = _MONTHS.get(part[:3]) or ORDINALS.get(part.lower()) or {"上": 1, "下": 2}.get(part)
    return named or int(read_number(part.lower()).value)
