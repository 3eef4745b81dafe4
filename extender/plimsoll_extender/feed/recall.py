"""Gives the ledger and the Advisor what Prometheus remembers, so that a fresh install can advise."""

import asyncio
import logging
import math
import zlib
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.feed.workloads import Workload
from plimsoll_kube.usage.history import HistoryReader, Part, Past
from plimsoll_kube.usage.lineage import Lineage
from plimsoll_policy.load.history import DAY

logger = logging.getLogger(__name__)

RECALL_SECONDS = 14 * DAY
MAX_WORKLOADS = 500  # in a part; two weeks of one container take 48 kB until the part is done
_MAX_PODS = 5000  # in a part, unless one namespace has more
_ASKED = 3  # workloads of a namespace, to tell whether its history is known already


class _Turn(NamedTuple):
    """A namespace with too many workloads is read several times, each time for a share of them."""

    part: Part
    share: int = 0
    shares: int = 1

    def wants(self, workload: str) -> bool:
        return zlib.crc32(workload.encode()) % self.shares == self.share


class Recall:
    def __init__(self, cluster: Cluster, reader: HistoryReader, *, seconds: float = RECALL_SECONDS) -> None:
        self._cluster, self._reader, self._seconds = cluster, reader, seconds
        self._workloads = cluster.workloads
        self._unread: deque[_Turn] | None = None
        self._members: dict[str, list[Workload]] = defaultdict(list)  # by namespace

    async def read(self) -> None:
        """After a failure, call it again. It goes on with the other parts, and then tries that one."""
        if self._unread is None:
            self._unread = deque(await self._plan())
        while self._unread:
            self._unread.rotate(-1)
            await self._read(self._unread[-1])
            self._unread.pop()
            logger.info("Read a part of the history from Prometheus, and %d are left", len(self._unread))
        self._members.clear()

    async def _plan(self) -> list[_Turn]:
        for count, workload in enumerate(list(self._workloads.known.values())):
            self._members[workload.namespace].append(workload)
            if count % 1000 == 0:
                await asyncio.sleep(0)
        groups: dict[float, list[list[str]]] = defaultdict(lambda: [[]])  # of namespaces, by how far back
        sizes: dict[float, tuple[int, int]] = {}  # the workloads and pods of each last group
        for namespace in sorted(self._members):
            await asyncio.sleep(0)
            seconds = DAY if self._knows_last_week(namespace) else self._seconds
            own = len(self._members[namespace]), self._pods([namespace])
            workloads, pods = np.add(sizes.get(seconds, (0, 0)), own).tolist()
            if seconds in sizes and (workloads > MAX_WORKLOADS or pods > _MAX_PODS):
                groups[seconds].append([])
                workloads, pods = own
            groups[seconds][-1].append(namespace)
            sizes[seconds] = workloads, pods
        turns = [
            turn
            for seconds, each in groups.items()
            for namespaces in each
            for turn in self._turns(namespaces, seconds)
        ]
        # Namespaces without a pod may yet have a nightly job.
        pods = len(self._cluster.uids)
        pods = min(pods, _MAX_PODS) if self._reader.selects_namespaces else pods
        rest = Part(namespaces=frozenset(self._members), inverted=True, pods=pods, seconds=self._seconds)
        return [*turns, _Turn(rest)]

    def _turns(self, namespaces: list[str], seconds: float) -> list[_Turn]:
        pods = self._pods(namespaces) if self._reader.selects_namespaces else len(self._cluster.uids)
        part = Part(namespaces=frozenset(namespaces), pods=pods, seconds=seconds)
        shares = math.ceil(sum(len(self._members[name]) for name in namespaces) / MAX_WORKLOADS)
        return [_Turn(part, share, shares) for share in range(shares)]

    def _pods(self, namespaces: list[str]) -> int:
        return sum(len(workload.members) for name in namespaces for workload in self._members[name])

    def _knows_last_week(self, namespace: str) -> bool:
        """As after a restart, when the stored profiles hold it."""
        advisor, now = self._workloads.advisor, self._cluster.clock()
        largest = sorted(self._members[namespace], key=lambda workload: -len(workload.members))[:_ASKED]
        weeks = (advisor.week(workload.key, now, coming_day=False) for workload in largest)
        return any(np.isfinite(week.memory[:24]).any() for each in weeks for week in each.values())

    async def _read(self, turn: _Turn) -> None:
        lineage = Lineage()
        for namespace in filter(turn.part.has, self._members):
            for workload in self._members[namespace]:
                lineage.add(workload.key, [member.key for member in workload.members])
                await asyncio.sleep(0)
        async for key, containers in self._reader.read(
            turn.part, lineage, wanted=turn.wants, now=self._cluster.clock()
        ):
            self._tell_ledger(key, list(containers.values()))
            for name, past in self._by_present_names(key, containers).items():
                await self._cluster.calls.make_way()
                self._workloads.advisor.recall(key, name, past.times, past.cpu, past.memory, past.replicas)
            await self._cluster.calls.make_way()

    def _tell_ledger(self, key: str, containers: list[Past]) -> None:
        replicas = np.fmax.reduce([past.replicas for past in containers])
        cores = np.nansum([past.cpu * past.replicas for past in containers], 0) / replicas
        memory = np.nansum([past.memory for past in containers], 0)
        seen = (replicas > 0) & (memory > 0)
        usage = np.column_stack((cores, memory))[seen]
        self._cluster.ledger.workload_recalled(key, usage, containers[0].times[seen])

    def _by_present_names(self, key: str, containers: dict[str, Past]) -> dict[str, Past]:
        """Without containers that its pods no longer have, or that run only before the others start."""
        if (workload := self._workloads.known.get(key)) is None:
            return {name: past for name, past in containers.items() if name}
        shapes = {workload.newest.shape, *(member.shape for member in workload.members)}
        names = {container.name for shape in shapes for container in shape.containers}
        if len(names) == 1 and containers.keys() == {""}:
            return dict.fromkeys(names, containers[""])
        return {name: past for name, past in containers.items() if name in names}
