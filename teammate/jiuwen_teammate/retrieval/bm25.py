"""BM25 over a few thousand passages in memory: a page's, a memory's, a list of skills."""

import heapq
import math
import sys
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.retrieval.tokenize import query_terms, terms

_MAX_SCORED = 500


def weight(in_query: int, holders: float, total: int) -> float:
    return (1 + math.log(in_query)) * math.log(1 + (total - holders + 0.5) / (holders + 0.5))


def best(passages: Sequence[Passage], query: str, limit: int) -> list[int]:
    """Return the positions of the passages that match a query, best first. One that shares no term is left out."""
    wanted = query_terms(query)
    term_lists = list(map(_terms_of, passages))
    shared = list(map(frozenset(map(sys.intern, wanted)).intersection, term_lists))
    if not (counts := Counter(chain.from_iterable(shared))):
        return []
    weights = {term: weight(wanted[term], count, len(term_lists)) for term, count in counts.items()}
    mean_length = sum(map(len, term_lists)) / len(term_lists)

    def rough(position: int) -> float:
        return math.fsum(map(weights.__getitem__, shared[position]))

    def score(position: int) -> float:
        found = term_lists[position]
        damping = 0.3 + 0.9 * len(found) / mean_length  # BM25 with k1 = 1.2 and b = 0.75, as in FTS5
        return math.fsum(weights[term] / (1 + damping / found.count(term)) for term in shared[position])

    matching = [position for position, common in enumerate(shared) if common]
    likely = heapq.nlargest(max(_MAX_SCORED, limit), matching, key=rough)
    return heapq.nlargest(limit, sorted(likely), key=score)


@lru_cache(maxsize=16_384)
def _terms_of(passage: Passage) -> tuple[str, ...]:
    """Return a passage's terms. They are cached, because a member's memory is searched again for every task."""
    return tuple(map(sys.intern, terms(f"{passage.locator}\n{passage.text}")))
