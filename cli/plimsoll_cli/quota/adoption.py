"""Manifests of QuotaRequests that equal today's quotas."""

from collections.abc import Iterable

import yaml

from plimsoll_kube.api.client import Client, Json
from plimsoll_operator.quota.api import keys, names
from plimsoll_operator.quota.api.records import Quota, Request
from plimsoll_operator.quota.reports.survey import survey

_APPLY_FILES = ("helm", "argo", "flux", "kustomize", "kubectl", "terraform", "tofu", "pulumi", "ansible")
STEPS = """\
# Each request below equals today's quota, so applying it changes no limit.
# If the ResourceQuotas are in Git, hand them over in this order, or they will be pruned or emptied:
#
# 1. In Git, annotate each ResourceQuota, and let that sync:
#      Argo CD:  argocd.argoproj.io/sync-options: Prune=false,Delete=false
#                argocd.argoproj.io/compare-options: IgnoreExtraneous
#      Flux:     kustomize.toolkit.fluxcd.io/prune: disabled
#      Helm:     helm.sh/resource-policy: keep
# 2. Commit these QuotaRequests, and wait for them:
#      kubectl wait quotarequests --all --all-namespaces --for=condition=Enforced
# 3. Delete each ResourceQuota's whole manifest from Git. Removing only spec.hard makes it unlimited.
"""


async def find_adoptable(
    client: Client, namespace: str | None, pool: str | None
) -> tuple[list[Json], list[str]]:
    if namespace and not pool:  # needs no rights outside the namespace
        quotas = map(Quota, await client.list(names.quotas_in(namespace)))
        return adoption(quotas, map(Request, await client.list(names.requests_in(namespace))))
    found = await survey(client)
    pooled = found.membership.shares[found.pool(pool).name].namespaces if pool else found.membership.pools_of
    chosen = [name for name in pooled if namespace in (None, name)]
    manifests, notes = adoption(
        (quota for name in chosen for quota in found.quotas[name]),
        (request for name in chosen for request in found.requests[name]),
    )
    if outside := sum(
        bool(own) and name not in found.membership.pools_of for name, own in found.quotas.items()
    ):
        notes.append(f"Skipped the quotas of {outside} namespace(s) that no QuotaPool selects.")
    return manifests, notes


def adoption(quotas: Iterable[Quota], requests: Iterable[Request]) -> tuple[list[Json], list[str]]:
    """The manifests, and a note on each thing that they leave out."""
    requests = list(requests)
    managed = {(request.namespace, request.quota_name): request.name for request in requests}
    taken = {(request.namespace, request.name) for request in requests}
    manifests, notes = [], []
    for quota in sorted(quotas, key=lambda quota: (quota.namespace, quota.name)):
        key, where = (quota.namespace, quota.name), f"{quota.namespace}/{quota.name}"
        if key in managed:
            notes.append(f"Skipped {where}: QuotaRequest {managed[key]} manages it already.")
        elif quota.scoped:
            notes.append(f"Skipped {where}: it has scopes, so it stays as it is and still binds those pods.")
        elif keeper := quota.keeper or _other_manager(quota):
            notes.append(f"Skipped {where}: it is kept by {keeper}, which adopting would lock out.")
        elif hard := _askable(quota, notes):
            name = f"{quota.name[:240].rstrip('.-')}-adopted" if key in taken else quota.name
            metadata = {"name": name, "namespace": quota.namespace}
            spec = {"quotaName": quota.name, "hard": hard}
            manifests.append(
                {"apiVersion": names.API_VERSION, "kind": "QuotaRequest", "metadata": metadata, "spec": spec}
            )
        else:
            notes.append(f"Skipped {where}: it limits nothing.")
    return manifests, notes


def _other_manager(quota: Quota) -> str | None:
    manager = quota.labels.get("app.kubernetes.io/managed-by", "")
    return manager if manager and not any(tool in manager.lower() for tool in _APPLY_FILES) else None


def _askable(quota: Quota, notes: list[str]) -> dict[str, str]:
    """Of two spellings, the one that binds."""
    hard: dict[str, tuple[str, str]] = {}
    for spelling, quantity in quota.written.items():
        amounts, problem = keys.checked_ask({spelling: quantity})
        key = keys.canonical(spelling)
        if problem:
            notes.append(f"Left a key of {quota.namespace}/{quota.name} as it is: {problem.message}")
        elif amounts[key] == quota.hard[key]:
            hard[key] = spelling, quantity
    return dict(hard.values())


def as_yaml(manifests: list[Json]) -> str:
    return STEPS + yaml.safe_dump_all(manifests, explicit_start=True, sort_keys=False)
