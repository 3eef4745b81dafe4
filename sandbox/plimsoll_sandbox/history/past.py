"""Lives through the estate's last eight days in seconds, with the extender's own Advisor and the one plan."""

import time
from collections import defaultdict, deque
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import numpy as np

from plimsoll_extender.feed.members import Member
from plimsoll_extender.feed.workloads import Workloads
from plimsoll_extender.metrics import Metrics
from plimsoll_extender.profiles import storage
from plimsoll_extender.profiles.status import status_of
from plimsoll_kube.sizing.facts import PodFacts, facts_of
from plimsoll_kube.sizing.pods import SizablePod, quantities
from plimsoll_kube.sizing.profiles import MAX_CHANGES, Change, SizingStatus
from plimsoll_kube.sizing.workloads import Situation, Surroundings
from plimsoll_policy.load import Ledger
from plimsoll_policy.sizing import Advisor, PodPlan, plan
from plimsoll_sandbox.api import Api, Json, run
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.history.estate import SERVICES, Service
from plimsoll_sandbox.history.objects import template_of

_SAMPLE_SECONDS = 300
_SAMPLES = 8 * 86400 // _SAMPLE_SECONDS
_SAMPLES_A_REVIEW = 12


def write_profiles(api: Api) -> None:
    """The estate's namespaces, HPAs and nodes must exist, since the plans depend on them."""
    around = Surroundings(api.client, own_namespace=NAMESPACE)
    run(around.list_once())
    past, now = _Past(around), time.time()
    for left in reversed(range(_SAMPLES)):
        past.sample(now - left * _SAMPLE_SECONDS)
        if left % _SAMPLES_A_REVIEW == 0:
            past.resize(now - left * _SAMPLE_SECONDS)
    for service in SERVICES:
        profile = past.profile(service, now)
        # Under the extender's name, so that its next write replaces these fields.
        api.apply(profile, manager="plimsoll-extender")
        if changes := list(past.changes[service.key]):
            sizing = msgspec.to_builtins(SizingStatus(sized=True, changes=changes))
            api.patch(api.path_of(profile), {"status": {"sizing": sizing}})


class _Past:
    def __init__(self, around: Surroundings) -> None:
        self.changes: defaultdict[str, deque[Change]] = defaultdict(lambda: deque(maxlen=MAX_CHANGES))
        self._around = around
        self._advisor = Advisor(Ledger(max_sample_age=1.5 * _SAMPLE_SECONDS))
        self._workloads = Workloads(self._advisor, Metrics(), time.time, learning=True)
        self._pods = {each.key: [_replica(each, n) for n in range(each.replicas)] for each in SERVICES}
        for first, *_ in self._pods.values():
            self._workloads.add(Member.of(first, key=first.pod.name, node=""), seen_at=time.time())

    def sample(self, now: float) -> None:
        rows = [
            (service.key, facts.pod.replica, container.name, used)
            for service in SERVICES
            if service.runs_at(now)
            for container in service.containers
            for used in [service.usage(container, now)]
            for facts in self._pods[service.key]
        ]
        workloads, replicas, containers, usage = zip(*rows, strict=True)
        self._advisor.containers_sampled(workloads, replicas, containers, np.array(usage), now)

    def resize(self, now: float) -> None:
        """Every resize fits, as it would with an autoscaler and time to spare."""
        self._advisor.review(now)
        for service in SERVICES:
            if service.kind == "CronJob":  # each run is sized as it starts
                continue
            pods, planned = self._pods[service.key], plan(*self._situation(service, now), now).pods
            for number, each in enumerate(planned):
                if each.urgency is not None:
                    pods[number] = _resized(pods[number], each, now)
            if planned[0].urgency is not None:
                self.changes[service.key] += _changes(planned[0], now)

    def profile(self, service: Service, now: float) -> Json:
        situation = self._situation(service, now)
        status = status_of(situation, plan(*situation, now), SizingStatus(), now)
        return storage.manifest(self._workloads, self._workloads.known[service.key], status, now)

    def _situation(self, service: Service, now: float) -> Situation:
        return self._around.situation(self._pods[service.key], now, needs=self._advisor.needs(service.key))


def _replica(service: Service, number: int) -> PodFacts:
    template = template_of(service)
    version, kind, owner = {
        "Deployment": ("apps/v1", "ReplicaSet", f"{service.name}-past"),
        "StatefulSet": ("apps/v1", "StatefulSet", service.name),
        "CronJob": ("batch/v1", "Job", f"{service.name}-00000000"),
    }[service.kind]
    metadata = {
        "namespace": service.team,
        "name": f"{owner}-{number}",
        "labels": template["metadata"]["labels"] | {"pod-template-hash": "past"},
        "ownerReferences": [{"apiVersion": version, "kind": kind, "name": owner, "controller": True}],
    }
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    pod = {"metadata": metadata, "spec": template["spec"] | {"nodeName": "past"}, "status": status}
    return facts_of(msgspec.convert(pod, SizablePod))


def _resized(facts: PodFacts, planned: PodPlan, now: float) -> PodFacts:
    shape = facts.pod.shape
    containers = tuple(replace(each, current=planned.sizes[each.name]) for each in shape.containers)
    return facts._replace(
        pod=replace(facts.pod, shape=replace(shape, containers=containers), sized=True, sized_at=now)
    )


def _changes(planned: PodPlan, now: float) -> list[Change]:
    changes = []
    for name, old in planned.pod.shape.current.items():
        if (new := planned.sizes[name]) != old:
            reason = planned.reasons[name][new.cpu == old.cpu]
            changes.append(
                Change(
                    time=datetime.fromtimestamp(int(now), UTC),
                    container=name,
                    old=quantities(old),
                    new=quantities(new),
                    reason=str(reason),
                    message=reason.message,
                )
            )
    return changes
