"""Index a large folder of sources and search it: python benchmarks/sources.py [DOCUMENTS]

Each document is 100 kB of made-up text whose words follow Zipf's law; half are English and half Chinese.
Exits with 1 if a search takes 50 ms, indexing slows down as the index grows, or memory passes 500 MB.
"""

import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from statistics import median, quantiles
from string import ascii_lowercase

from jiuwen_teammate.ingest.documents import read_document
from jiuwen_teammate.retrieval.bm25 import best
from jiuwen_teammate.retrieval.fts import Index
from jiuwen_teammate.retrieval.passage import Passage

DOCUMENT_BYTES = 100_000
VOCABULARY = 50_000
QUERIES = 40
RANDOM = random.Random(1)


def zipf(count: int) -> list[float]:
    return list(accumulate(1 / rank for rank in range(1, count + 1)))


class Language:
    def __init__(self, name: str, letters: str, lengths: list[int], space: str, stop: str) -> None:
        self.name, self.space, self.stop = name, space, stop
        weights = zipf(len(letters))
        self.words = [
            "".join(RANDOM.choices(letters, cum_weights=weights, k=RANDOM.choice(lengths))) for _ in range(VOCABULARY)
        ]
        self.weights = zipf(VOCABULARY)

    def phrase(self, words: int) -> str:
        return self.space.join(RANDOM.choices(self.words, cum_weights=self.weights, k=words))

    def document(self) -> bytes:
        data = bytearray()
        while len(data) < DOCUMENT_BYTES:
            sentences = (self.phrase(RANDOM.randint(8, 25)).capitalize() + self.stop for _ in range(5))
            data += f"{''.join(sentences)}\n\n".encode()
        return bytes(data)


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def fill(index: Index, languages: list[Language], documents: int) -> tuple[bool, list[tuple[str, Passage]]]:
    """Whether indexing was linear, and the middle passage of each document."""
    times, samples = [], []
    for number in range(documents):
        data = languages[number % 2].document()
        start = time.perf_counter()
        passages = read_document("source.txt", data)
        index.add(str(number), passages)
        times.append(time.perf_counter() - start)
        samples.append((languages[number % 2].name, passages[len(passages) // 2]))
    quarters = [sum(times[documents * part // 4 : documents * (part + 1) // 4]) for part in range(4)]
    print(f"indexing {documents} documents: {sum(times):.1f} s; by quarter:", *(f"{part:.1f}" for part in quarters))
    return quarters[3] < 1.5 * quarters[1], samples


def search(index: Index, language: Language, samples: list[Passage]) -> bool:
    kinds: dict[str, Callable[[], str]] = {
        "3 of the commonest words": lambda: " ".join(RANDOM.sample(language.words[:20], 3)),
        "5 words": lambda: language.phrase(5),
        "30 words": lambda: language.phrase(30),
        "300 words": lambda: language.phrase(300),
    }
    slowest = 0.0
    for kind, query in kinds.items():
        times = [milliseconds(partial(index.search, query(), 10)) for _ in range(QUERIES)]
        slowest = max(slowest, high := quantiles(times, n=20)[-1])
        print(f"search, {language.name}, {kind}: median {median(times):.1f} ms, 95% under {high:.1f} ms")
    targets = samples[:: max(len(samples) // QUERIES, 1)]
    found = sum(
        any(hit.passage == target for hit in index.search(target.text[: len(target.text) // 10], 10))
        for target in targets
    )
    print(f"search, {language.name}, by a passage's first tenth: {found} of {len(targets)} among the first 10")
    return slowest < 50


def recall(language: Language) -> None:
    entries = [Passage("", language.phrase(20)) for _ in range(10_000)]
    first = milliseconds(partial(best, entries, language.phrase(10), 10))
    for words in (10, 300):
        later = median(milliseconds(partial(best, entries, language.phrase(words), 10)) for _ in range(9))
        print(f"best of 10,000 entries, {language.name}, {words} words: {later:.0f} ms (first call {first:.0f} ms)")


def main(documents: int) -> int:
    languages = [
        Language("English", ascii_lowercase, [3, 4, 5, 6, 7, 8], " ", ". "),
        Language("Chinese", "".join(map(chr, range(0x4E00, 0x4E00 + 3500))), [1, 2, 2, 2, 3], "", "。"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        index = Index(path := Path(folder, "index.db"))
        is_linear, samples = fill(index, languages, documents)
        print(f"index file: {path.stat().st_size / 1e6:.0f} MB")
        are_fast = [search(index, each, [p for name, p in samples if name == each.name]) for each in languages]
        index.close()
    for language in languages:
        recall(language)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"peak memory: {memory:.0f} MB")
    return 0 if is_linear and all(are_fast) and memory <= 500 else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000))
