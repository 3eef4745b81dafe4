"""What lies outside a pod and still decides whether it is sized: its namespace, and other autoscalers."""

import asyncio
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.scaling import HPAS, VPAS, Hpa, Vpa
from plimsoll_kube.sizing.pods import LABEL, RESOURCES, Shape

_LOOK_SECONDS = 3.0
_CUSTOM = "*"  # in place of a name, for targets of any other kind
# The kinds that `controller_of` tells from a pod.
_KNOWN = (
    "Deployment",
    "Rollout",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
    "DaemonSet",
    "Job",
    "CronJob",
)

Scaler = TypeVar("Scaler", Hpa, Vpa)


class _Scalers(Generic[Scaler]):
    def __init__(self) -> None:
        self._by_target: dict[tuple[str, str], dict[str, Scaler]] = {}
        self._targets: dict[str, tuple[str, str]] = {}

    def changed(self, key: str, scaler: Scaler) -> None:
        self.gone(key)
        name = scaler.target.name if scaler.target.kind in _KNOWN else _CUSTOM
        self._targets[key] = target = scaler.metadata.namespace, name
        self._by_target.setdefault(target, {})[key] = scaler

    def gone(self, key: str) -> None:
        if target := self._targets.pop(key, None):
            del self._by_target[target][key]
            if not self._by_target[target]:
                del self._by_target[target]

    def of(self, namespace: str, shape: Shape) -> Iterator[Scaler]:
        """A custom resource puts its name in that of what it makes: `logs` makes `logs-collector`."""
        kind, name = shape.controller
        for scaler in self._by_target.get((namespace, name), {}).values():
            if scaler.target.kind == kind:
                yield scaler
        for scaler in self._by_target.get((namespace, _CUSTOM), {}).values():
            if f"-{scaler.target.name}-" in f"-{name}-":
                yield scaler


class Surroundings:
    def __init__(self, client: Client, *, own_namespace: str) -> None:
        self.system_namespaces = ("kube-system", own_namespace)
        self.labelled: set[str] = set()
        self.hpas: _Scalers[Hpa] = _Scalers()
        self.vpas: _Scalers[Vpa] = _Scalers()
        self._client = client
        self._vpas_served: bool | None = None
        self._vpa_watch = Watch(client, VPAS, Vpa, changed=self.vpas.changed, gone=self.vpas.gone)
        self._watches: list[Watch[Any]] = [
            Watch(client, HPAS, Hpa, changed=self.hpas.changed, gone=self.hpas.gone),
            Watch(
                client,
                "/api/v1/namespaces",
                Json,
                changed=lambda name, _: self.labelled.add(name),
                gone=self.labelled.discard,
                params={"labelSelector": f"{LABEL}=enabled"},
            ),
        ]

    @property
    def watches(self) -> list[Watch[Any]]:
        """Those that must be current for its answers to be trusted."""
        return self._watches if self._vpas_served is False else [*self._watches, self._vpa_watch]

    def opted_in(self, namespace: str) -> bool:
        return namespace in self.labelled and namespace not in self.system_namespaces

    def under_vpa(self, namespace: str, shape: Shape) -> bool:
        return any(vpa.acts for vpa in self.vpas.of(namespace, shape))

    def pins(self, namespace: str, shape: Shape) -> list[dict[str, str]]:
        """For each container, the resources that must stay as written, and the reason for each."""
        goals = [goal for hpa in self.hpas.of(namespace, shape) for goal in hpa.utilization_targets]
        return [
            dict.fromkeys(each.exposed, "DownwardAPI")
            | {
                goal.resource: "HPA"
                for goal in goals
                if goal.container in ("", each.name) and goal.resource in RESOURCES
            }
            for each in shape.containers
        ]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches:
                tasks.create_task(watch.run())
            while True:  # VPA can be installed or removed at any time
                await self._until_vpas_served(True)
                following = tasks.create_task(self._vpa_watch.run())
                await self._until_vpas_served(False)
                following.cancel()

    async def _until_vpas_served(self, wanted: bool) -> None:
        while True:
            try:
                await self._client.get(VPAS.rpartition("/")[0])
                self._vpas_served = True
            except NotFoundError:
                self._vpas_served = False
            except KubeError:
                pass  # the other watches report that the API server is away
            if self._vpas_served is wanted:
                return
            await asyncio.sleep(_LOOK_SECONDS)
