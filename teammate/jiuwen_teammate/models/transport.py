"""One streamed POST through a provider's official SDK, as plain JSON events."""

import hashlib
import importlib
import json
import os
from collections.abc import AsyncGenerator, Iterator
from functools import cache
from ssl import SSLContext
from types import ModuleType

from pydantic_core import to_json

from jiuwen_teammate.models.failures import Passing, classify
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.models.settings import Api, Endpoint, ModelSettings


@cache
def _certificates(*_: str | None) -> SSLContext:
    import httpx2

    return httpx2.create_ssl_context()


def load_sdk(api: Api) -> tuple[ModuleType, SSLContext]:
    """Slow, the first time."""
    importlib.import_module("aiohttp")
    sdk = importlib.import_module("anthropic" if api == "messages" else "openai")
    return sdk, _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


def _events_in(lines: list[bytes]) -> Iterator[Json]:
    """In all three APIs an event is one line of JSON, which names its own type. An error may stand in for any."""
    for line in lines:
        if line.startswith(b"data:") and (data := line[5:].strip()) not in (b"", b"[DONE]"):
            if (event := json.loads(data.decode())).get("error") or event.get("type") == "error":
                raise classify(200, event)
            yield event


class Transport:
    """Both SDKs come from one generator, so they are called alike. Their typed methods, their JSON encoder and their
    stream reader would each cost more than all our own work on a call.
    """

    def __init__(self, settings: ModelSettings, endpoint: Endpoint) -> None:
        anthropic = endpoint.api == "messages"
        self.settings, self.endpoint = settings, endpoint
        self.origin = hashlib.sha256(f"{endpoint.api} {endpoint.host} {settings.name}".encode()).hexdigest()[:12]
        sdk, certificates = load_sdk(endpoint.api)
        self._sdk = sdk
        self._addresses: dict[str, str] = {}
        self._stream_class = sdk.AsyncStream[object]
        timeout = sdk.Timeout(settings.silence_seconds, connect=10)
        self._options = {"max_retries": 0, "timeout": timeout, "headers": {}}  # each one left out is deep-copied
        self._options |= {} if anthropic else {"security": {"bearer_auth": True}}
        self._client = (sdk.AsyncAnthropic if anthropic else sdk.AsyncOpenAI)(
            api_key=endpoint.key.get_secret_value(),
            base_url=endpoint.url,
            http_client=sdk.DefaultAioHttpClient(verify=certificates),
        )

    def _address(self, path: str) -> str:
        """Joined once: the SDK would parse a relative path three times for each call."""
        if path not in self._addresses:
            base = self._client.base_url
            self._addresses[path] = str(base.copy_with(path=base.path.rstrip("/") + path))
        return self._addresses[path]

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json]:
        import aiohttp
        import httpx2

        content = to_json({"model": self.settings.name, "stream": True, **body, **self.settings.extra})
        try:
            stream = await self._client.post(
                self._address(path),
                content=content,
                cast_to=object,
                options=self._options,
                stream=True,
                stream_cls=self._stream_class,
            )
            try:
                if "json" in stream.response.headers.get("content-type", ""):
                    raise classify(200, (await stream.response.aread()).decode(errors="replace"))
                rest = b""
                async for chunk in stream.response.aiter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in _events_in(lines):
                        yield event
                for event in _events_in([rest]):
                    yield event
            finally:
                await stream.response.aclose()
        except self._sdk.APIStatusError as error:
            raise classify(error.status_code, error.body or error.message, error.response.headers) from None
        except self._sdk.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ReadTimeout):
                raise Passing("the server did not answer in time") from None
            raise Passing(f"no connection: {error.__cause__ or error}", unreachable=True) from None
        except (httpx2.TimeoutException, TimeoutError):
            raise Passing("the server did not answer in time") from None
        except (httpx2.HTTPError, aiohttp.ClientError, ValueError) as error:
            raise Passing(f"the stream broke: {error}") from None

    async def close(self) -> None:
        await self._client.close()
