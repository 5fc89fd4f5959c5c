"""The settings and the error that web search and fetching share."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from jiuwen_bus.errors import PhrasedError


class WebSettings(BaseModel):
    """The `[web]` table of team.toml."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    search: Literal["ddgs", "searxng", "tavily", "brave"] = "ddgs"
    url: str | None = None
    """The search service's address. SearXNG needs it; for Tavily and Brave it replaces the public one."""
    api_key_env: str | None = None
    """The variable that holds the service's key, if not TAVILY_API_KEY or BRAVE_API_KEY."""
    allow_hosts: tuple[str, ...] = ()
    """Names, addresses and networks (10.1.0.0/16) that may be fetched although they are not public."""
    fetch_by_proxy: bool = False
    """Fetch through HTTP_PROXY and HTTPS_PROXY. The proxy looks names up itself, which weakens the address rule."""
    max_mb: float = Field(default=20, gt=0, allow_inf_nan=False)
    """The most that one download may hold, once decompressed."""
    seconds: float = Field(default=30, gt=0, allow_inf_nan=False)
    """The longest that one search or one fetch, with its redirects, may take."""


class WebError(PhrasedError):
    """A search or a fetch failed. The model reads the message, so it never holds a key."""
