"""Turning the bytes of a file into text."""

import codecs
from typing import NamedTuple

from jiuwen_bus.errors import PhrasedError

# The detector mistakes a short Windows-1252 note for one of the code pages of DOS or the classic Mac OS.
_OBSOLETE_ENCODINGS = [
    *(f"cp{number}" for number in (437, 720, 737, 775, *range(850, 870))),
    *(f"Mac{script}" for script in ("Cyrillic", "Greek", "Iceland", "Latin2", "Roman", "Turkish")),
]
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)  # UTF-32 LE starts like UTF-16 LE
_CONTROL_BYTES = bytes([*range(0x00, 0x08), *range(0x0E, 0x1B)])


class Unreadable(PhrasedError, ValueError):
    """A file gives no text. The message is the reason, as a clause: "it is empty"."""


class Decoded(NamedTuple):
    text: str  # as stored, but without a byte-order mark
    encoding: str


def is_binary(data: bytes) -> bool:
    """Tell a picture, an archive or the like from text, which may have a stray zero byte."""
    if b"\0" not in data or data.startswith(_WIDE_MARKS):
        return False
    # A white bitmap has control bytes only in its header, and a PDF has them only further down.
    return _has_many_controls(data[:512]) or _has_many_controls(data)


def _has_many_controls(data: bytes) -> bool:
    controls = len(data) - len(data.translate(None, _CONTROL_BYTES))
    return controls > 1 + len(data) // 100


def detect(data: bytes) -> Decoded:
    """Return a file's text and the encoding that it is saved in. Raises `Unreadable` for a binary file."""
    if not data:
        return Decoded("", "utf-8")
    if is_binary(data):
        raise Unreadable("unreadable.binary")
    from bs4 import UnicodeDammit  # it asks chardet, which we depend on for that

    found = UnicodeDammit(data, user_encodings=["utf-8"], exclude_encodings=_OBSOLETE_ENCODINGS)
    return Decoded(found.unicode_markup or "", found.original_encoding or "utf-8")


def decode(data: bytes) -> str:
    """Return a file's text with `\\n` as its line ends. Raises `Unreadable` for a binary file."""
    return plain_text(detect(data).text)


def plain_text(text: str) -> str:
    return plain_lines(text).replace("\0", " ")


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain_spaces(text: str) -> str:
    """Replace the no-break spaces of text copied from a web page, which YAML, TOML and Markdown take for letters."""
    return text.replace("\xa0", " ")
