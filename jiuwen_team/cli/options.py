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

from jiuwen_bus.privacy import ROOT

if TYPE_CHECKING:
    from jiuwen_team.team import Team

app = typer.Typer(
    help="Agent teams that survive crashes, check their citations and keep to a budget.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_LEADING = ("run", "resume", "redo")
_EVERYWHERE = ("team", "bus", "config", "json")


@dataclass
class Options:
    team: Annotated[str | None, Option(metavar="NAME", help="The team.  [default: default]")] = None
    model: Annotated[
        str | None, Option(metavar="M", help="anthropic:ID, openai:ID, local:REPO or a [models] name.")
    ] = None
    bus: Annotated[str | None, Option(metavar="URL", help="nats://HOST:PORT, or embedded.")] = None
    sources: Annotated[list[str] | None, Option(metavar="PATH", help="A file, folder or address. Repeatable.")] = None
    web: Annotated[bool | None, Option(help="Search the web.  [default: only with no sources]")] = None
    parallel: Annotated[int | None, Option(metavar="N", help="Tasks at once here; 0: none.  [default: 8]")] = None
    tokens: Annotated[int | None, Option(metavar="N", help="The round's budget in tokens.")] = None
    cost_usd: Annotated[float | None, Option(metavar="N", help="The round's budget in dollars.")] = None
    minutes: Annotated[float | None, Option(metavar="N", help="The round's budget in minutes.")] = None
    temporary: Annotated[bool, Option("--temporary", help="Leave only the deliverables behind.")] = False
    config: Annotated[Path | None, Option(metavar="FILE", help="The settings.  [default: ./team.toml]")] = None
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False

    @property
    def name(self) -> str:
        return "default" if self.team is None else self.team

    @property
    def folder(self) -> Path:
        """Of a team that exists."""
        from jiuwen_team.config.paths import existing_folder, team_folder

        return team_folder(ROOT, self.name, temporary=True) if self.temporary else existing_folder(ROOT, self.name)

    def arguments(self) -> dict[str, Any]:
        """For `Team`."""
        from jiuwen_team.config.settings import load_settings

        limits = {key: getattr(self, key) for key in ("parallel", "tokens", "cost_usd", "minutes")}
        return {
            "model": self.model,
            "bus": self.bus,
            "sources": self.sources or (),
            "web": self.web,
            "limits": {key: value for key, value in limits.items() if value is not None},
            "temporary": self.temporary,
            "config": load_settings(self.config),
        }

    def build(self, *, existing: bool = False) -> "Team":
        from jiuwen_team.config.paths import TEMPORARY
        from jiuwen_team.team import Team

        arguments = self.arguments()
        if existing:
            arguments["temporary"] = self.folder.parent.name == TEMPORARY
        return Team(self.name, **arguments)

    def address(self) -> str | None:
        """The bus to write to. The settings are read for it, and `.env` for its credentials."""
        from jiuwen_team.config.settings import load_settings

        settings = load_settings(self.config)
        return self.bus or settings.bus

    def show(self, data: object, *lines: str) -> None:
        """Print a result: `data` for --json, else the lines."""
        if self.json:
            from pydantic_core import to_jsonable_python

            print(json.dumps(to_jsonable_python(data), ensure_ascii=False), flush=True)
        elif lines:
            from jiuwen_team.views.text import printable

            print(printable("\n".join(lines)), flush=True)


Action = Callable[..., Coroutine[Any, Any, int | None]]


def command(*listed: str, name: str | None = None) -> Callable[[Action], Action]:
    """Declare an async function, whose first parameter takes the Options, as a command. It returns the exit status.

    Every command accepts all the options, so that a script can pass one set. Its help lists those that it heeds.
    """

    def declare(action: Action) -> Action:
        def run(**values: Any) -> None:
            import asyncio

            options = Options(**{field.name: values.pop(field.name) for field in fields(Options)})
            try:
                raise typer.Exit(asyncio.run(_ending_on_sigterm(action(options, **values))) or 0)
            except (KeyboardInterrupt, asyncio.CancelledError):
                typer.echo("Interrupted." + " `resume` carries the round on." * (action.__name__ in _LEADING), err=True)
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
        app.command(name or action.__name__, help=action.__doc__)(run)
        return action

    return declare


def _hidden(kind: Any) -> Any:
    (option := copy(kind.__metadata__[0])).hidden = True
    return Annotated[kind.__origin__, option]


async def _ending_on_sigterm(action: Coroutine[Any, Any, int | None]) -> int | None:
    """A service manager's stop is as gentle as Ctrl-C."""
    import asyncio
    import signal

    task = asyncio.current_task()
    assert task
    with suppress(NotImplementedError):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    return await action
