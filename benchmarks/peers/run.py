"""Run us and the peers on the same work against the same scripted server, and print the ratios.

    python benchmarks/peers/run.py [--only embedded,maf,wide,chain] [--repeats 5]

A task is two model calls and one 2 KB file. Each peer uses its durable storage and its default retries, and streams
only in the trial of a cut stream; we always stream. Each contestant has one process, and they take turns. Outside
the clock: imports, a warm-up of two tasks, and building the graph or the Team. Inside: the one call that does the work,
on empty storage.

  wide    500 independent tasks, 16 at once        chain   100 tasks in a row
  ragged  60 tasks of uneven length, with no cap   swarm   20 handoffs
  kill    SIGKILL in the ragged DAG, then resume   faults  5 tasks, with one bad reply of each kind in turn
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))

from contestants import CONTESTANTS, NOTHING, Contestant, Failed, Process
from rig.stage import Stage
from rig.tables import parser
from scores import Scores
from trials import RACES, fatal_faults, paid_twice, warm_up

TRIALS = [*RACES, "kill", "faults"]


@contextmanager
def attempt(scores: Scores, who: Contestant, trial: str) -> Iterator[None]:
    print(f"{trial}: {who.label}", file=sys.stderr)
    try:
        yield
    except Failed as failure:
        scores.failures[who, trial] = str(failure)


def is_in_the_running(scores: Scores, who: Contestant, race: str) -> bool:
    if not who.packages:
        return who is not NOTHING or race != "ragged"
    return scores.seconds(who, race) <= RACES[race].near * scores.seconds(scores.best_peer(race), race)


def run_race(scores: Scores, processes: dict[Contestant, Process], race: str, repeats: int, thorough: bool) -> None:
    runners = [who for who in processes if who.swarms or race != "swarm"]
    for _ in range(repeats):
        for who in runners:
            with attempt(scores, who, race):
                scores.times[who, race].append(RACES[race].time(processes[who]))
        runners = [who for who in runners if scores.seconds(who, race)]
        runners = [who for who in runners[1:] + runners[:1] if thorough or is_in_the_running(scores, who, race)]


def main() -> int:
    options = parser(__doc__, [*CONTESTANTS, *TRIALS])
    options.add_argument("--home", type=Path, default=Path(__file__).parents[1] / ".peers", help="for the peers")
    options.add_argument("--thorough", action="store_true", help="also repeat the peers that are far behind the best")
    chosen = options.parse_args()
    home = chosen.home.resolve()
    everyone = [who for name, who in CONTESTANTS.items() if name in chosen.only] or list(CONTESTANTS.values())
    trials = [trial for trial in TRIALS if trial in chosen.only] or TRIALS
    for who in everyone:
        who.install(home)
    scores = Scores({who: who.title(home) for who in everyone}, trials)
    with Stage() as stage:
        processes = {who: stage.enter_context(Process(who, stage, home)) for who in everyone}
        for who, process in processes.items():
            with attempt(scores, who, "warm-up"):
                warm_up(process, who.swarms)
        for race in (trial for trial in trials if trial in RACES):
            run_race(scores, processes, race, chosen.repeats, chosen.thorough)
        durable = [who for who in everyone if who is not NOTHING and (who, "warm-up") not in scores.failures]
        for who in durable if "kill" in trials else ():
            with attempt(scores, who, "kill"):
                scores.paid_twice[who] = paid_twice(partial(Process, who, stage, home), chosen.repeats)
        if "faults" in trials:  # nothing is timed, so all go at once
            with ThreadPoolExecutor(len(CONTESTANTS)) as pool:
                scores.fatal = dict(zip(durable, pool.map(fatal_faults, map(processes.get, durable)), strict=True))
    scores.print()
    return bool(scores.failures)


if __name__ == "__main__":
    sys.exit(main())
