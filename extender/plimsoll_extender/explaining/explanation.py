"""Why a pod would go where it would."""

import math

import msgspec

from plimsoll_extender.feed.cluster import pod_record
from plimsoll_extender.scoring import Scorer
from plimsoll_kube.objects.constraints import ConstrainedPod
from plimsoll_policy.load import WhatIf, node_loads, pod_estimate


class Pair(msgspec.Struct):
    cpu: float
    memory: float


class Profile(msgspec.Struct):
    """In cores and bytes."""

    workload: str
    requested: Pair
    expected: Pair
    spread: Pair
    observed_seconds: float  # at 0, what is expected comes from the requests


class RankedNode(msgspec.Struct):
    """Loads are shares of allocatable."""

    name: str
    score: float
    pods: int
    requested: Pair
    measured: Pair | None
    expected: Pair
    expected_with_pod: Pair


class Scored(msgspec.Struct):
    first_choice: str
    policy: str


class Explanation(msgspec.Struct):
    profile: Profile
    policy: str | None  # None when no node has room
    guard: str | None
    nodes: list[RankedNode]  # best first
    ruled_out: dict[str, str]  # why, by node
    bound_to: str | None
    when_scheduled: Scored | None  # known to a running extender, for recent pods
    goal: str = "spread"
    # The command fills these in.
    pod: str | None = None
    placed_by: str | None = None
    why: str | None = None  # it is not where the ranking would put it


def explain(scorer: Scorer, pod: ConstrainedPod, names: list[str]) -> Explanation:
    """Ranks the nodes as if the pod had none yet, and reserves nothing."""
    ledger, now, record = scorer.cluster.ledger, scorer.cluster.clock(), pod_record(pod)
    with WhatIf(ledger, now) as trial:
        trial.take_away(record.uid)
        loads = node_loads(ledger, names)
        wanted = (record.cpu_request, record.memory_request)
        fits = map(all, (loads.requested + wanted <= loads.capacity * (1 + 1e-6)).tolist())
        roomy = node_loads(ledger, [name for name, fit in zip(loads.names, fits, strict=True) if fit])
    choice = scorer.cluster.choices.get(pod.metadata.uid)
    estimate = pod_estimate(ledger, record, now)
    usual, spread = Pair(*estimate.expected.tolist()), Pair(*estimate.spread.tolist())
    explanation = Explanation(
        profile=Profile(record.workload, Pair(*wanted), usual, spread, estimate.observed_seconds),
        policy=None,
        guard=None,
        goal=scorer.placer.goal,
        nodes=[],
        ruled_out=dict.fromkeys(sorted(set(names) - set(roomy.names)), "no room for its requests"),
        bound_to=pod.spec.node_name or None,
        when_scheduled=Scored(choice.node, choice.policy) if choice else None,
    )
    if not roomy.names:
        return explanation
    ranking = scorer.placer.preview(record, roomy.names, now)
    explanation.policy, explanation.guard = ranking.policy, ranking.guard
    requested, measured, expected = (
        (load / roomy.capacity).tolist() for load in (roomy.requested, roomy.measured, roomy.expected)
    )
    with_pod, scores, pods = ranking.expected_load.T.tolist(), ranking.scores.tolist(), roomy.pods.tolist()
    explanation.nodes = [
        RankedNode(
            name=roomy.names[at],
            score=scores[at],
            pods=pods[at],
            requested=Pair(*requested[at]),
            measured=None if math.isnan(measured[at][0]) else Pair(*measured[at]),
            expected=Pair(*expected[at]),
            expected_with_pod=Pair(*with_pod[at]),
        )
        for at in scorer.order(pod, roomy.names, ranking).tolist()
    ]
    return explanation
