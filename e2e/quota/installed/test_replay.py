"""A stretch of a trace, played with real Deployments and real refusals, beside the simulator."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pytest

from e2e.quota.helpers import CPU, cores, eventually
from plimsoll_policy.quota import load_model
from plimsoll_simulation.quota.simulator import Scenario, Simulator
from plimsoll_traces.composing import QuotaRecipe, compose_quota

# A refusal that is still noted when its pod starts earns one spare pod. That must be well under a point.
CAPACITY, POD, STEPS = 100, 1, 8


def steepest_stretch():
    """Four teams climb to a peak of 115% of capacity, in whole pods. Each asks for twice its own peak."""
    trace = compose_quota(QuotaRecipe(seed=3, tenants=4, days=7, step=3600))
    climb = trace.demand[STEPS - 3 : -2] - trace.demand[: 1 - STEPS]
    start = int(np.sort(climb[..., 0])[:, :-1].sum(1).argmax())  # the steepest, without its steepest team
    stretch = trace.window(3600 * start, 3600 * (start + STEPS))
    demand = POD * np.ceil(stretch.demand * 1.15 * CAPACITY / stretch.demand.sum((1, 2)).max() / POD)
    return replace(
        Scenario.of(stretch),
        times=60 * np.arange(STEPS),  # played without pauses, so no loan has time to fall idle
        asked=np.tile(2 * demand.max(0), (STEPS, 1, 1)),
        demand=demand,
        capacity=np.full((STEPS, 1), float(CAPACITY)),
        pod_size=np.full((4, 1), float(POD)),
    )


def served(scenario, loads):
    return 100 * np.minimum(loads, CAPACITY).sum() / np.minimum(scenario.demand.sum((1, 2)), CAPACITY).sum()


class Seen(NamedTuple):
    pods: int
    quota: Decimal
    missing: str  # what must still happen before the team is at rest


def look_at(api, team, wanted):
    """A team is at rest once it has all its pods, or the operator knows of one that does not fit."""
    found = api.items(f"{team.path}/pods")
    pods = sum("deletionTimestamp" not in p["metadata"] and p["status"]["phase"] == "Running" for p in found)
    quota, status = cores(team.hard()), api.get(f"{team.requests}/compute")["status"]
    used = cores(api.get(team.quota_path)["status"]["used"])
    # It may count too few for five minutes: Kubernetes recounts at each new quota, from a cache that can lag.
    if pods < len(found):
        missing = f"{len(found) - pods} pods are still starting or ending"
    elif used > POD * pods:
        missing = f"the ResourceQuota still counts {used} cores"
    elif pods == wanted:
        missing = ""
    elif pods > wanted or used + POD <= quota:
        missing = f"the ReplicaSet is free to go to {wanted} pods; refusals: {status.get('refusals')}"
    else:
        missing = "" if "refusals" in status else f"it wants {wanted} pods, and no refusal is noted"
    return Seen(pods, quota, missing)


def test_the_real_control_plane_serves_what_the_simulator_said(new_pool, api, operator):
    scenario, model, simulated, real, loans = steepest_stretch(), load_model(), [], [], 0
    pool = new_pool(str(CAPACITY))
    teams = [pool.team() for _ in scenario.tenants]
    for team, ask in zip(teams, scenario.asked[0, :, 0], strict=True):
        team.ask({CPU: f"{ask:g}"})
        team.until_watched()
    # The asks came one by one here, and come together in a trace, so the simulator starts from these quotas.
    pool.after_a_round(operator)
    granted = np.array([[float(cores(team.hard()))] for team in teams])
    simulator = Simulator(replace(scenario, adopted=granted), lend=True)
    serving = np.zeros(len(teams))  # pods

    for demand in scenario.demand[..., 0]:
        simulator.decide(model)
        simulated.append(round(float(simulator.deployed.sum()), 2))
        # As in the simulator, pods that end at some time in the step keep their room through all of it.
        wanted = np.maximum(demand // POD, serving).astype(int).tolist()
        with ThreadPoolExecutor(len(teams)) as threads:
            list(threads.map(lambda team, pods: team.deploy(pods, str(POD)), teams, wanted))
        before, after = None, ()
        while before != after:  # until a round has changed nothing
            before = after
            pool.after_a_round(operator)
            after = eventually(
                lambda w=wanted: [look_at(api, *pair) for pair in zip(teams, w, strict=True)],
                lambda seen: not any(team.missing for team in seen),
            )
        serving = np.minimum([team.pods for team in after], demand // POD)
        real.append(int(POD * serving.sum()))
        loans += cores(pool.until().get("lent", {})) > 0

    refused = [
        team for team in teams if api.items(f"{team.path}/events", fieldSelector="reason=FailedCreate")
    ]
    print(
        f"served: {served(scenario, real):.2f} real, {served(scenario, simulated):.2f} simulated",
        real,
        simulated,
    )
    assert refused and loans
    assert served(scenario, real) == pytest.approx(served(scenario, simulated), abs=1)
