"""What people read. Code makes a `Phrase`, which is data, and a front end words it with a `Voice`.

The words are in `catalog/`. The code `team.busy` is the table `[busy]` of `catalog/team.toml`, which has the keys `en`
and `zh`. Where a front end needs other words, the table also has `cli.en` and `cli.zh`, or `chat.en` and `chat.zh`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from string import Formatter
from typing import Any, Literal

CATALOG = Path(__file__).parent / "catalog"
_SENTENCES = "sentences"

Language = Literal["en", "zh"]
FrontEnd = Literal["plain", "cli", "chat"]  # the web page, the HTTP API and Python are plain: they name no command


@dataclass(frozen=True)
class Phrase:
    """An entry of the catalog, the values that fill it in, and the entry of `remedy.toml` that says what to do."""

    code: str
    values: dict[str, str | int | float | Phrase | list[str | Phrase]] = field(default_factory=dict)
    remedy: str | None = None

    def __str__(self) -> str:
        return Voice().say(self)


def phrase(code: str, /, *, remedy: str | None = None, **values: object) -> Phrase:
    """Make a phrase that can be stored. A value is a number, a phrase, an error, a list, or else is taken as text."""
    return Phrase(code, {name: _storable(value) for name, value in values.items()}, remedy)


def as_phrase(value: object) -> Phrase:
    """Return a phrase or an error's own phrase. Anything else is text that no catalog has, such as a model's."""
    if isinstance(value, Phrase):
        return value
    own = value.args[0] if isinstance(value, BaseException) and len(value.args) == 1 else value
    own = getattr(value, "phrase", own)
    return own if isinstance(own, Phrase) else phrase("common.text", text=str(value))


def sentences(*parts: Phrase | str | None) -> Phrase:
    """Make one phrase of several sentences, without the empty ones."""
    return Phrase(_SENTENCES, {"parts": [part for part in parts if part]})


def _storable(value: object) -> Any:
    if isinstance(value, (str, int, float, Phrase)):
        return value
    if isinstance(value, (list, tuple)):
        return [item if isinstance(item, Phrase) else str(item) for item in value]
    return as_phrase(value) if isinstance(value, BaseException) else str(value)


@lru_cache(maxsize=256)
def topic(name: str) -> dict[str, Any]:
    """Return the entries of one file of the catalog."""
    import tomllib

    files = (file for file in CATALOG.iterdir() if file.stem == name)
    return next((tomllib.loads(file.read_text("utf-8")) for file in files), {})


@lru_cache(maxsize=4096)
def _template(code: str, language: Language, front_end: FrontEnd) -> list[tuple[str, str | None, str]] | None:
    """Return an entry as pieces: each is some text, the name of the value that follows it, and that value's format."""
    name, _, key = code.partition(".")
    if not (entry := topic(name).get(key)):
        return None
    return [
        (text, name, spec or "") for text, name, spec, _ in Formatter().parse(entry.get(front_end, entry)[language])
    ]


@dataclass(frozen=True)
class Voice:
    """How one front end speaks to one reader.

    An entry is a format string. `{count:task|tasks}` chooses by number. A list is joined with commas, or with what
    follows the colon: `{parts:; }`.
    """

    language: Language = "en"
    front_end: FrontEnd = "plain"

    def __call__(self, code: str, /, *, remedy: str | None = None, **values: object) -> str:
        """Word an entry of the catalog."""
        return self.say(phrase(code, remedy=remedy, **values))

    def say(self, what: object) -> str:
        """Word a phrase or an error, followed by its remedy."""
        if isinstance(what, str):
            return what
        said = as_phrase(what)
        if said.code == _SENTENCES and isinstance(parts := said.values["parts"], list):
            return self.join(*map(self.say, parts))
        text = self._fill(said.code, said.values)
        return self.join(text, self._fill(f"remedy.{said.remedy}", said.values)) if said.remedy else text

    def join(self, *sentences: str) -> str:
        """Put sentences on one line, and leave out the empty ones."""
        line = ""
        for sentence in filter(None, sentences):
            line += sentence if not line or line[-1] in "。！？" else f" {sentence}"
        return line

    def _format(self, value: Any, format_spec: str) -> str:
        if "|" in format_spec:
            one, _, many = format_spec.partition("|")
            return one if value == 1 else many
        if isinstance(value, list):
            return (format_spec or ("、" if self.language == "zh" else ", ")).join(self.say(item) for item in value)
        return format(self.say(value) if isinstance(value, Phrase) else value, format_spec)

    def _fill(self, code: str, values: dict[str, Any]) -> str:
        if not (pieces := _template(code, self.language, self.front_end)):
            # A newer release stored it, or a program raised it with its own text.
            return " ".join([code, *(f"{name}={value}" for name, value in values.items())])
        return "".join([text + self._format(values[name], spec) if name else text for text, name, spec in pieces])
