"""The extender's feed and publisher, with a stand-in for the API server that keeps what it is sent."""

from datetime import UTC, datetime

import msgspec

from plimsoll_extender.profiles.publisher import Publisher
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError
from plimsoll_kube.sizing.learned import StoredProfile
from plimsoll_kube.sizing.pods import SizablePod, pair
from plimsoll_kube.usage.metrics_api import Sample
from tests.extender.rig import Rig, key, on_node

SETTINGS = {"namespace": "plimsoll-system", "sizing": True, "learn_for_seconds": 600}


def stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


def advised(status):
    return pair(status["containers"][0]["advised"])


class Extender(Rig):
    def __init__(self, *, leading=True, nodes=1, **settings):
        settings = SETTINGS | settings
        super().__init__(nodes, **settings)
        self.leading, self.profiles, self.calls, self.written, self.live = leading, {}, [], [], {}
        self.owners_exist, self.refusing, self.renewed_at = True, False, None
        self.publisher = Publisher(
            self, self.cluster, Settings(**settings), self.metrics.registry, leading=lambda: self.leading
        )
        self.around = self.publisher.around
        self.around.labelled.add("team")
        self.around.pauses.watch.synced.set()

    def start(self, body, **status):
        body = on_node(body, "n0", self.now - 60)
        body["metadata"].setdefault("creationTimestamp", stamp(self.now))
        body["status"] |= status
        self.live[key(body)] = body
        self.cluster.pod_changed(key(body), msgspec.convert(body, SizablePod))
        return body

    def stop_all(self):
        while self.live:
            self.cluster.pod_gone(self.live.popitem()[0])

    async def run(self, seconds, *, every=30, cores=0.2, taken=None):
        """`cores` is for each container. It may be a function of the pod and the container's name."""
        for _ in range(0, seconds, every):
            self.wait(every)
            if self.live and cores is not None:
                self.cluster.pods_sampled([self._sample(body, cores, taken) for body in self.live.values()])
            await self.publisher.tick()

    def _sample(self, body, cores, taken):
        names = [each["name"] for each in body["spec"]["containers"]]
        used = tuple((name, cores(body, name) if callable(cores) else cores, 2**27) for name in names)
        return Sample(
            key(body), taken or self.now, 15, sum(each[1] for each in used), 2**27 * len(used), used
        )

    def hear(self, body):
        self.publisher.profile_changed(key(body), msgspec.convert(body, StoredProfile))

    @property
    def status(self):
        return self.profiles["deployment-web"]["status"]

    @property
    def needs(self):
        """As the operator reads them."""
        return msgspec.convert(self.profiles["deployment-web"], StoredProfile).published().needs

    async def patch(self, path, body, *_, **__):
        if body["kind"] == "Lease":
            self.renewed_at = self.now
            return
        self.calls.append(self.now)
        if self.refusing:
            raise ForbiddenError(403, "Forbidden", "the namespace is being deleted")
        body = msgspec.json.decode(msgspec.json.encode(body))
        before = self.profiles.get(body["metadata"]["name"], {"status": {}})["status"]
        if "sizing" in before:
            body["status"].setdefault("sizing", before["sizing"])
        self.profiles[body["metadata"]["name"]] = body
        self.written.append(key(body))
        self.hear(body)

    async def get(self, path):
        if not self.owners_exist:
            raise NotFoundError(404, "NotFound", path)

    async def delete(self, path):
        del self.profiles[path.rpartition("/")[2]]
