"""The autoscalers that read or set a workload's requests: HPAs, KEDA's ScaledObjects and VPAs."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from plimsoll_kube.api.add_ons import AddOn
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.api.paths import in_namespace
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.scaling import HPAS, SCALED_OBJECTS, VPAS, Hpa, ScaledObject, Vpa
from plimsoll_policy.load.records import RESOURCES
from plimsoll_policy.sizing import workload as engine

# The kinds that `controller_of` tells from a pod.
_KNOWN_KINDS = (
    "Deployment",
    "Rollout",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
    "DaemonSet",
    "Job",
    "CronJob",
)
_CUSTOM = ("*", "*")  # in place of the kind and name, for targets of any other kind

Scaler = TypeVar("Scaler", Hpa, ScaledObject, Vpa)


def as_engine_hpa(scaler: Hpa | ScaledObject) -> engine.Hpa:
    """A paused ScaledObject counts in full, since it may resume at any moment."""
    acting = scaler.goals if isinstance(scaler, Hpa) and scaler.status.desired_replicas else []
    values = [
        goal.amount
        for goal in acting
        if goal and goal.resource == "cpu" and not (goal.container or goal.share)
    ]
    return engine.Hpa(
        targets=tuple(
            engine.Target(resource=goal.resource, utilisation=goal.share, container=goal.container)
            for goal in scaler.utilization_targets
            if goal.resource in RESOURCES
        ),
        min_replicas=scaler.min_replicas,
        max_replicas=scaler.max_replicas,
        cores_a_pod=min(values, default=0.0),
        wanted_replicas=scaler.status.desired_replicas if isinstance(scaler, Hpa) else 0,
    )


class _ByTarget(Generic[Scaler]):
    def __init__(self, on_change: Callable[[str], object]) -> None:
        self._on_change = on_change
        self._by_target: dict[tuple[str, str, str], dict[str, Scaler]] = {}
        self._targets: dict[str, tuple[str, str, str]] = {}

    def changed(self, key: str, scaler: Scaler) -> None:
        old = self._remove(key)
        namespace, named = scaler.metadata.namespace, scaler.target
        target = (namespace, named.kind, named.name) if named.kind in _KNOWN_KINDS else (namespace, *_CUSTOM)
        self._targets[key] = target
        self._by_target.setdefault(target, {})[key] = scaler
        if scaler != old:  # an HPA's status changes every 15 s, mostly in fields that are not read here
            self._on_change(scaler.metadata.namespace)

    def gone(self, key: str) -> None:
        if old := self._remove(key):
            self._on_change(old.metadata.namespace)

    def clear(self) -> None:
        for key in list(self._targets):
            self.gone(key)

    def of(self, namespace: str, kind: str, name: str) -> Iterator[Scaler]:
        """A custom resource puts its name in that of what it makes: `logs` makes `logs-collector`."""
        yield from self._by_target.get((namespace, kind, name), {}).values()
        for scaler in self._by_target.get((namespace, *_CUSTOM), {}).values():
            if f"-{scaler.target.name}-" in f"-{name}-":
                yield scaler

    def _remove(self, key: str) -> Scaler | None:
        if (target := self._targets.pop(key, None)) is None:
            return None
        old = self._by_target[target].pop(key)
        if not self._by_target[target]:
            del self._by_target[target]
        return old


def _add_on(client: Client, path: str, shape: type[Scaler], kept: _ByTarget[Scaler]) -> AddOn[Scaler]:
    return AddOn(client, path, shape, changed=kept.changed, gone=kept.gone, clear=kept.clear)


class Scalers:
    """Call `run` to follow the cluster, or `list_once`. Workloads are named as `controller_of` names them."""

    def __init__(self, client: Client, *, on_change: Callable[[str], object] = lambda _: None) -> None:
        """`on_change` is given the namespace."""
        self.hpas: _ByTarget[Hpa] = _ByTarget(on_change)
        self.scaled_objects: _ByTarget[ScaledObject] = _ByTarget(on_change)
        self.vpas: _ByTarget[Vpa] = _ByTarget(on_change)
        self._client = client
        self._hpa_watch = Watch(client, HPAS, Hpa, changed=self.hpas.changed, gone=self.hpas.gone)
        self._add_ons: list[AddOn[Any]] = [
            _add_on(client, SCALED_OBJECTS, ScaledObject, self.scaled_objects),
            _add_on(client, VPAS, Vpa, self.vpas),
        ]

    @property
    def watches(self) -> list[Watch[Any]]:
        """Those that must be current for its answers to be trusted. They change, so ask each time."""
        return [self._hpa_watch, *(each.watch for each in self._add_ons if each.served is not False)]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._hpa_watch.run())
            for each in self._add_ons:
                tasks.create_task(each.run())

    async def list_once(self, namespace: str | None = None) -> None:
        """For advice alone: the `view` role need not cover add-ons, and those are then left out."""
        await self._list(HPAS, namespace, Hpa, self.hpas)
        with suppress(NotFoundError, ForbiddenError):
            await self._list(SCALED_OBJECTS, namespace, ScaledObject, self.scaled_objects)
        with suppress(NotFoundError, ForbiddenError):
            await self._list(VPAS, namespace, Vpa, self.vpas)

    def hpas_of(self, namespace: str, kind: str, name: str) -> tuple[engine.Hpa, ...]:
        """KEDA's HPA is there beside its ScaledObject, and knows how many replicas are wanted."""
        found: list[Hpa | ScaledObject] = [
            *self.hpas.of(namespace, kind, name),
            *self.scaled_objects.of(namespace, kind, name),
        ]
        return tuple(map(as_engine_hpa, found))

    def under_vpa(self, namespace: str, kind: str, name: str) -> bool:
        return any(vpa.acts for vpa in self.vpas.of(namespace, kind, name))

    async def _list(
        self, path: str, namespace: str | None, shape: type[Scaler], kept: _ByTarget[Scaler]
    ) -> None:
        for scaler in await self._client.list_as(in_namespace(path, namespace), shape):
            kept.changed(f"{scaler.metadata.namespace}/{scaler.metadata.name}", scaler)
