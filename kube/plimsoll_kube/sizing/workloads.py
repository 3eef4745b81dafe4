"""The one translation of what lies around a workload's pods into the sizing engine's inputs."""

import asyncio
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from plimsoll_kube.api.add_ons import AddOn
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.api.paths import in_namespace
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.core import Node
from plimsoll_kube.sizing import owners
from plimsoll_kube.sizing.budgets import BUDGETS, Budget, Budgets
from plimsoll_kube.sizing.facts import PodFacts, facts_of
from plimsoll_kube.sizing.nodes import Nodes
from plimsoll_kube.sizing.owners import OptedOut, Owner
from plimsoll_kube.sizing.pauses import (
    ALL_CONFIG_MAPS,
    ONLY_PAUSES,
    Pause,
    PauseObject,
    Pauses,
    read_pause,
    strongest,
)
from plimsoll_kube.sizing.pods import LABEL, SizablePod
from plimsoll_kube.sizing.policies import Policies
from plimsoll_kube.sizing.ranges import LimitRange, LimitRanges
from plimsoll_kube.sizing.scalers import Scalers
from plimsoll_policy.sizing.needs import Needs
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.workload import LEARN_FOR, Constraints, Pod, Workload

_NAMESPACES, _NODES, _LIMIT_RANGES = "/api/v1/namespaces", "/api/v1/nodes", "/api/v1/limitranges"
_LABELLED = {"labelSelector": f"{LABEL}=enabled"}

Listed = TypeVar("Listed", Owner, Node, PauseObject, LimitRange, Budget)


class Situation(NamedTuple):
    """The first three arguments of `plan`."""

    workload: Workload
    pods: list[Pod]
    constraints: Constraints


class Surroundings:
    """Call `list_once`, or call `run` and feed `nodes` from a watch of your own."""

    def __init__(
        self,
        client: Client,
        *,
        own_namespace: str,
        enabled: bool = True,
        learn_for: float = LEARN_FOR,
        nodes: Nodes | None = None,
        on_change: Callable[[str], object] = lambda _: None,
    ) -> None:
        """`enabled` is the chart's sizing.enabled. `on_change` is given a namespace, or "" for all."""
        self.system_namespaces = ("kube-system", own_namespace)
        self.labelled: set[str] = set()
        self.nodes = nodes or Nodes()
        self.ranges = LimitRanges(on_change)
        self.budgets = Budgets(on_change)
        self.scalers = Scalers(client, on_change=on_change)
        self.policies = Policies(client, on_change=on_change)
        self.pauses = Pauses(client, own_namespace=own_namespace, changed=on_change)
        self.opted_out = {kind: OptedOut(on_change) for kind in (*owners.COLLECTIONS, "Rollout")}
        self.unread: list[str] = []  # the resources that `list_once` had no right to list
        self._client, self._own_namespace, self._on_change = client, own_namespace, on_change
        self._enabled, self._learn_for = enabled, learn_for
        self._listed_pauses: list[Pause] | None = None
        self._resumed_at: dict[str, float] = {}  # by namespace; infinite while it is paused
        self._watches: list[Watch[Any]] = [
            Watch(client, _NAMESPACES, Owner, changed=self._label, gone=self._unlabel, params=_LABELLED),
            Watch(client, _LIMIT_RANGES, LimitRange, changed=self.ranges.changed, gone=self.ranges.gone),
            Watch(client, BUDGETS, Budget, changed=self.budgets.changed, gone=self.budgets.gone),
            self.policies.watch,
            self.pauses.watch,
        ]
        for kind, path in owners.COLLECTIONS.items():
            kept, params = self.opted_out[kind], owners.PARAMS.get(kind)
            self._watches.append(
                Watch(client, path, Owner, changed=kept.changed, gone=kept.gone, params=params)
            )
        kept = self.opted_out["Rollout"]
        self._rollouts = AddOn(
            client, owners.ROLLOUTS, Owner, changed=kept.changed, gone=kept.gone, clear=kept.clear
        )

    @property
    def watches(self) -> list[Watch[Any]]:
        """Those that must be current for its answers to be trusted. They change, so ask each time."""
        rollouts = [] if self._rollouts.served is False else [self._rollouts.watch]
        return [*self._watches, *self.scalers.watches, *rollouts]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.scalers.run())
            tasks.create_task(self._rollouts.run())
            for watch in self._watches:
                tasks.create_task(watch.run())

    async def list_once(self, namespace: str | None = None) -> None:
        """Reads what the caller's rights allow, and names the rest in `unread`."""
        await self.scalers.list_once(namespace)
        try:
            await self.policies.list_once(namespace)
        except NotFoundError:
            pass  # an earlier release is installed
        except ForbiddenError:
            self.unread.append("sizingpolicies")
        await self._read_labels(namespace)
        for node in await self._list(_NODES, Node):
            self.nodes.changed(node.metadata.name, node)
        for each in await self._list(in_namespace(_LIMIT_RANGES, namespace), LimitRange):
            self.ranges.changed(f"{each.metadata.namespace}/{each.metadata.name}", each)
        for budget in await self._list(in_namespace(BUDGETS, namespace), Budget):
            self.budgets.changed(f"{budget.metadata.namespace}/{budget.metadata.name}", budget)
        for kind, path in (*owners.COLLECTIONS.items(), ("Rollout", owners.ROLLOUTS)):
            for owner in await self._list(in_namespace(path, namespace), Owner, owners.PARAMS.get(kind)):
                self.opted_out[kind].changed(f"{owner.metadata.namespace}/{owner.metadata.name}", owner)
        self._listed_pauses = [
            read_pause(stored, own_namespace=self._own_namespace)
            for scope in ({namespace, self._own_namespace} if namespace else {None})
            for stored in await self._list(in_namespace(ALL_CONFIG_MAPS, scope), PauseObject, ONLY_PAUSES)
        ]

    def opted_in(self, namespace: str) -> bool:
        return self._enabled and namespace in self.labelled and namespace not in self.system_namespaces

    def admitting(self, pod: SizablePod, namespace: str) -> PodFacts:
        """A pod in an admission request, which need not name its namespace."""
        pod.metadata.namespace = namespace
        return facts_of(pod, new=True, defaults=self.ranges.allowed(namespace).defaults)

    def situation(
        self,
        members: Iterable[PodFacts],
        now: float,
        *,
        needs: Needs | None,
        raised_at: float = -math.inf,
        setback: Reason | None = None,
        pinned: bool = False,
    ) -> Situation:
        """`members` are one or more pods of one workload. They come back in the same order."""
        members = list(members)
        newest = max(members, key=lambda each: (each.pod.phase == "new", each.created_at))
        origins = list({id(each.origin): each.origin for each in members}.values())
        namespace = newest.origin.namespace
        # One workload may span several controllers and templates. What any of them has, all have.
        controllers = sorted({origin.controller for origin in origins})
        terms = {each.name: each for o in origins for each in self.policies.terms(namespace, dict(o.labels))}
        workload = Workload(
            key=newest.origin.workload,
            kind=newest.origin.kind,
            needs=needs,
            exemption=self._exemption(namespace, controllers),
            custom_owner=any(origin.custom_owner for origin in origins),
            hpas=tuple(hpa for each in controllers for hpa in self.scalers.hpas_of(namespace, *each)),
            terms=tuple(terms.values()),
            setback=setback,
            raised_at=raised_at,
        )
        windows = self.nodes.windows
        pods = [
            replace(each.pod, resizable=False) if each.pod.node in windows else each.pod for each in members
        ]
        staying = {
            id(o) for o in origins if pinned or self.budgets.forbid_eviction(namespace, dict(o.labels))
        }
        if staying:
            pods = [
                replace(pod, pinned=True) if id(each.origin) in staying else pod
                for each, pod in zip(members, pods, strict=True)
            ]
        return Situation(workload, pods, self._constraints(newest, now))

    def pause(self, namespace: str, now: float) -> Pause | None:
        if self._listed_pauses is None:
            return self.pauses.holding(namespace, now)
        return strongest((p for p in self._listed_pauses if p.whole_cluster or p.namespace == namespace), now)

    def _exemption(self, namespace: str, controllers: list[tuple[str, str]]) -> Reason | None:
        if namespace in self.system_namespaces:
            return Reason.SYSTEM_NAMESPACE
        if any(self.scalers.under_vpa(namespace, *each) for each in controllers):
            return Reason.VPA
        for kind, name in controllers:
            if kind in self.opted_out and f"{namespace}/{name}" in self.opted_out[kind].keys:
                return Reason.DISABLED
        return None

    def _constraints(self, newest: PodFacts, now: float) -> Constraints:
        namespace = newest.origin.namespace
        allowed, pause = self.ranges.allowed(namespace), self.pause(namespace, now)
        if pause and pause.namespace:  # the one that stands for "not read yet" has none
            self._resumed_at[namespace] = math.inf
        elif self._resumed_at.get(namespace) == math.inf:
            self._resumed_at[namespace] = now
        off = None if namespace in self.labelled else Reason.NOT_LABELLED
        return Constraints(
            largest_node=self.nodes.largest(newest.origin.rules),
            off=off if self._enabled else Reason.SIZING_OFF,
            pause=None if pause is None else "restore" if pause.restore else "hold",
            resumed_at=-math.inf if pause else self._resumed_at.get(namespace, -math.inf),
            container_range=allowed.container,
            pod_range=allowed.pod,
            learn_for=self._learn_for,
        )

    def _label(self, name: str, _: Owner) -> None:
        self.labelled.add(name)
        self._on_change(name)

    def _unlabel(self, name: str) -> None:
        self.labelled.discard(name)
        self._on_change(name)

    async def _read_labels(self, namespace: str | None) -> None:
        if namespace is None:
            self.labelled = {each.metadata.name for each in await self._list(_NAMESPACES, Owner, _LABELLED)}
            return
        try:
            labels = (await self._client.get(f"{_NAMESPACES}/{namespace}"))["metadata"].get("labels") or {}
            self.labelled = {namespace} if labels.get(LABEL) == "enabled" else set()
        except NotFoundError:
            self.labelled = set()
        except ForbiddenError:
            self.unread.append("namespaces")

    async def _list(
        self, path: str, shape: type[Listed], params: dict[str, str] | None = None
    ) -> list[Listed]:
        try:
            return await self._client.list_as(path, shape, params)
        except ForbiddenError:
            if not path.endswith("/rollouts"):  # it is forbidden too where it is not installed
                self.unread.append(path.rpartition("/")[2])
        except NotFoundError:
            pass
        return []
