"""An answer, as standard output shows it: styled on a terminal, and as it is elsewhere."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from jiuwen_team.basics import Voice
from jiuwen_team.views.text import printable

_STYLES = {"bold": 1, "italic": 3, "link": 4, "strike": 9, "code": 36, "block": 36}  # ANSI's numbers


def print_answer(text: str, files: Sequence[Path], voice: Voice) -> None:
    styled = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
    shown = _with_styles(text) if styled else printable(text)
    if files:
        heading = voice("cli.files")
        listed = "".join(f"\n  {os.path.relpath(path)}" for path in files)
        shown = f"{shown}\n\n{heading}{printable(listed)}".strip()
    print(shown, end="\n\n" if styled else "\n", flush=True)


def _with_styles(markdown: str) -> str:
    from jiuwen_team.channels.markup import spans_of

    return "".join(f"\x1b[{_STYLES.get(span.style, 0)}m{printable(span.text)}\x1b[0m" for span in spans_of(markdown))
