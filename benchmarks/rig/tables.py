"""The options that the benchmarks take, and the tables that they print."""

import argparse
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

_TESTS = {"≤": operator.le, "≥": operator.ge}


class Target(NamedTuple):
    sign: str
    bound: float

    def cells(self, value: float) -> list[str]:
        return [f"{self.sign} {number(self.bound)}", "met" if _TESTS[self.sign](value, self.bound) else "**missed**"]


def at_most(bound: float) -> Target:
    return Target("≤", bound)


def at_least(bound: float) -> Target:
    return Target("≥", bound)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.{3 if value < 2 else 2}f}"


def judged(name: str, value: float, target: Target | None = None) -> list[str]:
    """Four cells: the name, the figure, the target and the verdict."""
    return [name, number(value), *(target.cells(value) if target else ["", ""])]


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row is printed as it comes."""
    print(f"\n| {' | '.join(head)} |\n{'|---' * len(head)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def parser(description: str, names: Collection[str]) -> argparse.ArgumentParser:
    def some(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in names]:
            raise argparse.ArgumentTypeError(f"`{unknown[0]}` is not one of {', '.join(names)}")
        return text.split(",")

    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("--only", type=some, default=list(names), metavar="A,B", help=f"some of: {', '.join(names)}")
    made.add_argument("--repeats", type=positive, default=3, metavar="N", help="runs for each median (default 3)")
    return made


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)
