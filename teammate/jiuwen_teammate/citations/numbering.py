"""Number a text's citations and write its references, and undo that for a later round of editing."""

import re
from collections.abc import Iterator, Mapping

from jiuwen_bus.phrases import Voice
from jiuwen_teammate.citations.markers import UNVERIFIED, find_markers, unverified_mark
from jiuwen_teammate.citations.prose import (
    BULLET,
    ITEM,
    LINE,
    MARKER,
    Edit,
    cover,
    edit,
    missing_fence,
    without_code,
)
from jiuwen_teammate.retrieval.passage import Evidence

_OUR_LIST = re.compile(
    r"^## (?:References|参考资料)\r?\n(?:\r?\n)?((?:- \[\d{1,9}\] .* \(S\d{1,30}, [^()\n]*\)\r?(?:\n|\Z))+)", re.M
)
_OUR_ENTRY = re.compile(r"^- \[(\d+)\] .* \(S(\d+), [^()\n]*\)(?=\r?$)", re.M)
_NUMBER = re.compile(r"\[(\d{1,9})\]")
_TITLE = re.compile(
    r"(?:#{1,6} +)?\**(?:[\d一二三四五六七八九十]{1,3}[.、] ?)?"
    r"(?:(?P<sure>references?(?: list)?|bibliography|works cited|citations"
    r"|参考(?:资料|文献|来源|链接)|引用(?:来源|文献))"
    r"|sources?|(?:资料|数据|信息)?来源)[*:： ]*+\s*+\Z",
    re.I,
)
_ENTRY = re.compile(rf"[ \t]*+{BULLET}?\**(?:{MARKER}|S\d+\b)|.*https?://")
_CITING_SENTENCE = re.compile(rf"{MARKER}[.。]|[.。] ?{MARKER}")
_DEFINITION = re.compile(rf"^ {{0,3}}{MARKER}++:[ \t]*+<?https?://\S*+(?: \"[^\"\n]*\")?\r?$\n?", re.M)
_LINK_TARGET = re.compile(r"\((?:https?://|#)(?:[^()\s]|\([^()\s]*+\))*+\)")
_SYNTAX = re.compile(r"[\\`*\[\]<>~|$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def cited_ids(text: str) -> list[int]:
    """Return the ids that the text cites, in the order in which they first appear."""
    markers = find_markers(text) and find_markers(without_code(text))
    return list(dict.fromkeys(id for marker in markers for id in marker.ids))


def count_unverified(text: str) -> int:
    return len(UNVERIFIED.findall(without_code(text))) if UNVERIFIED.search(text) else 0


def references(text: str) -> dict[int, int]:
    """Return the ledger id behind each number of a numbered text."""
    lists = _OUR_LIST.findall(without_code(text))
    return {int(n): int(id) for n, id in _OUR_ENTRY.findall(lists[-1])} if lists else {}


def unnumber(text: str) -> str:
    """Turn [1] back into [S12] and remove the references."""
    return _unnumber(text, None)


def number(text: str, ledger: Mapping[int, Evidence], chinese: bool) -> str:
    """Turn markers into [1], [2]… and append the references. A marker with nothing behind it is marked unverified."""
    body = _unnumber(text, ledger)
    cited = cited_ids(body)
    if body == text and not cited:
        return text
    voice = Voice("zh" if chinese else "en")
    body = edit(body, _writers_lists(body, voice))
    if cited and not cited_ids(body):  # cited in the writer's own list alone
        sources = voice("deliverable.sources", markers="".join(f"[S{id}]" for id in cited))
        body = f"{_closed(body)}\n\n{sources}"
    numbers = {id: n for n, id in enumerate((id for id in cited_ids(body) if id in ledger), 1)}
    body = edit(body, _numbered_markers(body, numbers, unverified_mark(chinese)))
    if not numbers:
        return body
    entries = "\n".join(_entry(n, id, ledger[id]) for id, n in numbers.items())
    heading = Voice("zh" if chinese else "en")("report_marks.references")
    return f"{_closed(body)}\n\n## {heading}\n\n{entries}{_last_newline(text)}"


def _unnumber(text: str, ledger: Mapping[int, Evidence] | None) -> str:
    """Turn numbers back into labels, and remove our lists of references.

    Each list explains the numbers since the list before it, so numbered sections can be joined.
    Given a ledger, an entry is believed only if it is the very line that `number` would write.
    """
    prose = without_code(text)
    edits: list[Edit] = []
    done = 0
    for found in _OUR_LIST.finditer(prose):
        ids = {}
        for entry in _OUR_ENTRY.finditer(text, *found.span(1)):
            n, id = int(entry[1]), int(entry[2])
            if ledger is None or (id in ledger and entry[0] == _entry(n, id, ledger[id])):
                ids[n] = id
        used = _NUMBER.finditer(prose, done, found.start())
        edits += [(*marker.span(), f"[S{ids[int(marker[1])]}]") for marker in used if int(marker[1]) in ids]
        edits.append((done + len(text[done : found.start()].rstrip()), found.end(), _last_newline(found[0])))
        done = found.end()
    return edit(text, edits)


def _numbered_markers(text: str, numbers: dict[int, int], mark: str) -> Iterator[Edit]:
    prose = without_code(text)
    markers = find_markers(prose)
    marks = {found.start() for found in UNVERIFIED.finditer(prose)}
    marked_to = -2
    for start, end, ids in markers:
        new = "".join(f"[{numbers[id]}]" for id in ids if id in numbers)
        if target := ids and _LINK_TARGET.match(prose, end):
            end = target.end()  # the references say where a marker leads
        if not ids or any(id not in numbers for id in ids):
            new += "" if start == marked_to or end in marks else mark
            marked_to = end
        # Markdown reads [1](x) as a link, and [1]: x at the start of a line as the target of every [1].
        opens_line = not prose[max(0, start - 8) : start].rpartition("\n")[2].strip(" \t>-*+.)0123456789")
        if prose.startswith(("(", ":") if opens_line else "(", end):
            new += " "
        yield start, end, new


def _writers_lists(text: str, voice: Voice) -> Iterator[Edit]:
    """Remove the lists of references that a writer typed. What only has the title of one gets another title."""
    prose = without_code(text)
    prose = cover(prose, (marker[:2] for marker in find_markers(prose)), MARKER)
    yield from ((*found.span(), "") for found in _DEFINITION.finditer(prose))
    for line in LINE.finditer(prose):
        if not (title := _TITLE.match(line[0])):
            continue
        end = line.end()
        for below in LINE.finditer(prose, end):
            listed = ITEM.match(below[0]) or UNVERIFIED.search(below[0])  # the mark may have replaced its number
            if (title["sure"] and listed and not _CITING_SENTENCE.search(below[0])) or _ENTRY.match(below[0]):
                end = below.end()
            elif below[0].strip():
                break
        if end > line.end():
            yield line.start(), end, ""
        elif title["sure"]:
            at = line.start() + title.end("sure")
            yield at, at, voice("deliverable.writers_own")


def _entry(n: int, id: int, evidence: Evidence) -> str:
    source = ", ".join(filter(None, (_as_text(evidence.origin), _as_text(evidence.locator))))
    return f"- [{n}] {source} (S{id}, {evidence.date})"


def _as_text(untrusted: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", " ".join(_INVISIBLE.sub(" ", untrusted).split()))


def _closed(body: str) -> str:
    """Close a code block that the text leaves open, so that more can be written below it."""
    return f"{body.rstrip()}\n{missing_fence(body.rstrip())}".rstrip()


def _last_newline(text: str) -> str:
    return "\n" if text.endswith("\n") else ""
