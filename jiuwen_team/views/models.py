"""Teams, rounds and threads, as the client returns them to front ends."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.state import Round
from jiuwen_bus.events import Ending, QuestionAsked
from jiuwen_bus.log.records import Drops
from jiuwen_bus.phrases import Phrase, as_phrase
from jiuwen_bus.types import USER, Handoff, Limits
from jiuwen_team.views.result import Result, result_of
from jiuwen_teammate.budget import exhausted, limits_of

State = Ending | Literal["running", "waiting", "paused"]
# Whether the process that holds the lead lives. The copy of a log that is on NATS cannot tell. None: nobody holds it.
Leader = Literal["alive", "dead", "unknown"] | None


class RoundView(Result):
    """A round's result so far, and how it is being led."""

    id: str  # tells this round from that of an earlier team of the same name
    state: State
    leader: Leader
    host: str | None  # where it is led
    solo: bool
    active: int  # tasks that are ready or under way
    waiting: list[QuestionAsked]  # for the user
    members: dict[str, str]  # their roles
    limits: Limits
    budget_spent: bool
    started: float
    position: int  # the event stream goes on from here

    def result(self) -> Result:
        """Return only what a `Result` has."""
        return Result(**{name: getattr(self, name) for name in Result.model_fields})


def state_of(round: Round, leader: Leader) -> State:
    if round.status != "unfinished":
        return round.status
    if leader in (None, "dead"):
        return "paused"
    return "waiting" if round.unanswered(USER) else "running"


def round_view(board: Board, folder: Path, leader: Leader) -> RoundView:
    round, result = board.current, dict(result_of(board, folder))
    leader = leader if round.open and board.lead else None
    if leader in (None, "dead"):  # the time since its last event was not worked
        result["seconds"] = round.seconds(board.last_at)
    return RoundView(
        **result,
        id=round.start.id,
        state=state_of(round, leader),
        leader=leader,
        host=board.lead.host if board.lead and leader in ("alive", "unknown") else None,
        solo=round.start.solo,
        active=round.active,
        waiting=board.requests,
        members={name: member.role for name, member in board.members.items()},
        limits=limits_of(board),
        budget_spent=bool(exhausted(board)),
        started=round.start.at,
        position=board.position,
    )


@dataclass(frozen=True)
class TeamSummary:
    """A line in the list of teams."""

    team: str
    round: int = 0
    status: Ending | Literal["unfinished", "new", "swarm", "damaged", "newer", "on the bus"] = "new"
    state: State | None = None
    goal: str = ""
    at: float = 0  # its latest activity
    cause: Phrase | None = None  # why it cannot be read


@dataclass
class AgentTurn:
    """What one agent of a swarm did with a message."""

    agent: str
    calls: list[str]
    handoff: Handoff | None
    reply: str | None


@dataclass
class Exchange:
    message: str
    parts: list[AgentTurn]


@dataclass
class Trail:
    """A swarm's thread: who handed each message to whom."""

    topic: str
    active: str | None
    flagged: str | None  # why it needs a person
    cause: Phrase | None  # the same as data
    waiting: list[QuestionAsked]
    exchanges: list[Exchange]


def trail_of(live: LiveBoard) -> Trail:
    board, thread, round = live.board, live.board.thread, live.board.round
    messages = {past.number: past.goal for past in board.past} | ({round.number: round.goal} if round else {})
    exchanges = [
        Exchange(
            message,
            [
                AgentTurn(turn.sender, [finding.call for finding in turn.findings], turn.handoff, turn.reply)
                for turn in thread.parts.get(number, ())
            ],
        )
        for number, message in messages.items()
    ]
    cause = as_phrase(thread.flagged) if thread.flagged else None
    return Trail(live.topic, thread.active, str(cause) if cause else None, cause, board.requests, exchanges)


@dataclass(frozen=True)
class PrunePlan:
    """What pruning a team drops."""

    keep: int  # rounds, and versions of each file
    drops: Drops
    pages: list[str]  # fetched pages that nothing cites
    pinned: list[str]  # the system prompts of swarm threads whose steps go
    versions: int  # of files
    rounds: int  # whose steps go
    size: int  # in bytes
