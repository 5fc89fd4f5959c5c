"""How the command line words things: in the language that the user has chosen, or else in that of the round."""

from jiuwen_team.basics import Language, Voice, language_of, phrase
from jiuwen_team.config.language import chosen_language

_language_of_round: Language = "en"


def voice() -> Voice:
    return Voice(chosen_language() or _language_of_round, "cli")


def say(code: str, /, **values: object) -> str:
    """Word an entry of the catalog."""
    return voice().say(phrase(code, remedy=None, **values))


def speak_like(goal: str) -> None:
    """From now on, use the language of a round's goal."""
    global _language_of_round
    _language_of_round = language_of(goal)
