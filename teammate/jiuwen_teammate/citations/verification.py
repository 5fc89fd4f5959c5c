"""Checking a text's citations against the team's ledger of passages."""

import re
from functools import partial

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.events import UrlsTrusted
from jiuwen_bus.types import SYSTEM
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.citations.claims import check, mark_unverified
from jiuwen_teammate.citations.numbering import cited_ids
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.retrieval.library import show_passages
from jiuwen_teammate.text.language import is_chinese

TRIES = 3
_MAX_SHOWN = 12
_LONG = 20_000  # characters whose check would hold the other tasks up
_ADDRESS = re.compile(r"(?:https?://|www\.)[^\s<>\"'`\\，。；）]+", re.I)


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown", ".txt")) and not path.lower().startswith(
        ("artifacts/code/", "~/")
    )


def _addresses_in(text: str) -> set[str]:
    """Find the web addresses in a text.

    Unlike in a writer's prose, a backslash or a quote ends one, since a tool's result is often JSON or a repr.
    """
    return {form for found in _ADDRESS.findall(text) for form in (found, found.rstrip(".,;:!?)]}"))}


def trust_urls(live: LiveBoard, text: str) -> None:
    """Record the addresses in a text as real. It comes from the user or their tool, so no model invented them."""
    if new := _addresses_in(text) - live.board.addresses:
        live.post(UrlsTrusted(actor=SYSTEM, addresses=sorted(new)))


async def verify(work: Work, texts: dict[str, str], *, last_try: bool = False) -> dict[str, str]:
    """Send what fails back to the writer. After the last try, return the texts that fail, with their claims marked."""
    round, faults, marked = work.round, [], {}
    given = _addresses_in(
        "\n".join([round.goal, round.start.background, *(correction.text for correction in round.corrections)])
    )
    cited: dict[int, None] = {}
    for name, text in texts.items():
        ledger = await work.runtime.library.look_up(cited_ids(text))
        checking = partial(check, text, ledger, work.board.addresses | given)
        if problems := await in_thread(checking) if len(text) > _LONG else checking():
            marked[name] = mark_unverified(text, problems, is_chinese(text))
            faults += [f"- {name}: “{problem.sentence.strip()}” {problem.message}" for problem in problems]
            cited |= {id: None for problem in problems[:_MAX_SHOWN] for id in problem.ids}
    if faults and not last_try and work.history.count("citation_check") < TRIES - 1:
        lines = ["The citation check failed. Mend or remove these:", *faults[:_MAX_SHOWN]]
        if len(faults) > _MAX_SHOWN:
            lines.append(f"…and {len(faults) - _MAX_SHOWN} more.")
        if work.sizes.repeat_passages:
            lines.append(show_passages((await work.runtime.library.look_up(cited)).values()))
        raise TryAgain("\n".join(lines).strip(), reason="citation_check")
    return marked
