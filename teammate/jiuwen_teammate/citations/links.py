"""Find the web addresses in prose, and take out those that were never retrieved."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from jiuwen_teammate.citations.prose import Edit

_CHARACTER = r"[^\s\x00-\x1f<>\"`|\[\]()（）【】《》「」“”‘’，。；：！？、…]"
_NEXT = r"(?<![/=])https?://"  # after / or =, an address is a part of another, as in an archive's
_START = (
    r"(?:https?|ftp)://|(?<=\]\()//"
    r"|(?<![a-z0-9@./_-])(?:www\.(?=[a-z0-9])|(?:[a-z0-9-]{1,63}+\.){1,5}(?:com|org|gov|edu|cn|io|int|uk|eu)/(?=[a-z0-9]))"
)
_ADDRESS = re.compile(rf"(?:{_START})(?:(?!{_NEXT}){_CHARACTER}|\((?:(?!{_NEXT}){_CHARACTER})*+\))++", re.I)
_TRAILING = ".,;:!?'*_~\\"
_HAN = re.compile(r"[一-鿿]")
_CHINESE_GOES_ON = re.compile(r"(?<=[A-Za-z0-9])[一-鿿]")
_LABEL = re.compile(r"(!?\[)[^\[\]]*(\]\(<?)\Z")
_AFTER_TARGET = re.compile(r">?(?: +\"[^\"\n]{0,300}\")? ?\)")
_PAIRS = ("<>", "()", "（）")


class Address(NamedTuple):
    start: int
    end: int
    longest: int  # the end if the Chinese that follows without a space is a part of it


def address_key(address: str) -> str:
    """Return what is the same in all spellings of an address."""
    plain = unquote(address.partition("#")[0].replace("\\", "").replace("&amp;", "&")).strip().rstrip(_TRAILING)
    host, slash, path = re.sub(r"^(?:[a-z]+:)?//", "", plain, flags=re.I).partition("/")
    return (host.lower().removeprefix("www.") + slash + path).rstrip("/")


def find_addresses(prose: str) -> Iterator[Address]:
    for found in _ADDRESS.finditer(prose) if "/" in prose or "www." in prose.lower() else ():
        start, longest = found.start(), found.start() + len(found[0].rstrip(_TRAILING))
        resumes = None if _is_target(prose, start) else _CHINESE_GOES_ON.search(prose, start, longest)
        yield Address(start, resumes.start() if resumes else longest, longest)


def address_keys(text: str) -> set[str]:
    return {address_key(text[start:end]) for start, *ends in find_addresses(text) for end in ends}


def is_known(prose: str, address: Address, keys: set[str]) -> bool:
    start, _, longest = address
    ends = [longest]
    if not _is_target(prose, start):
        ends += [han.start() for han in _HAN.finditer(prose, start, min(longest, start + 300))]
    return any(address_key(prose[start:end]) in keys for end in ends)


def removal(prose: str, address: Address) -> list[Edit]:
    """Return the edits that take an address out, with the brackets around it. A link keeps its words."""
    start, end, _ = address
    label, after = _LABEL.search(prose, max(0, start - 500), start), _AFTER_TARGET.match(prose, end)
    if label and after:
        return [(*label.span(1), ""), (label.start(2), after.end(), "")]
    if prose[start - 1 : start] + prose[end : end + 1] in _PAIRS:
        start, end = start - 1, end + 1
    return [(start, end, "")]


def _is_target(prose: str, start: int) -> bool:
    return prose.endswith(("](", "<"), 0, start)
