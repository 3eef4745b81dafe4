"""Random operations, fair and unfair, against the planning code. The checks share none of its arithmetic.

This stands in for the API server: it admits pods by the enforced quota, and enforces a write a while later.
"""

import json
import random
from collections import Counter
from decimal import Decimal

from plimsoll_kube.objects.quantities import parse_quantity
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.api.keys import CPU
from plimsoll_operator.quota.api.times import rfc3339
from plimsoll_operator.quota.plan.planner import plan_round
from tests.operator.quota.cluster import GATED, MODEL, NO_ROOM, Cluster

GROUPS = {"shop": "abcd", "web": "ab"}  # web is within shop
TEAMS = "abcdefgh"
SLACK = Decimal("0.001")


class Team:
    def __init__(self):
        self.ask, self.quota_name, self.refused = None, "compute", []
        self.quotas = {}  # by name: the last write, and the cores that are enforced
        self.pods = {}  # by key: cores, and whether the pod is bound, counted by a quota, or neither

    def cores(self, *states):
        return sum(cores for cores, state in self.pods.values() if state in states)

    def enforced(self):
        return min((cores for _, cores in self.quotas.values() if cores is not None), default=None)

    def written(self):
        """The namespace's quota with its loan, and without."""
        writes = [write for write, _ in self.quotas.values() if CPU in write.hard]
        lent = [parse_quantity(json.loads(write.notes.get(names.LENT, "{}")).get(CPU, 0)) for write in writes]
        whole = [parse_quantity(write.hard[CPU]) for write in writes]
        return min(whole, default=0), min(map(Decimal.__sub__, whole, lent), default=0)

    def charge(self):
        return max(self.written()[0], self.enforced() or 0, self.cores("bound"))


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.seen = Counter()
        self.capacity, self.factor = chance.randint(30, 90), chance.choice([1, 1.5, 3])
        self.max_granted, self.most = chance.randint(30, 150), chance.randint(15, 60)
        self.group_most = {"shop": chance.randint(25, 80), "web": chance.randint(10, 40)}
        self.above_ask = chance.choice([0, 0.5])
        web = {"name": "web", "namespaceSelector": {"web": "yes"}, "max": {CPU: self.group_most["web"]}}
        shop = {"name": "shop", "namespaceSelector": {"shop": "yes"}, "max": {CPU: self.group_most["shop"]}}
        self.cluster = Cluster(
            self.capacity,
            policy=chance.choice(["MASP", "Rule", "MaxMin"]),
            relaxFactor={"max": self.factor},
            maxGranted={CPU: self.max_granted},
            perNamespace={"max": {CPU: self.most}},
            lending={"enabled": chance.random() < 0.8, "idleFor": "10m", "aboveAsk": self.above_ask},
            groups=[shop | {"guaranteed": {CPU: 10}, "weight": 2, "groups": [web]}],
        )
        self.teams = {name: Team() for name in TEAMS}
        for name in TEAMS:
            self.cluster.namespace(name, **{group: "yes" for group in GROUPS if name in GROUPS[group]})

    def run(self, operations, *, between_rounds=7, afresh_too=False):
        actions = {self.ask: 6, self.start_pod: 14, self.end_pod: 8, self.withdraw: 0.5, self.rename: 0.2}
        actions |= {self.start_ghost: 3, self.force_delete: 2, self.rotate_keys: 0.3, self.enforce: 8}
        for action in self.chance.choices(list(actions), list(actions.values()), k=operations):
            name = self.chance.choice(TEAMS)
            action(name, self.teams[name])
            if self.chance.random() < 1 / between_rounds:
                self.round(afresh_too)
        return self.seen

    def _file(self, name, team, **more):
        self.cluster.ask(name, {CPU: team.ask, **more}, quotaName=team.quota_name)
        team.refused = []

    def _show(self, name, team):
        for quota_name, (write, cores) in team.quotas.items():
            metadata = {"annotations": write.notes, "labels": {names.MANAGED: "true"}, "uid": quota_name}
            status = {
                "hard": {} if cores is None else {CPU: cores},
                "used": {CPU: team.cores("bound", "counted")},
            }
            self.cluster.put(
                self.cluster.cache.quotas,
                name,
                quota_name,
                metadata,
                spec={"hard": write.hard},
                status=status,
            )

    def ask(self, name, team):
        team.ask = self.chance.choice([self.chance.randint(0, 40), self.chance.randint(10, 40), 1000])
        self._file(name, team)

    def withdraw(self, name, team):
        team.ask = None
        self.cluster.cache.requests.remove("compute", name)

    def rename(self, name, team):
        team.quota_name = self.chance.choice(["compute", "compute", "other"])
        self.ask(name, team)

    def rotate_keys(self, name, team):
        if team.ask is not None:
            self._file(
                name, team, **{f"count/k{self.chance.randrange(999)}.example.com": 1 for _ in range(30)}
            )

    def _create(self, name, team, cores, state, **pod):
        if team.enforced() is None and state == "bound":
            cores = min(cores, 2)
        elif team.enforced() is not None and team.cores("bound", "counted") + cores > team.enforced():
            if team.ask is not None:
                team.refused = [*team.refused[-2:], {CPU: cores}]
                self.cluster.refuse(name, *team.refused)
            return
        team.pods[self.cluster.pod(name, str(cores), **pod)] = cores, state
        self._show(name, team)

    def start_pod(self, name, team):
        cores = self.chance.randint(1, 6)
        if sum(other.cores("bound") for other in self.teams.values()) + cores <= self.capacity:
            self._create(name, team, cores, "bound")
        else:
            self._create(name, team, cores, "counted", why_pending=NO_ROOM)

    def start_ghost(self, name, team):
        pod = self.chance.choice([{"node": ""}, {"node": "made-up"}, {"why_pending": GATED}])
        self._create(name, team, self.chance.choice([3, team.enforced() or 240]), "counted", **pod)

    def force_delete(self, name, team):
        """A pod as large as the quota, which a finalizer keeps and the quota no longer counts."""
        pod = {"node": self.chance.choice(["", "worker"]), "deletionTimestamp": rfc3339(self.cluster.now)}
        self._create(name, team, team.enforced() or 100, "neither", **pod)

    def end_pod(self, name, team):
        for key in self.chance.sample(list(team.pods), 1 + len(team.pods) // 8 if team.pods else 0):
            del team.pods[key]
            self.cluster.cache.pods.gone(key)
        self._show(name, team)

    def enforce(self, name, team):
        team.quotas = {key: (w, parse_quantity(w.hard[CPU])) for key, (w, _) in team.quotas.items()}
        self._show(name, team)

    def round(self, afresh_too):
        cluster = self.cluster
        cluster.now += self.chance.choice([1, 1, 30, 400])
        afresh = afresh_too and plan_round(cluster.read(), cluster.memory, model=MODEL)
        plan = cluster.plan()
        if afresh:
            assert (afresh.writes, afresh.charge) == (plan.writes, plan.charge)
            assert [one.message for one in afresh.answers] == [one.message for one in plan.answers]
        assert plan.fallback is None
        for answer in plan.answers:
            assert answer.message.count(". ") < 3 and "ranted " not in answer.message.replace(
                "maxGranted", ""
            ), answer
        for write in plan.writes:
            if self.chance.random() < 0.8:  # any of them may fail
                self._land(write, self.teams[write.namespace])
        self.seen["rounds"] += 1

    def _land(self, write, team):
        (was, was_firm), charge, first = team.written(), team.charge(), not team.quotas
        team.quotas[write.name] = write, team.quotas.get(write.name, (None, None))[1]
        self._show(write.namespace, team)
        whole, firm = team.written()
        assert len(write.hard) <= 128
        if whole > was:
            self.seen["loans" if whole > firm else "grants"] += 1
            assert firm <= max(team.ask, was_firm) and whole <= team.ask * (1 + self.above_ask), (
                "above the ask"
            )
            assert whole <= self.most, "above perNamespace.max"
        if team.charge() > charge:
            ceiling = min(self.max_granted, Decimal(self.capacity * self.factor))
            assert sum(other.charge() for other in self.teams.values()) <= ceiling + SLACK, (
                "above the ceiling"
            )
            for group, members in GROUPS.items():
                if write.namespace in members:
                    total = sum(self.teams[name].charge() for name in members)
                    assert total <= self.group_most[group] + SLACK, "above the group's max"
        if firm < was_firm and not first:
            assert team.ask is not None and firm >= team.ask, "firm quota was cut unasked"
        if whole < was and firm == was_firm:
            self.seen["returns"] += 1
