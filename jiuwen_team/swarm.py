"""The Python interface to a swarm: agents that hand a conversation to each other."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from jiuwen_bus.privacy import ROOT
from jiuwen_bus.types import Limits
from jiuwen_leader.requests import Decision
from jiuwen_team.config.members import Member
from jiuwen_team.config.options import PathLike, TeamOptions
from jiuwen_team.config.settings import Settings
from jiuwen_team.runs.nesting import configure_swarm
from jiuwen_team.runs.swarm import SwarmReply, SwarmRunner
from jiuwen_team.team import PROGRAM, blocking
from jiuwen_teammate.models.settings import ModelSettings


class Swarm(SwarmRunner):
    """Agents that hand a conversation to each other. With no agents, those of team.toml are used.

    `state` is a pydantic model: a tool with a parameter of that type gets the thread's own, and may change it.
    `on_person` is called with the reply whenever a thread comes to need a person. The arguments from `entry` on are the
    keys of the `[swarm]` table.
    """

    def __init__(
        self,
        agents: Sequence[Member] | None = None,
        *,
        name: str = "default",
        model: str | ModelSettings | None = None,
        bus: str | None = None,
        state: type[BaseModel] | None = None,
        on_person: Callable[[SwarmReply], object] | None = None,
        limits: Limits | Mapping[str, float] | None = None,
        config: PathLike | Settings | None = None,
        root: PathLike = ROOT,
        entry: str | None = None,
        edges: Sequence[tuple[str, str]] | None = None,
        approve: Sequence[tuple[str, str]] | None = None,
        share: Literal["conversation", "everything", "note"] | None = None,
        max_handoffs: int | None = None,
        termination_pattern: str | None = None,
        max_turns: int | None = None,
    ) -> None:
        rules = {
            "entry": entry,
            "edges": edges,
            "approve": approve,
            "share": share,
            "max_handoffs": max_handoffs,
            "termination_pattern": termination_pattern,
            "max_turns": max_turns,
        }
        given = {key: value for key, value in rules.items() if value is not None}
        options = TeamOptions(model=model, bus=bus, limits=limits, config=config, root=Path(root).absolute())
        super().__init__(configure_swarm(name, options, agents, given, state), PROGRAM, on_person)

    @property
    def folder(self) -> Path:
        """The folder that holds the swarm's threads."""
        return self._config.folder

    async def approve(
        self, thread: str = "default", arguments: dict[str, Any] | None = None, *, request: str | None = None
    ) -> SwarmReply:
        """Let the call or handoff that waits go ahead, with other `arguments` if they are given."""
        return await self.decide(thread, Decision(True, request=request, arguments=arguments))

    async def deny(self, thread: str = "default", reason: str = "", *, request: str | None = None) -> SwarmReply:
        """Refuse the call or handoff that waits. The agent is told the reason, and goes on."""
        return await self.decide(thread, Decision(False, reason, request))

    reply_sync = blocking(SwarmRunner.reply)
    run_sync = blocking(SwarmRunner.run)
