"""How a model is named and set up."""

import os
from difflib import get_close_matches
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, SecretStr, field_validator

from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import phrase
from jiuwen_bus.types import Amount, Count, Value

Api = Literal["messages", "responses", "chat"]

PROVIDERS = ("anthropic", "openai", "local")
DEFAULTS = {"ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-6", "OPENAI_API_KEY": "openai:gpt-6.2-sol"}
_OFFICIAL = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


class Price(Value):
    """US dollars for a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(ge=0, allow_inf_nan=False)
    cached: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class ModelSettings(Value):
    """A `[models.NAME]` table of team.toml."""

    id: str
    base_url: str | None = None
    api_key_env: str | None = None
    api: Literal["responses", "chat"] | None = None
    context_tokens: int | None = Field(default=None, ge=2048)
    output_tokens: Count | None = None
    effort: str | None = None
    fallback: str | None = None
    small: bool | None = None  # short prompts, and tools through a JSON schema
    native_tools: bool = True
    price: Price | None = None
    silence_seconds: Amount = 300  # with no byte from the server
    outage_seconds: float = Field(default=60, ge=0)  # with no call getting through, before the round is paused
    extra: dict[str, JsonValue] = {}  # added to each request's body

    @field_validator("id")
    @classmethod
    def _names_a_provider(cls, value: str) -> str:
        provider, _, name = value.strip().partition(":")
        if provider.lower() not in PROVIDERS or not name.strip():
            raise ValueError(phrase("model_setup.bad_id"))
        return f"{provider.lower()}:{name.strip()}"

    @property
    def provider(self) -> str:
        """The part of the id before the colon."""
        return self.id.partition(":")[0]

    @property
    def name(self) -> str:
        """The model's name at its provider."""
        return self.id.partition(":")[2]


class Endpoint(Value):
    api: Api
    url: str
    key: SecretStr
    key_name: str | None  # the variable that the key was read from
    official: bool

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


def default_model() -> str:
    for variable, model in DEFAULTS.items():
        if os.environ.get(variable):
            return model
    raise UsageError("model_setup.none", remedy="set_model")


def resolve(name: str, known: dict[str, ModelSettings]) -> ModelSettings:
    if name in known:
        return known[name]
    try:
        return ModelSettings(id=name)
    except ValueError:
        if near := get_close_matches(name, known, 1):
            raise UsageError("model_setup.unknown", remedy="near_model", name=name, near=near[0]) from None
        raise UsageError("model_setup.unknown", name=name) from None


def _usual_address(provider: str) -> str:
    return os.environ.get(f"{provider.upper()}_BASE_URL") or _OFFICIAL[provider]


def address_of(settings: ModelSettings) -> str:
    """Return the address that the requests for a hosted model go to."""
    return settings.base_url or _usual_address(settings.provider)


def hosted_endpoint(settings: ModelSettings) -> Endpoint:
    prefix = settings.provider.upper()
    official, usual, url = _OFFICIAL[settings.provider], _usual_address(settings.provider), address_of(settings)
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise UsageError("model_setup.bad_address", model=settings.id)
    is_official = urlsplit(url).hostname == urlsplit(official).hostname
    key_name = settings.api_key_env or f"{prefix}_API_KEY"
    # The provider's usual key goes to no other server, unless `api_key_env` names it.
    entitled = settings.api_key_env or is_official or url.rstrip("/") == usual.rstrip("/")
    key = os.environ.get(key_name, "").strip() if entitled else ""
    if not key and (is_official or settings.api_key_env):
        raise UsageError("model_setup.needs_key", model=settings.id, variable=key_name)
    if not (key.isascii() and key.isprintable()):
        raise UsageError("model_setup.bad_key", variable=key_name)
    api: Api = settings.api or ("responses" if is_official else "chat")
    return Endpoint(
        api="messages" if settings.provider == "anthropic" else api,
        url=url,
        key=SecretStr(key or "no-key"),
        key_name=key_name if entitled else None,
        official=is_official,
    )
