"""The language of a goal, and the length of a text in it."""

import re

from jiuwen_bus.phrases import Language, Voice

_HAN = re.compile("[\u3400-\u9fff]")
_KANA_OR_HANGUL = re.compile("[\u3041-\u30fa\uac00-\ud7a3]")
_WORD = re.compile(r"[\u3041-\u30fa\u3400-\u9fff]|[^\W\u3041-\u30fa\u3400-\u9fff]+(?:['.,-][^\W\u3400-\u9fff]+)*")
_NOT_PROSE = re.compile(r"\[S\d+\]|\]\([^)\]\s]*\)")


def is_chinese(text: str) -> bool:
    """Whether the text is mainly Chinese. A few names in another script change nothing, either way."""
    han = len(_HAN.findall(text))
    return han > 0 and han >= length_of(text) - han and not _KANA_OR_HANGUL.search(text)


def language_of(text: str) -> Language:
    """Return the language of the catalog that suits the writer of a text."""
    return "zh" if is_chinese(text) else "en"


def voice_of(text: str) -> Voice:
    """Return the voice for words that become part of a text, or of the round that has it as its goal."""
    return Voice(language_of(text))


def length_of(text: str) -> int:
    """Count the words, with each Chinese character as one."""
    return len(_WORD.findall(_NOT_PROSE.sub(" ", text)))


def language_rule(goal: str) -> str:
    language = "Chinese (中文), the language of the goal" if is_chinese(goal) else "the language of the goal"
    return f"Write in {language}, whatever the language of the sources, unless the user asks for another."
