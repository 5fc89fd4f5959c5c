"""Changing a file's text without changing its other bytes: its encoding, byte-order mark and line ends stay."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress

from jiuwen_teammate.text.decoding import plain_lines

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_LINE_END = re.compile(r"\r\n?|\n")


def splice(data: bytes, encoding: str, change: Callable[[str], str]) -> bytes:
    """Apply `change` to the text, which it gets with `\\n` as its line ends. Only what it alters is encoded anew.

    Raises UnicodeEncodeError if the encoding cannot hold the new text.
    """
    mark, encoding = next(((mark, name) for mark, name in _MARKS.items() if data.startswith(mark)), (b"", encoding))
    body = data.removeprefix(mark)
    if codecs.lookup(encoding).name == "gb18030":
        with suppress(UnicodeDecodeError):  # its own programs may read only GBK, which is a part of GB 18030
            body.decode("gbk")
            encoding = "gbk"
    stored = body.decode(encoding, "surrogateescape")
    before = plain_lines(stored)
    if (after := change(before)) == before:
        return data
    head = _common_start(before, after)
    tail = _common_start(before[head:][::-1], after[head:][::-1])
    start, end = _stored_offset(stored, head), _stored_offset(stored, len(before) - tail)
    nearest = _LINE_END.search(stored, start) or _LINE_END.search(stored, max(0, stored.rfind("\n") - 1))
    new, line_end = after[head : len(after) - tail], nearest[0] if nearest else "\n"
    if line_end != "\n":
        new = plain_lines(new).replace("\n", line_end)
    first, last = (len(stored[:offset].encode(encoding, "surrogateescape")) for offset in (start, end))
    return mark + body[:first] + new.encode(encoding, "surrogateescape") + body[last:]


def _common_start(one: str, other: str) -> int:
    """Return the length of the start that two texts share. Bisecting is far faster than a loop over characters."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def _stored_offset(stored: str, offset: int) -> int:
    """Convert an offset in the text with plain line ends to one in the stored text."""
    for pair in re.finditer("\r\n", stored):
        if pair.start() >= offset:
            break
        offset += 1
    return offset
