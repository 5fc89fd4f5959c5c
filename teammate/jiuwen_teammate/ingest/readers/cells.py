"""A spreadsheet's value as its number format shows it: 0.25 as 25%, 1200000 as 1,200,000."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from itertools import takewhile
from operator import eq, ge, gt, le, lt, ne

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*!].|General|G/通用格式|.', re.IGNORECASE)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_EXPONENT_OR_FRACTION = re.compile(r"[0#][eE][-+]|[?#]/[?#\d]")
_COMPARE = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "<>": ne}
_DIGITS = {"0", "#", "?"}
_GENERAL = {"general", "g/通用格式", "@"}
_LONGEST_FORMAT = 255  # Excel takes no longer one, and every cell pays for its format's length
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def format_cell(value: object, number_format: str = "General") -> str:
    """Format a value. Dates are written as 2024-03-01, whatever their format, and no number has an exponent."""
    if len(number_format) > _LONGEST_FORMAT:
        number_format = "General"
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), number_format)
        case datetime() if value.time() != time():
            return value.isoformat(" ", "seconds").removesuffix(":00")
        case date():
            parts = {*_sections(number_format.lower())[0]}
            if "d" in parts or "y" not in parts:
                return value.isoformat()[:10]
            return value.isoformat()[: 7 if "m" in parts else 4]
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


@lru_cache(maxsize=1024)
def _sections(number_format: str) -> list[list[str]]:
    """Return the tokens of a format's parts: for positive numbers, negative ones and zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _section(value: Decimal, number_format: str) -> tuple[list[str], bool]:
    """Return the part of a format that applies to a value, and whether it leaves the minus sign to be added."""
    sections = _sections(number_format)[:3]
    if _CONDITION.search(number_format):
        for tokens in sections:
            condition = _CONDITION.search("".join(tokens))
            if not condition or _COMPARE[condition[1]](value, Decimal(condition[2])):
                return tokens, value < 0 and not {"-", "\\-", "("} & {*tokens}
        return [], value < 0
    if value < 0 and len(sections) > 1:
        # A loss that only its colour tells from a gain would be read as a gain.
        return sections[1], not re.search("[-−(（▲△▼↓]", "".join(map(_literal, sections[1])))
    return sections[2 if value == 0 and len(sections) > 2 else 0], value < 0


def _number(value: Decimal, number_format: str) -> str:
    tokens, is_negative = _section(value, number_format)
    positions = [at for at, token in enumerate(tokens) if token in _DIGITS or token.lower() in _GENERAL]
    if not positions or not value.is_finite() or _EXPONENT_OR_FRACTION.search("".join(tokens)):
        return f"{value:f}"
    if not value and "0" not in tokens:  # accountants show zero as a dash, which is no minus sign
        return "0"
    first, last = positions[0], positions[-1] + 1
    if tokens[first - 1] == ".":
        first -= 1
    while tokens[last : last + 1] == [","]:
        last += 1
    pattern = tokens[first:last]
    size = abs(value).scaleb(2 * tokens.count("%"))
    digits = f"{size:f}" if pattern[0].lower() in _GENERAL else _digits(size, pattern)
    before, after = ("".join(map(_literal, part)) for part in (tokens[:first], tokens[last:]))
    sign = "-" if is_negative else ""
    return f"{sign}{before}{digits}{after}".strip()


def _digits(size: Decimal, tokens: list[str]) -> str:
    pattern = "".join(token for token in tokens if token in "0#?.,")
    bare = pattern.rstrip(",")
    whole, _, fraction = bare.partition(".")
    size = size.scaleb(-3 * (len(pattern) - len(bare)))  # each comma at the end divides by 1,000
    size = size.quantize(Decimal(1).scaleb(-len(fraction)), context=_EXACT)
    left, _, right = f"{size:{',' if ',' in whole else ''}f}".partition(".")
    left, right = left.zfill(whole.count("0")), right.rstrip("0").ljust(fraction.count("0"), "0")
    # Text between the digits, as in 0!.0,"万", which is how Chinese sheets show 123456 as 12.3万.
    ahead = list(takewhile(lambda token: token != ".", tokens))
    if "," not in whole and not all(token in _DIGITS for token in ahead):
        rest, left = left, ""
        for token in reversed(ahead):
            if token in _DIGITS:
                rest, left = rest[:-1], rest[-1:] + left
            elif token != ",":
                left = _literal(token) + left
        left = rest + left
    return f"{left}.{right}" if right else left


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency and its locale, as [$€-407]
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # colours, conditions and padding
        return ""
    return token[1:] if token[0] in "\\!" else token.strip('"')
