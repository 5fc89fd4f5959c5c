"""The settings file, team.toml."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, Field, PrivateAttr, ValidationError, model_validator

from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import Phrase, phrase, sentences
from jiuwen_bus.types import Limits, Value
from jiuwen_leader.swarm.rules import SwarmRules
from jiuwen_team.config.channels import Channels
from jiuwen_teammate.models.settings import ModelSettings
from jiuwen_teammate.retrieval.web.settings import WebSettings
from jiuwen_teammate.text.decoding import plain_spaces

M = TypeVar("M", bound=BaseModel)

DEFAULT_FILE = Path("team.toml")
_SLIPS = {
    r"^\s*```": "settings.hint_fence",
    r'"[^"]*\\': "settings.hint_backslash",
    "[“”‘’＝，［］]": "settings.hint_ascii",
}


class MemberSettings(Value):
    role: str | None = None
    instructions: str | None = None
    model: str | None = None
    effort: str | None = None
    tools: list[str] | None = None
    workspace: str | None = None
    swarm: bool = False  # its tasks are done by the [swarm]


class ToolSettings(Value):
    """Where a tool comes from. A table named `shell` needs no source."""

    python: str | None = None  # module:function, or file.py:function
    command: list[str] | None = None  # an MCP server on stdio
    url: str | None = None  # an MCP server on streamable HTTP
    team: str | None = None  # another team, which is given goals
    env: list[str] = []  # the variables that an MCP command is given
    token_env: str | None = None  # the variable with an MCP address's bearer token
    seconds: float = Field(default=120, gt=0)  # for one call to an MCP server or the shell
    memory_mb: int = Field(default=2048, gt=0)  # for the shell
    approval: Literal["leader", "user"] | None = None
    repeatable: bool = False
    scopes: list[str] = []

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.python, self.command, self.url, self.team))) > 1:
            raise ValueError(phrase("settings.one_source"))
        return self


class Web(WebSettings):
    enabled: bool | None = None  # left out: on for a team that has no sources


class Settings(Value):
    model: str | None = None
    bus: str | None = None
    sources: list[str] = []
    recruit_tools: list[str] = []
    models: dict[str, ModelSettings] = {}
    limits: Limits = Field(default_factory=Limits)
    members: dict[str, MemberSettings] = {}
    tools: dict[str, ToolSettings] = {}
    web: Web = Field(default_factory=Web)
    swarm: SwarmRules = Field(default_factory=SwarmRules)
    channels: Channels = Field(default_factory=Channels)

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    def path(self, written: str) -> Path:
        """Resolve a path of the file, which counts from the file's folder."""
        return self._folder / Path(written).expanduser()


def env_file_values() -> dict[str, str]:
    """Return the variables of `.env`, in the current folder."""
    if not Path(".env").is_file():
        return {}
    from dotenv import dotenv_values

    return {name: value for name, value in dotenv_values(".env", encoding="utf-8-sig").items() if value}


def load_settings(file: str | Path | None) -> Settings:
    """Read the settings, and load `.env` from the current folder. Variables that are set already stay."""
    if Path(".env").is_file():
        from dotenv import load_dotenv

        try:
            load_dotenv(".env", encoding="utf-8-sig")
        except ValueError:
            raise UsageError("settings.not_utf8", path=".env") from None
    path = Path(file or DEFAULT_FILE)
    if file is None and not path.exists():
        return Settings()
    try:
        text = plain_spaces(path.read_text("utf-8-sig"))
        settings = validated(Settings, tomllib.loads(text), str(path))
    except OSError as error:
        raise UsageError("settings.unreadable", path=path, cause=error.strerror) from None
    except UnicodeError:
        raise UsageError("settings.not_utf8", path=path) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cause = phrase("settings.not_toml", path=path, cause=error)
        raise UsageError(sentences(cause, _hint(text, str(error)))) from None
    settings._folder = path.resolve().parent
    return settings


def _hint(text: str, error: str) -> Phrase | None:
    """Name a slip that TOML's own message does not name. The line is not quoted: it might hold a password."""
    line = text.split("\n")[int(found[1]) - 1] if (found := re.search(r"at line (\d+)", error)) else ""
    return next((phrase(hint) for slip, hint in _SLIPS.items() if re.search(slip, line)), None)


def validated(model: type[M], values: Any, where: Phrase | str) -> M:
    """Return the values as a model, or raise UsageError with the first fault. A value may be a key: none is quoted."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    *tables, key = [str(part) for part in fault["loc"]] or [""]
    name = ".".join([*tables, key])
    if fault["type"] != "extra_forbidden":
        raise UsageError(
            "settings.bad_value", where=where, key=name, cause=fault.get("ctx", {}).get("error") or fault["msg"]
        )
    nearest = get_close_matches(key.lower(), _keys(model, tables), 1, 0)
    raise UsageError("settings.unknown_key", where=where, key=name, nearest=nearest[0])


def _keys(model: type[BaseModel], tables: list[str]) -> list[str]:
    if not tables:
        return list(model.model_fields)
    annotation = model.model_fields[tables[0]].annotation
    options = (annotation, *get_args(annotation))
    inner = next(kind for kind in options if isinstance(kind, type) and issubclass(kind, BaseModel))
    return _keys(inner, tables[2:] if get_origin(annotation) is dict else tables[1:])
