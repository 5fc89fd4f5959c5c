"""Finding the lines that match a pattern. A pattern can cost any time and memory, so this runs in a child process."""

from collections.abc import Iterator
from itertools import islice


def matching_lines(pattern: str, texts: dict[str, str], limit: int) -> list[str]:
    """Return the first matches as `name:number: text`. An invalid pattern is taken as plain text."""
    import regex

    try:
        wanted = regex.compile(pattern, regex.I)
    except regex.error:
        wanted = regex.compile(regex.escape(pattern), regex.I)

    def matches() -> Iterator[str]:
        for name, text in texts.items():
            for number, line in enumerate(text.splitlines(), 1):
                if match := wanted.search(line):
                    start = max(0, match.start() - 150)
                    yield f"{name}:{number}: {line[start : start + 400]}"

    return list(islice(matches(), limit))
