"""Whether a text supports a small model's sentence, judged by the words that they share."""

import re

from jiuwen_teammate.citations.prose import BLOCK, without_code
from jiuwen_teammate.retrieval.tokenize import query_terms, terms
from jiuwen_teammate.text.language import is_chinese

_SUPPORT = 0.6  # the share of a sentence's terms that its passage must hold


def prose_of(text: str) -> str:
    """Remove the headings, code blocks and tables, which a small model would copy into its sentences."""
    lines = zip(text.split("\n"), without_code(text).split("\n"), strict=True)
    return "\n".join(line for line, covered in lines if not re.match(rf"\s*(#+ |\||{BLOCK})", covered)).strip()


def sentences_of(text: str) -> list[str]:
    """Return the text's distinct sentences, without links and labels."""
    plain = re.sub(r"!?\[([^][]+)\]\([^()]*\)|\s*\[S\d+\]", r"\1", prose_of(text) or text)
    plain = " ".join(re.sub(r"(?m)^[|:\s-]+$|^\s*[-*] |\|", " ", plain).split())
    return list(dict.fromkeys(filter(None, re.split(r"(?<=[.!?]) (?=[A-Z`*])|(?<=[。！？]) ?", plain))))


def support(sentence: str, text: str) -> float:
    """Return the share of the sentence's terms that the text holds, from 0 to 1."""
    wanted = query_terms(sentence).keys()
    return len(wanted & set(terms(text))) / len(wanted) if wanted else 0


def is_supported(sentence: str, text: str, least: float = _SUPPORT) -> bool:
    """Whether the text holds enough of the sentence's terms. A translation passes, as it cannot be compared."""
    return support(sentence, text) >= least or is_chinese(sentence) != is_chinese(text)
