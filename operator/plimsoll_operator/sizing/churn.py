"""Notices that somebody keeps replacing a workload's sized pods, as an operator does that wants its own back.

Evictions and preemptions do not count, so neither do drains or Plimsoll's own replacements. Nor does a pod
that is not made again from the same template, as in a rollout or a scale-down.
"""

from dataclasses import dataclass

from plimsoll_operator.sizing.pods import CachedPod, Owner, Pods

STRIKES = 3
_WINDOW_SECONDS = 1800.0
_REMADE_WITHIN_SECONDS = 10.0  # of its going. An HPA takes longer to change its mind.
_REVISION_LABELS = ("controller-revision-hash", "pod-template-hash", "rollouts-pod-template-hash")


@dataclass(slots=True)
class _Record:
    began_at: float
    strikes: int = 0
    deleted: CachedPod | None = None  # the latest to count, until it has been made again
    seen_at: float = 0.0  # when that pod was last there
    older: frozenset[str] = frozenset()  # the UIDs of the pods that ran at the last strike


def _template(pod: CachedPod) -> tuple[Owner | None, list[str]]:
    return pod.owner, [value for key, value in pod.facts.origin.labels if key in _REVISION_LABELS]


class Churn:
    """Several pods that are deleted together are one strike. Only a newer pod can bring the next."""

    def __init__(self, pods: Pods) -> None:
        self._pods = pods
        self._records: dict[str, _Record] = {}
        self._found: list[CachedPod] = []
        self._now = 0.0  # of the last look
        pods.on_deletion.append(self._note_deletion)
        pods.on_arrival.append(self._note_arrival)

    def look(self, now: float) -> list[CachedPod]:
        """The last victim in each workload that has just reached its strikes."""
        self._now = now
        self._records = {
            key: each for key, each in self._records.items() if now - each.began_at < _WINDOW_SECONDS
        }
        for record in self._records.values():
            present = record.deleted and self._pods.by_name.get(record.deleted.name)
            if record.deleted and present and present.uid == record.deleted.uid:
                record.seen_at = now
            elif now - record.seen_at > _REMADE_WITHIN_SECONDS:
                record.deleted = None
        found, self._found = self._found, []
        return found

    def _note_deletion(self, pod: CachedPod) -> None:
        if not pod.differs or pod.facts.origin.kind == "job":
            return
        record = self._records.setdefault(pod.workload, _Record(began_at=self._now))
        if pod.uid not in record.older and not record.deleted:
            record.deleted, record.seen_at = pod, self._now

    def _note_arrival(self, pod: CachedPod) -> None:
        record = self._records.get(pod.workload)
        if not record or not record.deleted or _template(record.deleted) != _template(pod):
            return
        victim, record.deleted = record.deleted, None
        record.strikes += 1
        record.older = frozenset(each.uid for each in self._pods.of(pod.workload) if each is not pod)
        if record.strikes >= STRIKES:
            del self._records[pod.workload]
            self._found.append(victim)
