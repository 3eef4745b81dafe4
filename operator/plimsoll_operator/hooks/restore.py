"""Gives the written requests back before sizing goes away, since nothing could raise a pod afterwards."""

import time
from collections.abc import Callable
from dataclasses import replace

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import NotFoundError
from plimsoll_kube.sizing.pauses import Pause, find_pause, write_pause
from plimsoll_kube.sizing.restores import follow_restore, listing
from plimsoll_operator.hooks.errors import HookError

# The chart has these exactly while sizing is on.
_SIZING = (
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/plimsoll-sizing",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles/plimsoll-sizing",
)
_READS_PAUSES = "/apis/rbac.authorization.k8s.io/v1/clusterroles/plimsoll-pauses"
_HELM_SECONDS = 3600  # for Helm to finish, once the restore has


async def restore_first(
    client: Client, *, namespace: str, wait_seconds: float, say: Callable[[str], None]
) -> None:
    try:
        owners = [_reference(await client.get(path)) for path in _SIZING]
    except NotFoundError:
        say("Sizing is off, so there is nothing to restore.")
        return
    try:
        await client.get(_READS_PAUSES)
    except NotFoundError:
        raise HookError(
            "the running operator is too old to give the written requests back. Upgrade with "
            "sizing.enabled=true first, and switch sizing off in a second upgrade."
        ) from None
    now, present = time.time(), await find_pause(client, namespace, own_namespace=namespace)
    if present and present.holds_at(now):  # it is someone's, so it stays theirs
        until = max(present.until, now + wait_seconds + _HELM_SECONDS)
        await write_pause(client, replace(present, restore=True, until=until))
    else:
        pause = Pause(
            namespace=namespace, reason="sizing is being removed", by="Helm", since=now, restore=True
        )
        await write_pause(client, pause, owners=owners)
    say("Plimsoll is paused, and is giving the written requests back.")
    if left := await follow_restore(client, None, wait_seconds=wait_seconds, say=say):
        raise HookError(
            f"{listing(left)}\n"
            "Nothing was removed, and the restore goes on. Run the Helm command again when `plimsoll status` "
            "shows no lowered pod. A pod that you delete comes back as written. To keep sizing after all, "
            "run `plimsoll resume`."
        )
    say("Every pod has its written requests.")


def _reference(owner: Json) -> Json:
    """The garbage collector deletes the pause once all of its owners are gone."""
    metadata = owner["metadata"]
    return {key: owner[key] for key in ("apiVersion", "kind")} | {
        key: metadata[key] for key in ("name", "uid")
    }
