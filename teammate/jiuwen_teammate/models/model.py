"""A model that can be relied on: retries, a fallback, and an account of every call."""

import asyncio
import logging
import math
import random
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from jiuwen_bus.errors import TeamError, UsageError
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
_REST_SECONDS = 60  # how long the fallback stands in before the model is tried again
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
    _resting_until: float = 0
    _plateau: tuple[int, int] = (0, 0)
    _last_priced: Usage | None = None

    @property
    def max_input_tokens(self) -> int:
        """The tokens that a request may hold, leaving space for the reply."""
        return self.window - min(self.settings.output_tokens or 32_000, self.window // 4)

    async def ask(self, request: Request, meter: Meter) -> ModelResponse:
        """Raises RequestFailed if only this request is at fault, and TeamError if no request can succeed."""
        if self.fallback and time.monotonic() < self._resting_until:
            return await self.fallback.ask(request, meter)
        try:
            reply = await self._with_retries(request, meter)
            if reply.stop == "refusal":
                raise RequestFailed(f"the model refused ({reply.text[:200] or 'a refusal or a content filter'})")
            return reply
        except ModelError as failure:
            error = self._explain(failure)
        if not self.fallback or isinstance(error, ContextOverflow | InternalError):
            raise error
        logger.warning("%s Using %s.", error, self.fallback.settings.id)
        if isinstance(error, TeamError):
            self._resting_until = time.monotonic() + _REST_SECONDS
        return await self.fallback.ask(request, meter)

    def check_truncation(self, sent: int, counted: int) -> None:
        """Some servers silently drop what is past their window. Then their count sticks while requests grow."""
        near_a_window = counted >= 2000 and abs(counted - 2 ** round(math.log2(counted))) < counted / 25
        if not near_a_window or sent < counted * 1.2 or self.window <= counted:
            return
        if self._plateau[0] == counted and sent > self._plateau[1]:
            self.window = counted
            logger.warning(
                "%s reads only %d tokens of a request and drops the rest, so requests are now kept below that. Raise "
                "the server's context length (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size).",
                self.endpoint.host,
                counted,
            )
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
                    cap = (
                        (self.settings.output_tokens or _LONGEST_REPLY)
                        if isinstance(error, OversizedResponse)
                        else None
                    )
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
            raise InternalError(f"the call failed in Jiuwen Team, not at the provider ({cause})") from error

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
                    raise MalformedResponse(f"the reply was malformed {malformed} times ({failure})") from None
                pause = 0.1 * random.uniform(0.5, 1)
            except TransientError as failure:
                tries += 1
                if tries == 1 or self.limiter.successes > successes:
                    quiet_since = time.monotonic()
                    strikes += tries > 1 and not failure.rate_limited
                successes = self.limiter.successes
                if tries >= QUICK_TRIES and strikes >= STRIKES:
                    raise RequestFailed(f"{failure}, {tries} times, while other calls succeeded") from None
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
        name, host = self.settings.id, self.endpoint.host
        said = str(failure).replace(self.endpoint.key.get_secret_value(), "***")
        match failure:
            case AccessError(cause="key"):
                return UsageError(f"{host} refused the key for {name} ({said}). Check {self.endpoint.key_name}.")
            case AccessError(cause="model"):
                return UsageError(f"{host} does not serve {name} ({said}). Check the model's id and address.")
            case AccessError():
                return TeamError(f"The account for {name} has no credit left ({said}).")
            case TransientError():
                return TeamError(f"{name} at {host} is not answering ({said}).")
        return type(failure)(f"{name}: {said}")
