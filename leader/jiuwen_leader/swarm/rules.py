"""Who may hand a conversation to whom, and when that has gone too far."""

import re
from collections.abc import Collection
from typing import Literal

from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import SwarmTurnEnded
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import Count, Value
from jiuwen_teammate.text.names import no_such


class SwarmRules(Value):
    """The `[swarm]` table of team.toml."""

    entry: str | None = None  # left out: the first agent
    edges: list[tuple[str, str]] | None = None  # left out: anyone to anyone
    approve: list[tuple[str, str]] = []  # handoffs that wait for a person
    share: Literal["conversation", "everything", "note"] = "conversation"
    max_handoffs: int = 8  # for one user message
    termination_pattern: str = "FINISHED"
    max_turns: Count = 20

    def check(self, agents: Collection[str]) -> None:
        if not agents:
            raise UsageError("swarm_rules.no_agents")
        if self.entry is not None and self.entry not in agents:
            raise UsageError("swarm_rules.bad_entry", cause=no_such("agent", self.entry, agents))
        for edge in [*(self.edges or ()), *self.approve]:
            if unknown := [name for name in edge if name not in agents]:
                raise UsageError(
                    "swarm_rules.bad_edge", edge=" -> ".join(edge), cause=no_such("agent", unknown[0], agents)
                )
            if edge[0] == edge[1]:
                raise UsageError("swarm_rules.own_edge", edge=" -> ".join(edge))
        if self.max_handoffs < 0 or not self.termination_pattern.strip():
            raise UsageError("swarm_rules.bad_limits")

    def targets(self, sender: str, agents: Collection[str], returns: Collection[str]) -> list[str]:
        """Return the agents that `sender` may hand off to. Control may always go back to one that waits for it."""
        edges = self.edges
        return [to for to in agents if to != sender and (edges is None or (sender, to) in edges or to in returns)]

    def ends(self, reply: str) -> bool:
        """Whether a reply holds the termination pattern as a word of its own."""
        letter = "[A-Za-z0-9_]" if self.termination_pattern.isascii() else r"\w"
        return bool(re.search(f"(?<!{letter}){re.escape(self.termination_pattern)}(?!{letter})", reply))

    def tripped(self, earlier: list[SwarmTurnEnded], part: SwarmTurnEnded) -> Phrase | None:
        """Say why this handoff must not follow the earlier ones for the same message, if it must not."""
        if len(earlier) >= self.max_handoffs:
            return phrase("stuck.too_many_handoffs", count=self.max_handoffs)
        if any(
            (old.sender, old.handoff, old.findings) == (part.sender, part.handoff, part.findings) for old in earlier
        ):
            return phrase("stuck.circular_handoffs")
        return None
