"""Tells a mistyped namespace from an empty one."""

import contextlib

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ForbiddenError, KubeError, NotFoundError


async def check_namespace(client: Client, namespace: str | None) -> None:
    """Raises if it is named and does not exist. A caller who may not read it is let through."""
    if namespace is None:
        return
    try:
        with contextlib.suppress(ForbiddenError):
            await client.get(f"/api/v1/namespaces/{namespace}")
    except NotFoundError as error:
        # Commands take a NotFoundError to mean that Plimsoll's own API is missing.
        raise KubeError(str(error)) from None
