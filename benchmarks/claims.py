"""Measure the claim checker on model-labelled claims, and its speed on long reports.

    python benchmarks/claims.py [--misses]

claims_tuning.toml was used to tune the checker; claims_fresh.toml was written after that. A case holds invented
passages, cited as S1, S2…, and claims about them, listed by label.
"""

import argparse
import re
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from jiuwen_teammate.citations.claims import check
from jiuwen_teammate.citations.numbering import number
from jiuwen_teammate.retrieval.passage import Evidence

LABELS = {
    "true": "true claims refused",
    "figure": "wrong figures caught",
    "id": "invented ids caught",
    "address": "invented addresses caught",
    "quotation": "false quotations caught",
    "misread": "real figures misapplied, caught",
}
FOLDER = Path(__file__).parent


def claims(name: str) -> Iterator[tuple[str, str, dict[int, Evidence]]]:
    for case in tomllib.loads((FOLDER / name).read_text(encoding="utf-8"))["case"]:
        origin, locator = case.get("origin", "source.pdf"), case.get("place", "")
        ledger = {id: Evidence(id, origin, locator, text, "2027-01-02") for id, text in enumerate(case["passages"], 1)}
        yield from ((label, claim, ledger) for label in LABELS for claim in case.get(label, []))


def accuracy(name: str, misses: bool) -> None:
    total, refused = Counter[str](), Counter[str]()
    chinese = 0
    print(name)
    for label, claim, ledger in claims(name):
        problems = check(claim, ledger, ())
        total[label] += 1
        refused[label] += bool(problems)
        chinese += bool(re.search("[一-鿿]", claim))
        if misses and bool(problems) == (label == "true"):
            print(f"    {label}: {claim!r} {problems[0].message[:60] if problems else ''}")
    for label in filter(total.get, LABELS):
        print(f"  {LABELS[label]:32}{refused[label]:4} of {total[label]:3}{refused[label] / total[label]:8.1%}")
    print(f"  {chinese} of the {total.total()} claims are in Chinese")


def speed() -> None:
    """Every sentence of these reports cites and has figures, so real ones take less."""
    rows = [(claim, ledger) for label, claim, ledger in claims("claims_tuning.toml") if label == "true"]
    whole = {10 * at + id: each for at, (_, ledger) in enumerate(rows) for id, each in ledger.items()}
    part = "".join(re.sub(r"S(?=\d)", f"S{at}", claim) + "\n\n" for at, (claim, _) in enumerate(rows))
    for megabytes in (0.25, 1, 4):
        report = part * round(megabytes * 1e6 / len(part.encode()))
        start = time.process_time()
        check(report, whole, ())
        checked = time.process_time()
        number(report, whole, chinese=False)
        print(f"{megabytes:4} MB: check {checked - start:.2f} s, number {time.process_time() - checked:.2f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="show the claims that were judged wrongly")
    misses = parser.parse_args().misses
    for file in sorted(FOLDER.glob("claims_*.toml"), reverse=True):
        accuracy(file.name, misses)
    speed()
