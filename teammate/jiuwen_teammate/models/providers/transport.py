"""One streamed POST through a provider's official SDK, read into a draft of the reply."""

import hashlib
import importlib
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cache
from ssl import SSLContext
from types import ModuleType
from typing import TYPE_CHECKING

from pydantic_core import to_json

from jiuwen_teammate.models.errors import MalformedResponse, ModelError, OversizedResponse, TransientError, classify
from jiuwen_teammate.models.messages import Json, ModelResponse, Request
from jiuwen_teammate.models.providers.draft import Draft
from jiuwen_teammate.models.providers.sse import MAX_EVENT_BYTES, EventSplitter, parse_body, parse_event, read_error
from jiuwen_teammate.models.receipt import Receipt
from jiuwen_teammate.models.settings import Api, Endpoint, ModelSettings

if TYPE_CHECKING:
    from httpx2 import Response


@cache
def _certificates(*_: str | None) -> SSLContext:
    """Load the trusted certificates once for each setting of the variables that name them."""
    import httpx2

    return httpx2.create_ssl_context()


def load_sdk(api: Api) -> tuple[ModuleType, SSLContext]:
    """Import an API's SDK and load the certificates. The first call is slow."""
    importlib.import_module("aiohttp")
    sdk = importlib.import_module("anthropic" if api == "messages" else "openai")
    return sdk, _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


async def _check_status(response: "Response") -> None:
    """Handle errors and redirects before the SDK does, because it would read their bodies without any limit."""
    if response.is_success:
        return
    if not response.has_redirect_location:
        raise classify(response.status_code, await read_error(response), response.headers)
    import httpx2

    body, response.stream = response.stream, httpx2.ByteStream(b"")
    assert isinstance(body, httpx2.AsyncByteStream)
    await body.aclose()


async def _read_events(response: "Response", receipt: Receipt) -> AsyncGenerator[Json]:
    splitter = EventSplitter()
    try:
        async for chunk in response.aiter_bytes():
            for data in splitter.feed(chunk):
                receipt.unread_bytes = len(data)
                event = parse_event(data)
                receipt.unread_bytes = 0
                yield event
    finally:
        receipt.unread_bytes += len(splitter.pending)
    for data in splitter.feed(b"\n"):  # some servers do not end their last line
        try:
            event = parse_event(data)
        except MalformedResponse:
            raise TransientError("model_calls.ended_in_event") from None
        receipt.unread_bytes = 0
        yield event


async def _failure_in_body(response: "Response", draft: Draft) -> ModelError:
    """A JSON body in place of a stream holds an error, or a whole reply from a server that cannot stream."""
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        draft.receipt.unread_bytes = len(data)
        if len(data) > MAX_EVENT_BYTES:
            return OversizedResponse("model_calls.too_large", mb=MAX_EVENT_BYTES // 10**6)
    if isinstance(body := parse_body(data), dict):
        draft.take_usage(body.get("usage"))
        if not body.get("error") and body.keys() & {"choices", "output", "content"}:
            return MalformedResponse("model_calls.not_streamed")
    return classify(200, body)


class Transport:
    """Sends requests with an SDK's `post`, its documented way to make a custom request. Both SDKs are called alike.

    The SDK's typed methods would double the processor time of a call. So would its stream reader for a long reply,
    and that reader has no limit on size.
    """

    def __init__(self, settings: ModelSettings, endpoint: Endpoint) -> None:
        self.settings, self.endpoint = settings, endpoint
        self.origin = hashlib.sha256(f"{endpoint.api} {endpoint.host} {settings.name}".encode()).hexdigest()[:12]
        sdk, certificates = load_sdk(endpoint.api)
        self._sdk = sdk
        client_class = sdk.AsyncAnthropic if endpoint.api == "messages" else sdk.AsyncOpenAI
        self._client = client_class(
            api_key=endpoint.key.get_secret_value(),
            base_url=endpoint.url,
            max_retries=0,  # `Model` retries, and charges every try
            timeout=sdk.Timeout(settings.silence_seconds, connect=10),
            http_client=sdk.DefaultAioHttpClient(verify=certificates, event_hooks={"response": [_check_status]}),
        )

    async def exchange(self, path: str, body: Json, request: Request, draft: Draft) -> ModelResponse:
        """Send the body, and read the stream that answers it into the draft."""
        draft.receipt.sent = to_json({"model": self.settings.name, "stream": True, **body, **self.settings.extra})
        async with aclosing(self._events(path, draft)) as events:
            async for event in events:
                if event.get("error") or event.get("type") == "error":  # an error may stand in for any event
                    draft.take_usage(event.get("usage"))
                    raise classify(200, event)
                if (text := draft.take(event)) and request.on_text:
                    request.on_text(text)
        return draft.reply()

    async def _events(self, path: str, draft: Draft) -> AsyncGenerator[Json]:
        import aiohttp
        import httpx2

        try:
            response = await self._client.post(path, cast_to=httpx2.Response, content=draft.receipt.sent, stream=True)
            draft.receipt.began = True
            try:
                if "json" in response.headers.get("content-type", ""):
                    raise await _failure_in_body(response, draft)
                async with aclosing(_read_events(response, draft.receipt)) as events:
                    async for event in events:
                        yield event
            finally:
                await response.aclose()
        except self._sdk.APIConnectionError as error:
            if isinstance(error.__cause__, ModelError):  # an SDK may wrap what `_check_status` raised
                raise error.__cause__ from None
            if isinstance(error.__cause__, httpx2.ReadTimeout):
                raise TransientError("model_calls.timeout") from None
            raise TransientError(
                "model_calls.no_connection", cause=error.__cause__ or error, unreachable=True
            ) from None
        except (httpx2.TimeoutException, TimeoutError):
            raise TransientError("model_calls.timeout") from None
        except (httpx2.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise TransientError("model_calls.stream_broke", cause=error) from None

    async def close(self) -> None:
        await self._client.close()
