"""A parsed report. All that the writers can be asked to show is here, and none of it is markup."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

ImageSource = Callable[[str], bytes | None]
Role = Literal["text", "code", "citation", "unverified", "calculated"]
Align = Literal["left", "center", "right"]

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class DocSpan:
    text: str  # "\n" breaks the line
    role: Role = "text"
    link: str = ""  # a web or mail address, or "#" and an anchor that exists
    bold: bool = False
    italic: bool = False
    struck: bool = False


@dataclass
class Heading:
    level: int  # 1 is the title
    spans: list[DocSpan]
    anchor: str


@dataclass
class Paragraph:
    spans: list[DocSpan]


@dataclass
class DocFigure:
    picture: bytes
    media_type: str
    caption: list[DocSpan]


@dataclass
class Code:
    text: str


@dataclass
class Quote:
    blocks: list["Block"]


@dataclass
class Listing:
    start: int | None  # None for bullets
    items: list[list["Block"]]


@dataclass
class Table:
    rows: list[list[list[DocSpan]]]  # the header comes first
    aligns: list[Align]


@dataclass
class Rule:
    pass


@dataclass
class DocReference:
    depth: int
    text: str
    anchor: str  # empty if the report has no such heading


@dataclass
class Contents:
    entries: list[DocReference]


@dataclass
class Reference:
    number: int
    spans: list[DocSpan]
    anchor: str


Block = Heading | Paragraph | DocFigure | Code | Quote | Listing | Table | Rule | Contents | Reference


@dataclass
class Document:
    title: str
    language: Literal["en", "zh"]
    blocks: list[Block]


def plain(spans: list[DocSpan]) -> str:
    return "".join(span.text for span in spans)


def clean(text: str) -> str:
    """Remove the control characters and lone surrogates that XML and UTF-8 cannot hold."""
    return _UNPRINTABLE.sub("", text)
