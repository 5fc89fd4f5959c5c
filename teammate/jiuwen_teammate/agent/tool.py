"""A tool is a typed function. Its signature is the schema, and its docstring is what the model reads."""

import hashlib
import inspect
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import to_jsonable_python

from jiuwen_teammate.agent.schemas import coerce_arguments, shorten
from jiuwen_teammate.agent.steps import Reason
from jiuwen_teammate.models.messages import Json, ToolSpec
from jiuwen_teammate.text.tokens import count_tokens

Approver = Literal["leader", "user"]


class TryAgain(Exception):
    """The model can correct this mistake. The message goes to it."""

    def __init__(self, *message: object, reason: Reason | None = None) -> None:
        super().__init__(*message)
        self.reason = reason


class Final(str):
    """A result that ends the agent's turn."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Callable[[], Json]  # built on first use
    # It takes the caller's Work and the arguments. A Work holds tools, so this module cannot name that type.
    run: Callable[[Any, Json], Awaitable[str]]
    repeatable: bool = True  # running it again after a crash does no harm
    concurrent: bool = False  # it changes nothing, so such calls of one reply run side by side
    ends_turn: bool = False  # it may end the turn, so it runs last, and only if the reply's other calls succeeded
    approval: Approver | None = None
    scopes: frozenset[str] = frozenset()
    effects_are_logged: bool = False  # its effects follow the reply in the log, so it need not wait for a flush
    check: Callable[[Json], Json] = dict  # the arguments as the tool would take them; raises TryAgain for wrong ones

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.schema())

    @cached_property
    def tokens(self) -> int:
        return count_tokens(json.dumps(self.spec, ensure_ascii=False)) + 10

    def narrowed(self, narrow: Callable[[Json], object]) -> "Tool":
        """Return the same tool with a copy of its schema, which `narrow` changes in place."""
        narrow(schema := json.loads(json.dumps(self.spec.schema)))
        return replace(self, schema=lambda: schema)


def legal_name(name: str) -> str:
    """Return a name that every provider accepts. Different names stay different."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-0123456789")[:50] or "tool"
    return f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def describe_errors(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:8])


def describe_failure(error: Exception) -> str:
    return f"The tool failed: {type(error).__name__}: {error}"


class Signature:
    """Turns a function's parameters into a schema, and a model's arguments into the function's."""

    def __init__(self, function: Callable[..., Any], skip: set[str]) -> None:
        self._function = function
        self._parameters = [p for p in inspect.signature(function).parameters.values() if p.name not in skip]

    @cached_property
    def _model(self) -> type[BaseModel]:
        hints = get_type_hints(self._function, include_extras=True)
        fields: dict[str, Any] = {  # under aliases, since a parameter may be called `json` or `copy`
            f"field{n}": (hints.get(p.name, Any), Field(... if p.default is p.empty else p.default, alias=p.name))
            for n, p in enumerate(self._parameters)
        }
        return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def schema(self) -> Json:
        return shorten(self._model.model_json_schema())

    def check(self, arguments: Json) -> Json:
        """Return the given arguments with the values that the function would get, as JSON."""
        values, given = self.bind(arguments), coerce_arguments(arguments, self.schema)
        return {name: to_jsonable_python(values[name], fallback=str, bytes_mode="base64") for name in given}

    def bind(self, arguments: Json) -> Json:
        try:
            values = self._model.model_validate(coerce_arguments(arguments, self.schema))
        except ValidationError as error:
            names = ", ".join(parameter.name for parameter in self._parameters)
            raise TryAgain(f"Wrong arguments ({describe_errors(error)}). The tool takes: {names}.") from None
        return {parameter.name: getattr(values, f"field{n}") for n, parameter in enumerate(self._parameters)}
