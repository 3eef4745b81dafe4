"""Runs the extender and the operator with sizing, on a generated cluster of 150,000 pods in 20,000 workloads.

Measures their memory, the writes of profiles, and the webhook's answers while pods are being resized.

python benchmarks/sizing_scale.py
"""

import argparse
import http.client
import json
import random
import ssl
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from extender_scale import call, start_feed
from sizing_feed import extender_feed

from plimsoll_sandbox.processes import Processes, free_port, wait_for
from plimsoll_sandbox.sandbox import Service
from plimsoll_sandbox.tls import write_certificate


def peak_megabytes(service: Service) -> float:
    lines = Path(f"/proc/{service.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def admit(connection: http.client.HTTPSConnection, nodes: int) -> float:
    """Seconds for one round trip, for a new replica of a running pod."""
    facts = extender_feed.pod_facts(random.randrange(nodes * extender_feed.PODS_PER_NODE), nodes)
    pod = extender_feed.PENDING_POD % (facts | {"node": ""})
    body = f'{{"request":{{"uid":"{random.random()}","namespace":"{facts["namespace"]}","object":{pod}}}}}'
    began = time.perf_counter()
    connection.request("POST", "/size", body.encode())
    reply = connection.getresponse().read()
    took = time.perf_counter() - began
    assert json.loads(reply)["response"]["allowed"], reply
    return took


def measure(processes: Processes, folder: Path, *, nodes: int, seconds: float, extender_only: bool) -> None:
    feed = start_feed(processes, folder, nodes, "sizing_feed.py")
    write_certificate(folder, ["127.0.0.1"])

    def start(name: str, port_flag: str, *flags: str) -> Service:
        port, metrics_port = free_port(), free_port()
        flags += (f"--kubeconfig={folder}/kubeconfig", "--namespace=plimsoll-system", "--sizing")
        flags += (f"{port_flag}={port}", f"--metrics-port={metrics_port}")
        return Service(
            processes.start(name, [sys.executable, "-m", "plimsoll_cli", name, *flags]), port, metrics_port
        )

    def state(key: str) -> int:
        return json.loads(call(feed, "GET", "/state"))[key]

    extender = start("extender", "--port")
    wait_for("the extender", lambda: extender.read("/readyz"), timeout_s=900)
    wait_for("the first samples", lambda: state("samples") and state("writes"), timeout_s=900)
    sampled = state("samples")
    wait_for("two more rounds of samples", lambda: state("samples") >= sampled + 2, timeout_s=900)
    began, writes = time.monotonic(), state("writes")
    time.sleep(seconds)
    rate = (state("writes") - writes) / (time.monotonic() - began)
    pods, profiles = extender.metric("plimsoll_placement_pods"), extender.metric("plimsoll_profiles")
    print(f"{pods:,.0f} pods and {profiles:,.0f} profiles, nearly all of which are out of date")
    print(
        f"  extender: peak {peak_megabytes(extender):.0f} MB; {rate:.1f} profiles written a second",
        flush=True,
    )
    extender.process.stop()  # in a cluster, it and the feed have cores of their own
    if extender_only:
        return

    operator = start("operator", "--webhook-port", "--no-quota", f"--cert-dir={folder}")
    wait_for("the operator", lambda: operator.read("/readyz"), timeout_s=900)
    trust = ssl.create_default_context(cafile=folder / "tls.crt")
    with closing(http.client.HTTPSConnection("127.0.0.1", operator.port, context=trust)) as connection:
        trips, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            trips.append(admit(connection, nodes))
            time.sleep(0.005)
    sized = operator.metric("plimsoll_sizing_admissions_total", outcome="sized") / len(trips)
    median, slowest = np.percentile(trips, [50, 99]) * 1e3
    print(f"  operator: peak {peak_megabytes(operator):.0f} MB; {len(trips):,} admissions, {sized:.0%} sized")
    print(f"  webhook round trip ms: median {median:.2f}, p99 {slowest:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000, help="each has 30 pods")
    parser.add_argument("--seconds", type=float, default=20, help="for each of the two measurements")
    parser.add_argument("--extender-only", action="store_true", help="leave out the operator")
    options = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder, closing(Processes(Path(folder))) as processes:
        measure(
            processes,
            Path(folder),
            nodes=options.nodes,
            seconds=options.seconds,
            extender_only=options.extender_only,
        )


if __name__ == "__main__":
    main()
