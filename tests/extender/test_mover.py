"""The faults that a real API server cannot be made to produce at the right moment."""

import json
from pathlib import Path

import msgspec
import pytest

from plimsoll_extender.rebalancing import mover as moving
from plimsoll_extender.rebalancing.store import JournalStore
from plimsoll_extender.settings import Settings
from plimsoll_kube.api import leases
from plimsoll_kube.api.errors import KubeError, UnreachableError, api_error
from plimsoll_kube.objects.core import as_node
from plimsoll_kube.objects.moving import LABEL
from plimsoll_kube.sizing.pauses import Pause, PauseObject, pause_manifest
from tests.extender.rig import Rig, node, on_node, pod

SETTINGS = {"rebalancing": "evict", "namespace": "plimsoll-system", "hot_for_seconds": 10}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def refusal(status):
    return api_error(json.dumps({"message": f"refused with {status}"}).encode(), status=status)


class Api:
    """Holds one workload's pods and the journal."""

    def __init__(self, pods=(), journal=None):
        self.pods, self.events, self.evictions = pods, [], []
        self.journal = {"metadata": {"resourceVersion": 1}, "data": journal}
        self.owner = {"uid": "owner"}
        self.down, self.renewals, self.messages = set(), 0, []
        self.scheduler, self.quotas = "plimsoll", []
        self.on_write, self.eviction_error = lambda: None, None

    async def list(self, path, params):
        return self.pods

    async def get(self, path):
        template = {"metadata": {}, "spec": {"schedulerName": self.scheduler}}
        if "leases" in path:
            self.renewals += 1
            renewed = 0 if path.rpartition("/")[2] in self.down else self.renewals
            return {"spec": {"holderIdentity": "one", "renewTime": str(renewed)}}
        if "resourcequotas" in path:
            return {"items": self.quotas}
        if "configmaps" in path:
            return json.loads(json.dumps(self.journal))
        spec = {"replicas": 2, "template": template}
        return {
            "metadata": {"labels": {LABEL: "enabled"}} | self.owner,
            "spec": spec,
            "status": {"readyReplicas": 2},
        }

    async def patch(self, path, body):
        self.on_write()
        if body["metadata"] != self.journal["metadata"]:
            raise refusal(409)
        self.journal = body | {"metadata": {"resourceVersion": body["metadata"]["resourceVersion"] + 1}}
        return self.journal

    async def create(self, path, body, params=None):
        if path.endswith("/events"):
            self.events.append(body["reason"])
            self.messages.append(body["message"])
        elif not params:
            self.evictions.append(body["deleteOptions"]["preconditions"]["uid"])
            if self.eviction_error:
                raise self.eviction_error

    def outcomes(self):
        return [move["outcome"] for move in json.loads(self.journal["data"]["journal.json"])["moves"]]


class Hot(Rig):
    def __init__(self, **settings):
        super().__init__(**SETTINGS)
        for name in ("n0", "n1", "n2"):
            body = node(name)
            body["status"]["allocatable"]["pods"] = "110"
            self.add(body)
        self.replicas = [pod(deployment="web") for _ in range(2)]
        for replica, name in zip(self.replicas, self.names, strict=False):
            replica["metadata"]["ownerReferences"][0] |= {"apiVersion": "apps/v1", "uid": "owner"}
            self.bind(replica, name, running_since=self.now - 600)
        self.api = Api([on_node(self.replicas[0], "n0", self.now - 600) | {"status": READY}])
        self.leading = True
        settings, registry = Settings(**SETTINGS, **settings), self.metrics.registry
        self.mover = moving.Mover(self.api, self.scorer, settings, registry, leading=lambda: self.leading)
        self.mover.pauses.watch.synced.set()

    def pause(self, namespace, **fields):
        manifest = pause_manifest(Pause(namespace=namespace, reason="an incident", **fields))
        self.mover.pauses._put(namespace, msgspec.convert(manifest, PauseObject))

    async def cycles(self, count):
        for _ in range(count):
            self.wait(15)
            for replica in self.replicas:
                self.sample_pod(replica, 3)
            self.sample({"n0": 0.95, "n1": 0.2, "n2": 0.1})
            await self.mover.cycle()


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(moving, "NOTICE_SECONDS", 0)
    monkeypatch.setattr(leases, "_POLL_SECONDS", 0)
    monkeypatch.setattr(leases, "_RENEWAL_SECONDS", 0.5)


@pytest.fixture
def hot():
    return Hot()


async def test_a_pod_is_evicted_once_by_its_uid(hot):
    await hot.cycles(10)
    assert hot.api.evictions == [hot.replicas[0]["metadata"]["uid"]]
    assert hot.api.events == ["NodeHot", "MovedOffHotNode"]


async def test_a_standby_writes_nothing(hot):
    hot.leading = False
    await hot.cycles(3)
    assert (hot.api.evictions, hot.api.events, hot.api.journal["data"]) == ([], [], None)


@pytest.mark.parametrize("status", [403, 404, 409, 429, 500])
async def test_a_refused_eviction_frees_the_room_and_is_not_pressed(hot, status):
    hot.api.eviction_error = refusal(status)
    await hot.cycles(10)
    assert (len(hot.api.evictions), hot.api.outcomes()) == (1, ["refused"])
    assert hot.api.events == ["NodeHot", "MoveFailed", "NodeHot"]
    assert not hot.cluster.ledger.reserved


@pytest.mark.parametrize("error", [UnreachableError("no answer"), refusal(504)], ids=["lost", "timed out"])
async def test_an_eviction_that_may_have_happened_is_not_repeated(hot, error):
    hot.api.eviction_error = error
    with pytest.raises(KubeError):
        await hot.cycles(1)
    await hot.cycles(10)
    assert (len(hot.api.evictions), hot.api.outcomes()) == (1, ["open"])


async def test_a_leader_whose_journal_is_out_of_date_evicts_nothing(hot):
    hot.api.on_write = lambda: hot.api.journal["metadata"].update(resourceVersion=99)
    with pytest.raises(KubeError):
        await hot.cycles(1)
    assert not hot.api.evictions


def tainted(name):
    taints = [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]
    return lambda hot: hot.cluster.node_changed(name, as_node(node(name, taints=taints)))


@pytest.mark.parametrize(
    "change",
    [
        tainted("n0"),
        tainted("n2"),
        lambda hot: hot.cluster.node_gone("n2"),
        lambda hot: (hot.wait(2), hot.sample({"n0": 0.5})),
        lambda hot: setattr(hot, "leading", False),
        lambda hot: hot.api.pods[0]["metadata"].update(annotations={LABEL: "disabled"}),
        lambda hot: hot.pause("team"),
        lambda hot: hot.api.down.add("plimsoll-scheduler"),
    ],
    ids=[
        "source drained",
        "target drained",
        "target gone",
        "cooled",
        "deposed",
        "opted out",
        "paused",
        "scheduler down",
    ],
)
async def test_a_move_is_called_off_if_things_change_before_the_eviction(hot, change):
    hot.api.on_write = lambda: change(hot)
    await hot.cycles(1)
    assert (hot.api.evictions, hot.api.outcomes()) == ([], ["refused"])


async def test_a_journal_of_version_1_opens_and_a_later_one_stops_moves():
    text = Path(__file__).with_name("journal-1.json").read_text()
    (move,) = await JournalStore(Api(journal={"journal.json": text}), "any").read()
    assert (move.pod.workload, move.target, move.outcome) == ("shop/Deployment/web", "n2", "open")
    later = text.replace('"version":1', '"version":2')
    with pytest.raises(KubeError, match="this release cannot read"):
        await JournalStore(Api(journal={"journal.json": later}), "any").read()


@pytest.mark.parametrize("owner", [{"uid": "a namesake"}, {"deletionTimestamp": "2026-01-01T00:00:00Z"}])
async def test_a_pod_that_its_owner_would_not_replace_stays(hot, owner):
    hot.api.owner |= owner
    await hot.cycles(3)
    assert (hot.api.evictions, hot.api.events) == ([], ["NodeHot"])


@pytest.mark.parametrize("name", ["web/status", "web?watch=true", "..", "w" * 254])
@pytest.mark.parametrize("of", ["owner", "claim"])
async def test_text_in_a_pod_that_names_no_object_goes_into_no_path(hot, of, name):
    (body,) = hot.api.pods
    if of == "owner":
        body["metadata"]["ownerReferences"][0]["name"] = name
    else:
        body["spec"]["volumes"] = [{"persistentVolumeClaim": {"claimName": name}}]
    await hot.cycles(3)
    assert (hot.api.evictions, hot.api.events) == ([], ["NodeHot"])


@pytest.mark.parametrize(
    ("down", "settings", "scheduler"),
    [
        ("scheduler", {}, "plimsoll"),
        ("operator", {"sizing": True}, "plimsoll"),
        ("operator", {"routed_namespaces": {}}, "default-scheduler"),
    ],
)
async def test_no_pod_is_evicted_until_its_replacement_can_be_admitted_and_steered(down, settings, scheduler):
    hot = Hot(**settings)
    hot.api.scheduler = scheduler
    hot.api.down = {leases.SCHEDULER_LEASE if down == "scheduler" else leases.WEBHOOKS_LEASE}
    await hot.cycles(1)
    assert (hot.api.evictions, hot.api.journal["data"]) == ([], None)
    assert f"No move: Plimsoll's {down} is not running" in hot.api.messages[0]
    hot.api.down = set()
    await hot.cycles(1)
    assert len(hot.api.evictions) == 1


async def test_a_pod_that_needs_no_webhook_moves_without_the_operator(hot):
    hot.api.down = {leases.WEBHOOKS_LEASE}
    await hot.cycles(1)
    assert len(hot.api.evictions) == 1


@pytest.mark.parametrize(("used", "evictions"), [("4", 1), ("4100m", 0)])
async def test_a_pod_stays_if_an_overdrawn_quota_would_refuse_its_replacement(hot, used, evictions):
    hot.api.quotas = [{"spec": {"hard": {"requests.cpu": "4"}}, "status": {"used": {"requests.cpu": used}}}]
    await hot.cycles(2)
    assert len(hot.api.evictions) == evictions


@pytest.mark.parametrize("namespace", ["plimsoll-system", "team"])
async def test_no_pod_moves_until_a_pause_ends(hot, namespace):
    hot.pause(namespace, until=hot.now + 100)
    hot.pause("another-team")
    await hot.cycles(6)
    assert (hot.api.evictions, hot.api.events) == ([], ["NodeHot"])
    assert "is paused until" in hot.api.messages[0]
    await hot.cycles(1)
    assert len(hot.api.evictions) == 1
