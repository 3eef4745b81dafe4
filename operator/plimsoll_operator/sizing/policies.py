"""Keeps each SizingPolicy's status true: the workloads that it matches, and what is wrong with it."""

import asyncio
import logging

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_kube.objects.constraints import selects
from plimsoll_kube.sizing.namespaces import in_turn
from plimsoll_kube.sizing.policies import status_path
from plimsoll_kube.sizing.terms import Policy
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.setbacks import moment

logger = logging.getLogger(__name__)

_LOOKS_IN_A_ROUND = 20


class PolicyStatuses:
    def __init__(self, client: Client, cache: SizingCache) -> None:
        self._client, self._cache = client, cache
        self.changed: set[str] = {""}  # namespaces, or "" for all
        self._due: dict[str, Policy] = {}

    async def flush(self, now: float) -> None:
        if self.changed:
            for policy in self._cache.around.policies:
                if "" in self.changed or policy.namespace in self.changed:
                    self._due[f"{policy.namespace}/{policy.name}"] = policy
            self.changed.clear()
        for key in in_turn(self._due, _LOOKS_IN_A_ROUND):
            await self._look_at(self._due.pop(key), now)
            await asyncio.sleep(0)

    async def _look_at(self, policy: Policy, now: float) -> None:
        workloads, containers = set[str](), set[str]()
        for members in self._cache.pods.workloads.within(policy.namespace):
            for pod in {id(each.facts.origin): each for each in members.values()}.values():
                if selects(policy.selector, dict(pod.facts.origin.labels)):
                    workloads.add(pod.workload.partition("/")[2])
                    containers.update(pod.facts.pod.shape.written)
        time = moment(now).strftime("%Y-%m-%dT%H:%M:%SZ")
        status = self._cache.around.policies.new_status(
            policy, workloads=workloads, containers=containers, time=time
        )
        try:
            if status:
                await self._client.patch(status_path(policy), {"status": status})
        except NotFoundError:
            pass
        except KubeError as error:
            logger.warning(
                "Cannot write the status of SizingPolicy %s/%s: %s", policy.namespace, policy.name, error
            )
            self.changed.add(policy.namespace)
