"""The commands that set a project up and check it."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Option

from jiuwen_bus.errors import UsageError
from jiuwen_team.cli.options import Options, command


@command()
async def init(options: Options) -> None:
    """Write a commented team.toml."""
    path = options.config or Path("team.toml")
    if path.exists():
        raise UsageError(f"{path} exists already, and was left as it is.")
    path.write_bytes((files("workspace_template") / "team.toml").read_bytes())
    options.show({"path": str(path)}, f"Wrote {path}. Everything in it is optional.")


@command("model")
async def doctor(options: Options) -> int:
    """Check the settings, the models, the bus and the tools. Each model gets one tiny call."""
    from jiuwen_team.doctor import examine

    findings = [finding async for finding in examine(options.build(existing=True))]
    lines = [f"{finding.state:7} {finding.subject}: {finding.detail}" for finding in findings]
    options.show([finding._asdict() for finding in findings], *lines)
    return max(finding.exit_status for finding in findings)


@command()
async def move(
    options: Options,
    from_copy: Annotated[bool, Option("--from-copy", help="The old bus is lost: go by team.db alone.")] = False,
) -> None:
    """Make --bus the team's home: a NATS address, or `embedded`."""
    from jiuwen_bus.addresses import public_address

    if not options.bus:
        raise UsageError("Say where to: --bus nats://HOST:PORT, or --bus embedded.")
    await options.build(existing=True).move(options.bus, from_copy=from_copy)
    options.show({"bus": (home := public_address(options.bus))}, f"Team {options.name} now lives on {home}.")
