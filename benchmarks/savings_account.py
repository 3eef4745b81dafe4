"""Times the savings account of many workloads, against only parsing their profiles with `json`.

python benchmarks/savings_account.py
"""

import argparse
import json
import time

import msgspec

from plimsoll_cli.sizes.findings import Findings
from plimsoll_cli.sizes.tables import as_table
from plimsoll_kube.savings.accounts import outlook_of
from plimsoll_kube.sizing.profiles import Profile, profile_name
from plimsoll_policy.savings.summary import entry_of


def profile(number: int) -> bytes:
    """A third of the workloads are held back by an HPA."""
    written, needed = {"cpu": "2", "memory": "1Gi"}, {"cpu": f"{100 + number % 900}m", "memory": "300Mi"}
    reason = "Forecast" if number % 3 else "HPA"
    container = {"written": written, "current": written, "used": needed, "advised": needed}
    container |= {"planned": needed if number % 3 else written, "reasons": {"cpu": reason, "memory": "Peak"}}
    workload = {"kind": "Deployment", "name": f"app-{number}"}
    status = {
        "state": "Ready",
        "pods": 1,
        "containers": [container | {"name": name} for name in ("app", "proxy")],
        "totals": {"written": {"cpu": "4"}, "current": {"cpu": "4"}, "planned": {"cpu": "2"}},
        "learned": "x" * 4000,
    }
    metadata = {"namespace": f"team-{number % 500}", "name": profile_name(**workload)}
    spec = {"workload": workload, "controller": workload}
    return json.dumps({"metadata": metadata, "spec": spec, "status": status}).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", type=int, default=20_000)
    stored = list(map(profile, range(parser.parse_args().workloads)))
    began = time.process_time()
    for each in stored:
        json.loads(each)
    parsing, began = time.process_time() - began, time.process_time()
    entries = [entry_of(outlook_of(msgspec.json.decode(each, type=Profile))) for each in stored]
    reading, began = time.process_time() - began, time.process_time()
    as_table(Findings(entries=entries), "namespace")
    totalling = time.process_time() - began
    print(f"Reading the account: {reading:.2f} s of CPU, {reading / parsing:.1f} times parsing alone")
    print(f"Totalling it by namespace and reason: {totalling:.2f} s of CPU")


if __name__ == "__main__":
    main()
