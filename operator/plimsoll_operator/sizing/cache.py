"""All that sizing knows of the cluster, the watches that keep it current, and the inputs of a plan."""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.core import UNFINISHED_PODS, Node
from plimsoll_kube.savings.accounts import outlook_of
from plimsoll_kube.sizing.facts import PodFacts
from plimsoll_kube.sizing.namespaces import ByNamespace, namespace_of
from plimsoll_kube.sizing.pods import SizablePod, pair
from plimsoll_kube.sizing.profiles import PROFILES, Profile, SizingStatus
from plimsoll_kube.sizing.workloads import Situation, Surroundings
from plimsoll_operator.liveness import Liveness
from plimsoll_operator.sizing.placeholders import is_placeholder
from plimsoll_operator.sizing.pods import CachedPod, Pods
from plimsoll_operator.sizing.quotas import Quota, Quotas
from plimsoll_policy.savings.account import Account, account_of
from plimsoll_policy.sizing.needs import Needs
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import UNSET, Size

_STALE_SECONDS = 75.0  # a watch is renewed every 30 s


class Known(NamedTuple):
    """What a workload's profile says."""

    needs: Needs | None
    raised_at: float
    sizing: SizingStatus


UNKNOWN = Known(None, -math.inf, SizingStatus())


class SizingCache:
    def __init__(self, client: Client, *, own_namespace: str, learn_for: float) -> None:
        self.own_namespace, self.learn_for = own_namespace, learn_for
        # What has changed since a round last took it. The namespace "" stands for all.
        self.changed_workloads: dict[str, None] = {}
        self.changed_namespaces: set[str] = set()
        self.around = Surroundings(
            client, own_namespace=own_namespace, learn_for=learn_for, on_change=self.changed_namespaces.add
        )
        self.pods = Pods(self.touch)
        self.profiles: ByNamespace[Known] = ByNamespace()
        self.quotas = Quotas()
        self.usage = Liveness()
        self.in_place = False  # whether the cluster can resize running pods
        self.fresh_setbacks: dict[
            str, tuple[Reason, float]
        ] = {}  # and until when, while a profile catches up
        self.pins: dict[str, str] = {}  # by workload: the leader's findings, which profiles get later
        self.accounts: ByNamespace[Account] = ByNamespace()
        self.changed_accounts: set[str] = set()  # namespaces
        self._tight: dict[str, list[bool]] = {}  # by namespace, then by resource
        self._workload_of_profile: dict[str, str] = {}

        def watch(path: str, shape: type[Any], kept: Any, **options: Any) -> Watch[Any]:
            return Watch(client, path, shape, changed=kept.changed, gone=kept.gone, **options)

        self._watches = [
            Watch(client, PROFILES, Profile, changed=self.profile_changed, gone=self._profile_gone),
            watch("/api/v1/nodes", Node, self.around.nodes),
            Watch(client, "/api/v1/resourcequotas", Quota, changed=self.quota_changed, gone=self.quotas.gone),
            watch("/api/v1/pods", SizablePod, self.pods, params={"fieldSelector": UNFINISHED_PODS}),
        ]

    async def run(self) -> None:
        await asyncio.gather(self.around.run(), *(watch.run() for watch in self._watches))

    def problem(self) -> str | None:
        """Why it cannot be trusted, if it cannot."""
        for watch in (*self._watches, *self.around.watches):
            if not watch.synced.is_set() or time.monotonic() - watch.heard_at > _STALE_SECONDS:
                return f"the watch on {watch.path} is not current"
        return None

    def touch(self, workload: str) -> None:
        self.changed_workloads[workload] = None

    def quota_changed(self, key: str, quota: Quota) -> None:
        """Its use changes with every pod, so only its becoming tight brings new plans."""
        namespace = namespace_of(key)
        self.quotas.changed(key, quota)
        tight = [room < 0 for room in self.quotas.spare(namespace, owed=self.pods.owed_in(namespace))]
        if tight != self._tight.pop(namespace, None) and any(tight):
            self.changed_namespaces.add(namespace)
        if any(tight):
            self._tight[namespace] = tight

    def profile_changed(self, key: str, profile: Profile) -> None:
        if profile.is_copy:
            return
        workload = self._workload_of_profile[key] = profile.workload_key
        self.accounts.changed(workload, account_of(outlook_of(profile)))
        self.changed_accounts.add(namespace_of(workload))
        published = profile.published()
        known = Known(published.needs, published.raised_at, profile.status.sizing)
        if known != self.profiles.get(workload):
            self.profiles.changed(workload, known)
            self.touch(workload)

    def _profile_gone(self, key: str) -> None:
        if workload := self._workload_of_profile.pop(key, None):
            self.profiles.gone(workload)
            self.accounts.gone(workload)
            self.changed_accounts.add(namespace_of(workload))
            self.touch(workload)

    def known(self, workload: str) -> Known:
        return self.profiles.get(workload) or UNKNOWN

    def why_pinned(self, workload: str) -> str:
        return self.pins.get(workload, self.known(workload).sizing.pinned)

    def is_ours(self, namespace: str) -> bool:
        """Whether Plimsoll sizes pods here, or did. Anywhere else, its annotation is only a tenant's word."""
        return self.around.opted_in(namespace) or any(
            known.sizing.sized for known in self.profiles.within(namespace)
        )

    def room(self, node: str) -> Size:
        """Placeholders take none, since they give way. Nor does a pod that could never start there."""
        found = self.around.nodes.by_name.get(node)
        size = Size(*pair(found.status.allocatable)) if found else UNSET
        held = total_held(
            pod
            for pod in self.pods.on(node)
            if pod.held.cpu <= size.cpu
            and pod.held.memory <= size.memory
            and not is_placeholder(pod, self.own_namespace)
        )
        return Size(size.cpu - held.cpu, size.memory - held.memory)

    def situation(self, members: list[PodFacts], now: float, *, quota_room: Size | None = None) -> Situation:
        """For one or more pods of a workload, which come back in the same order."""
        key, known = members[0].origin.workload, self.known(members[0].origin.workload)
        namespace = namespace_of(key)
        fresh, until = self.fresh_setbacks.get(key, (None, 0.0))
        workload, pods, constraints = self.around.situation(
            members,
            now,
            needs=known.needs,
            raised_at=known.raised_at,
            setback=fresh if now < until else known.sizing.setback(now),
            pinned=bool(self.why_pinned(key)),
        )
        unbound = [pod.node for pod in pods if pod.node and pod.phase in ("new", "pending")]
        constraints = replace(
            constraints,
            usage_fresh=self.usage.alive(time.monotonic()),
            in_place=self.in_place,
            quota_room=quota_room or self.quotas.spare(namespace, owed=self.pods.owed_in(namespace)),
            node_room={node: self.room(node) for node in unbound},
        )
        return Situation(workload, pods, constraints)


def total_held(pods: Iterable[CachedPod]) -> Size:
    return Size(*map(math.fsum, zip(UNSET, *(pod.held for pod in pods), strict=True)))
