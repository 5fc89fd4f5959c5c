"""A provider's errors, sorted by what can be done about them."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from jiuwen_bus.errors import PhrasedError
from jiuwen_bus.phrases import Phrase, as_phrase


class ModelError(PhrasedError):
    """A call to a model failed. A provider's own text is a value of the phrase."""


class TransientError(ModelError):
    """The same request may succeed later."""

    def __init__(
        self,
        code: str | Phrase,
        /,
        *,
        rate_limited: bool = False,
        wait: float = 0,
        unreachable: bool = False,
        **values: Any,
    ) -> None:
        super().__init__(code, **values)
        self.rate_limited, self.wait, self.unreachable = rate_limited, wait, unreachable


class RequestFailed(ModelError):
    """This request will never succeed, but others may."""


class ContextOverflow(RequestFailed):
    """A smaller request may succeed."""


class MalformedResponse(RequestFailed):
    """The server answered, but not in its API's terms. It is up, so this is no outage."""


class OversizedResponse(RequestFailed):
    """The reply is far larger than any that a model writes."""


class InternalError(RequestFailed):
    """Our own code raised, so neither another try nor another model would help."""


class AccessError(ModelError):
    """No request will succeed until a person acts."""

    def __init__(self, message: Phrase, cause: Literal["credit", "key", "model"]) -> None:
        super().__init__(message)
        self.cause = cause


_TOO_LONG = re.compile(
    r"context.{0,20}(length|window|size|limit)|(prompt|input|request).{0,12}too.(long|large)|too many (input )?tokens"
    r"|input (length|token count)|model token limit|maximum (prompt|model) length",
    re.I,
)
_FILTER = re.compile(
    r"content.?(filter|policy|management)|moderation|inappropriate content|exists risk"
    r"|invalid_prompt|(bio|misalignment)_policy",
    re.I,
)
_NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credit)|credit balance|billing_error|arrearage|usage limits", re.I
)
_NO_MODEL = re.compile(r"model_not_found|model.{0,80}(not.(exist|found))|(invalid|unknown) model", re.I)
_BAD_KEY = re.compile(r"authentication_error|invalid.api.key|api.key.(not valid|invalid)", re.I)
_FORBIDDEN = re.compile(r"permission_error|not_found_error|data_residency_mismatch")  # as named inside a stream
_OVERLOADED = re.compile(r"rate.?limit|overloaded", re.I)


def classify(status: int, body: object, headers: Mapping[str, str] | None = None) -> ModelError:
    """Turn a provider's error into one of ours. Status 200 stands for an error that came inside a stream."""
    whole = str(body)[:4000]
    text = " ".join(_message_in(body).split())[:400]
    message = as_phrase(text if status == 200 else f"HTTP {status}: {text}")
    if status == 402 or _NO_CREDIT.search(whole):
        return AccessError(message, "credit")
    if status == 413 or _TOO_LONG.search(whole):
        return ContextOverflow(message)
    if status < 500 and _FILTER.search(whole):
        return RequestFailed("model_calls.filtered", cause=message)
    if status == 401 or _BAD_KEY.search(whole):
        return AccessError(as_phrase(f"HTTP {status}"), "key")  # the body may quote the key
    if status in (403, 404) or _NO_MODEL.search(whole) or _FORBIDDEN.search(whole):
        return AccessError(message, "model")
    transient = status in (408, 409, 429) or status >= 500 or (status == 200 and "invalid_request" not in whole)
    rate_limited = status in (429, 529) or bool(_OVERLOADED.search(whole))
    advice = (headers or {}).get("x-should-retry")
    if advice == "false" and rate_limited:  # waiting will not do, and the next request would fare no better
        return TransientError(message, wait=math.inf)
    if advice == "true" or (transient and advice != "false"):
        return TransientError(message, rate_limited=rate_limited, wait=_retry_after(headers or {}))
    return RequestFailed(message)


def _message_in(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return str(body)


def _retry_after(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
