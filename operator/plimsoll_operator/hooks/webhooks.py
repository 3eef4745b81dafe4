"""Takes the webhooks' selectors back from AKS, which edits those of a release that did not opt out."""

from collections.abc import Callable
from contextlib import suppress

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import NotFoundError

_API = "/apis/admissionregistration.k8s.io/v1"
_CONFIGURATIONS = (
    "mutatingwebhookconfigurations/plimsoll-routing",
    "mutatingwebhookconfigurations/plimsoll-quota",
    "validatingwebhookconfigurations/plimsoll-quota",
)
_ENFORCER = "admissionsenforcer"


async def reclaim_webhooks(client: Client, *, say: Callable[[str], None]) -> None:
    """Helm 4 applies on the server, which refuses to change a field that another manager owns."""
    for name in _CONFIGURATIONS:
        with suppress(NotFoundError):
            metadata = (await client.get(f"{_API}/{name}"))["metadata"]
            owners = metadata.get("managedFields", [])
            if any(owner.get("manager") == _ENFORCER for owner in owners):
                change = {
                    "resourceVersion": metadata["resourceVersion"],
                    "annotations": {"admissions.enforcer/disabled": "true"},
                    "managedFields": [owner for owner in owners if owner.get("manager") != _ENFORCER],
                }
                await client.patch(f"{_API}/{name}", {"metadata": change})
                say(f"AKS no longer edits {name}.")
