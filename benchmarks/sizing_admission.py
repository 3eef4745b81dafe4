"""Times the creation of a pod on a real API server, with sizing and without, in turns.

python benchmarks/sizing_admission.py
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from plimsoll_kube.sizing.pods import LABEL, WRITTEN
from plimsoll_sandbox import manifests
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox

VALUES = {"sizing": {"enabled": True, "learnFor": "2s"}, "placement": {"routing": {"enabled": False}}}
TEMPLATE = manifests.pod_template(
    requests={"cpu": "2", "memory": "1Gi"}, simulate={"cpu": "200m"}, labels={"plimsoll.dev/workload": "web"}
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pods", type=int, default=2000, help="on each side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder), values=VALUES) as sandbox:
        api = sandbox.api
        api.create(manifests.node("only"))
        api.create_namespace("plain")
        api.create_namespace("sized", {LABEL: "enabled"})
        api.create(manifests.pod("sized", "first", TEMPLATE))
        sandbox.start_extender("--usage-interval=1")
        sandbox.send_webhooks_to(sandbox.start_operator())

        def is_sized(namespace: str) -> bool:
            pod = api.create(manifests.pod(namespace, "next", TEMPLATE), dryRun="All")
            return WRITTEN in pod["metadata"]["annotations"]

        wait_for("advice", lambda: is_sized("sized"))
        seconds: dict[str, list[float]] = {"plain": [], "sized": []}
        for _ in range(options.pods):
            for namespace, taken in seconds.items():
                began = time.perf_counter()
                assert is_sized(namespace) == (namespace == "sized")
                taken.append(time.perf_counter() - began)
    plain, sized = (np.percentile(taken, [50, 99]) * 1e3 for taken in seconds.values())
    for name, (median, slowest) in {
        "without sizing": plain,
        "with sizing": sized,
        "added": sized - plain,
    }.items():
        print(f"{name:<15} ms: median {median:.2f}, p99 {slowest:.2f}")


if __name__ == "__main__":
    main()
