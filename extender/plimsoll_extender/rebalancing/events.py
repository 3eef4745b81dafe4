"""Tells people, in Events, which node is hot, why, and what is done about it."""

from collections.abc import Mapping

import numpy as np

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.events import post_event
from plimsoll_kube.evictions import Candidate
from plimsoll_policy.load.records import CPU, MEMORY, Floats
from plimsoll_policy.load.views import PodLoad
from plimsoll_policy.rebalancing import Finding

_NAMED = 3  # pods in each list


def heat(load: Floats) -> str:
    return f"{load[CPU]:.0%} CPU and {load[MEMORY]:.0%} memory"


def describe(finding: Finding, candidates: Mapping[str, Candidate], *, hot: Floats, evicting: bool) -> str:
    resource = int((finding.load / hot).argmax())
    known = [load for load in finding.pods if load.pod.uid in candidates]

    def name(load: PodLoad) -> str:
        return candidates[load.pod.uid].key

    def asked(load: PodLoad) -> float:
        return load.pod.cpu_request if resource == CPU else load.pod.memory_request

    def amount(value: float) -> str:
        return f"{value:.2f} cores" if resource == CPU else f"{value / 2**20:,.0f} MiB"

    beyond = np.array([load.present[resource] - asked(load) for load in known])
    culprits = [known[at] for at in np.argsort(-beyond)[:_NAMED] if beyond[at] > 0.01 * asked(known[at])]
    uses = ", ".join(
        f"{name(load)} (uses {amount(load.present[resource])}, requests {amount(asked(load))})"
        for load in culprits
    )
    sentences = [
        f"Node {finding.node} stays hot, at {heat(finding.load)}",
        f"Furthest beyond their requests: {uses}" if uses else "No pod uses more than it requests",
    ]
    if finding.why_not:
        sentences.append(f"No move: {finding.why_not}")
        staying = [load for load in known if load.pod.uid in finding.staying]
        staying.sort(key=lambda load: -load.present[resource])
        sentences += [f"{name(load)} is {finding.staying[load.pod.uid]}" for load in staying[:_NAMED]]
    else:
        moves = " and ".join(f"{candidates[move.pod.uid].key} to {move.target}" for move in finding.moves)
        sentences.append(f"Moving {moves}" if evicting else f"With moves on, Plimsoll would move {moves}")
    return ". ".join(sentences) + "."


def node_reference(name: str) -> Json:
    """With the name for a UID, as the kubelet's are: `kubectl describe node` looks for that."""
    return {"apiVersion": "v1", "kind": "Node", "name": name, "uid": name}


async def post(client: Client, about: Json, reason: str, message: str, *, warning: bool = True) -> None:
    await post_event(client, about, reason, message, component="plimsoll-extender", warning=warning)
