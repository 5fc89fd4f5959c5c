"""Joining sections into one report. No model retypes it, so its length has no limit."""

import re
from collections import Counter
from collections.abc import Sequence

from jiuwen_bus.phrases import Voice
from jiuwen_teammate.citations.prose import missing_fence, without_code

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*?)[ \t#]*$")
_LABEL = re.compile(r"\s*\[S\d+\]")


def assemble(title: str, summary: str, parts: Sequence[tuple[str, str | None]], voice: Voice) -> str:
    """Return the whole report. `parts` holds each section's fallback heading and its text, None if not written."""
    placeholder = f"_{voice('deliverable.missing_section')}_"
    bodies = [_at_level(text or placeholder, 2, heading) for heading, text in parts]
    front = [f"# {title}"]
    if missing := [heading for heading, text in parts if text is None]:
        front.append(f"> {voice('deliverable.incomplete', headings=missing)}")
    if summary:
        front += [f"## {voice('deliverable.summary')}", _at_level(summary, 3, None)]
    front.append(f"## {voice('report_marks.contents')}")
    taken = Counter(slug(text) for _, _, text in _headings("\n\n".join(front)))
    contents = []
    for _, level, text in _headings("\n\n".join(bodies)):
        stem = slug(text)
        anchor = f"{stem}-{taken[stem]}" if taken[stem] else stem
        taken[stem] += 1
        if level == 2:
            contents.append(f"- [{re.sub(r'[][]', '', text)}](#{anchor})")
    return "\n\n".join([*front, "\n".join(contents), *bodies]) + "\n"


def slug(heading: str) -> str:
    """Return the anchor by which a link reaches a heading."""
    return re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")


def _headings(text: str) -> list[tuple[int, int, str]]:
    """Return the line, level and text of each heading outside code."""
    lines = enumerate(zip(text.split("\n"), without_code(text).split("\n"), strict=True))
    found = ((number, _HEADING.match(line)) for number, (line, prose) in lines if _HEADING.match(prose))
    return [(number, len(heading[1]), _LABEL.sub("", heading[2])) for number, heading in found if heading]


def _at_level(text: str, top: int, fallback: str | None) -> str:
    """Shift a text's headings so that the highest is at `top`. With a fallback, the text begins with a heading."""
    text = text.strip()
    lines, headings, fence = text.split("\n"), _headings(text), missing_fence(text)
    needs_heading = fallback is not None and not (headings and headings[0][0] == 0)
    highest = min((level for _, level, _ in headings), default=0)
    shift = (top + 1 if needs_heading else top) - highest
    for number, level, words in headings:
        lines[number] = f"{'#' * min(6, level + shift)} {words}"
    if needs_heading:
        lines = [f"{'#' * top} {fallback}", "", *lines]
    if fence:
        lines.append(fence)
    return "\n".join(lines)
