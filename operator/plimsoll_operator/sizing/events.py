"""Events on the object that a team edits, such as a Deployment."""

from contextlib import suppress
from urllib.parse import quote

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.api.events import post_event
from plimsoll_operator.sizing.pods import Owner

_BUILT_IN = {
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
}
_OFTEN_OWNED = ("ReplicaSet", "Job")


def owner_path(namespace: str, owner: Owner) -> str | None:
    """None unless it is a controller that Plimsoll has rights over."""
    if (owner.api_version, owner.kind) not in _BUILT_IN:
        return None
    return (
        f"/apis/{owner.api_version}/namespaces/{namespace}/{owner.kind.lower()}s/{quote(owner.name, safe='')}"
    )


async def tell_owner(
    client: Client, workload: str, owner: Owner | None, reason: str, message: str, *, warning: bool = False
) -> None:
    namespace, kind, name = workload.split("/", 2)
    about = (
        await _topmost(client, namespace, owner)
        if owner
        else {"apiVersion": "v1", "kind": kind, "name": name}
    )
    await post_event(
        client,
        about | {"namespace": namespace},
        reason,
        message,
        component="plimsoll-operator",
        warning=warning,
    )


async def _topmost(client: Client, namespace: str, owner: Owner) -> Json:
    keys = ("apiVersion", "kind", "name", "uid")
    if owner.kind in _OFTEN_OWNED and (path := owner_path(namespace, owner)):
        with suppress(KubeError):
            for above in (await client.get(path))["metadata"].get("ownerReferences") or ():
                if above.get("controller"):
                    return {key: above[key] for key in keys}
    return dict(zip(keys, owner, strict=True))
