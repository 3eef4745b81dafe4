"""Keeps the certificate the same in its Secret, in the webhook configurations and on this replica's disk."""

import asyncio
import itertools
import logging
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from pathlib import Path

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import ConflictError, KubeError, NotFoundError
from plimsoll_operator.certificates.issuing import bundle, renewed

logger = logging.getLogger(__name__)

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_CONFIGURATIONS = (
    f"{_ADMISSION}/mutatingwebhookconfigurations/plimsoll-routing",
    f"{_ADMISSION}/mutatingwebhookconfigurations/plimsoll-sizing",
    f"{_ADMISSION}/mutatingwebhookconfigurations/plimsoll-quota",
    f"{_ADMISSION}/validatingwebhookconfigurations/plimsoll-quota",
)
_CHECK_SECONDS = 10.0
_QUICK_CHECKS = 30


class CertificateKeeper:
    """Every replica runs one. The Secret's resourceVersion settles whose certificate is used."""

    def __init__(self, client: Client, *, namespace: str, folder: Path) -> None:
        self._client = client
        self._secret = f"/api/v1/namespaces/{namespace}/secrets/plimsoll-webhook"
        self._host = f"plimsoll-operator.{namespace}.svc"
        self._folder = folder
        self._injected = False

    async def start(self) -> None:
        """Returns once `tls.crt` and `tls.key` are in the folder."""
        while not await self._try_to_settle():
            await asyncio.sleep(1)

    async def run(self) -> None:
        for checks in itertools.count():
            # Helm creates the webhook configurations last, if there are any, so look often at first.
            await asyncio.sleep(_CHECK_SECONDS if self._injected or checks > _QUICK_CHECKS else 1)
            await self._try_to_settle()

    async def _try_to_settle(self) -> bool:
        try:
            await self.settle(datetime.now(UTC))
        except ConflictError:
            return False
        except KubeError as error:
            logger.warning("Cannot check the webhook certificate, and will retry: %s", error)
            return False
        return True

    async def settle(self, now: datetime) -> None:
        secret = await self._client.get(self._secret)
        stored = {name: b64decode(data or "") for name, data in secret.get("data", {}).items()}
        files = renewed(stored, host=self._host, now=now)
        if files != stored:
            data = {name: b64encode(content).decode() for name, content in files.items()}
            await self._client.replace(self._secret, secret | {"data": data})
            logger.info("Issued a webhook certificate for %s", self._host)
        trusted = b64encode(bundle(files)).decode()
        self._injected = any([await self._inject(path, trusted) for path in _CONFIGURATIONS])
        self._folder.mkdir(parents=True, exist_ok=True)
        for name in ("tls.key", "tls.crt"):
            path = self._folder / name
            if not path.exists() or path.read_bytes() != files[name]:
                path.touch(mode=0o600)
                path.write_bytes(files[name])

    async def _inject(self, path: str, trusted: str) -> bool:
        try:
            configuration = await self._client.get(path)
        except NotFoundError:  # that job is switched off, or an uninstall has begun
            return False
        webhooks = [
            {"name": webhook["name"], "clientConfig": {"caBundle": trusted}}
            for webhook in configuration.get("webhooks", [])
            if webhook["clientConfig"].get("caBundle") != trusted
        ]
        if webhooks:
            version = {"resourceVersion": configuration["metadata"]["resourceVersion"]}
            await self._client.patch(path, {"metadata": version, "webhooks": webhooks}, kind="strategic")
        return True
