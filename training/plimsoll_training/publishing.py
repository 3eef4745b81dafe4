"""Takes a model from the ConfigMap that a service mounts, and puts a better one in its place."""

import base64
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from plimsoll_kube.api.client import Client, connect
from plimsoll_policy.models.files import Kind, ModelError


@dataclass(frozen=True, kw_only=True)
class PublishedModel:
    kubeconfig: Path | None
    namespace: str
    config_map: str
    kind: Kind

    async def read(self) -> bytes:
        async with connect(self.kubeconfig) as client:
            return (await self._current(client))[0]

    async def replace(self, old: bytes, new: bytes) -> None:
        """The new model was compared only with `old`, so it takes the place of no other."""
        async with connect(self.kubeconfig) as client:
            current, version = await self._current(client)
            if current != old:
                raise ModelError(
                    f"{self._key} in {self.config_map} changed during training, and is left alone"
                )
            data = {self._key: base64.b64encode(new).decode()}
            await client.patch(self._path, {"metadata": {"resourceVersion": version}, "binaryData": data})

    async def _current(self, client: Client) -> tuple[bytes, str]:
        found = await client.get(self._path)
        if self._key not in found.get("binaryData", {}):
            raise ModelError(f"the ConfigMap {self.config_map} has no {self._key} in its binaryData")
        return base64.b64decode(found["binaryData"][self._key]), found["metadata"]["resourceVersion"]

    @property
    def _key(self) -> str:
        return f"{self.kind}.safetensors"

    @property
    def _path(self) -> str:
        return f"/api/v1/namespaces/{quote(self.namespace, '')}/configmaps/{quote(self.config_map, '')}"
