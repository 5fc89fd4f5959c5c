"""One streamed POST through a provider's official SDK, as plain JSON events."""

import hashlib
import importlib
from collections.abc import AsyncGenerator

from jiuwen_teammate.models.failures import Passing, classify
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.models.settings import Endpoint, ModelSettings


class Transport:
    """Both SDKs come from one generator, so they are called alike. Their typed methods cost twice the time."""

    def __init__(self, settings: ModelSettings, endpoint: Endpoint) -> None:
        anthropic = endpoint.api == "messages"
        self.settings, self.endpoint = settings, endpoint
        self.origin = hashlib.sha256(f"{endpoint.api} {endpoint.host} {settings.name}".encode()).hexdigest()[:12]
        self._sdk = sdk = importlib.import_module("anthropic" if anthropic else "openai")
        self._stream_class = sdk.AsyncStream[object]
        self._options = {} if anthropic else {"security": {"bearer_auth": True}}
        self._client = (sdk.AsyncAnthropic if anthropic else sdk.AsyncOpenAI)(
            api_key=endpoint.key.get_secret_value(),
            base_url=endpoint.url,
            max_retries=0,
            timeout=sdk.Timeout(settings.silence_seconds, connect=10),
            http_client=sdk.DefaultAioHttpClient(),
        )

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json]:
        import aiohttp
        import httpx2

        body = {"model": self.settings.name, "stream": True, **body, **self.settings.extra}
        try:
            stream = await self._client.post(
                path, body=body, cast_to=object, options=self._options, stream=True, stream_cls=self._stream_class
            )
            async with stream:
                if "json" in stream.response.headers.get("content-type", ""):
                    raise classify(200, (await stream.response.aread()).decode(errors="replace"))
                async for event in stream:
                    if isinstance(event, dict):
                        yield event
        except self._sdk.APIStatusError as error:
            raise classify(error.status_code, error.body or error.message, error.response.headers) from None
        except self._sdk.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ReadTimeout):
                raise Passing("the server did not answer in time") from None
            raise Passing(f"no connection: {error.__cause__ or error}", unreachable=True) from None
        except (httpx2.TimeoutException, TimeoutError):
            raise Passing("the server did not answer in time") from None
        except self._sdk.APIError as error:
            raise classify(200, error.body or error.message) from None
        except (httpx2.HTTPError, aiohttp.ClientError, ValueError) as error:
            raise Passing(f"the stream broke: {error}") from None

    async def close(self) -> None:
        await self._client.close()
