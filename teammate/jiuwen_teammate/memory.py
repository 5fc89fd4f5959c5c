"""Memory files: their entries, changes to single entries, and what is recalled into a prompt."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

from jiuwen_bus.values import fold_name
from jiuwen_teammate.decoding import plain_spaces
from jiuwen_teammate.models.tokens import clip, count_tokens
from jiuwen_teammate.research.passage import Passage
from jiuwen_teammate.research.ranking import best
from jiuwen_teammate.skills import front_matter
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import Refused, home

Kind = Literal["decision", "lesson", "member", "context"]

_HEADING = re.compile(
    r" {0,3}#{1,4}[ \t]*(?:[\[【［]\s*(decision|lesson|member|context)\s*[\]】］]|(?<=[ \t]))(.*)", re.I
)
_RULE = re.compile(r" {0,3}(-{3,}|\*{3,})\s*")
_ORIGIN = re.compile(r"\s*^_\((round \d+|[^()\n]*\buser\b[^()\n]*)\)_\Z", re.M)


class Entry(NamedTuple):
    kind: str  # empty for text that stands outside any entry
    title: str
    text: str
    origin: str  # such as "round 3"; empty if a person typed it
    lines: range

    def __str__(self) -> str:
        return f"- {f'[{self.kind}] ' if self.kind else ''}{': '.join(filter(None, (self.title, self.text)))}"


@lru_cache(maxsize=8)
def parse(text: str) -> tuple[Entry, ...]:
    """Every part of the file that holds text, oldest first."""
    lines = [line.rstrip() for line in plain_spaces(text).split("\n")]
    starts, fenced = [0], False
    for number, line in enumerate(lines):
        heading = _HEADING.match(line) if "#" in line else None
        if heading and (heading[1] or not (fenced or line.lstrip().startswith("####"))):
            starts.append(number)
            fenced = False
        fenced ^= line.lstrip().startswith("```")
    entries = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        heading = _HEADING.match(lines[start]) if start < end else None
        body = "\n".join(line for line in lines[start + bool(heading) : end] if not _RULE.fullmatch(line)).strip()
        origin = _ORIGIN.search(body)
        body = re.sub(r"\n\s*\n\s*", "\n\n", body[: origin.start()] if origin else body)
        kind, title = ((heading[1] or "").lower(), heading[2].strip(" \t:：")) if heading else ("", "")
        if kind or body:
            entries.append(Entry(kind, title, body, origin[1] if origin else "", range(start, end)))
    return tuple(entries)


def title_key(title: str) -> str:
    return fold_name(" ".join(re.sub(r"^[#\s-]*\[\w+\]", "", title).split()))


def change(text: str, add: Sequence[tuple[str, str, str]], remove: Sequence[str], origin: str) -> str:
    """Add and remove single entries, and leave every other line as it is. An entry replaces one of its title."""
    gone = {title_key(title) for title in (*remove, *(title for _, title, _ in add))}
    dropped = {n for entry in parse(text) if entry.kind and title_key(entry.title) in gone for n in entry.lines}
    parts = ["\n".join(line for n, line in enumerate(text.split("\n")) if n not in dropped).rstrip() or "# Team memory"]
    for kind, title, body in {title_key(entry[1]): entry for entry in add}.values():
        inert = re.sub(r"^( {0,3})(?=#|```)", r"\1\\", body.replace("\r", "").strip(), flags=re.M)  # no forged entry
        parts.append(f"### [{kind}] {' '.join(title.split())}\n{inert}\n\n_({origin})_")
    return "\n\n".join(parts) + "\n"


def search(entries: Sequence[Entry], query: str, limit: int) -> list[int]:
    return best([Passage(entry.title, entry.text) for entry in entries], query, limit)


def recall(entries: Sequence[Entry], query: str, tokens: int, where: str = "") -> str:
    """All entries if they fit. Else the newest and the most relevant in turn, and a word on how to find the rest."""
    newest = range(len(entries) - 1, max(-1, len(entries) - 1 - tokens // 4), -1)
    fits = len(newest) == len(entries) and sum(count_tokens(str(entry)) for entry in entries) <= tokens
    if fits:
        return "\n".join(map(str, entries))
    relevant = search(entries, query, 40)
    ranked = [n for pair in zip(newest, relevant, strict=False) for n in pair] + list(newest)
    shown: dict[int, str] = {}
    room = tokens - 30
    for n in dict.fromkeys(ranked):
        line = clip(str(entries[n]), tokens // 4)
        if (room := room - count_tokens(line)) < 0:
            break
        shown[n] = line
    way = f"; grep {where} for them" if where else ""
    note = f"({len(entries) - len(shown)} more entries are not shown{way}.)"
    return "\n".join([*(shown[n] for n in sorted(shown)), note])


@lru_cache(maxsize=4096)
def parse_notes(text: str) -> tuple[Entry, ...]:
    """A member's free notes, a paragraph or list item at a time, each under its heading."""
    try:
        fields, text = front_matter(text)
    except ValueError:
        fields = {}
    subject = str(fields.get("name") or fields.get("description") or "")
    return tuple(
        entry._replace(title=entry.title or subject, text=note.strip().removeprefix("- "))
        for entry in parse(text)
        for note in ([entry.text] if entry.kind else re.split(r"\n\n|\n(?=[-*] )", entry.text))
    )


async def notes_of(files: Files, member: str) -> list[Entry]:
    """A member's personal memory, the file that changed last at the end."""
    notes: list[Entry] = []
    kept = [*files.below(f"{home(member)}/memory"), *files.below(f"{home(member)}/coding_memory")]
    for version in sorted(kept, key=lambda version: version.position):
        with suppress(Refused):
            notes += parse_notes(await files.text(version))
    return notes
