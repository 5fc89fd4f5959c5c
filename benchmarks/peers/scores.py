"""The results, as tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from contestants import CONTESTANTS, US, US_ON_NATS, Contestant
from rig.tables import at_least, at_most, judged, number, print_table
from rig.workloads import FAULTS
from trials import RACES

_TITLES = {name: race.title for name, race in RACES.items()} | {
    "kill": "calls paid twice, each kill",
    "faults": f"bad replies survived, of {len(FAULTS)}",
}
_TARGETS = {
    US: {"wide": at_least(2), "chain": at_most(0.5), "ragged": at_most(1.03), "swarm": at_most(1)},
    US_ON_NATS: {"wide": at_least(1), "chain": at_most(1), "ragged": at_most(1.03)},
}
_UNSTORED_SWARM = CONTESTANTS["openai_agents"]


@dataclass
class Scores:
    titles: dict[Contestant, str]
    trials: list[str]
    times: dict[tuple[Contestant, str], list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))
    paid_twice: dict[Contestant, list[int]] = field(default_factory=dict)
    fatal: dict[Contestant, list[str]] = field(default_factory=dict)
    failures: dict[tuple[Contestant, str], str] = field(default_factory=dict)

    def seconds(self, who: Contestant, race: str, clock: int = 0) -> float | None:
        times = self.times.get((who, race))
        return median(pair[clock] for pair in times) if times and (who, race) not in self.failures else None

    def best_peer(self, race: str) -> Contestant | None:
        peers = [who for who in self.titles if who.packages and self.seconds(who, race)]
        return min(peers, key=lambda who: self.seconds(who, race), default=None)

    def print(self) -> None:
        rows = ([title, *(self._cell(who, trial) for trial in self.trials)] for who, title in self.titles.items())
        print_table(["", *(_TITLES[trial] for trial in self.trials)], rows)
        print("\nMedians of the whole call. In brackets: from the tasks' first request to their last reply.")
        print("¹ One run. ² With no storage.")
        print_table(["", "figure", "target", "verdict"], (row for us in _TARGETS for row in self._verdicts(us)))
        for (who, trial), reason in self.failures.items():
            print(f"\n{self.titles[who]} failed in `{trial}`: {reason}")

    def _figure(self, who: Contestant, race: str, clock: int = 0) -> float:
        return RACES[race].figure(self.seconds(who, race, clock))

    def _cell(self, who: Contestant, trial: str) -> str:
        if (who, trial) in self.failures:
            return "failed"
        if trial == "kill":
            return ", ".join(map(str, self.paid_twice.get(who, ())))
        if trial == "faults" and (fatal := self.fatal.get(who)) is not None:
            return f"{len(FAULTS) - len(fatal)}" + (f" (not {', '.join(fatal)})" if fatal else "")
        if not self.seconds(who, trial):
            return ""
        notes = "¹" * (len(self.times[who, trial]) == 1) + " ²" * ((who, trial) == (_UNSTORED_SWARM, "swarm"))
        return f"{number(self._figure(who, trial))} ({number(self._figure(who, trial, 1))}){notes}"

    def _verdicts(self, us: Contestant) -> Iterator[list[str]]:
        for race in (race for race in RACES if self.seconds(us, race)):
            name, figure, target = f"{us.label}: {_TITLES[race]}", self._figure(us, race), _TARGETS[us].get(race)
            if race == "ragged":
                yield judged(name, figure, target)
            elif peer := self.best_peer(race):
                unstored = " with no storage" * ((peer, race) == (_UNSTORED_SWARM, "swarm"))
                yield judged(f"{name} ÷ {peer.label}{unstored}", figure / self._figure(peer, race), target)
        if us in self.paid_twice:
            yield judged(f"{us.label}: most calls paid twice", max(self.paid_twice[us]), at_most(0))
        if us in self.fatal:
            yield judged(f"{us.label}: bad replies survived", len(FAULTS) - len(self.fatal[us]), at_least(len(FAULTS)))
