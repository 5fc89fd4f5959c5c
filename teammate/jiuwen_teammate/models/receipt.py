"""What one call has used: the provider's own figures where it gave them, and estimates for the rest."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jiuwen_bus.types import Usage
from jiuwen_teammate.text.tokens import count_tokens

# A larger figure for one call is a fault of the server's, and is treated as missing.
_MAX_TOKENS, _MAX_DOLLARS = 10**8, 10_000


class Reported(NamedTuple):
    """A provider's figures for one call. A count of zero means that it gave none."""

    input: int = 0  # includes the tokens that were read from the cache or written to it
    output: int = 0
    total: int = 0
    cached: int = 0
    cache_writes: int = 0
    cost: float | None = None


@dataclass(slots=True)
class Receipt:
    """An adapter fills this in while it reads, so that a call can be charged however it ends."""

    began: bool = False  # the server accepted the request
    sent: bytes = b""
    written: list[str] = field(default_factory=list)  # the text, reasoning and arguments that have arrived
    unread_bytes: int = 0  # of an event that was cut off or could not be read
    reported: Reported = field(default_factory=Reported)
    outdated: bool = False  # the model may have written more since `reported`

    def usage(self, output_cap: int | None = None) -> Usage:
        """Return the call's tokens. `output_cap` bounds an estimate of the output, but never a reported count."""
        reported = self.reported
        input, output, estimated = reported.input, reported.output, 0
        if input:
            output = max(output, reported.total - input)  # Gemini counts its thinking only in the total
        if not output or self.outdated:
            written = self._estimate_output()
            estimated = max(0, min(written, output_cap or written) - output)
            output += estimated
        if not input:
            input = count_tokens(self.sent.decode())
            if (rest := reported.total - output) > 0:  # the total stands, and only its split is estimated
                input = min(input, rest)
                output += rest - input
                estimated += rest - input
            estimated += input
        return Usage(
            calls=1,
            input_tokens=input,
            cached_tokens=min(reported.cached, input),
            output_tokens=output,
            estimated_tokens=estimated,
        )

    def _estimate_output(self) -> int:
        text = "".join(self.written)
        return (count_tokens(text) if text else 0) + self.unread_bytes // 3


def token_count(usage: object, key: str) -> int:
    """Return a count from a provider's usage object, or zero if it is missing or makes no sense."""
    value = usage.get(key) if isinstance(usage, dict) else None
    if type(value) in (int, float) and value and 0 < value < _MAX_TOKENS:
        return int(value)
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 9 else 0


def reported_cost(usage: dict[str, Any]) -> float | None:
    """Return the dollars in OpenRouter's `usage.cost`, or None if they are missing or make no sense.

    With the user's own upstream key (BYOK), `cost` is only OpenRouter's fee, and the upstream provider bills the rest.
    On other calls the upstream cost may be given too, but `cost` includes it.
    """
    if (cost := _dollars(usage.get("cost"))) is None:
        return None
    details = usage.get("cost_details")
    upstream = _dollars(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    if not usage.get("is_byok", upstream is not None and upstream > cost):
        return cost
    return None if upstream is None else cost + upstream


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _MAX_DOLLARS else None
