"""Text that any encoder accepts."""


def fix_surrogates(text: str) -> str:
    """Join the halves of a character that a stream split, and replace a half that stands alone."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
