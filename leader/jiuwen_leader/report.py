"""Joining sections into one report. No model retypes it, so its length has no limit."""

import re
from collections import Counter
from collections.abc import Sequence

from jiuwen_teammate.citations.prose import missing_fence, without_code

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*?)[ \t#]*$")
_LABEL = re.compile(r"\s*\[S\d+\]")

WORDS = {
    "summary": ("Summary", "摘要"),
    "contents": ("Contents", "目录"),
    "missing": ("This section is missing: its task was not done.", "本节缺失：相应任务未完成。"),
    "incomplete": ("This report is incomplete (partial). Missing: ", "本报告不完整（partial）。缺少："),
    "partial": ("The result is partial.", "结果不完整（partial）。"),
    "not done": ("Not done:", "未完成："),
    "no evidence": (
        "No evidence was found in the sources, or none was cited. This report rests on the model's own knowledge.",
        "未在资料中找到或引用任何证据，本报告依据的是模型自身的知识。",
    ),
    "no sources": (
        "This report cites no sources. It rests on the model's own knowledge.",
        "本报告未引用任何资料，依据的是模型自身的知识。",
    ),
}


def assemble(title: str, summary: str, parts: Sequence[tuple[str, str | None]], chinese: bool) -> str:
    """`parts` holds each section's fallback heading, and its text, or None if it was not written."""
    bodies = [_at_level(text or f"_{WORDS['missing'][chinese]}_", 2, heading) for heading, text in parts]
    front = [f"# {title}"]
    if missing := [heading for heading, text in parts if text is None]:
        front.append(f"> {WORDS['incomplete'][chinese]}{', '.join(missing)}")
    if summary:
        front += [f"## {WORDS['summary'][chinese]}", _at_level(summary, 3, None)]
    front.append(f"## {WORDS['contents'][chinese]}")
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
    return re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")


def _headings(text: str) -> list[tuple[int, int, str]]:
    """The line, level and text of each heading outside code."""
    lines = enumerate(zip(text.split("\n"), without_code(text).split("\n"), strict=True))
    found = ((number, _HEADING.match(line)) for number, (line, prose) in lines if _HEADING.match(prose))
    return [(number, len(heading[1]), _LABEL.sub("", heading[2])) for number, heading in found if heading]


def _at_level(text: str, top: int, fallback: str | None) -> str:
    """Shift a text's headings so that the highest is at `top`. With a fallback, the text begins with a heading."""
    text = text.strip()
    lines, headings, fence = text.split("\n"), _headings(text), missing_fence(text)
    needs_heading = fallback is not None and not (headings and headings[0][0] == 0)
    shift = top + needs_heading - min((level for _, level, _ in headings), default=0)
    for number, level, words in headings:
        lines[number] = f"{'#' * min(6, level + shift)} {words}"
    return "\n".join([f"{'#' * top} {fallback}", ""] * needs_heading + lines + [fence] * bool(fence))
