"""Models by name. The teams that run on one event loop share their connections and their back-off."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from importlib import import_module
from types import TracebackType
from typing import Self

from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import phrase
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.models.limiter import AdaptiveLimiter
from jiuwen_teammate.models.messages import Adapter
from jiuwen_teammate.models.model import Model
from jiuwen_teammate.models.price_list import listing
from jiuwen_teammate.models.pricing import is_priced, window_of
from jiuwen_teammate.models.providers.anthropic import MessagesApi
from jiuwen_teammate.models.providers.openai_chat import ChatApi
from jiuwen_teammate.models.providers.openai_responses import ResponsesApi
from jiuwen_teammate.models.providers.schema_tools import SchemaTools
from jiuwen_teammate.models.providers.transport import load_sdk
from jiuwen_teammate.models.settings import Endpoint, ModelSettings, hosted_endpoint, resolve

_ADAPTERS: dict[str, Callable[[ModelSettings, Endpoint], Adapter]] = {
    "chat": ChatApi,
    "responses": ResponsesApi,
    "messages": MessagesApi,
}


@dataclass
class _Pool:
    users: int = 0
    adapters: dict[tuple[str, Endpoint], Adapter] = field(default_factory=dict)
    limiters: dict[Endpoint, AdaptiveLimiter] = field(default_factory=dict)


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}
_loaded: set[tuple[str, str, str]] = set()


class Models:
    def __init__(self, known: dict[str, ModelSettings]) -> None:
        self.known = known
        self._open: dict[tuple[str, str | None], Model] = {}

    async def __aenter__(self) -> Self:
        self._pool = _pools.setdefault(asyncio.get_running_loop(), _Pool())
        self._pool.users += 1
        return self

    async def __aexit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._pool.users -= 1
        if not self._pool.users:
            async with AsyncExitStack() as stack:  # a cancellation during one close must not skip the others
                for adapter in _pools.pop(asyncio.get_running_loop()).adapters.values():
                    stack.push_async_callback(adapter.close)

    def check(self, name: str, *, needs_prices: bool = False) -> None:
        """Raise UsageError now for anything that would make the model unusable later. This makes no call."""
        for settings in () if (name, None) in self._open else self._chain(name):
            if settings.provider == "local":
                import_module("jiuwen_teammate.models.local.server")  # it needs an extra
            else:
                hosted_endpoint(settings)
        if needs_prices:
            self.check_priced(name)

    def check_priced(self, name: str) -> None:
        """Raise UsageError if the model or one of its fallbacks has no known price. This makes no call."""
        for position, settings in enumerate(self._chain(name)):
            if not is_priced(settings):
                fallback = phrase("model_setup.fallback_of", model=settings.id, name=name)
                raise UsageError("model_setup.unpriced", model=fallback if position else settings.id)

    async def get(self, name: str, effort: str | None = None) -> Model:
        if (name, effort) not in self._open:
            model = None
            for settings in reversed(self._chain(name)):
                model = await self._build(settings.model_copy(update={"effort": effort or settings.effort}), model)
            assert model
            self._open.setdefault((name, effort), model)
        return self._open[name, effort]

    def _chain(self, name: str) -> list[ModelSettings]:
        names = [name]
        while fallback := resolve(names[-1], self.known).fallback:
            if fallback in names:
                raise UsageError("model_setup.fallback_circle", chain=" -> ".join([*names, fallback]))
            names.append(fallback)
        return [resolve(name, self.known) for name in names]

    async def _build(self, settings: ModelSettings, fallback: Model | None) -> Model:
        if local := settings.provider == "local":
            from jiuwen_teammate.models.local.server import serve_locally

            settings, endpoint = await serve_locally(settings)
        else:
            endpoint = hosted_endpoint(settings)
        if (needed := (endpoint.api, settings.name, endpoint.url)) not in _loaded:
            # Loading takes a second, in which other teams must go on.
            await in_thread(lambda: (load_sdk(endpoint.api), listing(settings.name, endpoint.url)))
            _loaded.add(needed)
        window = window_of(settings, endpoint.url)
        if endpoint.api == "messages" and not settings.output_tokens:  # that API needs a figure
            settings = settings.model_copy(update={"output_tokens": min(32_000, window // 4)})
        key = (settings.model_dump_json(), endpoint)
        if key not in self._pool.adapters:
            self._pool.adapters[key] = _ADAPTERS[endpoint.api](settings, endpoint)
        adapter = self._pool.adapters[key]
        if settings.small or not settings.native_tools:
            adapter = SchemaTools(adapter)
        limiter = self._pool.limiters.setdefault(endpoint, AdaptiveLimiter(1 if local else None))
        return Model(settings, endpoint, adapter, limiter, window, bool(settings.small), fallback)
