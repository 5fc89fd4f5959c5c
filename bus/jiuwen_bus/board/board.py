"""The board: a pure fold over the events. It reads no clock and does no I/O."""

from dataclasses import dataclass, field

from jiuwen_bus import events as ev
from jiuwen_bus.board.round import RoundFold
from jiuwen_bus.board.state import LedgerLine, Notice, PastRound, Round, Version
from jiuwen_bus.board.thread import Thread
from jiuwen_bus.phrases import Phrase
from jiuwen_bus.types import USER, Fence, MemberProfile, PassageRef, RoundConfig, name_key

PAST_ROUNDS = 200


def file_key(path: str) -> str:
    return f"file:{name_key(path)}"


def _ledger_key(ref: PassageRef) -> str:
    return f"{ref.document} {ref.number} {ref.origin}"


@dataclass(slots=True)
class Board:
    position: int = 0
    last_at: float = 0
    seen: set[str] = field(default_factory=set)  # ids accepted since the round began
    versions: dict[str, int] = field(default_factory=dict)
    lead: ev.LeadAcquired | None = None
    paused_for: Phrase | str = ""
    setup: RoundConfig = field(default_factory=RoundConfig)
    members: dict[str, MemberProfile] = field(default_factory=dict)
    mail: dict[str, list[Notice]] = field(default_factory=dict)  # waits for an idle member's next task
    round: Round | None = None
    past: list[PastRound] = field(default_factory=list)
    files: dict[str, Version] = field(default_factory=dict)  # by file_key; earlier versions are in the log
    sources: ev.SourcesIndexed | None = None
    oldest_kept: dict[str, int] = field(default_factory=dict)  # by file_key: the first version that was not pruned
    pinned: set[str] = field(default_factory=set)  # blobs that are never pruned
    pages: dict[str, ev.PageFetched] = field(default_factory=dict)  # by the address that was asked for
    ledger: list[LedgerLine] = field(default_factory=list)  # S1 is the first
    ledger_ids: dict[str, int] = field(default_factory=dict)
    addresses: set[str] = field(default_factory=set)  # all that are known to be real
    unremembered: dict[str, int] = field(default_factory=dict)  # digest -> round
    thread: Thread = field(default_factory=Thread)

    def version(self, key: str) -> int:
        """Return the position of the event that last changed a thing, or 0.

        The things are `lead`, `round`, `plan`, `claims`, `task:ID`, `inbox:ID` (`inbox:` is the leader's),
        `question:ID`, `file:PATH`, `files` (any file, or the sources) and `pruned`.
        """
        return file.position if (file := self.files.get(key)) else self.versions.get(key, 0)

    def expect(self, *keys: str) -> Fence:
        return {key: self.version(key) for key in keys}

    def is_current(self, expects: Fence) -> bool:
        return all(self.version(key) == version for key, version in expects.items())

    def passage_id(self, ref: PassageRef) -> int | None:
        return self.ledger_ids.get(_ledger_key(ref))

    @property
    def current(self) -> Round:
        assert self.round is not None, "no round has started"
        return self.round

    @property
    def requests(self) -> list[ev.QuestionAsked]:
        """The questions and requests for approval that wait for the user."""
        return self.round.unanswered(USER) if self.round and self.round.open else []

    def apply(self, event: ev.Event, position: int) -> bool:
        """Accept the event if its id is new and all that it relied on still stands. This rule is stored format."""
        self.position = position
        if event.id in self.seen or not self.is_current(event.expects):
            return False
        self._change(event)
        self.seen.add(event.id)
        self.last_at = event.at
        return True

    def _change(self, event: ev.Event) -> None:
        match event:
            case ev.LeadAcquired():
                self._change_lead(event, self.last_at)
                self.setup = event.setup
                self.members.update((member.name, member) for member in event.members)
            case ev.LeadReleased():
                self._change_lead(None, event.at)
                self.paused_for = event.cause or event.reason
            case ev.RoundStarted():
                self._start(event)
            case ev.FileWritten():
                self._write(event)
            case ev.SourcesIndexed():
                self.sources = event
                self.versions["files"] = self.position
            case ev.HistoryPruned():
                self._prune(event)
            case ev.PageFetched():
                self.pages[event.url] = event
                self.addresses |= {event.url, event.origin}
            case ev.UrlsTrusted():
                self.addresses.update(event.addresses)
            case ev.PassagesRetrieved():
                self.current.searched = True
                for ref in event.passages:
                    if self.passage_id(ref) is None:
                        self.ledger.append(LedgerLine(ref, event.at))
                        self.ledger_ids[_ledger_key(ref)] = len(self.ledger)
            case ev.SwarmTurnEnded() | ev.ThreadStateChanged() | ev.ThreadEscalated():
                self.thread.apply(event, self.current.number)
            case ev.MemoryExtracted():
                self.unremembered.pop(event.digest, None)
            case _:
                if isinstance(event, ev.PlanUpdated):
                    self.members.update((member.name, member) for member in event.members)
                elif isinstance(event, ev.RoundEnded) and event.digest:
                    self.unremembered[event.digest] = self.current.number
                self._round_fold(event.at).apply(event)

    def _round_fold(self, at: float) -> RoundFold:
        return RoundFold(self.current, self.versions, self.mail, self.position, at)

    def _change_lead(self, lead: ev.LeadAcquired | None, worked_until: float) -> None:
        former, self.lead, self.paused_for = self.lead, lead, ""
        self.versions["lead"] = self.position
        if self.round and self.round.open:
            for task, process in list(self.round.owned.items()):
                if lead is None or (former and process == former.process):
                    self._round_fold(worked_until).release(self.round.tasks[task])
            self.round.worked = self.round.seconds(worked_until)
            self.round.since = lead.at if lead else None
        if self.round and lead:
            self.round.timed = lead.timed

    def _start(self, event: ev.RoundStarted) -> None:
        if last := self.round:
            self.past.append(last.as_past())
            del self.past[:-PAST_ROUNDS]
        self.round = Round(event, since=event.at, bound=event.bound, timed=bool(self.lead and self.lead.timed))
        self.thread.begin(event.round, PAST_ROUNDS)
        self.seen = set()
        self.versions = self.expect("lead", "files", "pruned") | {"round": self.position}
        if event.tasks:
            self._change(
                ev.PlanUpdated(id=event.id, at=event.at, members=event.members, tasks=event.tasks, report=event.report)
            )

    def _prune(self, event: ev.HistoryPruned) -> None:
        self.versions["pruned"] = self.position
        self.pinned.update(event.pinned)
        for key, version in self.files.items():
            if (oldest := version.number - event.keep + 1) > self.oldest_kept.get(key, 1):
                self.oldest_kept[key] = oldest
        for url in event.pages:
            self.pages.pop(url, None)

    def _write(self, event: ev.FileWritten) -> None:
        key = file_key(event.path)
        self.versions["files"] = self.position
        number = old.number + 1 if (old := self.files.get(key)) else 1
        self.files[key] = Version(
            event.path, event.blob, event.size, event.author, event.task, event.at, number, self.position
        )
        if self.round and self.round.open and event.author != USER:
            self.round.written[key] = event.path
            if event.task and event.path not in (written := self.round.tasks[event.task].written):
                written.append(event.path)
