"""A client that answers from a dict, for the states that a sandbox cannot be put in."""

import asyncio

import msgspec

from plimsoll_kube.api.client import Batch, Client
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.sizing.profiles import profile_name, profile_path


def profile(name="web", namespace="shop", **status):
    container = {"name": "app", "pods": 2, "written": {"cpu": "2"}, "current": {"cpu": "500m"}}
    container |= {"planned": {"cpu": "500m"}, "advised": {"cpu": "500m"}}
    totals = {"written": {"cpu": "4"}, "current": {"cpu": "1"}, "planned": {"cpu": "1"}}
    owner = {"kind": "Deployment", "name": name}
    return {
        "metadata": {"namespace": namespace, "name": profile_name("Deployment", name)},
        "spec": {"workload": owner, "controller": owner},
        "status": {"state": "Ready", "pods": 2, "containers": [container], "totals": totals} | status,
    }


class StandIn(Client):
    def __init__(self, *profiles):
        self.profiles, self.error, self.answering = profiles, None, asyncio.Event()
        self.answering.set()
        self.lists = {}  # other objects, by path

    async def batches(self, path, params=None):
        await self.answering.wait()
        if self.error:
            raise self.error
        found = self.profiles if path.endswith("/workloadprofiles") else self.lists.get(path, ())
        if "/namespaces/" in path:
            found = [each for each in found if f"/{each['metadata']['namespace']}/" in path]
        yield Batch([msgspec.Raw(msgspec.json.encode(each)) for each in found])

    async def get(self, path, params=None):
        if self.error:
            raise self.error
        for each in self.profiles:
            if path == profile_path(
                f"{each['metadata']['namespace']}/Deployment/{each['spec']['workload']['name']}"
            ):
                return each
        raise (
            ForbiddenError(403, "Forbidden", path) if "rbac" in path else NotFoundError(404, "NotFound", path)
        )
