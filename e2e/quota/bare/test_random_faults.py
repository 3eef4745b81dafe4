"""Random operations while operators are killed, frozen and thawed, and the API server restarts.

PLIMSOLL_FAULT_SEED and PLIMSOLL_FAULT_OPERATIONS choose another run, or a longer one.
"""

import copy
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

from e2e.quota.bare.history import KEYS, Audit, read_history, value
from e2e.quota.bare.replicas import is_leading
from e2e.quota.helpers import CPU, MEMORY, Pool, Team, condition, eventually
from plimsoll_operator.quota.api.times import rfc3339
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import ApiError

SEED = int(os.getenv("PLIMSOLL_FAULT_SEED", "1"))
OPERATIONS = int(os.getenv("PLIMSOLL_FAULT_OPERATIONS", "220"))
FAULTS = ["kill", "freeze", "restart", "freeze", "kill", "freeze"]  # in every 220 operations
LIMITS = {"perNamespace": {"min": {CPU: "2", MEMORY: "4Gi"}, "max": {CPU: "20", MEMORY: "48Gi"}}}


class Tenants:
    def __init__(self, api, chance):
        self.api, self.chance = api, chance
        api.apply(manifests.node("worker", cpu="999", memory="9Ti"))
        capacity = {CPU: "40", MEMORY: "96Gi"}
        self.pools = [
            Pool(api, capacity=capacity, relaxFactor={"min": 1, "max": 1}, policy="MaxMin", **LIMITS),
            Pool(
                api,
                capacity=capacity,
                relaxFactor={"min": 1, "max": 1.5},
                maxGranted={CPU: "56"},
                lending={"idleFor": "2s"},
                **LIMITS,
            ),
        ]
        self.pool_of, self.teams, self.asked, self.pods = {}, [], {}, []
        self.kept = {}  # by team: deleted pods that a finalizer keeps
        for pool in self.pools * 6:
            self.join(pool)

    def act(self):
        actions = {
            self.ask: 12,
            self.start_pod: 5,
            self.end_pod: 3,
            self.force_delete: 1.5,
            self.start_gated: 1,
            self.rotate_keys: 1,
            self.withdraw: 1,
            self.resize: 1,
            self.move_out: 0.5,
        }
        self.chance.choices(list(actions), list(actions.values()))[0](self.chance.choice(self.teams))

    def join(self, pool):
        self.teams.append(pool.team())
        self.pool_of[self.teams[-1].name] = pool.name

    def ask(self, team):
        self.asked[team] = {CPU: str(self.chance.randint(0, 24)), MEMORY: f"{self.chance.randint(0, 56)}Gi"}
        team.file(self.asked[team])

    def withdraw(self, team):
        if self.asked.pop(team, None):
            self.api.delete(f"{team.requests}/compute")

    def rotate_keys(self, team):
        if team in self.asked:
            batch = self.chance.randrange(2)  # a third would be rejected, and every request must end enforced
            junk = {
                f"{'x' * 60}.c{batch}-{n}.storageclass.storage.k8s.io/requests.storage": "1Gi"
                for n in range(60)
            }
            self.asked[team] = {key: self.asked[team][key] for key in KEYS} | junk
            team.file(self.asked[team])

    def _enforced(self, team):
        return (self.api.find(team.quota_path) or {}).get("status", {}).get("hard")

    def start_pod(self, team):
        cpu = self.chance.randint(1, 5)
        try:
            if self._enforced(team):
                self.pods.append(team.run_pod(str(cpu), memory=f"{2 * cpu}Gi", nodeName="worker"))
        except ApiError:  # over quota: this cluster has no webhooks, so the test notes the refusal
            requested = {CPU: str(cpu), MEMORY: f"{2 * cpu}Gi"}
            refusal = {"kind": "Pod", "name": "pod", "requested": requested, "time": rfc3339(time.time())}
            with suppress(ApiError):
                self.api.patch(f"{team.requests}/compute/status", {"status": {"refusals": [refusal]}})

    def force_delete(self, team):
        """A pod as large as the quota allows, which a finalizer keeps after the quota has let go of it."""
        with suppress(ApiError):
            if hard := self._enforced(team):
                path = team.run_pod(hard[CPU], schedulerName="none")
                self.api.patch(path, {"metadata": {"finalizers": ["example.com/stay"]}})
                self.api.delete(path, gracePeriodSeconds="0")
                self.kept.setdefault(team, []).append(path)

    def start_gated(self, team):
        """Where there is no quota, far more than the pool has."""
        with suppress(ApiError):
            cpu = "1" if self.api.find(team.quota_path) else "240"
            self.pods.append(team.run_pod(cpu, schedulingGates=[{"name": "example.com/queue"}]))

    def end_pod(self, _):
        share = self.chance.random()
        if self.pods:
            with suppress(ApiError):  # gone with its namespace
                self.api.delete(self.pods.pop(int(share * len(self.pods))))

    def resize(self, _):
        self.chance.choice(self.pools).change(capacity={CPU: str(self.chance.randint(30, 60))})

    def move_out(self, team):
        self.teams.remove(team)
        self.asked.pop(team, None)
        for path in self.kept.pop(team, ()):
            self.api.patch(path, {"metadata": {"finalizers": None}})
        self.api.delete(team.path)
        self.join(self.chance.choice(self.pools))


class Faults:
    def __init__(self, plane, start):
        self.plane, self.frozen = plane, None
        self.replicas = [start("--lease-seconds=2") for _ in range(2)]

    def leader(self):
        awake = [replica for replica in self.replicas if replica is not self.frozen]
        return eventually(lambda: next(filter(is_leading, awake), None), bool)

    def strike(self, fault, leader):
        if fault == "kill":
            leader.process.stop()
            leader.process.start()
        elif fault == "freeze":
            leader.process.send_signal(signal.SIGSTOP)
            self.frozen = leader
        else:
            self.plane.restart_api_server()

    def thaw(self):
        if self.frozen:
            self.frozen.process.send_signal(signal.SIGCONT)
        self.frozen = None


def run_operations(tenants, faults, chance):
    struck = Counter()
    gap = 220 // len(FAULTS)
    for number in range(OPERATIONS):
        tenants.act()
        time.sleep(chance.uniform(0, 0.04))  # varies how the operations fall into rounds
        if number % gap == gap // 3:
            leader, fault = faults.leader(), FAULTS[number // gap % len(FAULTS)]
            for team in chance.sample(tenants.teams, 4):  # so that the fault finds it writing
                tenants.ask(team)
            time.sleep(chance.uniform(0, 0.03))
            faults.strike(fault, leader)
            struck[fault] += 1
        elif number % gap == gap // 2:  # the others must decide something before a frozen leader thaws
            tenants.ask(team := chance.choice(tenants.teams))
            team.until()
        elif number % gap == 2 * gap // 3:
            faults.thaw()
    faults.thaw()
    return struck


def bound(api, quota, key):
    pods = api.items(
        f"/api/v1/namespaces/{quota['metadata']['namespace']}/pods", fieldSelector="spec.nodeName=worker"
    )
    return sum(
        value(pod["spec"]["containers"][0]["resources"]["requests"], key.removeprefix("requests."))
        for pod in pods
    )


def unfinished(api, tenants):
    """What is still wrong with the final state."""
    for team, hard in tenants.asked.items():
        request = api.get(f"{team.requests}/compute")
        status, quota = request.get("status", {}), team.hard()
        if (
            request["spec"]["hard"] != hard
            or status.get("observedGeneration") != request["metadata"]["generation"]
        ):
            yield f"{team.name} is unanswered"
        elif condition(request, "Enforced")["status"] != "True" or any(
            value(status["granted"], key) + value(status.get("lent"), key) != value(quota, key)
            for key in hard
        ):
            yield f"{team.name} has {quota}, and is told {status}"
    for pool in tenants.pools:
        status = api.get(pool.path)["status"]
        teams = [team for team in tenants.teams if tenants.pool_of[team.name] == pool.name]
        quotas = [quota for team in teams if (quota := api.find(team.quota_path))]
        for key in KEYS:
            charge = value(status["granted"], key)
            # Gated pods are charged only if a quota let them in, which a restarted operator cannot know.
            least = sum(max(value(q["spec"]["hard"], key), bound(api, q, key)) for q in quotas)
            most = sum(
                max(value(q["spec"]["hard"], key), value(q["status"].get("used"), key)) for q in quotas
            )
            if not least <= charge <= most or status["ledger"]["reservations"]:
                yield f"{pool.name} counts {status['granted'][key]} {key}, and its quotas come to {least}"
            room = value(status["ceiling"], key) - charge > value(status["capacity"], key) / 100
            for team in (team for team in teams if team in tenants.asked and room):
                if value(team.hard(), key) < min(
                    value(tenants.asked[team], key), value(LIMITS["perNamespace"]["min"], key)
                ):
                    yield f"{team.name} starves for {key} while there is room"


def test_no_invariant_breaks_and_no_request_is_lost(plane, api, start):
    plane.api_server.command = [*plane.api_server.command, "--etcd-compaction-interval=0"]
    since = api.get("/api/v1/resourcequotas")["metadata"]["resourceVersion"]
    chance = random.Random(SEED)
    faults, tenants = Faults(plane, start), Tenants(api, chance)
    faults.leader()

    struck = run_operations(tenants, faults, chance)

    eventually(lambda: list(unfinished(api, tenants)), lambda wrong: not wrong)
    for replica in faults.replicas:
        replica.process.check()
        replica.process.stop()
    team = next(iter(tenants.asked))
    markers = [tenants.pools[0].path, f"{team.requests}/compute", team.quota_path, Team(api).run_pod("0")]
    events = read_history(plane, since, markers)
    audit = Audit(events, tenants.pool_of)
    print(f"seed {SEED}: {OPERATIONS} operations, {dict(struck)}, {len(events)} events in the history,")
    print(f"{audit.raises} raises, {audit.cuts} cuts, {audit.loans} loans, {len(audit.holders)} leaders")
    assert audit.violations == []
    assert min(audit.raises, audit.cuts) >= 20 and len(audit.holders) >= 3 and audit.loans

    # The audit can fail: the same grants would not have fitted smaller pools.
    shrunk = copy.deepcopy(events)
    for event in (event for event in shrunk if event["object"]["kind"] == "QuotaPool"):
        event["object"]["spec"]["capacity"] = {CPU: "15", MEMORY: "32Gi"}
    assert any("above the ceiling" in found for found in Audit(shrunk, tenants.pool_of).violations)
