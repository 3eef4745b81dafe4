"""Each story is a test. They run side by side."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from e2e.sizing.helpers import App, budget, eventually, policy, requests_of, template, uids, written_of
from e2e.sizing.way_back.nodes import Pool, placeholders_of
from plimsoll_kube.objects.quantities import amount
from plimsoll_kube.sizing.pauses import Pause, pause_manifest
from plimsoll_sandbox import manifests
from plimsoll_sandbox.nodes.script import is_ready

ROUTED = {"plimsoll.dev/placement": "enabled"}


def count_ready(app):
    """A list that gets the number of Ready pods at each change from now on."""
    counts = []
    app.cluster.listeners[app.namespace].append(lambda _: counts.append(sum(map(is_ready, app.pods()))))
    return counts


def until_packed(pool, apps, most_nodes):
    for app in apps:
        app.until_cores(lambda cores: cores < 0.5)
    eventually(pool.nodes, lambda nodes: len(nodes) <= most_nodes)
    for app in apps:
        app.until_cores(lambda cores: cores < 0.5)


def the_manuals_example_is_packed_and_then_surges(cluster, *, autoscaler, most_away):
    name = f"surge-{autoscaler}"
    pool = Pool(cluster, name)
    pool.add_for_autoscaler(autoscaler, 9)
    pods = template(spec=pool.spec, uses={"ready-after": "1"})
    app = App(cluster, name, pods, replicas=36, labels=ROUTED, beside=[budget(most_away)])
    app.until(is_ready)
    with pool.autoscaled(autoscaler):
        until_packed(pool, [app], 2)
        surge(pool, app, most_away)


def surge(pool, app, most_away):
    ready, before, drained = count_ready(app), uids(app.pods()), app.evicted
    app.use(cpu="800m")
    eventually(pool.unserved_cores, lambda cores: cores > 8)
    app.until_cores(lambda cores: cores == 2)
    eventually(pool.unserved_cores, lambda cores: cores == 0)
    assert min(ready) >= 36 - min(most_away, 9)
    assert app.events("EvictedForRoom") and len((app.evicted - drained) & before) >= 28
    changes = app.profile(lambda status: "waiting" not in status["sizing"])["status"]["sizing"]["changes"]
    assert any((each["reason"], each["to"].get("cpu")) == ("Suffered", "2") for each in changes), changes

    # The new nodes stay, and load that comes and goes moves nothing.
    # An autoscaler may have added a spare node, and is free to drain that.
    eventually(lambda: not placeholders_of(app))
    for cores in ("200m", "800m", "200m"):
        app.use(cpu=cores)
        time.sleep(10)
        assert len(pool.nodes()) >= 9 and not placeholders_of(app)
        assert all(requests_of(pod)[0] == 2 for pod in app.pods())


def a_packed_cluster_is_restored_whatever_ends_the_sizing(cluster, *, autoscaler):
    pool = Pool(cluster, f"restore-{autoscaler}")
    pool.add_for_autoscaler(autoscaler, 4)
    apps = {
        cause: App(cluster, f"{cause}-{autoscaler}", template(spec=pool.spec), replicas=3)
        for cause in ("label", "opt-out", "hpa", "window", "pause")
    }
    for app in apps.values():
        app.until(is_ready)
    with pool.autoscaled(autoscaler):
        until_packed(pool, apps.values(), 1)

    begins = datetime.now(UTC) + timedelta(minutes=50)
    window = {"from": begins.isoformat(), "until": (begins + timedelta(days=1)).isoformat()}
    apps["label"].unlabel()
    apps["opt-out"].opt_out()
    cluster.api.create(manifests.hpa(apps["hpa"].namespace, "web", least=3, most=3, percent=10))
    apps["window"].add(policy(asWritten=[window]))
    cluster.api.create(pause_manifest(Pause(namespace=apps["pause"].namespace, restore=True)))

    # Until nodes come, a profile shows the present request and what it waits for.
    def waiting():
        statuses = (app.profile(bool)["status"] for app in apps.values())
        return [
            each
            for status in statuses
            if status.get("reason") == "Restoring"
            for each in status["sizing"].get("waiting", ())
        ]

    pod = eventually(waiting)[0]
    assert amount(pod["current"]["cpu"]) < amount(pod["wanted"]["cpu"]) == 2 and pod["message"]
    with pool.autoscaled(autoscaler):
        for app in apps.values():
            app.until_cores(lambda cores: cores == 2)
    for cause in ("label", "opt-out"):
        apps[cause].until(lambda pod: written_of(pod) is None)
    assert len(pool.nodes()) >= 4


def nothing_is_evicted_in_a_cluster_that_is_too_small(cluster):
    pool = Pool(cluster, "too-small")
    pool.add(2)
    app = App(cluster, "too-small", template(spec=pool.spec), replicas=4)
    before = uids(app.until_cores(lambda cores: cores < 0.5))
    app.unlabel()
    assert "too small" in app.waits_for("ClusterTooSmall")["message"]
    (event,) = eventually(lambda: app.events("ClusterTooSmall"))
    assert event["involvedObject"]["uid"] == app.created["metadata"]["uid"]
    metric = partial(cluster.services["operator"].metric, namespace=app.namespace)
    eventually(lambda: metric("plimsoll_sizing_longest_wait_seconds", reason="ClusterTooSmall"))
    assert uids(app.pods()) == before

    pool.add(6)
    app.until_cores(lambda cores: cores == 2)
    assert len(app.evicted) == 3
    eventually(lambda: not placeholders_of(app))


def a_neighbour_makes_room_for_a_lone_replica(cluster):
    pool = Pool(cluster, "neighbours")
    pool.add(4)
    lone = App(cluster, "lone", template(spec=pool.spec))
    before = uids(lone.until(is_ready))
    others = App(cluster, "neighbours", template(spec=pool.spec, uses={"cpu": "1"}), replicas=2)
    lone.until_cores(lambda cores: cores < 0.5)
    others.until_cores(lambda cores: cores < 1.6)
    pool.add(4)
    lone.opt_out()
    assert uids(lone.until_cores(lambda cores: cores == 2)) == before
    others.until(is_ready)
    assert (
        len(others.evicted) == 1
        and "lone" not in eventually(lambda: others.events("EvictedForRoom"))[0]["message"]
    )


def a_stateful_set_keeps_its_replicas_apart_and_gets_its_room(cluster):
    pool, api = Pool(cluster, "stateful"), cluster.api
    apart = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
    spec = pool.spec | {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    }
    pool.add(2)
    pool.add(2)
    app = App(cluster, "stateful", template(spec=spec), replicas=0)
    app.replicas = 2
    api.delete(app.path)
    api.create(manifests.deployment("stateful", "web", 2, template(spec=spec)) | {"kind": "StatefulSet"})
    for number, pod in enumerate(app.until_cores(lambda cores: cores < 0.5)):
        filler = template({"cpu": "1500m"}, spec={"nodeName": pod["spec"]["nodeName"]})
        api.create(manifests.pod("default", f"filler-{number}", filler))
    pool.add(8)
    app.unlabel()
    eventually(lambda: [pod for pod in app.pods() if is_ready(pod) and not written_of(pod)])
    (waiting,) = eventually(
        lambda: [
            pod
            for pod in placeholders_of(app)
            if pod["status"].get("conditions") and not pod["spec"].get("nodeName")
        ]
    )
    assert "anti-affinity" in waiting["status"]["conditions"][0]["message"] and len(app.evicted) == 1
    pool.add(2)
    app.until_cores(lambda cores: cores == 2)
    assert len(app.evicted) == 2


def a_raise_that_needs_quota_and_a_new_pod_borrows_it(cluster):
    pool, api, member = Pool(cluster, "borrower"), cluster.api, {"pool": "lending"}
    pool.add(2)
    api.create_namespace("lender", member)
    plimsoll = {"apiVersion": "plimsoll.dev/v1alpha1"}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"requests.cpu": "18"}}}
    api.create(quota | {"metadata": {"namespace": "lender", "name": "compute"}})
    app = App(cluster, "borrower", template(spec=pool.spec), replicas=3, labels=member)
    app.until_cores(lambda cores: cores < 0.5)
    spec = {
        "namespaceSelector": {"matchLabels": member},
        "capacity": {"requests.cpu": "19"},
        "policy": "MaxMin",
    }
    api.create(plimsoll | {"kind": "QuotaPool", "metadata": {"name": "lending"}, "spec": spec})
    request = api.path_of(
        app.add(plimsoll | {"kind": "QuotaRequest", "spec": {"hard": {"requests.cpu": "10"}}})
    )
    eventually(lambda: api.get(request).get("status", {}).get("granted"))
    assert amount(api.get(request)["status"]["granted"]["requests.cpu"]) < 6
    pool.add(4)
    app.opt_out()
    app.until_cores(lambda cores: cores == 2)
    assert amount(api.get(request)["status"]["lent"]["requests.cpu"]) > 0


def pods_under_an_hpa_are_lowered_at_rest_and_scale_as_without_plimsoll(cluster):
    pool = Pool(cluster, "hpa")
    pool.add(32)
    pods = template({"cpu": "1", "memory": "256Mi"}, spec=pool.spec, uses={"shared-cpu": "400m"})
    app = App(cluster, "under-hpa", pods, replicas=4, labelled=False)
    hpa = cluster.api.create(manifests.hpa(app.namespace, "web", least=4, most=20, percent=60))
    cluster.api.patch(
        "/api/v1/namespaces/under-hpa", {"metadata": {"labels": {"plimsoll.dev/sizing": "enabled"}}}
    )
    before = uids(app.until(is_ready))
    app.until_cores(lambda cores: cores <= 0.5)
    time.sleep(15)  # three turns of the HPA
    assert uids(app.pods()) == before

    app.use(shared_cpu="4800m")

    def settled(pods):
        return len(pods) in (8, 9) and all(
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "1" for pod in pods
        )

    eventually(app.pods, settled, show=len)
    time.sleep(25)  # longer than it takes to scale down
    assert settled(app.pods()) and cluster.api.get(cluster.api.path_of(hpa))["spec"] == hpa["spec"]


STORIES = {
    "surge-karpenter": partial(
        the_manuals_example_is_packed_and_then_surges, autoscaler="karpenter", most_away=4
    ),
    "surge-cluster-autoscaler": partial(
        the_manuals_example_is_packed_and_then_surges, autoscaler="cluster-autoscaler", most_away=36
    ),
    **{
        f"restore-{kind}": partial(a_packed_cluster_is_restored_whatever_ends_the_sizing, autoscaler=kind)
        for kind in ("karpenter", "cluster-autoscaler")
    },
    **{
        story.__name__: story
        for story in (
            nothing_is_evicted_in_a_cluster_that_is_too_small,
            a_neighbour_makes_room_for_a_lone_replica,
            a_stateful_set_keeps_its_replicas_apart_and_gets_its_room,
            a_raise_that_needs_quota_and_a_new_pod_borrows_it,
            pods_under_an_hpa_are_lowered_at_rest_and_scale_as_without_plimsoll,
        )
    },
}


@pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)
def test_story(told, story):
    told[story].result()
