"""What a model's calls cost and how much they may hold."""

from collections.abc import Sequence
from operator import mul

from jiuwen_bus.types import Usage
from jiuwen_teammate.models.price_list import listed_window, listing, provider_at
from jiuwen_teammate.models.receipt import Receipt
from jiuwen_teammate.models.settings import ModelSettings, address_of

ASSUMED_WINDOW = 128_000


def is_priced(settings: ModelSettings) -> bool:
    """Whether the model's calls will have a cost. A local model is free, and OpenRouter reports what it charges."""
    if settings.price or settings.provider == "local":
        return True
    url = address_of(settings)
    return provider_at(url) == "openrouter" or listing(settings.name, url) is not None


def window_of(settings: ModelSettings, url: str) -> int:
    return settings.context_tokens or listed_window(settings.name, url) or ASSUMED_WINDOW


def cost_of(settings: ModelSettings, url: str, usage: Usage, receipt: Receipt) -> float | None:
    """The user's own price comes first, then the cost that the provider reported, then the list price."""
    writes = min(receipt.reported.cache_writes, usage.input_tokens - usage.cached_tokens)
    counts = (
        usage.input_tokens - usage.cached_tokens - writes,
        usage.cached_tokens,
        writes,
        usage.output_tokens,
    )
    if price := settings.price:
        rates = (price.input, price.input if price.cached is None else price.cached, price.input, price.output)
        return sum(map(mul, counts, rates)) / 1e6
    reported = receipt.reported.cost
    placeholder = reported == 0 and usage.estimated_tokens > 0  # some servers fill all of their usage with zeros
    if reported is not None and not placeholder and not receipt.outdated:
        return reported
    if not listing(settings.name, url):
        return reported
    return _listed_cost(settings.name, url, counts)


def _listed_cost(name: str, url: str, counts: Sequence[int]) -> float:
    import genai_prices

    listed, (fresh, cached, writes, output) = listing(name, url), counts
    assert listed
    used = genai_prices.Usage(
        input_tokens=fresh + cached + writes, cache_read_tokens=cached, cache_write_tokens=writes, output_tokens=output
    )
    return float(listed.model.calc_price(used, listed.provider).total_price)
