"""One Lease tells the operator that no profile has gone stale with the extender or its source of usage."""

from datetime import UTC, datetime

from plimsoll_kube.api.client import Client, Params
from plimsoll_kube.sizing.profiles import USAGE_LEASE

APPLY: Params = {"fieldManager": "plimsoll-extender", "force": "true"}


async def renew_usage_lease(client: Client, *, namespace: str, seconds: float, now: float) -> None:
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": USAGE_LEASE},
        "spec": {
            "holderIdentity": "plimsoll-extender",
            "leaseDurationSeconds": round(seconds),
            "renewTime": datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        },
    }
    path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{USAGE_LEASE}"
    await client.patch(path, lease, APPLY, kind="apply")
