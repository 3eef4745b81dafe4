"""Reserving and fencing, against an API server whose writes can be refused, lost or made to land late."""

import copy
import itertools

import pytest

from plimsoll_kube.api.errors import ApiError, ConflictError, NotFoundError, UnreachableError
from plimsoll_operator.quota.api import names
from plimsoll_operator.quota.apply.reservations import NotLeadingError, QuotaWriter
from plimsoll_operator.quota.cache.cluster import ClusterCache
from plimsoll_operator.quota.plan.drafts import Write

POOL, QUOTA = f"{names.POOLS}/general", f"{names.quotas_in('a')}/compute"


class Server:
    def __init__(self):
        self.objects, self.late, self.fault, self._versions = {}, [], None, itertools.count(1)
        self.store(POOL, {"metadata": {"name": "general"}, "spec": {"namespaceSelector": {}}})

    def store(self, path, body):
        body["metadata"] |= {"uid": path, "resourceVersion": str(next(self._versions))}
        self.objects[path] = body
        return copy.deepcopy(body)

    def _send(self, act):
        if isinstance(self.fault, UnreachableError):
            self.late.append(act)
        if self.fault:
            raise self.fault
        return act()

    async def list(self, path):
        plural = path.rpartition("/")[2]
        return [copy.deepcopy(body) for at, body in self.objects.items() if f"/{plural}/" in at]

    async def replace(self, _, body):
        if body["metadata"]["resourceVersion"] != self.objects[POOL]["metadata"]["resourceVersion"]:
            raise ConflictError(409, "Conflict", "modified")
        return self.store(POOL, self.objects[POOL] | {"status": copy.deepcopy(body["status"])})

    async def create(self, _, body):
        def act():
            if QUOTA in self.objects:
                raise ConflictError(409, "AlreadyExists", "exists")
            return self.store(QUOTA, body | {"metadata": body["metadata"] | {"namespace": "a"}})

        return self._send(act)

    async def patch(self, path, changes, kind="merge"):
        def act():
            if path not in self.objects:
                raise NotFoundError(404, "NotFound", "gone")
            body = copy.deepcopy(self.objects[path])
            if kind == "merge":
                body["metadata"].setdefault("annotations", {}).update(changes["metadata"]["annotations"])
            for step in changes if kind == "json" else ():
                *parents, field = step["path"].split("/")[1:]
                parent = body[parents[0]] if parents else body
                if step["op"] == "add":
                    parent[field] = step["value"]
                elif parent.get(field) != step["value"]:
                    raise ApiError(422, "Invalid", "test failed")
            return self.store(path, body)

        return self._send(act)

    def reserved(self):
        return [entry["hard"] for entry in self.objects[POOL]["status"]["ledger"]["reservations"]]


class Replica:
    def __init__(self, server, name):
        self.server, self.cache, self.leading = server, ClusterCache(), True
        self.writer = QuotaWriter(server, self.cache, identity=name, leading=lambda: self.leading)

    @property
    def pool(self):
        return self.cache.pools.get("general")

    async def lead(self):
        await self.cache.pools.refresh(self.server)
        await self.writer.take_over(self.pool)
        return self

    async def reserve(self, cpu):
        quota = self.cache.quotas.get("compute", "a")
        write = Write(
            namespace="a",
            name="compute",
            replaces=quota,
            hard={"cpu": cpu},
            notes={},
            generation=1,
            restores=False,
        )
        await self.writer.record(self.pool, {}, [write])
        return write


@pytest.fixture
def server():
    server = Server()
    server.store(QUOTA, {"metadata": {"name": "compute", "namespace": "a"}, "spec": {"hard": {"cpu": "1"}}})
    return server


async def test_a_write_is_reserved_until_it_lands(server):
    replica = await Replica(server, "one").lead()

    write = await replica.reserve("5")
    assert server.reserved() == [{"cpu": "5"}]
    await replica.writer.write(write)

    assert (server.objects[QUOTA]["spec"]["hard"], replica.writer.unsettled) == ({"cpu": "5"}, [])


async def test_a_stale_leader_cannot_reserve(server):
    stale = await Replica(server, "one").lead()
    await Replica(server, "two").lead()

    with pytest.raises(ConflictError):
        await stale.reserve("5")

    await stale.cache.pools.refresh(server)
    assert (server.reserved(), stale.writer.is_ours(stale.pool)) == ([], False)


@pytest.mark.parametrize("exists", [True, False])
async def test_a_new_leader_defeats_a_write_that_the_last_one_reserved(server, exists):
    if not exists:
        del server.objects[QUOTA]
    stale = await Replica(server, "one").lead()
    write = await stale.reserve("5")

    successor = await Replica(server, "two").lead()

    with pytest.raises(ApiError):
        await stale.writer.write(write)
    assert successor.cache.quotas.get("compute", "a").written == {"cpu": "1" if exists else "5"}


async def test_a_write_without_an_answer_stays_reserved_until_it_cannot_land(server):
    replica = await Replica(server, "one").lead()
    write = await replica.reserve("5")
    server.fault = UnreachableError("no answer")

    with pytest.raises(UnreachableError):
        await replica.writer.write(write)
    await replica.writer.settle()
    assert len(replica.writer.unsettled) == 1

    server.fault = None
    await replica.writer.settle()
    assert replica.writer.unsettled == []
    with pytest.raises(ApiError):
        server.late[0]()


@pytest.mark.parametrize(("status", "still_reserved"), [(403, 0), (504, 1)])
async def test_only_a_clear_refusal_frees_a_reservation(server, status, still_reserved):
    replica = await Replica(server, "one").lead()
    write = await replica.reserve("5")
    server.fault = ApiError(status, "", "no")

    with pytest.raises(ApiError):
        await replica.writer.write(write)

    assert len(replica.writer.unsettled) == still_reserved


async def test_a_replica_that_lost_the_lease_writes_nothing(server):
    replica = await Replica(server, "one").lead()
    write = await replica.reserve("5")
    replica.leading = False

    with pytest.raises(NotLeadingError):
        await replica.writer.write(write)

    assert server.objects[QUOTA]["spec"]["hard"] == {"cpu": "1"}
