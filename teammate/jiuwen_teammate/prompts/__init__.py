"""Prompts are Markdown files, beside the code that uses them."""

from functools import cache
from importlib.resources import files


@cache
def prompt(name: str, package: str = __name__) -> str:
    return (files(package) / f"{name}.md").read_text("utf-8").strip()


def sections(*parts: str | tuple[str, str]) -> str:
    """Join texts, and titled texts, leaving the empty ones out."""
    texts = (part if isinstance(part, str) else part[1] and f"# {part[0]}\n{part[1]}" for part in parts)
    return "\n\n".join(filter(None, texts))
