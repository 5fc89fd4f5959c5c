"""What a round may spend, and the account of what it has."""

from dataclasses import dataclass

from jiuwen_bus.board import Board
from jiuwen_bus.bus import Bus
from jiuwen_bus.events import Spent
from jiuwen_bus.values import Limits, Usage
from jiuwen_teammate.models.messages import Reply


class BudgetSpent(Exception):
    """No further request may start."""


def limits_of(board: Board) -> Limits:
    """The settings' limits, lowered to those of the round's team skill."""
    limits = board.setup.limits
    if not (bound := board.round and board.round.bound):
        return limits
    lower = {"tokens": min(limits.tokens, bound.tokens or limits.tokens)}
    return limits.model_copy(update={**lower, "minutes": min(limits.minutes, bound.minutes or limits.minutes)})


def out_of_time(board: Board) -> str | None:
    """By the leader's record. No process goes by its own clock."""
    minutes = limits_of(board).minutes
    if board.current.worked < minutes * 60:
        return None
    return f"The round's {minutes:g} minutes are spent. To go on, resume with a higher --minutes."


def exhausted(board: Board, usage: Usage | None = None) -> str | None:
    """Which budget is spent, if any."""
    limits, usage = limits_of(board), usage or board.current.usage
    if usage.tokens >= limits.tokens:
        return f"The round's budget of {limits.tokens:,} tokens is spent. To go on, resume with a higher --tokens."
    if (usage.cost_usd or 0) >= limits.cost_usd:
        return f"The round's budget of ${limits.cost_usd:g} is spent. To go on, resume with a higher --cost-usd."
    return out_of_time(board)


@dataclass
class Account:
    """One agent's meter."""

    bus: Bus
    member: str
    task: str | None

    def check(self) -> None:
        posted = (event.usage for event in self.bus.posted.values() if isinstance(event, Spent))
        if reason := exhausted(self.bus.board, sum(posted, self.bus.board.current.usage)):
            raise BudgetSpent(reason)

    def spend(self, reply: Reply) -> None:
        if reply.id not in self.bus.board.seen:
            self.bus.post(Spent(id=reply.id, member=self.member, task=self.task, model=reply.model, usage=reply.usage))
