"""`plimsoll_kube`'s client made blocking, for the scripts that drive a cluster: the demo and the tests."""

import asyncio
import json
import threading
import weakref
from collections.abc import AsyncGenerator, Coroutine, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from plimsoll_kube.api.client import Json as Json
from plimsoll_kube.api.client import connect
from plimsoll_kube.api.errors import ApiError as ApiError
from plimsoll_kube.api.errors import UnreachableError
from plimsoll_sandbox.processes import wait_for

T = TypeVar("T")
_LOOP = asyncio.new_event_loop()  # runs every call and every watch, so nothing on it may block
threading.Thread(target=_LOOP.run_forever, daemon=True).start()


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _LOOP)


def run(work: Coroutine[Any, Any, T]) -> T:
    try:
        return start(work).result()
    except UnreachableError as error:
        raise ApiError(0, "Unreachable", str(error)) from error


class Api:
    """Every failure is an ApiError, with status 0 if the server could not be reached."""

    def __init__(self, kubeconfig: Path | None) -> None:
        connection = connect(kubeconfig, manager="plimsoll-sandbox")
        self.client = run(connection.__aenter__())
        weakref.finalize(self, lambda: start(connection.__aexit__(None, None, None)))
        self._resources: dict[tuple[str, str], Json] = {}
        self.warnings: list[str] = []  # those of the latest call

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        **query: str,
    ) -> Any:
        async def call() -> Any:
            async with self.client.open(
                method, path, params=query, body=body, content_type=content_type
            ) as reply:
                self.warnings = reply.headers.getall("Warning", [])
                return await (reply.json() if "json" in reply.content_type else reply.text())

        return run(call())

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

        async def lines() -> AsyncGenerator[bytes, None]:
            params = {"watch": "true", **query}
            async with self.client.open("GET", path, params=params, silence_seconds=3600) as reply:
                while True:
                    yield await reply.content.readline()

        stream = lines()
        try:
            while line := run(anext(stream)):
                yield json.loads(line)
        finally:
            run(stream.aclose())

    def patch(self, path: str, changes: Json, **query: str) -> Any:
        return self.request("PATCH", path, changes, content_type="application/merge-patch+json", **query)

    def delete(self, path: str, **query: str) -> Any:
        return self.request("DELETE", path, **query)

    def create(self, manifest: Json, **query: str) -> Any:
        return self.request("POST", self.collection_of(manifest), manifest, **query)

    def apply(self, manifest: Json, *, manager: str = "plimsoll-sandbox") -> Any:
        """Creates or updates, by server-side apply."""
        how = {"fieldManager": manager, "force": "true"}
        return run(self.client.patch(self.path_of(manifest), manifest, how, kind="apply"))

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
