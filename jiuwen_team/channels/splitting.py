"""Cutting a reply into messages that a platform takes."""

import regex

from jiuwen_team.channels.markup import Span, plain

MAX_SPANS = 100  # Telegram drops the styles beyond these, and they bound the size of Feishu's JSON

# From the best place for a cut to the worst. The last keeps an emoji of several code points whole.
_BREAKS = [regex.compile(pattern) for pattern in (r"\n\n", r"\n", r"[.!?] |[。！？]", r"\s", r"\G\X(?!\Z)")]


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split(spans: list[Span], most: int) -> list[list[Span]]:
    """Messages of at most `most` UTF-16 units. Code that is cut stays code, and a table gets its header again."""
    messages = []
    while spans:
        message, spans = _parted(spans, _cut(spans, most), most)
        if plain(message).strip():
            messages.append(_trimmed(message))
    return messages


def _cut(spans: list[Span], most: int) -> int:
    text = plain(spans[:MAX_SPANS])
    fitting = text[:most].encode("utf-16-le")[: most * 2].decode("utf-16-le", "ignore")
    if len(fitting) == len(text) and len(spans) <= MAX_SPANS:
        return len(text)
    cuts = (max((found.end() for found in pattern.finditer(fitting)), default=0) for pattern in _BREAKS)
    return next((cut for cut in cuts if cut > len(fitting) // 3), len(fitting))


def _parted(spans: list[Span], cut: int, most: int) -> tuple[list[Span], list[Span]]:
    for number, span in enumerate(spans):
        if cut < len(span.text):
            head = span.head if cut > len(span.head) and utf16_length(span.head) < most // 8 else ""
            style = "" if cut and span.style == "link" else span.style  # half an address leads nowhere
            before, after = Span(span.text[:cut], style), Span(head + span.text[cut:], style, span.head)
            return [*spans[:number], before], [after, *spans[number + 1 :]]
        cut -= len(span.text)
    return spans, []


def _trimmed(spans: list[Span]) -> list[Span]:
    spans = [span for span in spans if span.text]
    spans[0] = spans[0]._replace(text=spans[0].text.lstrip("\n"))
    spans[-1] = spans[-1]._replace(text=spans[-1].text.rstrip("\n"))
    return [span for span in spans if span.text]
