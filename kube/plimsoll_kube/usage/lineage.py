"""Which workload a past pod belonged to, by the same names as live pods have."""

import re
from collections.abc import Iterable

from plimsoll_kube.objects.core import Metadata
from plimsoll_kube.objects.tools import may_be_named
from plimsoll_kube.objects.workloads import RANDOM, workload_of

# How controllers name their pods. The first match gives what all of a workload's pods have in common.
_FAMILIES = {
    "CronJob": re.compile(f"(.+)-[23][0-9]{{7}}-{RANDOM}{{5}}"),
    "Deployment": re.compile(f"(.+)-{RANDOM}{{6,10}}-{RANDOM}{{5}}"),  # or an Argo Rollout
    "StatefulSet": re.compile("(.+)-[0-9]{1,4}"),
    "": re.compile(f"(.+-|.{{58}}){RANDOM}{{5}}"),  # any other generated name, which is cut to 63 letters
}

_Family = tuple[str, str, str]  # a namespace, a kind and a name


class Lineage:
    """Workloads are namespace/kind/name, and pods namespace/name."""

    def __init__(self) -> None:
        self.workloads: set[str] = set()
        self._of_pod: dict[str, str] = {}
        self._of_family: dict[_Family, str | None] = {}  # None if it has several

    def add(self, workload: str, pods: Iterable[str]) -> None:
        """A workload that the cluster has now."""
        self.workloads.add(workload)
        for pod in pods:
            self._of_pod[pod] = workload
            if (family := _family(pod)) and self._of_family.setdefault(family, workload) != workload:
                self._of_family[family] = None

    def workload_of(self, pod: str, recorded: Metadata | None) -> str | None:
        """`recorded` is what kube-state-metrics saw of it, which may lack the labels that name a workload."""
        if live := self._of_pod.get(pod):
            return live
        metadata = recorded or Metadata()
        metadata.namespace, _, metadata.name = pod.partition("/")
        told = "/".join([metadata.namespace, *workload_of(metadata)[:2]])
        if told in self.workloads or may_be_named(metadata):
            return told
        family = _family(pod)
        if family and (sibling := self._of_family.get(family)):
            return sibling
        if metadata.owner_references:
            return told
        return "/".join(family) if family and family[1] else None


def _family(pod: str) -> _Family | None:
    namespace, _, name = pod.partition("/")
    for kind, pattern in _FAMILIES.items():
        if match := pattern.fullmatch(name):
            return namespace, kind, match[1]
    return None
