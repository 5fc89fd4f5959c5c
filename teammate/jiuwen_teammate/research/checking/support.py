"""Whether a text bears a small model's sentence out, judged by the words that they share."""

import re

from jiuwen_teammate.language import is_chinese
from jiuwen_teammate.research.terms import query_terms, terms

_SUPPORT = 0.6  # the share of a sentence's terms that its passage must hold


def sentences_of(text: str) -> list[str]:
    """Each once, without the headings, table rules, links and labels that a small model copies."""
    lines = [line for line in text.splitlines() if not re.match(r"#+ |```|[|:\s-]+$", line)]
    plain = re.sub(r"\[([^][]+)\]\([^()]*\)|\s*\[S\d+\]", r"\1", " ".join(lines)).replace("|", " ")
    return list(
        dict.fromkeys(filter(None, re.split(r"(?<=[.!?]) (?=[A-Z`])|(?<=[。！？]) ?", " ".join(plain.split()))))
    )


def support(sentence: str, text: str) -> float:
    """From 0 to 1."""
    wanted = query_terms(sentence).keys()
    return len(wanted & set(terms(text))) / len(wanted) if wanted else 0


def is_borne_out(sentence: str, text: str) -> bool:
    """Words cannot be compared across languages, so a translation passes."""
    return support(sentence, text) >= _SUPPORT or is_chinese(sentence) != is_chinese(text)
