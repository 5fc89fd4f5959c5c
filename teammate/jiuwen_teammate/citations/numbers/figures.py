"""Decide whether the figures of a sentence stand in passages, however each side spells them."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jiuwen_teammate.citations.numbers.amounts import Amount, Reading, find_amounts, lower, readings
from jiuwen_teammate.citations.numbers.dates import Date, find_dates
from jiuwen_teammate.citations.numbers.units import PERCENT, Given, given_in
from jiuwen_teammate.citations.prose import INLINE, Span, cover, narrow
from jiuwen_teammate.retrieval.passage import Evidence

Fact = tuple[str, float]  # a kind of figure and its value: ("watt", 5e9), ("year", 2023)
Want = tuple[str, float, float]  # a kind, and the least and most that its value may be

_YEAR = re.compile(r"(?<![\d.])((?:19|20)\d\d)(?:[01]\d[0-3]\d)?(?!\d)")  # also in FY2023 and 20230305
_WIDE_COMMA = re.compile(r"(?<=[０-９])，(?=[０-９]{3}(?![０-９]))")
_CSV_LINE = re.compile(r"^.*?(?:[^\d\s],[^\s]|\d,[^\d\s]|\d{4},\d|\.\d++,\d|\d,\d{4}|\d,\d\d?(?!\d)).*", re.M)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d\d?(?![\d,]))")
_THOUSANDS_POINT = re.compile(r"(?<=\d)\.(?=\d{3}(?!\d))")
_CONTINENTAL = re.compile(r"(?<![\d,])[\d.]{1,20}+,\d\d?(?![\d,.])")
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:(?:[ \xa0'’]\d{3}){1,4}|(?:\.\d{3}){2,4})(?!\d)")


class Figure(NamedTuple):
    span: Span
    wants: list[Want]  # any one of them will do
    only_if: str = ""  # a kind of fact; where the passages have none of it, they cannot contradict the figure
    is_date: bool = False
    joined: bool = False


def facts(evidence: Evidence) -> set[Fact]:
    """Return every figure that a passage states. Its heading counts, and so does a date in its name or address."""
    text = f"{evidence.locator}\n{evidence.text}"
    found = {fact for spelling in _spellings(text) for fact in _facts(spelling)}
    origin = evidence.origin.replace("_", " ")
    found |= {fact for fact in _facts(origin) if fact[0] in ("date", "quarter", "half")}
    return found | {("year", int(year)) for year in _YEAR.findall(f"{origin}\n{text}")}


def given(text: str) -> Given:
    """Return the scales and units that a table's header or caption gives."""
    return _read(text)[2]


def unsupported(sentence: str, stated: Sequence[Fact], table: Given, calculated: Sequence[int]) -> list[Span]:
    """Return the figures that are not among the sorted facts, except those that are marked as calculated."""
    figures = sorted(_figures(sentence, table))
    exempt = _calculated(figures, calculated)
    missing = (
        figure.span
        for figure in figures
        if figure.span not in exempt
        and not any(_has(stated, *want) for want in figure.wants)
        and (not figure.only_if or _has(stated, figure.only_if, -math.inf, math.inf))
    )
    return list(dict.fromkeys(missing))


def _has(stated: Sequence[Fact], kind: str, low: float, high: float) -> bool:
    at = bisect_left(stated, (kind, low * (1 - 1e-13)))
    return at < len(stated) and stated[at] <= (kind, high * (1 + 1e-13))


def _calculated(figures: list[Figure], marks: Sequence[int]) -> set[Span]:
    """Return the figures that are marked as calculated.

    A mark is for the figure or range before it, and looks past a date: "12% more than in 2022 [calculated]".
    """
    exempt = set()
    starts = [figure.span[0] for figure in figures]
    for previous, mark in zip([0, *marks], marks, strict=False):
        before = figures[bisect_left(starts, previous) : bisect_left(starts, mark)]
        before = [figure for figure in before if not figure.is_date and not figure.only_if] or before
        exempt |= {figure.span for figure in before[-1:]} | {figure.span for figure in before[-2:-1] if figure.joined}
    return exempt


def _read(text: str) -> tuple[list[list[Date]], list[Amount], Given]:
    text = narrow(_WIDE_COMMA.sub(",", text)).replace("*", " ")
    dates = list(find_dates(text))
    text = lower(cover(text, {ways[0].span for ways in dates}))
    amounts = find_amounts(text)
    return dates, amounts, given_in(cover(text, (amount.span for amount in amounts if amount.form != "loose"), INLINE))


def _spellings(text: str) -> set[str]:
    """Return the ways to read a source, which may group digits with spaces, use a decimal comma or be a CSV file."""
    return {
        text,
        _GROUPED.sub(lambda found: re.sub(r"\D", "", found[0]), text),
        _DECIMAL_COMMA.sub(".", _THOUSANDS_POINT.sub("", text)) if _CONTINENTAL.search(text) else text,
        _CSV_LINE.sub(lambda line: line[0].replace(",", " | "), text),
    }


def _facts(text: str) -> Iterator[Fact]:
    dates, amounts, table = _read(text)
    for date in (date for ways in dates for date in ways):
        yield from ((kind, value) for kind in ("year", "quarter", "half") if (value := getattr(date, kind)))
        if date.month:
            yield from (("date", _stamp(year, date.month, day)) for year in (date.year, 0) for day in (date.day, 0))
            yield "month", date.month
            if not date.year:
                yield from (("yearless", _stamp(0, date.month, day)) for day in (date.day, 0))
    for amount in amounts:
        value = amount.readings[0].number.value
        if amount.form == "year":
            yield from (("year", value), *(("any", value * scale) for scale in table.scales))
            continue
        if amount.counts and amount.form != "loose":
            yield f"count of {amount.counts}", value
        if amount.bare and value < 1:  # a spreadsheet holds 35% as 0.35
            yield "%", value * 100
        for (value, _), unit in readings(amount, table):
            yield (unit.kind, value * unit.size) if unit else ("no unit", value)
            if unit != PERCENT:
                yield "any", value


def _figures(sentence: str, table: Given) -> Iterator[Figure]:
    dates, amounts, own = _read(sentence)
    for ways in dates:
        yield from _date_figures(ways)
    for amount in amounts:
        value = amount.readings[0].number.value
        if amount.form == "year":
            scaled = [
                want for reading in readings(amount._replace(bare=True), table)[1:] for want in _wants(reading, "")
            ]
            wants = [("year", value, value), ("any", value, value), *(scaled if table.scales else [])]
            yield Figure(amount.span, wants, is_date=True)
        elif amount.form != "loose":
            wants = [want for reading in readings(amount, table.plus(own)) for want in _wants(reading, amount.hedge)]
            wants += [("year", value, value)]  # 2000 may have been no year
            if amount.counts in ("month", "个月"):  # the first 11 months are January to November
                wants += [("month", value, value)]
            # Writers count things themselves ("the two firms"), so a count fails only against another count.
            only_if = f"count of {amount.counts}" if amount.form == "count" else ""
            yield Figure(amount.span, wants, only_if, joined=amount.joined)


def _date_figures(ways: list[Date]) -> Iterator[Figure]:
    date = ways[0]
    for kind in ("year", "quarter", "half"):
        if value := getattr(date, kind):
            yield Figure(date.span, [(kind, value, value)], "" if kind == "year" else kind, is_date=True)
    if date.month:
        stamps = [("date", _stamp(way.year, way.month, way.day)) for way in ways]
        stamps += [("yearless", _stamp(0, way.month, way.day)) for way in ways]
        # A month is often the writer's word for "the first half" or "the end of the year".
        yield Figure(date.span, [(kind, at, at) for kind, at in stamps], "" if date.day else "month", is_date=True)


def _stamp(year: int, month: int, day: int) -> int:
    return year * 10_000 + month * 100 + day


def _wants(reading: Reading, hedge: str) -> list[Want]:
    low, high = _bounds(reading, hedge)
    if not (unit := reading.unit):
        return [("any", low, high)]
    converted = (unit.kind, low * unit.size, high * unit.size)
    return [converted] if unit == PERCENT else [converted, ("no unit", low, high)]


def _bounds(reading: Reading, hedge: str) -> tuple[float, float]:
    """Return the values that a writer could fairly have put this way."""
    value, step = reading.number
    if not value:
        return 0, step / 2 if step < 1 else 0
    coarse = step  # what the last digit other than a trailing zero is worth
    while step >= 1 and coarse * 10 <= value and round(value / step) % round(coarse * 10 / step) == 0:
        coarse *= 10
    if hedge in ("over", "under"):
        margin = min(max(coarse, value * 0.1), value / 2)
        return (value, value + margin) if hedge == "over" else (value - margin, value)
    slack = min(step / 2, value * 0.15)
    if hedge == "about":
        slack = max(slack, min(coarse / 2, value * 0.1), value * 0.05 if reading.unit == PERCENT and step == 1 else 0)
    elif value >= 1000:  # 1,200 may be 1,234, but 1,000 may not be 1,234: two digits are taken as meant
        power = 10.0 ** math.floor(math.log10(value))
        wider = min(coarse, power / 10) / 2
        return value - max(slack, wider / 10 if value == power else wider), value + max(slack, wider)
    return value - slack, value + slack
