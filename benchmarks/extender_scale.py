"""Runs `plimsoll extender` on a generated cluster, and measures its start, its latency and its memory.

python benchmarks/extender_scale.py --nodes 100 500 5000
python benchmarks/extender_scale.py --nodes 5000 --lifetimes 1000000
"""

import argparse
import http.client
import itertools
import json
import math
import random
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from extender_feed import PENDING_POD, PODS_PER_NODE, SERVICE_POD, node_name, pod_facts
from prometheus_client.parser import text_string_to_metric_families

from plimsoll_sandbox.processes import Processes, free_port, wait_for
from plimsoll_sandbox.sandbox import Service

CANDIDATES = 100
_numbers = itertools.count(10**9)


def call(port: int, method: str, path: str) -> bytes | None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.request(method, path)
        except ConnectionRefusedError:
            return None
        return connection.getresponse().read()


def handler_histogram(extender: Service) -> np.ndarray:
    """The buckets' bounds, and the calls so far that took no longer."""
    samples = [
        (float(sample.labels["le"]), sample.value)
        for family in text_string_to_metric_families(extender.read("/metrics"))
        for sample in family.samples
        if sample.name.endswith("request_seconds_bucket") and sample.labels["verb"] == "prioritize"
    ]
    return np.array([(0, 0), *samples]).T


def handler_times(bounds: np.ndarray, counts: np.ndarray) -> str:
    median, slowest = np.interp([0.5, 0.99], counts / counts[-1], bounds) * 1e3
    return f"handler ms: median {median:.2f}, p99 {slowest:.2f}"


def start_feed(processes: Processes, folder: Path, nodes: int, script: str = "extender_feed.py") -> int:
    """Returns its port, and writes a kubeconfig for it into the folder."""
    port = free_port()
    processes.start("feed", [sys.executable, Path(__file__).with_name(script), str(port), str(nodes)])
    wait_for("the feed", lambda: call(port, "GET", "/state"), timeout_s=300)
    config = {
        "current-context": "feed",
        "contexts": [{"name": "feed", "context": {"cluster": "feed"}}],
        "clusters": [{"name": "feed", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return port


class Trial:
    def __init__(self, processes: Processes, folder: Path, nodes: int) -> None:
        self.nodes, self.feed = nodes, start_feed(processes, folder, nodes)
        self.names = [node_name(number) for number in range(nodes)]
        port, metrics_port, began = free_port(), free_port(), time.monotonic()
        flags = [f"--kubeconfig={folder}/kubeconfig", f"--port={port}", f"--metrics-port={metrics_port}"]
        process = processes.start("extender", [sys.executable, "-m", "plimsoll_cli", "extender", *flags])
        self.extender = Service(process, port, metrics_port)
        self.extender.wait_until_ready()
        self.ready_seconds = time.monotonic() - began
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def state(self, key: str) -> int:
        return json.loads(call(self.feed, "GET", "/state"))[key]

    def megabytes(self, field: str) -> float:
        lines = Path(f"/proc/{self.extender.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    def score(self, like: int) -> float:
        """Seconds for one round trip, for a new replica of a running pod."""
        facts = pod_facts(like, self.nodes) | {"number": next(_numbers), "node": ""}
        candidates = json.dumps(random.sample(self.names, min(CANDIDATES, self.nodes)))
        body = f'{{"Pod":{PENDING_POD % facts},"Nodes":null,"NodeNames":{candidates}}}'.encode()
        began = time.perf_counter()
        self.connection.request("POST", "/prioritize", body)
        reply = self.connection.getresponse().read()
        took = time.perf_counter() - began
        assert json.loads(reply)[0]["Score"] == 10, reply
        return took

    def measure(
        self, phase: str, going_on: Callable[[], object], *, replicas: int = 10, rate: float = 300
    ) -> None:
        """Scores `rate` pods a second, `replicas` of a workload in a row, while `going_on` holds."""
        bounds, before = handler_histogram(self.extender)
        trips = []
        while not trips or going_on():
            for _ in range(30 // replicas):
                like = random.randrange(self.nodes * PODS_PER_NODE)
                for _ in range(replicas):
                    trips.append(self.score(like))
                    if (pause := 1 / rate - trips[-1]) > 0:
                        time.sleep(pause)
        counts = handler_histogram(self.extender)[1] - before
        trip = np.percentile(trips, [50, 99, 100]) * 1e3
        print(
            f"  {phase:<24}{len(trips):>6} calls; {handler_times(bounds, counts)};"
            f" round trip ms: median {trip[0]:.2f}, p99 {trip[1]:.2f}, longest {trip[2]:.1f}",
            flush=True,
        )


def for_seconds(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def measure_latency(trial: Trial) -> None:
    wait_for("the first samples", lambda: trial.state("samples"))
    trial.measure("rollouts of 10 replicas", for_seconds(3))
    trial.measure("each pod a new workload", for_seconds(2), replicas=1)
    trial.measure("rollouts, back to back", for_seconds(1.5), rate=math.inf)
    if trial.nodes >= 1000:  # on a smaller cluster these are over within a few calls
        wait_for("a refresh", lambda: trial.state("sampling"), every_s=0.02)
        trial.measure("while metrics refresh", lambda: trial.state("sampling"))
        call(trial.feed, "POST", "/relist")
        trial.measure("while pods are relisted", lambda: trial.state("lists") < 2)
    decisions = "plimsoll_placement_decisions_total"
    share = trial.extender.metric(decisions, policy="irl") / trial.extender.metric(decisions)
    print(f"  the IRL policy made {share:.0%} of the decisions")


def measure_churn(trial: Trial, lifetimes: int) -> None:
    for tenth in range(1, 11):
        call(trial.feed, "POST", f"/churn?pods={lifetimes // 10}")
        for _ in range(lifetimes // 1000):  # and pods that are scored but never bound
            trial.score(random.randrange(trial.nodes * PODS_PER_NODE))
        print(
            f"  after {tenth * lifetimes // 10:>9,} lifetimes: {trial.megabytes('VmRSS'):.0f} MB", flush=True
        )
    held = trial.nodes * PODS_PER_NODE
    wait_for("the last pods to end", lambda: trial.extender.metric("plimsoll_placement_pods") == held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 500, 5000])
    parser.add_argument(
        "--lifetimes", type=int, help="follow memory through this many pods, in place of latency"
    )
    options = parser.parse_args()
    random.seed(0)
    for nodes in options.nodes:
        with tempfile.TemporaryDirectory() as folder, closing(Processes(Path(folder))) as processes:
            trial = Trial(processes, Path(folder), nodes)
            pods, size = trial.extender.metric("plimsoll_placement_pods"), len(SERVICE_POD) / 1000
            print(
                f"{nodes:,} nodes, {pods:,.0f} pods of {size:.1f} kB: ready in {trial.ready_seconds:.1f} s",
                flush=True,
            )
            if options.lifetimes:
                measure_churn(trial, options.lifetimes)
            else:
                measure_latency(trial)
            print(f"  peak memory {trial.megabytes('VmHWM'):.0f} MB")


if __name__ == "__main__":
    main()
