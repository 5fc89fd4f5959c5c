"""Memory files: their entries, changes to single entries, and what is recalled into a prompt."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from jiuwen_bus.types import name_key
from jiuwen_teammate.retrieval.bm25 import best
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.skills import front_matter
from jiuwen_teammate.text.decoding import plain_lines, plain_spaces
from jiuwen_teammate.text.tokens import clip, count_tokens
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import FileRefused, member_dir

Kind = Literal["decision", "lesson", "member", "context"]

_HEADING = re.compile(
    r" {0,3}#{1,4}[ \t]*(?:[\[【［]\s*(decision|lesson|member|context)\s*[\]】］]|(?<=[ \t]))(.*)", re.I
)
_RULE = re.compile(r" {0,3}(-{3,}|\*{3,})\s*")
_ORIGIN = re.compile(r"_\((round \d+|[^()\n]*\buser\b[^()\n]*)\)_")
_KIND_IN_TITLE = re.compile(r"[#\s-]*\[(decision|lesson|member|context)\]", re.I)
# A line of an entry's text that could pass for a heading, a fence, a rule or an origin is stored behind a backslash.
_MARKUP = r"(?=\\*(?:#|```|---|\*\*\*|_\())"
_TO_ESCAPE, _ESCAPED = re.compile(rf"^([^\S\n]*){_MARKUP}", re.M), re.compile(rf"^([^\S\n]*)\\{_MARKUP}", re.M)

Key = tuple[str, str]


class Entry(NamedTuple):
    kind: str  # empty for text that stands outside any entry
    title: str
    text: str
    origin: str  # such as "round 3"; empty if a person typed it
    lines: range

    @property
    def key(self) -> Key:
        return key_of(self.kind, self.title)

    def __str__(self) -> str:
        return f"- {f'[{self.kind}] ' if self.kind else ''}{': '.join(filter(None, (self.title, self.text)))}"


@lru_cache(maxsize=8)
def parse(text: str) -> tuple[Entry, ...]:
    """Return each part of the file that holds text, oldest first. An entry ends at its origin or the next heading."""
    lines = [line.rstrip() for line in plain_spaces(text).split("\n")]
    starts, fenced = [0], False
    for number, line in enumerate(lines):
        heading = _HEADING.match(line) if "#" in line else None
        if heading and (heading[1] or not (fenced or line.lstrip().startswith("####"))):
            starts.append(number)
            fenced = False
        elif _ORIGIN.fullmatch(line):
            starts.append(number + 1)
            fenced = False
        fenced ^= line.lstrip().startswith("```")
    parts = (_entry(lines, start, end) for start, end in zip(starts, [*starts[1:], len(lines)], strict=True))
    return tuple(entry for entry in parts if entry.kind or entry.text)


def _entry(lines: list[str], start: int, end: int) -> Entry:
    heading = _HEADING.match(lines[start]) if start < end else None
    origin = _ORIGIN.fullmatch(lines[end - 1]) if start < end else None
    first = start + 1 if heading else start
    last = end - 1 if origin else end
    while first < last and (not lines[first] or _RULE.fullmatch(lines[first])):
        first += 1
    while first < last and (not lines[last - 1] or _RULE.fullmatch(lines[last - 1])):
        last -= 1
    body = "\n".join(lines[first:last]).strip()
    body = _ESCAPED.sub(r"\1", body) if "\\" in body else body
    kind, title = ((heading[1] or "").lower(), heading[2].lstrip(" \t:：")) if heading else ("", "")
    return Entry(kind, title, body, origin[1] if origin else "", range(start, end))


def key_of(kind: str, title: str) -> Key:
    """Return what identifies an entry: its kind, and its title without regard to letter case and spacing."""
    return kind, name_key(" ".join(title.split()).strip(" :："))


def titled(entries: Sequence[Entry], title: str) -> list[Entry]:
    """Return the entries with a title. A title that begins like `[lesson]` matches only that kind."""
    named = _KIND_IN_TITLE.match(title)
    exact = [entry for entry in entries if entry.kind and entry.key == key_of(entry.kind, title)]
    return exact or [e for e in entries if named and e.key == key_of(named[1].lower(), title[named.end() :])]


def change(text: str, add: Sequence[tuple[str, str, str]], remove: Sequence[Entry], origin: str) -> str:
    """Add and remove single entries, and leave every other line as it is. `add` holds kind, title and text."""
    dropped = {number for entry in remove for number in entry.lines}
    lines = text.split("\n")
    dropped |= {entry.lines.stop for entry in remove if lines[entry.lines.stop : entry.lines.stop + 1] == [""]}
    parts = ["\n".join(line for number, line in enumerate(lines) if number not in dropped).rstrip() or "# Team memory"]
    for kind, title, body in add:
        inert = _TO_ESCAPE.sub(r"\1\\", plain_lines(body).strip())
        parts.append(f"### [{kind}] {' '.join(title.split())}\n{inert}\n\n_({origin})_")
    return "\n\n".join(parts) + "\n"


def search(entries: Sequence[Entry], query: str, limit: int) -> list[int]:
    return best([Passage(entry.title, entry.text) for entry in entries], query, limit)


def recall(entries: Sequence[Entry], query: str, tokens: int, where: str = "") -> str:
    """Return entries for a prompt, all of them if they fit.

    Otherwise take the newest and the most relevant in turn, and say how to find the rest.
    """
    newest = range(len(entries) - 1, max(-1, len(entries) - 1 - tokens // 4), -1)
    fits = len(newest) == len(entries) and sum(count_tokens(str(entry)) for entry in entries) <= tokens
    if fits:
        return "\n".join(map(str, entries))
    relevant = search(entries, query, 40)
    ranked = [n for pair in zip(newest, relevant, strict=False) for n in pair] + list(newest)
    shown: dict[int, str] = {}
    tokens_left = tokens - 30
    for n in dict.fromkeys(ranked):
        line = clip(str(entries[n]), tokens // 4)
        if (tokens_left := tokens_left - count_tokens(line)) < 0:
            break
        shown[n] = line
    way = f"; grep {where} for them" if where else ""
    note = f"({len(entries) - len(shown)} more entries are not shown{way}.)"
    return "\n".join([*(shown[n] for n in sorted(shown)), note])


@lru_cache(maxsize=4096)
def parse_notes(text: str) -> tuple[Entry, ...]:
    """Split a member's free notes into paragraphs and list items, each under its heading."""
    try:
        fields, text = front_matter(text)
    except ValueError:
        fields = {}
    subject = str(fields.get("name") or fields.get("description") or "")
    return tuple(
        entry._replace(title=entry.title or subject, text=note.strip().removeprefix("- "))
        for entry in parse(text)
        for note in ([entry.text] if entry.kind else re.split(r"\n\n+|\n(?=[-*] )", entry.text))
        if entry.kind or not _RULE.fullmatch(note)
    )


async def notes_of(files: Files, member: str) -> list[Entry]:
    """Return a member's personal memory. The notes of the file that changed last come last."""
    notes: list[Entry] = []
    kept = [*files.below(f"{member_dir(member)}/memory"), *files.below(f"{member_dir(member)}/coding_memory")]
    for version in sorted(kept, key=lambda version: version.position):
        with suppress(FileRefused):
            notes += parse_notes(await files.text(version))
    return notes
