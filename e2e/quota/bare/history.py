"""Checks the invariants against the API server's own history, with no help from the operator's code."""

import json
from collections import defaultdict
from decimal import Decimal

from e2e.quota.helpers import API, CPU, MEMORY
from plimsoll_kube.objects.quantities import parse_quantity

COLLECTIONS = (
    f"/apis/{API}/quotapools",
    f"/apis/{API}/quotarequests",
    "/api/v1/resourcequotas",
    "/api/v1/pods",
)
KEYS = (CPU, MEMORY)
_SLACK = Decimal("1.000001")


def value(amounts, key):
    return parse_quantity((amounts or {}).get(key, 0))


def firm(quota, key):
    lent = json.loads(quota.get("metadata", {}).get("annotations", {}).get("plimsoll.dev/lent", "{}"))
    return value(quota["spec"]["hard"], key) - value(lent, key)


def read_history(plane, since, markers):
    """Every change after `since`, in order. `markers` are paths of one object in each collection."""
    # The watch cache starts afresh with each restart. Without it, watches are served from etcd's log.
    plane.api_server.command = [*plane.api_server.command, "--watch-cache=false"]
    plane.restart_api_server()
    events = []
    for collection, marker in zip(COLLECTIONS, markers, strict=True):
        last = plane.api.patch(marker, {"metadata": {"labels": {"history": "ends"}}})["metadata"][
            "resourceVersion"
        ]
        for event in plane.api.watch(collection, resourceVersion=since):
            assert event["type"] != "ERROR", event
            events.append(event)
            if event["object"]["metadata"]["resourceVersion"] == last:
                break
    plane.api_server.command.pop()
    return sorted(events, key=lambda event: int(event["object"]["metadata"]["resourceVersion"]))


class Audit:
    """Only the operator writes a quota's spec in these histories."""

    def __init__(self, events, pool_of):
        self.violations = []
        self.raises = self.cuts = self.loans = 0
        self.holders = set()
        self._pool_of = pool_of  # by namespace
        self._quotas = {}
        self._pods = defaultdict(dict)  # by namespace and name: the requests of those that are on a node
        self._asks = defaultdict(list)  # by namespace: the last that was answered, and all since
        self._reserved = {}  # by namespace: what was reserved, and the pool as it was then
        for event in events:
            body = event["object"]
            if body["kind"] == "QuotaPool":
                self._pool_changed(body)
            elif body["metadata"]["namespace"] in pool_of:
                by_kind = {"ResourceQuota": self._quota_changed, "Pod": self._pod_changed}
                changed = by_kind.get(body["kind"], self._request_changed)
                changed(body["metadata"]["namespace"], body, event["type"] == "DELETED")

    def charge(self, pool, key):
        quotas = (quota for namespace, quota in self._quotas.items() if self._pool_of[namespace] == pool)
        return sum(max(value(q["spec"]["hard"], key), self._bound(q, key)) for q in quotas)

    def _bound(self, quota, key):
        pods = self._pods[quota["metadata"]["namespace"]].values()
        return sum(value(requests, key.removeprefix("requests.")) for requests in pods)

    def _pod_changed(self, namespace, pod, deleted):
        self._pods[namespace].pop(pod["metadata"]["name"], None)
        if pod["spec"].get("nodeName") and not deleted and "deletionTimestamp" not in pod["metadata"]:
            self._pods[namespace][pod["metadata"]["name"]] = pod["spec"]["containers"][0]["resources"][
                "requests"
            ]

    def _require(self, holds, what, body):
        if not holds:
            where = body["metadata"]
            self.violations.append(
                f"{what}: {where.get('namespace')}/{where['name']} at {where['resourceVersion']}"
            )

    def _pool_changed(self, pool):
        name, ledger = pool["metadata"]["name"], pool.get("status", {}).get("ledger", {})
        self.holders |= {ledger["holder"]} if ledger else set()
        open_now = {entry["namespace"]: entry["hard"] for entry in ledger.get("reservations", ())}
        for namespace in (namespace for namespace, owner in self._pool_of.items() if owner == name):
            if namespace not in open_now:
                self._reserved.pop(namespace, None)
            elif self._reserved.get(namespace, [None])[0] != open_now[namespace]:
                self._reserved[namespace] = open_now[namespace], pool

    def _request_changed(self, namespace, request, deleted):
        metadata, status = request["metadata"], request.get("status", {})
        asks = self._asks[namespace]
        if (entry := (metadata["uid"], metadata["generation"], request["spec"]["hard"])) not in asks:
            asks.append(entry)
        if not deleted and status.get("observedGeneration") == metadata["generation"] and "granted" in status:
            asks[:] = [entry]
            hard = request["spec"]["hard"]
            met = all(value(status["granted"], key) == value(hard, key) for key in hard)
            self._require(met == (status["phase"] == "Granted"), "the phase belies the grant", request)

    def _quota_changed(self, namespace, quota, deleted):
        earlier = self._quotas.get(namespace, {"spec": {"hard": {}}})
        old = earlier["spec"]["hard"]
        pool, new = self._pool_of[namespace], quota["spec"]["hard"]
        before = {key: self.charge(pool, key) for key in KEYS}
        self._quotas[namespace] = quota
        if deleted:
            del self._quotas[namespace]
        if deleted or new == old:
            return
        reserved, decided = self._reserved.get(namespace, ({}, None))
        self._require(
            all(value(reserved, k) == value(new, k) for k in KEYS) and decided, "not reserved", quota
        )
        for key in KEYS if decided else ():
            now, asks = value(new, key), [value(hard, key) for _, _, hard in self._asks[namespace]]
            spec = decided["spec"]
            if now > value(old, key):
                self.raises += 1
                self.loans += now > firm(quota, key)
                self._require(now <= max(asks), f"{key} is above the ask", quota)
                self._require(
                    now <= value(spec["perNamespace"]["max"], key), f"{key} is above the maximum", quota
                )
                factor = min(decided["status"]["relaxFactor"][key], spec["relaxFactor"]["max"])
                ceiling = Decimal(str(factor)) * value(spec["capacity"], key) * _SLACK
                ceiling = (
                    min(ceiling, value(spec["maxGranted"], key))
                    if key in spec.get("maxGranted", ())
                    else ceiling
                )
                self._require(
                    self.charge(pool, key) <= max(ceiling, before[key]), f"{key} is above the ceiling", quota
                )
            elif firm(quota, key) < firm(earlier, key):
                self.cuts += 1
                self._require(firm(quota, key) >= min(asks), f"{key} was cut unasked", quota)
