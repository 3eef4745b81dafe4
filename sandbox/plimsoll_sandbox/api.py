"""A small blocking client on raw JSON, for the scripts that drive a cluster: the demo and the tests."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from plimsoll_kube.api.credentials import load_credentials
from plimsoll_sandbox.errors import SandboxError
from plimsoll_sandbox.processes import wait_for

Json = dict[str, Any]


class ApiError(SandboxError):
    """The API server refused a call. Status 0 means that it could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        credentials = load_credentials(kubeconfig)
        self._server = credentials.server
        self._headers = {"authorization": credentials.authorization} if credentials.authorization else {}
        self._pool = urllib3.PoolManager(maxsize=32, ssl_context=credentials.tls, retries=False, timeout=60)
        self._resources: dict[tuple[str, str], Json] = {}
        self.warnings: list[str] = []  # those of the latest call

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        **query: str,
    ) -> Any:
        try:
            reply = self._pool.request(
                method,
                self._url(path, query),
                body=None if body is None else json.dumps(body),
                headers=self._headers | {"Content-Type": content_type},
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"cannot reach the API server: {error}") from error
        self.warnings = reply.headers.getlist("Warning")
        answer = reply.json() if "json" in reply.headers.get("Content-Type", "") else reply.data.decode()
        if reply.status >= 400:
            raise ApiError(reply.status, answer.get("message", "") if isinstance(answer, dict) else answer)
        return answer

    def _url(self, path: str, query: dict[str, str]) -> str:
        return self._server + path + (f"?{urlencode(query)}" if query else "")

    def get(self, path: str, **query: str) -> Any:
        return self.request("GET", path, **query)

    def find(self, path: str) -> Any:
        """The object, or None while it is absent or its server is unavailable."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status in (0, 404, 429) or error.status >= 500:
                return None
            raise

    def items(self, path: str, **query: str) -> list[Json]:
        return list(self.get(path, **query)["items"])

    def watch(self, path: str, **query: str) -> Iterator[Json]:
        """The events of one watch, until the server ends it."""
        url = self._url(path, {"watch": "true", **query})
        reply = self._pool.request("GET", url, headers=self._headers, preload_content=False, timeout=None)
        try:
            yield from map(json.loads, reply)
        finally:
            reply.close()

    def patch(self, path: str, changes: Json, **query: str) -> Any:
        return self.request("PATCH", path, changes, content_type="application/merge-patch+json", **query)

    def delete(self, path: str, **query: str) -> Any:
        return self.request("DELETE", path, **query)

    def create(self, manifest: Json, **query: str) -> Any:
        return self.request("POST", self.collection_of(manifest), manifest, **query)

    def apply(self, manifest: Json, *, manager: str = "plimsoll-sandbox") -> Any:
        """Creates or updates, by server-side apply."""
        return self.request(
            "PATCH",
            self.path_of(manifest),
            manifest,
            content_type="application/apply-patch+yaml",
            fieldManager=manager,
            force="true",
        )

    def path_of(self, manifest: Json) -> str:
        return f"{self.collection_of(manifest)}/{manifest['metadata']['name']}"

    def collection_of(self, manifest: Json) -> str:
        version, kind = key = manifest["apiVersion"], manifest["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"

        def discover() -> Json | None:
            resources = (self.find(root) or {}).get("resources", [])
            return next((r for r in resources if r["kind"] == kind and "/" not in r["name"]), None)

        if key not in self._resources:  # a new CRD takes a moment to be served
            self._resources[key] = wait_for(f"the API server to serve {kind}", discover, timeout_s=30)
        if self._resources[key]["namespaced"]:
            root += f"/namespaces/{manifest['metadata'].get('namespace', 'default')}"
        return f"{root}/{self._resources[key]['name']}"

    def create_namespace(self, name: str, labels: dict[str, str] | None = None) -> None:
        """Returns when pods can be created in it."""
        self.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}}
        )
        self.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}
        )
