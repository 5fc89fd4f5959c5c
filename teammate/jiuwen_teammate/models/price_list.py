"""Finding a model on the genai-prices list. An entry applies only to that very model from that very provider."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# These names exist only in their makers' APIs, so a server at any other address must be passing the request on.
_API_ONLY = re.compile(r"(ft:)?gpt-(?!oss)|o\d|claude-|gemini-|grok-|moonshot-|deepseek-(chat|reasoner)$")
_MAKER_PREFIX = re.compile(r"^(openai|anthropic|google|gemini|models|x-ai|xai|deepseek)/")
# An Ollama tag, a parameter count or a file format marks open weights that borrow such a name.
_OPEN_WEIGHTS = re.compile(r"^(?!ft:).*(:|\db\b|distill|gguf)")
_OLLAMA_PORT = re.compile(r":11434(/|$)")
# These providers also pass on requests for models that their own lists lack.
_GATEWAYS = ("azure", "cloudflare", "databricks", "modal", "openrouter")


@cache
def provider_at(url: str) -> str | None:
    """Return the list's id for the provider at this address, if it knows the address."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url.lower()).id
    except LookupError:
        return None


@cache
def listing(name: str, url: str) -> "PriceCalculation | None":
    """Return the entry for the model that is served under this name at this address, if there is one."""
    if provider := provider_at(url):
        listed = _look_up(name.removeprefix("models/"), provider)
        if listed or provider not in _GATEWAYS:
            return listed
    name = _MAKER_PREFIX.sub("", name.lower())
    if _API_ONLY.match(name) and not _OPEN_WEIGHTS.match(name) and not _OLLAMA_PORT.search(url):
        return _look_up(name, "openai" if name.startswith("ft:") else None)
    return None


def listed_window(name: str, url: str) -> int | None:
    """A provider's entry may leave out the window, which the entry of the model's maker then gives."""
    listed = listing(name, url)
    if listed and not listed.model.context_window:
        listed = _look_up(name, None)
    return listed.model.context_window if listed else None


def _look_up(name: str, provider: str | None) -> "PriceCalculation | None":
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(input_tokens=1), name, provider_id=provider)
    except LookupError:
        return None
