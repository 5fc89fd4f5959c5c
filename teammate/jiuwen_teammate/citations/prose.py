"""Tell a Markdown text's prose from its code.

Whatever is to be ignored gets covered with filler of the same length, so a span found in the covered text is also a
span of the original.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable

Span = tuple[int, int]
Edit = tuple[int, int, str]

INLINE, BLOCK, MARKER = "\x00", "\x01", "\x02"  # filler for words to skip, lines of code and citation markers
BULLET = r"(?:[-*+•][ \t]+|\d{1,3}[.)][ \t]+|\d{1,3}[、）]|\d{1,3}\.(?=[一-鿿])|[(（]\d{1,2}[)）])"
ITEM = re.compile(rf"[ \t>]*+{BULLET}")
LINE = re.compile(r"[^\n]*\n|[^\n]+")

_FENCE = re.compile(r"([ \t>]*+(?:(?:[-*+]|\d{1,3}[.)])[ \t]++)?)(`{3,}+(?=[^`]*$)|~{3,}+)(.*)")
_TICKS = re.compile(r"(\\*+)(`*)(?<=[\\`])")
_OWN_LINE = re.compile(r"[ \t>]*+(?:#{1,6}\s|\|)")
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) not in "，；！？"} | {0x3000: 0x20}


def narrow(text: str) -> str:
    """Put full-width letters, digits and brackets in their usual form. The length is kept."""
    return text.translate(_NARROW)


def edit(text: str, edits: Iterable[Edit]) -> str:
    """Replace spans of the text. Where two overlap, what both cover goes once."""
    parts, done = [], 0
    for start, end, new in sorted(edits):
        parts += [text[done:start], new]
        done = max(done, end)
    return "".join(parts) + text[done:]


def cover(text: str, spans: Iterable[Span], filler: str = INLINE) -> str:
    """Overwrite spans that do not overlap."""
    return edit(text, ((start, end, filler * (end - start)) for start, end in spans))


def without_code(text: str) -> str:
    """Return the text with its code blocks and inline code covered."""
    lines, _ = _cover_blocks(text.replace(BLOCK, INLINE).replace(MARKER, INLINE))
    paragraphs: list[list[str]] = []
    alone = True
    for line in lines:  # inline code may run over a line end, but not into the next block
        after_break, alone = alone, not line.strip() or line[0] == BLOCK or bool(_OWN_LINE.match(line))
        if after_break or alone or ITEM.match(line):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return "".join(_cover_inline("".join(paragraph)) for paragraph in paragraphs)


def missing_fence(text: str) -> str:
    """Return the line that would close a code block left open at the end of the text, or nothing."""
    return _cover_blocks(text)[1]


def _cover_blocks(text: str) -> tuple[list[str], str]:
    lines: list[str] = []
    fence = indent = ""
    in_list, may_indent = False, True
    for line in LINE.findall(text):
        body = line.rstrip("\r\n")
        found = _FENCE.match(body)
        if fence and ">" in indent and not body.lstrip().startswith(">"):
            fence = ""  # a code block ends with the quotation that holds it
        code = bool(fence or found)
        if fence:
            closes = found and found[2].startswith(fence) and not (found[1] + found[3]).strip(" \t>")
            if found and closes and len(found[1]) < len(indent) + 4:
                fence = ""
        elif found:
            indent, fence = re.sub(r"[^>\t]", " ", found[1]), found[2]
        elif body.strip():
            code = may_indent and not in_list and body.startswith(("    ", "\t"))
            if not code:
                in_list = bool(ITEM.match(body)) or (in_list and (body[0] in " \t" or not may_indent))
        may_indent = code or not body.strip()
        lines.append(BLOCK * len(body) + line[len(body) :] if code else line)
    return lines, indent + fence if fence else ""


def _cover_inline(paragraph: str) -> str:
    if "`" not in paragraph:
        return paragraph
    runs = [run for run in _TICKS.finditer(paragraph) if run[2]]
    ends: dict[int, deque[int]] = defaultdict(deque)
    for run in runs:
        ends[len(run[2])].append(run.end())
    spans, done = [], 0
    for run in runs:
        start = run.start(2) + len(run[1]) % 2  # a backslash escapes the first backtick
        closers = ends[run.end() - start]
        while closers and closers[0] <= run.end():
            closers.popleft()
        if run.end() > done and closers:
            done = closers[0]
            spans.append((start, done))
    return cover(paragraph, spans)
