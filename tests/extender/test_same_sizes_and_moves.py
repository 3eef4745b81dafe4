"""One history gives the live services and the simulator the same sizes, replacements and moves.

The simulator plays the cluster. The extender and the operator hear of it only as Kubernetes objects, and
of each other only through WorkloadProfiles. They resize and evict pods of their own, which are compared.
"""

import asyncio
import itertools
from dataclasses import replace

import msgspec
import numpy as np

from plimsoll_extender.rebalancing import mover
from plimsoll_extender.settings import Settings
from plimsoll_kube.api import leases
from plimsoll_kube.sizing.pods import LABEL, SizablePod
from plimsoll_kube.usage.metrics_api import Sample
from plimsoll_policy.load import forecast_model
from plimsoll_policy.sizing import advisor
from plimsoll_simulation.placement import replay
from plimsoll_simulation.placement.plimsoll import Moves, Plimsoll
from plimsoll_simulation.placement.sizing import Sizing
from plimsoll_traces import Usage
from plimsoll_traces.base import texts
from tests.extender.profiles_rig import Extender
from tests.extender.rig import node
from tests.extender.test_mover import Api
from tests.extender.test_same_as_the_simulator import amounts
from tests.operator.sizing.rig import Rig as Operator
from tests.operator.sizing.server import OWN, held, key_of
from tests.policy.placement.rig import FROZEN, FROZEN_MODEL
from tests.policy.sizing.rig import MARGINS
from tests.simulation.placement import tiny

STEP, HOUR, STEPS, NODES = 1200, 3, 44 * 3, 4  # an hour has three steps
SETTINGS = {"learn_for_seconds": 86400.0, "usage_interval_seconds": 2 * STEP / 3, "rebalancing": "evict"}


def history(monkeypatch):
    """A day of learning, then cuts. Neighbours take the freed room, a service surges, and a node gets hot."""
    monkeypatch.setattr(tiny, "STEP", STEP)
    service = {"kind": "Deployment"}
    pods = [service | {"workload": "web", "request": 3, "node": at} for at in (0, 0, 1, 1, 1, 2, 3)]
    pods += [{"kind": "StatefulSet", "workload": "db", "request": 2, "node": at} for at in (2, 2, 3)]
    pods += 3 * [service | {"workload": "burst", "request": 0.2, "node": 3}]
    filler = service | {"workload": "filler", "request": 3, "first": 30 * HOUR}
    # For the surge's first hour, no node has room for a replacement. Then the first filler leaves n0.
    pods += [filler | {"last": 34 * HOUR, "allowed": 1}] + 7 * [filler | {"last": 38 * HOUR}]
    trace = tiny.tiny(pods, nodes=NODES, steps=STEPS, allowed=[[True, False, False, False]])
    rows = [
        (row, step) for row in range(len(pods)) for step in range(trace.first_step[row], trace.last_step[row])
    ]
    pod, step = np.array(rows).T
    hour, workload = step / HOUR, trace.pods.workload[pod]
    by_workload = {
        "web": np.where((hour >= 33) & (hour < 36), 1.5, 0.4 + 0.2 * np.sin(hour / 24 * 2 * np.pi)),
        "db": np.where(pod == 7, 1.0, 0.1),
        "burst": np.where(hour >= 41, 2.9, 0.1),
        "filler": 0.3,
    }
    cores = np.select([workload == name for name in by_workload], list(by_workload.values()))
    cores = (cores * np.random.default_rng(0).uniform(0.95, 1.05, len(pod))).round(3)
    usage = Usage.from_rows(pod=pod, step=step, cpu=cores, memory=np.full(len(pod), 2**28), steps=STEPS)
    unsizable = texts(["opted out" * (each["workload"] in ("burst", "filler")) for each in pods])
    return replace(trace, usage=usage, pods=replace(trace.pods, unsizable=unsizable))


class Services(Operator):
    """The operator and the extender, on one set of pods."""

    def __init__(self):
        self.extender = extender = Extender(nodes=0, **SETTINGS)
        super().__init__(cores=0, learn_for=SETTINGS["learn_for_seconds"])
        self.makes_replacements, self.movers_api = False, Api()
        self.movers_api.list = self.pods_on_node
        settings = Settings(namespace=OWN, sizing=True, **SETTINGS)
        self.mover = mover.Mover(
            self.movers_api, extender.scorer, settings, self.registry, leading=lambda: True
        )
        self.mover.pauses.watch.synced.set()
        for name in map("n{}".format, range(NODES)):
            self.add_node(name, 10, "64Gi")
            body = node(name, cpu=10)
            body["status"]["allocatable"]["pods"] = "110"
            extender.add(body)

    async def pods_on_node(self, _, query):
        name = query["fieldSelector"].partition("=")[2]
        return [
            body for key, body in self.pods.items() if body["spec"].get("nodeName") == name and "team/" in key
        ]

    def pod_changed(self, body):
        super().pod_changed(body)
        self.extender.cluster.pod_changed(key_of(body), msgspec.convert(body, SizablePod))

    def pod_gone(self, key):
        super().pod_gone(key)
        self.extender.cluster.pod_gone(key)

    def at(self, now):
        self.now = self.extender.now = now
        return self

    async def learn(self, of_pods, of_nodes):
        self.extender.cluster.pods_sampled(of_pods)
        self.extender.cluster.nodes_sampled(of_nodes)
        self.extender.wait(0)
        await self.extender.publisher.tick()
        for profile in self.extender.profiles.values():
            self.publish(profile)

    async def resize_and_evict(self):
        """For some seconds, in which the operator goes through each workload a quarter at a time."""
        began, self.evicted = self.now, []
        for second in range(0, 16, 4):
            self.job._clock = lambda second=second: began + second
            await self.job.run_round()
            self.settle()
            if self.evicted:  # the simulator hands out the room that this frees only in its next step
                break
        return self.evicted


class SizingTwin(Sizing):
    def __init__(self, informed, live, run):
        super().__init__(informed)
        self.live, self.run, self.admitted, self.uids = live, run, {}, itertools.count()
        self.resized_pods, self.replaced_pods, self.new_sized_pods = 0, 0, 0

    def manifest(self, pod):
        pods = self.cluster.trace.pods
        kind, name = (
            "StatefulSet" if pods.kind[pod] == "StatefulSet" else "ReplicaSet",
            str(pods.workload[pod]),
        )
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "owner", "controller": True}
        metadata = {"namespace": "team", "name": f"p{pod}", "uid": f"{pod}/{next(self.uids)}"}
        metadata |= {"ownerReferences": [owner], "labels": {LABEL: "disabled"} if pods.unsizable[pod] else {}}
        spec = {"containers": [{"name": "app", "resources": {"requests": amounts(pods.request[pod])}}]}
        template = {"metadata": {}, "spec": spec}
        replicas = int((pods.workload == name).sum())
        self.live.owners[f"team/{name}"] = {
            "metadata": {"uid": "owner"},
            "spec": {"replicas": replicas, "template": template},
        }
        return {"metadata": metadata, "spec": spec}

    def size(self, pod):
        size = super().size(pod)
        self.admitted[pod] = self.live.at(self.cluster.now).admitted(self.manifest(pod))
        assert held(self.admitted[pod]) == tuple(size), f"new pod {pod} in step {self.cluster.step}"
        self.new_sized_pods += (size != self.cluster.trace.pods.request[pod]).any()
        return size

    def bound(self, pod, index):
        super().bound(pod, index)
        self.live.at(self.cluster.now).start(self.admitted.pop(pod), f"n{index}")

    def ended(self, pod, index):
        super().ended(pod, index)
        self.live.at(self.cluster.now).remove(f"team/p{pod}")

    def resized(self, pod, index):
        super().resized(pod, index)
        self.resized_pods += 1

    def replacements(self):
        theirs = super().replacements()
        assert rows(self.run(self.live.at(self.cluster.now).resize_and_evict())) == sorted(theirs), (
            self.cluster.step
        )
        self.replaced_pods += len(theirs)
        return theirs

    def sampled(self, pods, usage):
        cluster, now = self.cluster, self.cluster.now
        ours = {pod: held(self.live.pods[f"team/p{pod}"]) for pod in pods.tolist()}
        assert ours == {pod: tuple(cluster.request[pod]) for pod in ours}, f"step {cluster.step}"
        super().sampled(pods, usage)
        of_pods = [
            Sample(f"team/p{pod}", now, STEP, *used) for pod, used in zip(pods, usage.tolist(), strict=True)
        ]
        of_nodes = [Sample(f"n{n}", now, STEP, *used) for n, used in enumerate(cluster.measured.T.tolist())]
        self.run(self.live.at(now).learn(of_pods, of_nodes))


class MovesTwin(Moves):
    def __init__(self, plimsoll, live, run):
        super().__init__(plimsoll)
        self.live, self.run, self.moved_pods = live, run, 0

    def evictions(self):
        theirs, api = super().evictions(), self.live.movers_api
        api.evictions = []
        self.run(self.live.at(self.cluster.now).mover.cycle())
        assert rows(api.evictions) == sorted(theirs), f"moves in step {self.cluster.step}"
        ours = [(move.source, move.target) for move in self.live.extender.scorer.rebalancer.journal.moves]
        assert ours == [(move.source, move.target) for move in self._rebalancer.journal.moves]
        self.moved_pods += len(theirs)
        return theirs


def rows(uids):
    return sorted(int(uid.partition("/")[0]) for uid in uids)


def test_the_same_history_gives_the_same_sizes_replacements_and_moves(monkeypatch):
    monkeypatch.setattr(mover, "NOTICE_SECONDS", 0)
    monkeypatch.setattr(leases, "_POLL_SECONDS", 0)
    monkeypatch.setattr(forecast_model, "_shipped", lambda: FROZEN)
    monkeypatch.setattr(advisor, "load_margins", lambda: MARGINS)
    live, plimsoll = Services(), Plimsoll(FROZEN_MODEL, "lpv")
    with asyncio.Runner() as runner:
        sizing, moves = SizingTwin(plimsoll, live, runner.run), MovesTwin(plimsoll, live, runner.run)
        replay(history(monkeypatch), plimsoll, sizer=sizing, mover=moves)
    assert sizing.resized_pods > 15 and sizing.new_sized_pods and sizing.replaced_pods and moves.moved_pods
