"""Sends a workload back to its written requests. Its profile tells the operator's other replicas."""

import logging
from datetime import UTC, datetime
from typing import Literal, Protocol

import msgspec

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.sizing.profiles import MAX_MESSAGE_LENGTH, AsWritten, profile_path
from plimsoll_operator.sizing.cache import SizingCache
from plimsoll_operator.sizing.events import tell_owner
from plimsoll_operator.sizing.pods import Owner
from plimsoll_policy.sizing.reasons import Reason

logger = logging.getLogger(__name__)

# In times `learnFor`. Another try costs nothing after a refusal, but some restarts after replacements.
_LASTS = {"Refused": 1, "Replaced": 7}
_SHORTEST_SECONDS = 600.0
_CATCH_UP_SECONDS = 30.0  # for the profile's watch


class Owned(Protocol):
    """A pod, whether or not it came to exist."""

    @property
    def workload(self) -> str: ...
    @property
    def owner(self) -> Owner | None: ...


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


async def set_back(
    client: Client,
    cache: SizingCache,
    pod: Owned,
    *,
    reason: Literal["Refused", "Replaced"],
    detail: str,
    now: float,
) -> None:
    workload = pod.workload
    cache.fresh_setbacks = {key: kept for key, kept in cache.fresh_setbacks.items() if now < kept[1]}
    if workload in cache.fresh_setbacks or cache.known(workload).sizing.setback(now):
        return
    cache.fresh_setbacks[workload] = Reason(reason), now + _CATCH_UP_SECONDS
    cache.touch(workload)
    until = now + max(_LASTS[reason] * cache.learn_for, _SHORTEST_SECONDS)
    message = f"{Reason(reason).message} {detail}"[:MAX_MESSAGE_LENGTH]
    held = AsWritten(reason=reason, message=message, since=moment(now), until=moment(until))
    try:
        await client.patch(
            profile_path(workload), {"status": {"sizing": {"asWritten": msgspec.to_builtins(held)}}}
        )
    except KubeError as error:  # the cause will be found again
        logger.warning("Cannot note in its profile that %s stays as written: %s", workload, error)
    await tell_owner(client, workload, pod.owner, f"Sizing{reason}", message, warning=True)
