"""Random operations by fair and unfair tenants, with every write to a quota checked against the limits.

    python -m benchmarks.operator_random planning [--operations 1000000] [--seed 1]
    python -m benchmarks.operator_random control-plane [--operations 2000] [--seed 1]

`planning` runs the planning code alone, on a new random pool every 1,000 operations.
`control-plane` runs two operators on a real one, and kills and freezes them meanwhile.
"""

import argparse
import json
import os
import sys
import time
from collections import Counter

import pytest
from rich.progress import track

from tests.operator.quota.random_tenants import World

IN_ONE_POOL = 1000
BETWEEN_ROUNDS = 25  # operations, on average


def planning(operations: int, seed: int) -> None:
    seen = Counter[str]()
    for done in track(range(0, operations, IN_ONE_POOL), description="Pools"):
        try:
            seen += World(f"{seed}/{done}").run(
                min(IN_ONE_POOL, operations - done), between_rounds=BETWEEN_ROUNDS
            )
        except AssertionError as error:
            error.add_note(f"In World('{seed}/{done}')")
            raise
    print(json.dumps({"operations": operations, **seen, "cpu_s": round(time.process_time())}))


def control_plane(operations: int, seed: int) -> None:
    os.environ.update(PLIMSOLL_FAULT_OPERATIONS=str(operations), PLIMSOLL_FAULT_SEED=str(seed))
    sys.exit(pytest.main(["-sq", "--timeout=3600", "e2e/quota/bare/test_random_faults.py"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("against", choices=["planning", "control-plane"])
    parser.add_argument("--operations", type=int)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.against == "planning":
        planning(options.operations or 1_000_000, options.seed)
    else:
        control_plane(options.operations or 2000, options.seed)


if __name__ == "__main__":
    main()
