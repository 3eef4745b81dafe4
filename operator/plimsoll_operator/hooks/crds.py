"""Brings the CRDs up to date before an upgrade, which Helm leaves undone."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import yaml

from plimsoll_kube.api.client import Client, Json
from plimsoll_operator.hooks.errors import HookError

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_ESTABLISH_SECONDS = 60


async def upgrade_crds(client: Client, folder: Path, *, say: Callable[[str], None]) -> None:
    """Applies in place, so every custom resource stays as it is."""
    files = sorted(folder.glob("*.yaml"))
    if not files:
        raise HookError(f"{folder} holds no CRDs")
    for file in files:
        crd = yaml.safe_load(file.read_text())
        name = crd["metadata"]["name"]
        # As Helm, which made them: a field that the new chart drops must not stay behind under its name.
        stored = await client.patch(
            f"{_CRDS}/{name}", crd, {"fieldManager": "helm", "force": "true"}, kind="apply"
        )
        try:
            async with asyncio.timeout(_ESTABLISH_SECONDS):
                while not _established(stored):
                    await asyncio.sleep(0.2)
                    stored = await client.get(f"{_CRDS}/{name}")
        except TimeoutError:
            raise HookError(
                f"the API server does not serve {name}: see `kubectl describe crd {name}`"
            ) from None
        say(f"{name} is up to date.")


def _established(crd: Json) -> bool:
    conditions = crd.get("status", {}).get("conditions") or ()
    return any(found["type"] == "Established" and found["status"] == "True" for found in conditions)
