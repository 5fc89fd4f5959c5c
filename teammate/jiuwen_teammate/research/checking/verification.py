"""Holding a text against the team's ledger."""

import re
from functools import partial

from jiuwen_bus.bus import Bus
from jiuwen_bus.events import Seen
from jiuwen_teammate.agent.steps import Returned, Told
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.language import is_chinese
from jiuwen_teammate.research.checking.citations import cited_ids
from jiuwen_teammate.research.checking.claims import check, mark_unverified
from jiuwen_teammate.research.library import show_passages

TRIES = 3
_HEADLINE = "The citation check failed."
_MOST_SHOWN = 12
_LONG = 20_000  # characters whose check would hold the other tasks up
_ADDRESS = re.compile(r"(?:https?://|www\.)[^\s<>\"'`\\，。；）]+", re.I)


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown", ".txt")) and not path.lower().startswith(
        ("artifacts/code/", "~/")
    )


def _addresses_in(text: str) -> set[str]:
    """Unlike in a writer's prose, a backslash or a quote ends an address: a tool's result is often JSON or a repr."""
    return {form for found in _ADDRESS.findall(text) for form in (found, found.rstrip(".,;:!?)]}"))}


def vouch_for(bus: Bus, text: str) -> None:
    """The text is the user's, or their tool's, so no model invented the addresses in it."""
    if new := _addresses_in(text) - bus.board.addresses:
        bus.post(Seen(addresses=sorted(new)))


async def verify(work: Work, texts: dict[str, str], *, last_try: bool = False) -> dict[str, str]:
    """Send what fails back to the writer. After the last try, return the texts that fail, with their claims marked."""
    round, faults, marked = work.round, [], {}
    given = _addresses_in("\n".join([round.goal, round.start.background, *round.corrections]))
    cited: dict[int, None] = {}
    for name, text in texts.items():
        ledger = await work.place.library.look_up(cited_ids(text))
        checking = partial(check, text, ledger, work.board.addresses | given)
        if problems := await in_thread(checking) if len(text) > _LONG else checking():
            marked[name] = mark_unverified(text, problems, is_chinese(text))
            faults += [f"- {name}: “{problem.sentence.strip()}” {problem.message}" for problem in problems]
            cited |= {id: None for problem in problems[:_MOST_SHOWN] for id in problem.ids}
    refusals = (
        sum(isinstance(s, Told | Returned) and s.text.startswith(_HEADLINE) for s in work.history.steps)
        if faults
        else 0
    )
    if faults and not last_try and refusals < TRIES - 1:
        more = [f"…and {len(faults) - _MOST_SHOWN} more."] * (len(faults) > _MOST_SHOWN)
        # A small model has its few passages in view, and reads slowly.
        passages = "" if work.model.small else show_passages((await work.place.library.look_up(cited)).values())
        raise TryAgain(
            "\n".join([f"{_HEADLINE} Mend or remove these:", *faults[:_MOST_SHOWN], *more, passages]).strip()
        )
    return marked
