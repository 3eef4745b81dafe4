"""Crashes, stale leaders and cut watches, each at the worst moment."""

import dataclasses
import json
import signal

import numpy as np
import pytest

from e2e.quota.bare.relay import Relay
from e2e.quota.bare.replicas import LEASE, NAMESPACE, is_leading
from e2e.quota.helpers import CPU, MAX_MIN, Pool, cores, eventually
from plimsoll_policy.models.files import read_model, shipped_path, write_model
from plimsoll_policy.quota import Memory

SHORT_LEASE = "--lease-seconds=2"


@pytest.fixture
def relay(plane, tmp_path):
    with Relay(plane, tmp_path / "kubeconfig") as relay:
        yield relay


def test_sigterm_hands_the_lease_to_the_standby(api, start):
    first = start("--lease-seconds=300")  # only a release can explain a takeover
    pool = Pool(api, "10")
    team = pool.team()
    assert team.ask({CPU: "2"})["phase"] == "Granted"
    standby = start()
    standby.wait_until_ready()
    assert not is_leading(standby)

    assert first.process.stop(grace_s=60) == 0

    eventually(lambda: is_leading(standby), bool)
    assert team.ask({CPU: "3"})["phase"] == "Granted"
    assert standby.process.stop(grace_s=60) == 0
    assert api.get(LEASE)["spec"]["holderIdentity"] == ""


def test_credit_scores_and_the_factors_history_survive_a_restart(api, start):
    first = start()
    pool = Pool(api, "10")
    team = pool.team()
    team.ask({CPU: "2"})
    first.process.stop(grace_s=60)
    path = f"/api/v1/namespaces/{NAMESPACE}/configmaps/plimsoll-pool-{pool.name}"

    def stored():
        return Memory.from_json(json.loads(api.get(path)["data"]["memory.json"]))

    # Stands in for the days that it takes to earn such a record.
    memory = stored()
    memory.of_tenants.credit[memory.tenants.index(team.name)] = 0.93
    memory.of_pool.evidence[:] = 0.8
    api.patch(path, {"data": {"memory.json": json.dumps(memory.to_json())}})

    second = start()

    team.until(lambda status: status["creditScore"] == 0.93)
    second.process.stop(grace_s=60)
    assert stored().time > memory.time and stored().of_pool.evidence == pytest.approx(0.8, abs=0.01)


def test_a_changed_model_is_reloaded_and_a_bad_one_leaves_the_last_good_one(api, start, tmp_path):
    path, shipped = tmp_path / "quota.safetensors", read_model(shipped_path("quota"), "quota")
    write_model(path, shipped)
    operator = start("--model", path)
    pool = Pool(api, "10")
    team = pool.team()
    team.ask({CPU: "2"})

    path.write_bytes(b"half a file")
    eventually(lambda: operator.metric("plimsoll_quota_model_reloads_total", result="refused"), bool)
    assert team.ask({CPU: "3"})["phase"] == "Granted"
    assert pool.until()["policy"] == "MASP"

    layers = [name for name in shipped.tensors if name.endswith((".weight", ".bias"))]
    overflowing = {name: np.full_like(shipped.tensors[name], 1e30) for name in layers}
    write_model(path, dataclasses.replace(shipped, tensors=shipped.tensors | overflowing))
    eventually(lambda: operator.metric("plimsoll_quota_model_reloads_total", result="loaded"), bool)
    assert team.ask({CPU: "50"})["phase"] == "PartiallyGranted"
    assert pool.until()["policy"] == "Rule"
    eventually(lambda: operator.metric("plimsoll_quota_fallbacks_total", pool=pool.name), bool)


def test_a_frozen_leaders_writes_are_refused_wherever_it_froze(api, start, relay):
    stale = start(SHORT_LEASE, kubeconfig=relay.kubeconfig)
    # Each pool has its own decider, so one freeze can catch all three at different steps.
    steps = {
        "reserve": ("/quotapools/{pool.name}/", '"quotaName"'),
        "raise": ("/{team.name}/resourcequotas", '"10"'),
        "create": ("/{team.name}/resourcequotas", '"10"'),
    }
    cases = {}
    for step in steps:
        pool = Pool(api, "10", **MAX_MIN)
        cases[step] = pool, pool.team(), pool.team()
        if step != "create":
            cases[step][1].ask({CPU: "0"})
        pool.until(lambda status: not status["ledger"]["reservations"])
    held = {}
    for step, (pool, team, _) in cases.items():
        path, body = steps[step]  # other tests' pools are still being written to
        relay.hold_next(path.format(pool=pool, team=team), body)
        team.file({CPU: "10"})
        held[step] = relay.held()
    stale.process.send_signal(signal.SIGSTOP)
    for _, team, _ in cases.values():
        team.file({CPU: "0"})

    leader = start(SHORT_LEASE)
    for _, team, rival in cases.values():
        team.until_granted(0)
        rival.file({CPU: "10"})
        rival.until_granted(10)
    statuses = {step: send() for step, send in held.items()}
    stale.process.send_signal(signal.SIGCONT)

    assert statuses == {"reserve": 409, "raise": 422, "create": 409}
    stale.wait_until_ready()
    for pool, team, rival in cases.values():
        assert pool.until()["granted"][CPU] == "10"
        assert (team.hard(), rival.hard()) == ({CPU: "0"}, {CPU: "10"})
    leader.process.check()


def test_a_grant_counts_once_when_the_operator_dies_between_its_writes(api, start, relay):
    dying = start(SHORT_LEASE, kubeconfig=relay.kubeconfig)
    cases = []
    for next_write in ("/resourcequotas", "/quotarequests/"):
        pool = Pool(api, "10", **MAX_MIN)
        team, rival = pool.team(), pool.team()
        team.ask({CPU: "1"})
        relay.hold_next(f"/{team.name}{next_write}", '"6"')
        team.file({CPU: "6"})
        relay.held()
        cases.append((pool, team, rival))
    dying.process.stop()
    assert [cores(team.hard()) for _, team, _ in cases] == [1, 6]

    start()

    for pool, team, rival in cases:
        team.until_granted(6)
        assert rival.ask({CPU: "10"})["granted"] == {CPU: "4"}
        pool.until(lambda status: status["granted"][CPU] == "10" and not status["ledger"]["reservations"])


def test_what_is_deleted_while_the_watches_are_cut_makes_room(api, start, relay):
    relay.cut_watches()
    operator = start(kubeconfig=relay.kubeconfig)
    pool = Pool(api, "10", **MAX_MIN)
    leaving, waiting = pool.team(), pool.team()
    eventually(operator.process.log.read_text, lambda log: "Cannot follow /api/v1/pods" in log)
    assert (operator.read("/healthz"), operator.read("/readyz")) == ("ok\n", None)
    relay.mend_watches()
    operator.wait_until_ready()
    leaving.ask({CPU: "10"})
    assert waiting.ask({CPU: "8"})["phase"] == "Waiting"

    relay.cut_watches()
    api.delete(leaving.path)
    eventually(lambda: api.find(leaving.path) is None, bool)
    relay.mend_watches()

    assert waiting.until_granted(8)["observedGeneration"] == 1
    assert waiting.ask({CPU: "9"})["phase"] == "Granted"

    relay.cut_watches()
    api.delete(f"{waiting.requests}/compute")
    relay.mend_watches(code=504)  # which ends kopf
    waiting.file({CPU: "2"}, "successor", quotaName="compute")
    waiting.until(lambda status: status["phase"] == "Granted", "successor")
