"""A small cluster on fake time, in which evicted pods are replaced and placed by the policy."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from plimsoll_policy.load import Ledger, Node, Pod
from plimsoll_policy.placement import Placer
from plimsoll_policy.rebalancing import Rebalancer, Rules
from tests.policy.placement.rig import FROZEN_MODEL

CORES, GIB, TICK = 16, 2**30, 30.0


@dataclass
class Running:
    pod: Pod
    node: str
    cores: float
    gib: float


class World:
    def __init__(self, nodes, *, goal="spread", **rules):
        self.now, self.ledger = 1.8e9, Ledger()
        self.placer = Placer(self.ledger, FROZEN_MODEL, goal=goal)
        self.rebalancer = Rebalancer(self.ledger, Rules(**rules))
        self.names = [f"n{number}" for number in range(nodes)]
        self.outside = dict.fromkeys(self.names, 0.0)  # cores that belong to no pod
        self.pods, self.moves, self.landed = {}, [], []
        self.silent, self.replacements_get_ready = set(), True
        self._numbers = itertools.count()
        for name in self.names:
            self.set_node(name)

    def set_node(self, name, **fields):
        self.ledger.node_seen(Node(name=name, zone="", cpu=CORES, memory=64 * GIB, **fields))

    def deploy(self, workload, cores, *nodes, gib=1.0, request=0.5, **fields):
        """One replica on each node named."""
        pod = Pod(uid="", workload=workload, cpu_request=request, memory_request=GIB, revision=workload)
        for node in nodes:
            self._start(Running(replace(pod, uid=self._uid(), **fields), node, cores, gib), ready=True)

    def use(self, workload, cores):
        for running in self.pods.values():
            if running.pod.workload == workload:
                running.cores = cores

    def usage(self, node):
        own = [(running.cores, running.gib * GIB) for running in self.pods.values() if running.node == node]
        return np.sum([(self.outside[node], 0), *own], axis=0)

    def cpu(self, node):
        return self.usage(node)[0] / CORES

    def run(self, minutes, *, moving=True):
        for _ in range(round(minutes * 60 / TICK)):
            self.now += TICK
            heard = {uid: one for uid, one in self.pods.items() if one.node not in self.silent}
            usage = [(one.cores, one.gib * GIB) for one in heard.values()]
            self.ledger.pods_sampled(list(heard), usage, self.now, TICK, self.now)
            names = [name for name in self.names if name not in self.silent]
            self.ledger.nodes_sampled(names, list(map(self.usage, names)), self.now, TICK, self.now)
            self.ledger.expire(self.now)
            self.rebalancer.find_hot()
            for move in self.rebalancer.step(self.placer, self.now) if moving else ():
                self.moves.append(move)
                self._replace(move.pod.uid)

    def finding(self, node):
        return self.rebalancer.review(self.placer, node, self.now, exemption=lambda pod: None)

    def offered(self):
        return self.names

    def _replace(self, uid):
        old = self.pods.pop(uid)
        self.ledger.pod_gone(uid, self.now)
        pod, names = replace(old.pod, uid=self._uid()), self.offered()
        node = names[self.rebalancer.rank(self.placer, pod, names, self.now).best]
        self.landed.append(node)
        self._start(replace(old, pod=pod, node=node), ready=self.replacements_get_ready)

    def _start(self, running, *, ready):
        self.pods[running.pod.uid] = running
        self.ledger.pod_bound(running.pod, running.node, self.now)
        self.ledger.pod_started(running.pod.uid, self.now, ready=ready)

    def _uid(self):
        return f"pod-{next(self._numbers)}"
