"""The commands that set a project up and check it."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jiuwen_bus.errors import UsageError
from jiuwen_bus.privacy import ROOT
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
    from jiuwen_team.client.doctor import examine

    findings = [finding async for finding in examine(options.build(existing=True))]
    lines = [f"{finding.state:7} {finding.subject}: {finding.detail}" for finding in findings]
    options.show([finding._asdict() for finding in findings], *lines)
    return max(finding.exit_status for finding in findings)


@command(name="import")
async def import_(
    options: Options, folder: Annotated[Path, Argument(metavar="FOLDER", help="The team's folder.")]
) -> None:
    """Copy a JiuwenSwarm team's files, members, skills and memory into a new team, by default of the same name."""
    from jiuwen_team.config.paths import team_folder
    from jiuwen_team.resources.jiuwenswarm import import_team
    from jiuwen_team.views.text import counted

    source = folder.expanduser()
    target = team_folder(ROOT, source.resolve().name if options.team is None else options.team)
    imported = await import_team(source, target, options.address())
    options.show(
        imported,
        f"Imported {counted(imported.files, 'file')} as team {imported.team}.",
        f"Members: {', '.join(imported.members) or 'none'}",
        f"Skills: {', '.join(imported.skills) or 'none'}",
        f"Memory entries: {imported.entries}",
        *(f"Left out {path}: {cause}." for path, cause in imported.left_out.items()),
    )


@command()
async def move(
    options: Options,
    from_copy: Annotated[bool, Option("--from-copy", help="The old bus is lost: go by team.db alone.")] = False,
) -> None:
    """Make --bus the team's home: a NATS address, or `embedded`."""
    from jiuwen_bus.urls import public_address

    if not options.bus:
        raise UsageError("Say where to: --bus nats://HOST:PORT, or --bus embedded.")
    await options.build(existing=True).move(options.bus, from_copy=from_copy)
    options.show({"bus": (home := public_address(options.bus))}, f"Team {options.name} now lives on {home}.")
