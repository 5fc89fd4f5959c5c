"""Text as people save it."""

import re

# Offered every code page, the detector takes a short English note for Greek.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 gb18030 big5 cp932 cp949 cp1251 cp1252"
_LONG_ASCII = re.compile(rb"([\t-~]{24})[\t-~]+")


class Unreadable(ValueError):
    """A file gives no text. The message is the reason."""


def encoding_of(data: bytes) -> str:
    from chardet import detect

    sample = _LONG_ASCII.sub(rb"\1", data)  # the detector reads only a start, and these tell it nothing
    if not (encoding := detect(sample, include_encodings=_ENCODINGS.split(), no_match_encoding=None)["encoding"]):
        raise Unreadable("it is not text in a known encoding; if it is text, save it as UTF-8")
    return encoding


def decode(data: bytes) -> str:
    """The text of a file, with `\\n` as its line ends."""
    return plain_lines(data.decode(encoding_of(data), "replace").replace("\0", " "))


def plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain_spaces(text: str) -> str:
    """Text copied from a web page has no-break spaces, which YAML, TOML and Markdown do not take for spaces."""
    return text.replace("\xa0", " ")
