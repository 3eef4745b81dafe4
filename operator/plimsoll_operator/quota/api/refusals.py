"""A pod or volume claim that a quota refused, as it is noted in the status of that quota's request."""

from typing import NamedTuple

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import Amounts
from plimsoll_operator.quota.api.times import rfc3339, timestamp

WORKLOAD_GROUPS = {"ReplicaSet": "apps", "StatefulSet": "apps", "DaemonSet": "apps", "Job": "batch"}
MAX_REFUSALS = 8  # on one request
_WORKLOAD_SECONDS = 1200  # a blocked controller tries again at least every 1,000 s
_OTHER_SECONDS = 300


class Refusal(NamedTuple):
    kind: str  # of the workload, or of the object itself if it has none
    name: str
    requested: Amounts
    at: float

    @classmethod
    def from_json(cls, entry: Json) -> "Refusal":
        return cls(
            entry["kind"], entry["name"], keys.amounts_of(entry["requested"]), timestamp(entry["time"])
        )

    def to_json(self) -> Json:
        requested = keys.texts(self.requested)
        return {"kind": self.kind, "name": self.name, "requested": requested, "time": rfc3339(self.at)}

    def stands(self, now: float) -> bool:
        return now - self.at < (_WORKLOAD_SECONDS if self.kind in WORKLOAD_GROUPS else _OTHER_SECONDS)


def is_seen(key: str) -> bool:
    """Whether pods or volume claims count under it. No other object's refusal is seen, or brings a loan."""
    of_claims = key.rpartition("/")[2] in ("requests.storage", "persistentvolumeclaims")
    return of_claims or keys.is_of_pods(key.removeprefix("count/"))


def lacking(requested: Amounts, *, used: Amounts, hard: Amounts) -> list[str]:
    """The keys for which a quota refuses this much more."""
    return [
        key for key, size in requested.items() if size and key in hard and used.get(key, 0) + size > hard[key]
    ]
