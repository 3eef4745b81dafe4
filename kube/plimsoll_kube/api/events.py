"""Writes Events."""

import logging
import time
from datetime import UTC, datetime

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError

logger = logging.getLogger(__name__)

_MAX_LENGTH = 1024  # of an Event's message


async def post_event(
    client: Client, about: Json, reason: str, message: str, *, component: str, warning: bool
) -> None:
    """An Event that cannot be written holds nothing up."""
    logger.info("%s: %s", reason, message)
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {"name": f"{about['name'][:200].rstrip('.-')}.{time.time_ns():x}"},
        "involvedObject": about,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_MAX_LENGTH],
        "source": {"component": component},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await client.create(f"/api/v1/namespaces/{about.get('namespace', 'default')}/events", event)
    except KubeError as error:
        logger.warning("Dropped an Event about %s: %s", about["name"], error)
