"""The size of a text, estimated on the high side: a token for each Chinese character, or for 3.5 ASCII ones."""


def count_tokens(text: str) -> int:
    plain = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return plain * 2 // 7 + len(text) - plain + 1


def head(text: str, tokens: int) -> str:
    """Return a start of the text that fits in `tokens`."""
    text = text[: max(0, tokens) * 7 // 2]
    while text and (size := count_tokens(text)) > tokens + 1:
        text = text[: min(len(text) - 1, len(text) * tokens // size)]
    return text


def clip(text: str, tokens: int) -> str:
    """Return the text, or its start and an ellipsis if it does not fit in `tokens`."""
    start = head(text, tokens)
    return text if len(start) == len(text) else f"{start}…"
