from pathlib import Path

import numpy as np

from plimsoll_policy.load.forecast_model import load_forecast
from plimsoll_policy.placement import Ledger, Node, Pod, load_model, node_loads

GIB = 2**30
FROZEN = load_forecast(Path(__file__).parents[1] / "load/forecast-1.safetensors")
FROZEN_MODEL = load_model(Path(__file__).with_name("with-packing-actor.safetensors"))


def ledger_of(count, *, zones=1, cpu=16):
    ledger = Ledger(forecast=FROZEN)
    for number in range(count):
        ledger.node_seen(Node(name=f"n{number}", zone=f"z{number % zones}", cpu=cpu, memory=4 * cpu * GIB))
    return ledger


def pod(uid, workload=None, cpu=1.0, **more):
    return Pod(uid=uid, workload=workload or uid, cpu_request=cpu, memory_request=GIB, **more)


def run(ledger, running, node, now=0.0):
    ledger.pod_bound(running, node, now)
    ledger.pod_started(running.uid, now)


def sample_nodes(ledger, cores, now, window=15):
    usage = [[used, 4 * GIB] for used in cores]
    ledger.nodes_sampled([f"n{number}" for number in range(len(cores))], usage, now, window, now)


def expected_cores(ledger):
    return node_loads(ledger).expected[:, 0]


def follow(ledger, uid, cores_at, *, start=0, seconds, interval=300):
    for now in np.arange(start + interval, start + seconds + 1, interval, dtype=float):
        ledger.pods_sampled([uid], [[cores_at(now - interval / 2), GIB]], now, interval, now)
