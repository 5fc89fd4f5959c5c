"""The commands that set a project up and look after its teams."""

import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jiuwen_team.basics import Phrase, UsageError, phrase
from jiuwen_team.cli.options import ACTOR, Options, command
from jiuwen_team.cli.voice import say, voice

if TYPE_CHECKING:
    from jiuwen_team.views.models import PrunePlan

_STATES = {"ok": "doctor.ok", "failed": "doctor.failed", "absent": "doctor.absent"}


@command("help.init")
async def init(options: Options) -> None:
    path = options.config or Path("team.toml")
    if path.exists():
        raise UsageError("cli.exists", path=path)
    path.write_bytes((files("workspace_template") / "team.toml").read_bytes())
    options.show({"path": str(path)}, phrase("cli.wrote_settings", path=path))


@command("help.doctor", "model")
async def doctor(options: Options) -> int:
    from jiuwen_team.views.text import labelled, padded

    checks, worded = [check async for check in options.client().maintenance.examine()], voice().say
    data = [check._asdict() | {"subject": worded(check.subject), "detail": worded(check.detail)} for check in checks]
    options.show(
        data,
        *(f"{padded(say(_STATES[row['state']]), 7)} {worded(labelled(row['subject'], row['detail']))}" for row in data),
    )
    return max(check.exit_status for check in checks)


@command("help.import", name="import")
async def import_(
    options: Options, folder: Annotated[Path, Argument(metavar="FOLDER", help=say("help.import_folder"))]
) -> None:
    from jiuwen_team.client import TeamClient

    source = folder.expanduser()
    name = source.resolve().name if options.team is None else options.team
    client = TeamClient(name, replace(options.for_teams(), temporary=False), ACTOR)
    imported = await client.maintenance.import_from(source)
    left_out = {path: voice().say(cause).rstrip(".。") for path, cause in imported.left_out.items()}
    none = phrase("common.none")
    options.show(
        vars(imported) | {"left_out": left_out},
        phrase("import.done", count=imported.files, team=imported.team),
        phrase("import.members", names=imported.members or none),
        phrase("import.skills", names=imported.skills or none),
        phrase("import.entries", count=imported.entries),
        *(phrase("import.left_out", path=path, cause=cause) for path, cause in left_out.items()),
    )


@command("help.move")
async def move(
    options: Options,
    from_copy: Annotated[bool, Option("--from-copy", help=say("help.from_copy"))] = False,
) -> None:
    if not options.bus:
        raise UsageError("cli.move_where")
    home = await options.client().maintenance.move(options.bus, from_copy=from_copy)
    options.show({"bus": home}, phrase("cli.moved", team=options.name, bus=home))


@command("help.prune")
async def prune(
    options: Options,
    keep: Annotated[int, Option(metavar="N", min=1, help=say("help.keep"))] = 1,
    yes: Annotated[bool, Option("--yes", "-y", help=say("help.yes"))] = False,
) -> None:
    def confirm(plan: "PrunePlan") -> bool:
        if yes:
            return True
        question = say("cli.prune_question", what=_dropped(plan))
        print(question, end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes", "是")

    if not (plan := await options.client().maintenance.prune(keep, confirm)):
        raise UsageError("cli.not_pruned")
    done = phrase("cli.pruned", what=_dropped(plan)) if plan.drops else phrase("cli.nothing_to_prune")
    options.show({"versions": plan.versions, "rounds": plan.rounds, "bytes": plan.size}, done)


def _dropped(plan: "PrunePlan") -> Phrase:
    parts = []
    if plan.versions:
        parts.append(phrase("cli.old_versions", count=plan.versions))
    if plan.rounds:
        parts.append(phrase("cli.old_steps", count=plan.rounds))
    parts.append(phrase("cli.unused_data"))
    return phrase("cli.prune_plan", parts=parts, size=plan.size / 1e6)
