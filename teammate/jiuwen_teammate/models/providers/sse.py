"""Reading a response's body in linear time and within limits: server-sent events, or the body of an error."""

import asyncio
import json
from contextlib import suppress
from typing import TYPE_CHECKING

from jiuwen_teammate.models.errors import MalformedResponse, OversizedResponse
from jiuwen_teammate.models.messages import Json

if TYPE_CHECKING:
    from httpx2 import Response

# A reply of 128,000 tokens, sent a token at a time, is about 40 MB of events. Sent as one event it is about 1 MB.
MAX_EVENT_BYTES = 32_000_000
MAX_STREAM_BYTES = 256_000_000
MAX_EVENTS = 1_000_000
_ERROR_BYTES, _ERROR_SECONDS = 64_000, 5


class EventSplitter:
    """In all three APIs an event is one `data:` line of JSON, which names its own type."""

    def __init__(self) -> None:
        self.pending = bytearray(b"\n")  # the line that has not ended yet, after the line break before it
        self._bytes = self._events = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the data of each event that this chunk completes."""
        self._bytes += len(chunk)
        if self._bytes > MAX_STREAM_BYTES:
            raise OversizedResponse("model_calls.too_large", mb=MAX_STREAM_BYTES // 10**6)
        if len(self.pending) > MAX_EVENT_BYTES:
            raise OversizedResponse("model_calls.event_too_large", mb=MAX_EVENT_BYTES // 10**6)
        if (end := chunk.rfind(b"\n")) < 0:
            self.pending += chunk
            return []
        _, *events = b"".join((self.pending, chunk[:end])).split(b"\ndata:")
        self.pending = bytearray(chunk[end:])
        self._events += len(events)
        if self._events > MAX_EVENTS:
            raise OversizedResponse("model_calls.too_many_events", limit=MAX_EVENTS)
        return [data for event in events if (data := event.partition(b"\n")[0].strip()) and data != b"[DONE]"]


def parse_event(data: bytes | bytearray) -> Json:
    try:
        event = json.loads(data.decode())
    except (ValueError, RecursionError) as error:
        raise MalformedResponse("model_calls.event_not_json", cause=error) from None
    if not isinstance(event, dict):
        raise MalformedResponse("model_calls.event_not_object")
    return event


def parse_body(body: bytes | bytearray) -> Json | str:
    """Return a body that is not a stream: as an object if it is one, and else as text."""
    try:
        return parse_event(body)
    except MalformedResponse:
        return body[:_ERROR_BYTES].decode(errors="replace")


async def read_error(response: "Response") -> Json | str:
    """Read the start of an error's body. The status says most, so a body that breaks or never ends is given up."""
    import aiohttp
    import httpx2

    body = bytearray()
    with suppress(TimeoutError, httpx2.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError):
        async with asyncio.timeout(_ERROR_SECONDS):
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _ERROR_BYTES:
                    break
    return parse_body(body) or response.reason_phrase
