"""Brings the estate up in two stages, before and after Plimsoll's services start."""

from functools import partial

from plimsoll_kube.sizing.profiles import USAGE_LEASE
from plimsoll_sandbox.api import Api
from plimsoll_sandbox.chart import NAMESPACE, named
from plimsoll_sandbox.history import objects
from plimsoll_sandbox.history.estate import SERVICES, TEAMS
from plimsoll_sandbox.history.past import write_profiles
from plimsoll_sandbox.processes import wait_for
from plimsoll_sandbox.sandbox import Sandbox

# The past is made with the chart's default of a day. The present moves faster, so that a resume shows soon.
SETTINGS = ("sizing.enabled=true", "sizing.learnFor=1m", "placement.goal=pack")
_PATIENCE_SECONDS = 300


def lay_out_past(sandbox: Sandbox) -> None:
    """Workloads start with no replica, so that their pods can be admitted at the sizes that were learned."""
    api = sandbox.api
    for team in TEAMS:
        api.create_namespace(team.name, objects.labels_of(team))
    for service in SERVICES:
        for manifest in (objects.workload(service, 0), *objects.companions(service)):
            api.create(manifest)
    write_profiles(api)


def start_present(sandbox: Sandbox) -> None:
    """Returns when every pod exists. The autoscaler may still be adding nodes for some."""
    api = sandbox.api
    if named(sandbox.manifests, "ValidatingWebhookConfiguration", "plimsoll-quota"):
        api.create(objects.pool())
        for team in TEAMS:
            path = api.path_of(api.create(objects.quota_request(team)))
            wait_for(f"{team.name} to get its quota", partial(_is_enforced, api, path))
    # No pod is lowered until the extender has had usage of some pod.
    _scale_up(api, {team.name for team in TEAMS if not team.sized})
    if named(sandbox.manifests, "MutatingWebhookConfiguration", "plimsoll-sizing"):
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{USAGE_LEASE}"
        wait_for("the first usage", lambda: api.find(lease), timeout_s=_PATIENCE_SECONDS)
    _scale_up(api, {team.name for team in TEAMS if team.sized})


def _is_enforced(api: Api, path: str) -> bool:
    conditions = api.get(path).get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == ("Enforced", "True") for each in conditions)


def _scale_up(api: Api, teams: set[str]) -> None:
    wanted = {
        api.path_of(objects.workload(service, 0)): service.replicas
        for service in SERVICES
        if service.team in teams and service.kind != "CronJob"
    }
    for path, replicas in wanted.items():
        api.patch(path, {"spec": {"replicas": replicas}})
    wait_for(
        "the teams' pods to be admitted",
        lambda: all(api.get(path)["status"].get("replicas", 0) >= count for path, count in wanted.items()),
        timeout_s=_PATIENCE_SECONDS,
        every_s=0.5,
    )
