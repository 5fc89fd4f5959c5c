"""A model that can be relied on: retries, a fallback, and an account of every call."""

import asyncio
import logging
import math
import random
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import Usage
from jiuwen_teammate.models.errors import (
    AccessError,
    ContextOverflow,
    InternalError,
    MalformedResponse,
    ModelError,
    OversizedResponse,
    RequestFailed,
    TransientError,
)
from jiuwen_teammate.models.limiter import AdaptiveLimiter
from jiuwen_teammate.models.messages import Adapter, ModelResponse, Request, UserMessage, text_parts
from jiuwen_teammate.models.pricing import cost_of
from jiuwen_teammate.models.receipt import Receipt
from jiuwen_teammate.models.settings import Endpoint, ModelSettings

logger = logging.getLogger("jiuwen_team")

QUICK_TRIES = 5
STRIKES = 2
MALFORMED_TRIES = 3
MAX_WAIT = 600  # seconds of Retry-After
PROBE = Request("Reply with the word OK.", [UserMessage(text_parts("Are you there?"))])
_FALLBACK_SECONDS = 60  # how long the fallback stands in before the model is tried again
_LONGEST_REPLY = 128_000  # tokens, for a model whose `output_tokens` is not set


class Meter(Protocol):
    def check(self) -> None:
        """Raise if no further request may start."""

    def spend(self, reply: ModelResponse) -> None: ...


@dataclass
class Model:
    settings: ModelSettings
    endpoint: Endpoint
    adapter: Adapter
    limiter: AdaptiveLimiter
    window: int
    small: bool
    fallback: "Model | None" = None
    _fallback_until: float = 0
    _plateau: tuple[int, int] = (0, 0)  # the tokens counted and sent at the last suspected truncation
    _last_priced: Usage | None = None

    @property
    def max_input_tokens(self) -> int:
        """The tokens that a request may hold, leaving space for the reply."""
        return self.window - min(self.settings.output_tokens or 32_000, self.window // 4)

    async def ask(self, request: Request, meter: Meter) -> ModelResponse:
        """Get a reply. Raises RequestFailed if only this request is at fault, and TeamError if none can succeed."""
        if self.fallback and time.monotonic() < self._fallback_until:
            return await self.fallback.ask(request, meter)
        try:
            reply = await self._with_retries(request, meter)
            if reply.stop == "refusal" and reply.text:
                raise RequestFailed("model_calls.refused", text=reply.text[:200])
            if reply.stop == "refusal":
                raise RequestFailed("model_calls.refused_silently")
            return reply
        except ModelError as failure:
            error = self._explain(failure)
        if not self.fallback or isinstance(error, ContextOverflow | InternalError):
            raise error
        logger.warning(phrase("model_calls.using_fallback", cause=error, fallback=self.fallback.settings.id))
        if isinstance(error, TeamError):
            self._fallback_until = time.monotonic() + _FALLBACK_SECONDS
        return await self.fallback.ask(request, meter)

    def check_truncation(self, sent: int, counted: int) -> None:
        """Some servers silently drop what is past their window. Then their count sticks while requests grow."""
        near_a_window = counted >= 2000 and abs(counted - 2 ** round(math.log2(counted))) < counted / 25
        if not near_a_window or sent < counted * 1.2 or self.window <= counted:
            return
        if self._plateau[0] == counted and sent > self._plateau[1]:
            self.window = counted
            logger.warning(phrase("model_calls.truncates", host=self.endpoint.host, tokens=counted))
        self._plateau = (counted, sent)

    async def _once(self, request: Request, meter: Meter) -> ModelResponse:
        """Make one call. Once its response has begun it is charged, even if it then fails or is cancelled."""
        receipt = Receipt()
        async with self.limiter:
            meter.check()
            try:
                reply = await self._call(request, receipt)
            except BaseException as error:
                if receipt.began:
                    # No model wrote all of an oversized reply, and its full size would use up the round's budget.
                    cap = None
                    if isinstance(error, OversizedResponse):
                        cap = self.settings.output_tokens or _LONGEST_REPLY
                    self._charge(ModelResponse(), receipt, meter, cap)
                raise
        self.limiter.succeeded()
        return self._charge(reply, receipt, meter)

    async def _call(self, request: Request, receipt: Receipt) -> ModelResponse:
        try:
            return await self.adapter.ask(request, receipt)
        except (ModelError, TeamError):
            raise
        except Exception as error:
            logger.debug("A call to %s raised.", self.settings.id, exc_info=True)
            cause = " ".join(f"{type(error).__name__}: {error}"[:400].split())
            raise InternalError("model_calls.internal", cause=cause) from error

    def _charge(
        self, reply: ModelResponse, receipt: Receipt, meter: Meter, output_cap: int | None = None
    ) -> ModelResponse:
        usage = receipt.usage(output_cap)
        cost = cost_of(self.settings, self.endpoint.url, usage, receipt)
        if cost is not None:
            usage = self._last_priced = usage.model_copy(update={"cost_usd": cost})
        elif (last := self._last_priced) and last.cost_usd is not None:
            # The provider reports its cost at the end of a stream, which this one lacks, so the last rate stands in.
            usage = usage.model_copy(update={"cost_usd": last.cost_usd * usage.tokens / last.tokens})
        charged = {
            "usage": usage,
            "cache_writes": receipt.reported.cache_writes,
            "input_estimated": not receipt.reported.input,
            "model": self.settings.id,
        }
        meter.spend(reply := reply.model_copy(update=charged))
        return reply

    async def _with_retries(self, request: Request, meter: Meter) -> ModelResponse:
        """Retry. A request is at fault only if it keeps failing although other calls get through in between."""
        tries = strikes = malformed = 0
        quiet_since, successes = time.monotonic(), self.limiter.successes
        while True:
            try:
                return await self._once(request, meter)
            except MalformedResponse as failure:
                malformed += 1
                if malformed == MALFORMED_TRIES:
                    raise MalformedResponse("model_calls.keeps_malformed", times=malformed, cause=failure) from None
                pause = 0.1 * random.uniform(0.5, 1)
            except TransientError as failure:
                tries += 1
                if tries == 1 or self.limiter.successes > successes:
                    quiet_since = time.monotonic()
                    if tries > 1 and not failure.rate_limited:
                        strikes += 1
                successes = self.limiter.successes
                if tries >= QUICK_TRIES and strikes >= STRIKES:
                    raise RequestFailed("model_calls.keeps_failing", cause=failure, times=tries) from None
                wrong_address = failure.unreachable and successes == 0
                patience = 0 if self.fallback or wrong_address else self.settings.outage_seconds
                if failure.wait > MAX_WAIT or (tries >= QUICK_TRIES and time.monotonic() - quiet_since > patience):
                    raise
                pause = max(failure.wait, 0) + min(0.1 * 2 ** min(tries, 7), 8) * random.uniform(0.5, 1)
                if failure.rate_limited or failure.wait > 0:
                    self.limiter.rate_limited(pause)
                elif tries >= QUICK_TRIES - STRIKES and not wrong_address:
                    await self._probe(meter, pause)
                    continue
            await asyncio.sleep(pause)

    async def _probe(self, meter: Meter, pause: float) -> None:
        """Pause, and if no other call shows meanwhile whether the provider is up, find out with a tiny one."""
        successes = self.limiter.successes
        await asyncio.sleep(pause)
        if self.limiter.successes == successes:
            with suppress(TransientError, RequestFailed):
                await self._once(PROBE, meter)

    def _explain(self, failure: ModelError) -> Exception:
        """Return the error for the caller, which names the model and never holds the key."""
        model, host = self.settings.id, self.endpoint.host
        cause = _redacted(failure.phrase, self.endpoint.key.get_secret_value())
        match failure:
            case AccessError(cause="key") if variable := self.endpoint.key_name:
                return UsageError("model_calls.key_refused", host=host, model=model, cause=cause, variable=variable)
            case AccessError(cause="key"):
                return UsageError("model_calls.key_wanted", host=host, model=model, cause=cause)
            case AccessError(cause="model"):
                return UsageError("model_calls.not_served", host=host, model=model, cause=cause)
            case AccessError():
                return TeamError("model_calls.no_credit", model=model, cause=cause)
            case TransientError():
                return TeamError("model_calls.not_answering", host=host, model=model, cause=cause)
        return type(failure)("model_calls.failed", model=model, cause=cause)


def _redacted(message: Phrase, key: str) -> Phrase:
    """Return the phrase with the key blanked out of its values, at any depth."""
    values = dict(message.values)
    for name, value in message.values.items():
        if isinstance(value, Phrase):
            values[name] = _redacted(value, key)
        elif isinstance(value, str):
            values[name] = value.replace(key, "***")
    return replace(message, values=values)
