"""What a round may spend, and the account of what it has spent."""

from dataclasses import dataclass

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.errors import PhrasedError
from jiuwen_bus.events import UsageRecorded
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import Limits, Usage
from jiuwen_teammate.models.messages import ModelResponse


class BudgetSpent(PhrasedError):
    """No further request may start."""


def limits_of(board: Board) -> Limits:
    """Return the settings' limits, lowered to those of the round's team skill."""
    limits = board.setup.limits
    if not (bound := board.round and board.round.bound):
        return limits
    lower = {"tokens": min(limits.tokens, bound.tokens or limits.tokens)}
    return limits.model_copy(update={**lower, "minutes": min(limits.minutes, bound.minutes or limits.minutes)})


def out_of_time(board: Board) -> Phrase | None:
    """Say so if the round's time is spent. This goes by the leader's record, not by this process's clock."""
    minutes = limits_of(board).minutes
    if board.current.worked < minutes * 60:
        return None
    return phrase("budget.minutes_spent", remedy="raise_budget", limit="minutes", minutes=minutes)


def exhausted(board: Board, usage: Usage | None = None) -> Phrase | None:
    """Say which budget is spent, if any is."""
    limits, usage = limits_of(board), usage or board.current.usage
    if usage.tokens >= limits.tokens:
        return phrase("budget.tokens_spent", remedy="raise_budget", limit="tokens", tokens=limits.tokens)
    if (usage.cost_usd or 0) >= limits.cost_usd:
        return phrase("budget.dollars_spent", remedy="raise_budget", limit="cost-usd", dollars=limits.cost_usd)
    return out_of_time(board)


@dataclass
class Account:
    """Checks the budget before one agent's requests, and records what they use."""

    live: LiveBoard
    member: str
    task: str | None

    def check(self) -> None:
        posted = (event.usage for event in self.live.posted.values() if isinstance(event, UsageRecorded))
        if reason := exhausted(self.live.board, sum(posted, self.live.board.current.usage)):
            raise BudgetSpent(reason)

    def spend(self, reply: ModelResponse) -> None:
        if reply.id not in self.live.board.seen:
            self.live.post(
                UsageRecorded(
                    id=reply.id,
                    actor=self.member,
                    member=self.member,
                    task=self.task,
                    model=reply.model,
                    usage=reply.usage,
                )
            )
