"""Check what a text claims against the passages that it cites, and mark what fails."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from jiuwen_teammate.citations import links
from jiuwen_teammate.citations.markers import CALCULATED, UNVERIFIED, Marker, find_markers, unverified_mark
from jiuwen_teammate.citations.numbers import figures
from jiuwen_teammate.citations.numbers.units import Given
from jiuwen_teammate.citations.prose import MARKER, Edit, Span, cover, edit, without_code
from jiuwen_teammate.citations.sentences import QUOTATION, Sentence, sentences
from jiuwen_teammate.retrieval.passage import Evidence

_Found = TypeVar("_Found", Span, Marker, links.Address)
_OMISSION = re.compile(r"…+|\.{3,}|(?:\. ){2}\.|\[[^\[\]]*\]|[\x00\x02]+")
_SPEECH = re.compile(
    r"(?:said|says|wrote|called (?:it|this)|calls it|described (?:it )?as|(?<![简俗又统])称|表示|说)[,:：，]? ?\Z"
)
_SPACES = re.compile(" +")
_LINK_TARGET = re.compile(r"(?<=\])\([^()\[\]\n]*+\)")  # charts/2024-sales.png states nothing


class Problem(NamedTuple):
    """All that is wrong with one sentence or table row."""

    span: Span
    sentence: str
    ids: tuple[int, ...]  # the cited ids that exist
    message: str  # for the writing model
    removals: tuple[Edit, ...] = ()  # what takes invented ids and addresses out of the text


def check(text: str, ledger: Mapping[int, Evidence], known_addresses: Collection[str]) -> list[Problem]:
    """Return the sentences whose ids, addresses, figures or quotations fail, in the text's order."""
    if not (find_markers(text) or any(links.find_addresses(text))):
        return []
    checker = _Checker(text, ledger, known_addresses)
    return [problem for sentence in sentences(checker.prose) if (problem := checker.problem(sentence))]


def mark_unverified(text: str, problems: Iterable[Problem], chinese: bool) -> str:
    """Mark each failing sentence of the checked text, and remove the ids and addresses that were invented."""
    edits: list[Edit] = []
    for problem in problems:
        edits += (_with_spaces(text, problem.span, removal) for removal in problem.removals)
        if not UNVERIFIED.search(without_code(problem.sentence)):
            body = problem.sentence.removesuffix("|").rstrip().rstrip(".!?;。！？；")
            at = problem.span[0] + len(body)
            tight = not body or (chinese and (body[-1] == "]" or not body[-1].isascii()))
            mark = unverified_mark(chinese)
            edits.append((at, at, mark if tight else f" {mark}"))
    return edit(text, set(edits))


class _Checker:
    def __init__(self, text: str, ledger: Mapping[int, Evidence], known_addresses: Collection[str]) -> None:
        self.text, self.ledger = text, ledger
        prose = without_code(text)
        self.markers = find_markers(prose)
        self.unverified = [found.span() for found in UNVERIFIED.finditer(prose)]
        self.calculated = [found.span() for found in CALCULATED.finditer(prose)]
        self.linked = cover(
            prose, [*(marker[:2] for marker in self.markers), *self.unverified, *self.calculated], MARKER
        )
        self.addresses = list(links.find_addresses(self.linked))
        self.prose = cover(self.linked, (address[:2] for address in self.addresses))

        cited = [ledger[id] for id in {id for marker in self.markers for id in marker.ids} if id in ledger]
        self.known = {links.address_key(address) for address in (*known_addresses, *(each.origin for each in cited))}
        if self.addresses:
            self.known.update(*(links.address_keys(evidence.text) for evidence in cited))

        # Each passage, table header and list item is read once, however many sentences rest on it.
        facts = cache(lambda id: figures.facts(ledger[id]))
        self.facts = cache(lambda ids: sorted({fact for id in ids for fact in facts(id)}))
        self.words = cache(lambda id: _letters(f"{ledger[id].origin} {ledger[id].locator} {ledger[id].text}"))
        self.given = cache(lambda span: figures.given(self.prose[slice(*span)]))
        self.borrowed = cache(
            lambda spans: self.existing(each for span in spans for each in _within(self.markers, span))
        )

    def existing(self, markers: Iterable[Marker]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(id for marker in markers for id in marker.ids if id in self.ledger))

    def problem(self, sentence: Sentence) -> Problem | None:
        markers = _within(self.markers, sentence.span)
        ids = self.existing(markers) if markers else self.borrowed(sentence.lenders)
        faults = [*self.invented_ids(markers), *self.invented_addresses(sentence.span)]
        messages = [message for message, _ in faults]
        if ids and not _within(self.unverified, sentence.span):
            messages += self.unsupported(sentence, ids)
        if not messages:
            return None
        removals = tuple(removal for _, removals in faults for removal in removals)
        return Problem(
            sentence.span, self.text[slice(*sentence.span)], ids, " ".join(dict.fromkeys(messages)), removals
        )

    def invented_ids(self, markers: Sequence[Marker]) -> Iterator[tuple[str, list[Edit]]]:
        for start, end, ids in markers:
            removal = [(start, end, "".join(f"[S{id}]" for id in ids if id in self.ledger))]
            if not ids:
                yield (
                    f"{self.text[start:end]} cites nothing. Cite a passage by its id, as in [S12], and write no list "
                    "of references: that is added for you. If it is no citation, put it in backticks.",
                    removal,
                )
            elif invented := [f"S{id}" for id in ids if id not in self.ledger]:
                yield (
                    f"There is no passage {_listed(invented)}. Cite only ids that a search or a fetch returned, or "
                    "drop the claim.",
                    removal,
                )

    def invented_addresses(self, span: Span) -> Iterator[tuple[str, list[Edit]]]:
        for address in _within(self.addresses, span):
            if not links.is_known(self.linked, address, self.known):
                yield (
                    f"The address {self.text[address.start : address.end][:200]} was never retrieved. Remove it and "
                    "cite a passage by its id.",
                    links.removal(self.linked, address),
                )

    def unsupported(self, sentence: Sentence, ids: tuple[int, ...]) -> Iterator[str]:
        start, end = sentence.span
        prose, written = self.prose[start:end], self.text[start:end]
        prose = cover(prose, (found.span() for found in _LINK_TARGET.finditer(prose)))
        table = Given()
        for head in sentence.heads:
            table = table.plus(self.given(head))
        calculated = [at - start for at, _ in _within(self.calculated, sentence.span)]
        where = _listed([f"S{id}" for id in ids[:11]])
        if missing := figures.unsupported(prose, self.facts(ids), table, calculated):
            yield (
                f"Not found in {where}: {_listed([repr(written[slice(*span)]) for span in missing])}. Give each figure "
                "as the passage does, or cite the passage that holds it. After a figure that you worked out "
                "yourself, write [calculated] (in Chinese, [计算值])."
            )
        for quoted in QUOTATION.finditer(prose):
            parts = [_letters(part) for part in _OMISSION.split(quoted[0])]
            if _is_quotation(prose, quoted) and not any(_in_order(parts, self.words(id)) for id in ids):
                yield (
                    f"The quotation {written[slice(*quoted.span())][:200]} does not stand in {where}. Quote word for "
                    "word, in the passage's language, or drop the quotation marks."
                )


def _with_spaces(text: str, sentence: Span, removal: Edit) -> Edit:
    """Widen a removal by the spaces on one side. Four spaces left at the start of a line would make it code."""
    start, end, new = removal
    if new or (start > sentence[0] and text[start - 1] != " "):
        return removal
    if spaces := _SPACES.match(text, end, sentence[1]):
        return start, spaces.end(), new
    closes = end == sentence[1] or text[end] in ".,;，。；"
    if closes and start > sentence[0]:
        start -= 1
    return start, end, new


def _within(found: list[_Found], span: Span) -> list[_Found]:
    start, end = (bisect_left(found, at, key=lambda each: each[0]) for at in span)
    return found[start:end]


def _is_quotation(prose: str, quoted: re.Match[str]) -> bool:
    """Whether quoted words are a quotation.

    A word or two is only a term (“双碳”, a "price war"), unless someone is said to have said it.
    """
    size = 2 * len(re.findall(r"[A-Za-z][A-Za-z'’-]*", quoted[0])) + len(re.findall(r"[一-鿿]", quoted[0]))
    return size >= 6 or bool(_SPEECH.search(prose, max(0, quoted.start() - 20), quoted.start()))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def _in_order(parts: list[str], passage: str) -> bool:
    at = 0
    for part in parts:
        if (at := passage.find(part, at)) < 0:
            return False
        at += len(part)
    return True


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + ("…" if names[10:] else "")
