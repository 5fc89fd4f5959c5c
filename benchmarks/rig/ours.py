"""The workloads in the terms of our public interface, with nothing turned off but the web."""

from pathlib import Path

from jiuwen_team import Member, Result, Swarm, Task, Team
from rig import workloads

MODEL = f"openai:{workloads.MODEL}"


def team_in(folder: Path, **options) -> Team:
    return Team(**{"model": MODEL, "web": False, "root": folder / ".agent_teams", **options})


def swarm_in(folder: Path, bus: str | None = None) -> Swarm:
    agents = [Member(name, "A careful worker") for name in ("alice", "bob")]
    return Swarm(agents, model=MODEL, bus=bus, root=folder / ".agent_teams", max_handoffs=workloads.HANDOFFS)


def order(run: str, tasks: list[workloads.Task]) -> dict:
    """The arguments of `Team.run`."""
    given = [
        Task(
            id=task.id,
            title="Notes",
            description=task.prompt(run),
            depends_on=list(task.depends_on),
            outputs=[workloads.path_of(run, task.id)],
        )
        for task in tasks
    ]
    return {"goal": f"Take notes. {workloads.marks(run=run)}", "tasks": given}


def require_done(result: Result) -> None:
    """A run that did not do its work has no time."""
    if result.status != "done":
        raise RuntimeError(f"The round is {result.status}. {result.reason} {result.answer[:300]}")
