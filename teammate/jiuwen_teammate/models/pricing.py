"""What a model's calls cost and how much they may hold."""

from functools import cache
from typing import TYPE_CHECKING

from jiuwen_teammate.models.messages import Reply
from jiuwen_teammate.models.settings import ModelSettings

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

ASSUMED_WINDOW = 128_000


@cache
def listing(name: str) -> "PriceCalculation | None":
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(input_tokens=1), name)
    except LookupError:
        return None


def window_of(settings: ModelSettings) -> int:
    if settings.context_tokens:
        return settings.context_tokens
    listed = listing(settings.name)
    return (listed and listed.model.context_window) or ASSUMED_WINDOW


def cost_of(settings: ModelSettings, reply: Reply) -> float | None:
    usage = reply.usage
    if price := settings.price:
        cached = usage.cached_tokens * (price.input if price.cached is None else price.cached)
        fresh = (usage.input_tokens - usage.cached_tokens) * price.input
        return (fresh + cached + usage.output_tokens * price.output) / 1e6
    if not (listed := listing(settings.name)):
        return None
    from genai_prices import Usage

    used = Usage(
        input_tokens=max(usage.input_tokens, usage.cached_tokens + reply.cache_writes),
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=reply.cache_writes,
        output_tokens=usage.output_tokens,
    )
    return float(listed.model.calc_price(used, listed.provider).total_price)
