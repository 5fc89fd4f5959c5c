"""How a table shares the width of a printed page."""

from jiuwen_team.export.document import Table, plain
from jiuwen_teammate.charts.fonts import CJK

SIZE = 9.5  # points of type in a table that fits easily
PADDING = 0.55  # on each side of a cell, in ems
LETTER = 0.56  # about the width of a bold letter or digit


def fit(table: Table, width: float) -> tuple[float, list[float]]:
    """Return the largest type at which no word or figure breaks, and the width of each column, in points."""
    columns = [[plain(cell) for cell in column] for column in zip(*table.rows, strict=True)]
    most = [min(max(map(_ems, column)), 40) + 2 * PADDING for column in columns]
    words = [[word for text in column for word in CJK.sub(" ", text).split()] for column in columns]
    least = [min(max([2, *map(_ems, column)]), 11) + 2 * PADDING for column in words]
    # A short column is kept on one line while the long ones can give way.
    unwrapped = [max(low, min(high, 8)) for low, high in zip(least, most, strict=True)]
    size = max(6.0, min(SIZE, int(2 * width / sum(least)) / 2))
    ems = width / size
    if sum(unwrapped) <= ems:
        least = unwrapped
    wanted = [max(high - low, 0) for low, high in zip(least, most, strict=True)]
    granted = min(1, max(0, ems - sum(least)) / (sum(wanted) or 1))
    shares = [low + granted * more for low, more in zip(least, wanted, strict=True)]
    return size, [width * share / sum(shares) for share in shares]


def _ems(text: str) -> float:
    wide = len(CJK.findall(text))
    return wide + LETTER * (len(text) - wide) + 0.4
