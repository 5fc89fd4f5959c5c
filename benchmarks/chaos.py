"""Random DAGs, while leaders, workers and NATS nodes are killed and frozen and the model misbehaves.

    python benchmarks/chaos.py [--faults 200] [--seed 1] [--bus cluster|embedded]

The same code runs briefly among the tests.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "tests/support"))

from storm import storm

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--faults", type=int, default=200, help="kills and freezes; the model's faults come on top")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--bus", choices=["cluster", "embedded"], default="cluster")
chosen = parser.parse_args()

began = time.monotonic()
with tempfile.TemporaryDirectory() as folder:
    counts: Counter[str] = storm(Path(folder), chosen.bus, chosen.seed, chosen.faults)
print("| | count |\n|---|---|", *(f"| {name} | {count} |" for name, count in sorted(counts.items())), sep="\n")
print(f"\nEvery check held, in {time.monotonic() - began:.0f} s.")
