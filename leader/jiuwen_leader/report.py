"""Joining sections into one report. No model retypes it, so its length has no limit."""

import re
from collections import Counter
from collections.abc import Sequence

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*?)[ \t#]*$")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_LABEL = re.compile(r"\s*\[S\d+\]")

WORDS = {
    "summary": ("Summary", "摘要"),
    "contents": ("Contents", "目录"),
    "missing": ("This section is missing: its task was not done.", "本节缺失：相应任务未完成。"),
    "incomplete": ("This report is incomplete (partial). Missing: ", "本报告不完整（partial）。缺少："),
    "partial": ("The result is partial. Not done:", "结果不完整（partial）。未完成："),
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
    taken = Counter(_slug(text) for _, _, text in _headings("\n\n".join(front)))
    contents = []
    for _, level, text in _headings("\n\n".join(bodies)):
        slug = _slug(text)
        anchor = f"{slug}-{taken[slug]}" if taken[slug] else slug
        taken[slug] += 1
        if level == 2:
            contents.append(f"- [{re.sub(r'[][]', '', text)}](#{anchor})")
    return "\n\n".join([*front, "\n".join(contents), *bodies]) + "\n"


def _slug(heading: str) -> str:
    return re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")


def _scan(text: str) -> tuple[list[tuple[int, int, str]], str]:
    """The line, level and text of each heading outside code, and the fence that is still open at the end."""
    found, fence = [], ""
    for number, line in enumerate(text.split("\n")):
        if mark := _FENCE.match(line):
            fence = mark[1] if not fence else "" if mark[1].startswith(fence) else fence
        elif not fence and (heading := _HEADING.match(line)):
            found.append((number, len(heading[1]), _LABEL.sub("", heading[2])))
    return found, fence


def _headings(text: str) -> list[tuple[int, int, str]]:
    return _scan(text)[0]


def _at_level(text: str, top: int, fallback: str | None) -> str:
    """Shift a text's headings so that the highest is at `top`. With a fallback, the text begins with a heading."""
    lines = text.strip().split("\n")
    headings, fence = _scan("\n".join(lines))
    needs_heading = fallback is not None and not (headings and headings[0][0] == 0)
    shift = top + needs_heading - min((level for _, level, _ in headings), default=0)
    for number, level, words in headings:
        lines[number] = f"{'#' * min(6, level + shift)} {words}"
    return "\n".join([f"{'#' * top} {fallback}", ""] * needs_heading + lines + [fence] * bool(fence))
