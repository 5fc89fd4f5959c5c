"""The options that every command takes, and how a command is declared."""

import inspect
import json
from collections.abc import Callable, Coroutine
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from jiuwen_team.basics import Phrase
from jiuwen_team.cli.voice import say, voice
from jiuwen_team.config.options import TeamOptions

if TYPE_CHECKING:
    from jiuwen_team.client import TeamClient

app = typer.Typer(
    help=say("help.app"),
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ACTOR = "user:cli"
_LEADING = ("run", "resume", "redo")
_EVERYWHERE = ("team", "bus", "config", "json")


@dataclass
class Options:
    team: Annotated[str | None, Option(metavar="NAME", help=say("help.team"))] = None
    model: Annotated[str | None, Option(metavar="M", help=say("help.model"))] = None
    bus: Annotated[str | None, Option(metavar="URL", help=say("help.bus"))] = None
    sources: Annotated[list[str] | None, Option(metavar="PATH", help=say("help.source"))] = None
    web: Annotated[bool | None, Option(help=say("help.web"))] = None
    parallel: Annotated[int | None, Option(metavar="N", help=say("help.parallel"))] = None
    tokens: Annotated[int | None, Option(metavar="N", help=say("help.tokens"))] = None
    cost_usd: Annotated[float | None, Option(metavar="N", help=say("help.cost_usd"))] = None
    minutes: Annotated[float | None, Option(metavar="N", help=say("help.minutes"))] = None
    temporary: Annotated[bool, Option("--temporary", help=say("help.temporary"))] = False
    config: Annotated[Path | None, Option(metavar="FILE", help=say("help.config"))] = None
    json: Annotated[bool, Option("--json", help=say("help.print_json"))] = False

    @property
    def name(self) -> str:
        return "default" if self.team is None else self.team

    @property
    def budget(self) -> dict[str, float]:
        given = {"tokens": self.tokens, "cost_usd": self.cost_usd, "minutes": self.minutes}
        return {key: value for key, value in given.items() if value is not None}

    def for_teams(self, *, with_budget: bool = True) -> TeamOptions:
        """Return the options as the client takes them. The budget is then a standing limit of the team."""
        limits = self.budget if with_budget else {}
        if self.parallel is not None:
            limits["parallel"] = self.parallel
        return TeamOptions(
            model=self.model,
            bus=self.bus,
            sources=self.sources or (),
            web=self.web,
            limits=limits,
            temporary=self.temporary,
            config=self.config,
        )

    def client(self) -> "TeamClient":
        """Return the client of a team that exists."""
        from jiuwen_team.client import TeamClient

        return TeamClient.existing(self.name, self.for_teams(with_budget=False), ACTOR)

    def tell(self, receipt: Phrase) -> None:
        """Print what became of a command."""
        self.show({"message": voice().say(receipt)}, receipt)

    def show(self, data: object, *lines: Phrase | str) -> None:
        """Print a result: `data` for --json, else the lines."""
        if self.json:
            from pydantic_core import to_jsonable_python

            print(json.dumps(to_jsonable_python(data), ensure_ascii=False), flush=True)
        elif lines:
            from jiuwen_team.views.text import printable

            worded = (line if isinstance(line, str) else voice().say(line) for line in lines)
            print(printable("\n".join(worded)), flush=True)


Action = Callable[..., Coroutine[Any, Any, int | None]]


def command(help: str, *listed: str, name: str | None = None) -> Callable[[Action], Action]:
    """Declare an async function, whose first parameter takes the Options, as a command. It returns the exit status.

    `help` is an entry of the catalog. Every command accepts all the options, so that a script can pass one set, but its
    help shows only those that are `listed`.
    """

    def declare(action: Action) -> Action:
        def run(**values: Any) -> None:
            import asyncio

            options = Options(**{field.name: values.pop(field.name) for field in fields(Options)})
            try:
                raise typer.Exit(asyncio.run(_ending_on_sigterm(action(options, **values))) or 0)
            except (KeyboardInterrupt, asyncio.CancelledError):
                remedy = "carry_on" if action.__name__ in _LEADING else None
                typer.echo(voice()("cli.interrupted", remedy=remedy), err=True)
                raise typer.Exit(130) from None

        parameters = list(inspect.signature(action).parameters.values())[1:]
        for field in fields(Options):
            heeded = field.name in (*_EVERYWHERE, *listed)
            kind = field.type if heeded else _hidden(field.type)
            parameters.append(
                inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=kind)
            )
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(name or action.__name__, help=say(help))(run)
        return action

    return declare


def _hidden(kind: Any) -> Any:
    (option := copy(kind.__metadata__[0])).hidden = True
    return Annotated[kind.__origin__, option]


async def _ending_on_sigterm(action: Coroutine[Any, Any, int | None]) -> int | None:
    """Run the action so that a service manager's stop ends it as gently as Ctrl-C does."""
    import asyncio
    import signal

    task = asyncio.current_task()
    assert task
    with suppress(NotImplementedError):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    return await action
