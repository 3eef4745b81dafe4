"""Finds where Plimsoll is installed, and how."""

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ForbiddenError, KubeError, NotFoundError

# It lets the services read pauses. No tenant can write one, so none can pose as Plimsoll's namespace.
_BINDING = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/plimsoll-pauses"


async def plimsoll_namespace(client: Client, *, required: bool) -> str:
    """Unless it is `required`, it is empty for a caller with rights in some namespaces alone."""
    try:
        return str((await client.get(_BINDING))["subjects"][0]["namespace"])
    except NotFoundError:
        raise KubeError("this cluster has no Plimsoll of version 0.2 or later") from None
    except ForbiddenError:
        if required:
            raise
        return ""


async def installed_settings(client: Client, namespace: str) -> dict[str, str]:
    """What the chart in that namespace has switched on."""
    return dict((await client.get(f"/api/v1/namespaces/{namespace}/configmaps/plimsoll-settings"))["data"])
