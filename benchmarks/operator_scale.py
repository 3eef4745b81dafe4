"""Times the operator on a real control plane, with the chart's roles, policies and webhooks.

    python benchmarks/operator_scale.py [--namespaces 1000] [--groups 50] [--edits 100] [--pods 500]

Every namespace of one pool files a request at once. Then single requests are changed, one at a time.
Times run from before the client's write until its watch shows the answer.
Last, pods are created by turns inside and outside the pool, to time the refusal webhook.
Linux only, for the memory figure.
"""

import argparse
import json
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import Api, Json
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox

API = "plimsoll.dev/v1alpha1"
CLIENTS = 16
LABELS = {"plimsoll.dev/pool": "general"}


class Answers:
    """When each generation of each request was first seen answered, and first seen enforced."""

    def __init__(self, api: Api) -> None:
        self.decided: dict[tuple[str, int], float] = {}
        self.enforced: dict[tuple[str, int], float] = {}
        self.phases: dict[str, str] = {}
        threading.Thread(target=self._follow, args=(api,), daemon=True).start()

    def _follow(self, api: Api) -> None:
        path = f"/apis/{API}/quotarequests"
        for event in api.watch(path, resourceVersion=api.get(path)["metadata"]["resourceVersion"]):
            if status := event["object"].get("status"):
                namespace = event["object"]["metadata"]["namespace"]
                key = namespace, status["observedGeneration"]
                self.phases[namespace] = status["phase"]
                self.decided.setdefault(key, time.monotonic())
                if any((c["type"], c["status"]) == ("Enforced", "True") for c in status["conditions"]):
                    self.enforced.setdefault(key, time.monotonic())


def request(namespace: str, millicores: int) -> Json:
    hard = {"requests.cpu": f"{millicores}m", "requests.memory": f"{4 * millicores}Mi", "pods": "50"}
    metadata = {"name": "compute", "namespace": namespace}
    return {"apiVersion": API, "kind": "QuotaRequest", "metadata": metadata, "spec": {"hard": hard}}


def in_parallel(act: Callable[[str], object], names: list[str]) -> float:
    began = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(act, names))
    return time.monotonic() - began


def prepare(api: Api, names: list[str], groups: int) -> None:
    """A pool that can meet about two thirds of the asks, with a pending pod in each namespace."""
    capacity = {"requests.cpu": 6 * len(names), "requests.memory": f"{24 * len(names)}Gi"}
    spec: Json = {"namespaceSelector": {"matchLabels": LABELS}, "capacity": capacity}
    spec["groups"] = [
        {
            "name": f"group-{number}",
            "namespaceSelector": {"matchLabels": {"group": str(number)}},
            "guaranteed": {"requests.cpu": 2 * len(names) // groups},
            "max": {"requests.cpu": 9 * len(names) // groups},
            "weight": 1 + number % 3,
        }
        for number in range(groups)
    ]
    labels = {name: LABELS | {"group": str(number % max(groups, 1))} for number, name in enumerate(names)}
    api.create({"apiVersion": API, "kind": "QuotaPool", "metadata": {"name": "general"}, "spec": spec})
    template = manifests.pod_template(requests={"cpu": "1", "memory": "4Gi"}, schedulerName="none")
    in_parallel(lambda name: api.create_namespace(name, labels[name]), names)
    in_parallel(lambda name: api.create(manifests.pod(name, "app", template)), names)


def burst(api: Api, answers: Answers, names: list[str], chance: random.Random) -> Json:
    asks = {name: request(name, 1000 * chance.randint(2, 16)) for name in names}
    began = time.monotonic()
    filing = in_parallel(lambda name: api.create(asks[name]), names)
    wait_for("the burst to drain", lambda: len(answers.enforced) == len(names), timeout_s=240)
    decided = max(answers.decided.values()) - began
    return {
        "filed_s": filing,
        "decided_s": decided,
        "enforced_s": max(answers.enforced.values()) - began,
        "decided_over_filed": decided / filing,
        "phases": Counter(answers.phases.values()),
    }


def single_edits(api: Api, answers: Answers, names: list[str], chance: random.Random, count: int) -> Json:
    writes, decisions = [], []
    for number in range(count):
        name = chance.choice(names)
        began = time.monotonic()
        reply = api.apply(request(name, 1000 * chance.randint(1, 15) + number % 999 + 1))
        writes.append(time.monotonic() - began)
        key = name, reply["metadata"]["generation"]
        decisions.append(
            wait_for("an answer", lambda key=key: answers.decided.get(key), every_s=0.01) - began
        )
    return {
        "median_s": np.median(decisions),
        "p99_s": np.percentile(decisions, 99),
        "max_s": max(decisions),
        "median_over_clients_write": np.median(decisions) / np.median(writes),
    }


def pod_creations(api: Api, pooled: str, count: int) -> Json:
    """Both namespaces have a quota, so the webhook is all that differs."""
    api.create_namespace("outside")
    metadata, spec = {"name": "compute", "namespace": "outside"}, {"hard": {"pods": "9999"}}
    api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec})
    ask = request(pooled, 4000)
    ask["spec"]["hard"]["pods"] = "9999"
    api.apply(ask)
    for name in (pooled, "outside"):
        path = f"/api/v1/namespaces/{name}/resourcequotas/compute"
        wait_for("a quota", lambda path=path: api.get(path)["status"].get("hard", {}).get("pods") == "9999")
    template = manifests.pod_template(requests={"cpu": "0", "memory": "0"}, schedulerName="none")
    times: dict[str, list[float]] = {pooled: [], "outside": []}
    for number in range(count):
        for name, taken in times.items():
            began = time.monotonic()
            api.create(manifests.pod(name, f"timed-{number}", template))
            taken.append(1000 * (time.monotonic() - began))
    inside, outside = (np.percentile(taken, [50, 99]) for taken in times.values())
    # The API server's own timing of its calls. The first bucket ends at 5 ms.
    calls = {
        sample.labels["le"]: sample.value
        for family in text_string_to_metric_families(api.get("/metrics"))
        for sample in family.samples
        if sample.name == "apiserver_admission_webhook_admission_duration_seconds_bucket"
        and sample.labels["name"] == "refusals.quota.plimsoll.dev"
    }
    return {
        "median_and_p99_outside_ms": list(outside),
        "added_to_median_and_p99_ms": list(inside - outside),
        "share_of_calls_under_5_ms": calls["0.005"] / calls["+Inf"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--namespaces", type=int, default=1000)
    parser.add_argument("--groups", type=int, default=50)
    parser.add_argument("--edits", type=int, default=100)
    parser.add_argument("--pods", type=int, default=500)
    options = parser.parse_args()
    names, chance = [f"team-{number}" for number in range(options.namespaces)], random.Random(0)
    values = {"placement": {"enabled": False}}
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder), values=values) as sandbox:
        print(f"Creating {len(names)} namespaces", file=sys.stderr)
        prepare(sandbox.api, names, options.groups)
        operator = sandbox.start_operator()
        sandbox.send_webhooks_to(operator)
        wait_for("a first round", lambda: operator.metric("plimsoll_quota_last_round_timestamp_seconds"))
        unlabelled = {"labelSelector": "plimsoll.dev/pool,!plimsoll.dev/pooled"}
        wait_for("labels", lambda: not sandbox.api.items("/api/v1/namespaces", **unlabelled), every_s=1)
        answers = Answers(sandbox.api)
        print("Filing a request in each", file=sys.stderr)
        figures: Json = {"namespaces": len(names), "burst": burst(sandbox.api, answers, names, chance)}
        figures["burst"]["operator_cpu_s"] = operator.metric("process_cpu_seconds_total")
        print(f"Changing {options.edits} requests", file=sys.stderr)
        figures["single"] = single_edits(sandbox.api, answers, names, chance, options.edits)
        print(f"Creating {options.pods} pods inside the pool, and as many outside", file=sys.stderr)
        figures["refusal_webhook"] = pod_creations(sandbox.api, names[0], options.pods)
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{operator.process.pid}/status").read_text())
        figures["peak_memory_mb"] = int(peak[0]) * 1024 / 1e6
        print(json.dumps(json.loads(json.dumps(figures), parse_float=lambda f: round(float(f), 3)), indent=2))
        threading.excepthook = lambda _: None  # the watch breaks as the cluster stops


if __name__ == "__main__":
    main()
