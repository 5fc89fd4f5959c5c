"""The language that the user has chosen for this process."""

import os

from jiuwen_bus.phrases import Language

VARIABLE = "JIUWEN_TEAM_LANGUAGE"


def chosen_language() -> Language | None:
    """Return None to leave it to the goal. An English locale is the default of most systems, not a choice."""
    if named := os.environ.get(VARIABLE):
        return "zh" if named.lower().startswith("zh") else "en"
    locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    return "zh" if locale.lower().startswith("zh") else None
