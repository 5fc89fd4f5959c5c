"""The part of the fold that follows a swarm's conversation. Each thread has a board, and each message is a round."""

import hashlib
from dataclasses import dataclass, field

from jiuwen_bus.events import SwarmTurnEnded, ThreadEscalated, ThreadEvent, ThreadStateChanged
from jiuwen_bus.log.records import BOARD
from jiuwen_bus.phrases import Phrase


def thread_topic(thread: str) -> str:
    return f"{BOARD}.{hashlib.sha256(thread.encode(errors='surrogatepass')).hexdigest()[:32]}"


@dataclass(slots=True)
class Thread:
    active: str | None = None
    parts: dict[int, list[SwarmTurnEnded]] = field(default_factory=dict)  # by round
    scopes: dict[str, list[str]] = field(default_factory=dict)  # the agents whose tools were narrowed
    returns: list[str] = field(default_factory=list)  # who waits to get control back, the next one last
    state: str | None = None
    flagged: Phrase | str | None = None

    def begin(self, round: int, kept: int) -> None:
        self.parts.pop(round - kept - 1, None)
        self.scopes = {agent: scopes for agent, scopes in self.scopes.items() if agent == self.active}

    def apply(self, event: ThreadEvent, round: int) -> None:
        match event:
            case ThreadStateChanged():
                self.state = event.state
            case ThreadEscalated():
                self.flagged = event.cause or event.reason
            case SwarmTurnEnded():
                self.parts.setdefault(round, []).append(event)
                self._pass_control(event)

    def _pass_control(self, event: SwarmTurnEnded) -> None:
        if not (handoff := event.handoff):
            self.active = self.returns.pop() if event.finished and self.returns else event.sender
            return
        self.active = handoff.target
        if handoff.target in self.returns:
            del self.returns[self.returns.index(handoff.target) :]
        if handoff.return_to and handoff.return_to not in (handoff.target, *self.returns):
            self.returns.append(handoff.return_to)
        if handoff.allowed_scopes is not None:  # a detour through another agent cannot widen them again
            before = self.scopes.get(handoff.target, handoff.allowed_scopes)
            self.scopes[handoff.target] = [scope for scope in handoff.allowed_scopes if scope in before]
