"""These stop parts of the cluster, so they come last, and one at a time."""

import threading

import pytest

from e2e.sizing.helpers import App, eventually, requests_of, template, uids, written_of
from e2e.sizing.way_back.nodes import Pool, placeholders_of
from plimsoll_sandbox.chart import NAMESPACE
from plimsoll_sandbox.nodes.script import is_ready

STEPS = ("ordered", "bound", "evicted")
VICTIMS = ("operator", "extender", "API server")


@pytest.fixture(scope="module")
def apps(cluster):
    """Each has one full node."""
    made = {}
    for name, cores, replicas, spec in (
        ("killed", 4, 11, {}),
        ("unsteered", 2, 2, {"schedulerName": "plimsoll"}),
        ("unsized", 2, 2, {}),
    ):
        pool = Pool(cluster, name)
        pool.add(cores)
        made[name] = App(cluster, name, template(spec=pool.spec | spec), replicas=replicas), pool
    for app, _ in made.values():
        app.until_cores(lambda cores: cores < 0.35)
    return made


def test_a_kill_at_any_step_loses_no_written_request_and_evicts_no_pod_twice(cluster, apps):
    """Each new node has room for one replacement, and each replacement is met by one kill."""
    app, pool = apps["killed"]
    originals, armed, struck = uids(app.pods()), [], threading.Event()
    processes = {name: service.process for name, service in cluster.services.items()}
    processes["API server"] = cluster.sandbox.plane.api_server

    def strike(step):
        if armed and armed[0] == step:
            processes[armed[1]].stop()
            armed.clear()
            struck.set()

    def placeholder_changed(pod):
        if pod["spec"].get("nodeName") and pod in placeholders_of(app):
            strike("bound")

    def pod_changed(pod):
        if pod["metadata"]["uid"] in app.evicted and "deletionTimestamp" not in pod["metadata"]:
            strike("evicted")

    cluster.listeners[NAMESPACE].append(placeholder_changed)
    cluster.listeners[app.namespace].append(pod_changed)
    app.opt_out()
    for replaced, (victim, step) in enumerate(((v, s) for v in VICTIMS for s in STEPS), start=1):
        eventually(lambda: placeholders_of(app))
        struck.clear()
        armed[:] = step, victim
        strike("ordered") if step == "ordered" else pool.add(2)
        assert struck.wait(300), (victim, step)
        processes[victim].start()
        eventually(lambda: cluster.api.find("/readyz") and cluster.api.find(app.path))
        if step == "ordered":
            pool.add(2)
        eventually(
            app.pods,
            lambda pods, count=replaced: len(uids(filter(is_ready, pods)) - originals) >= count,
            show=len,
        )
        for pod in app.pods():
            assert requests_of(pod)[0] == 2 or written_of(pod)["app"]["cpu"] == "2"
    pods = app.until_cores(lambda cores: cores == 2)
    assert len(originals - uids(pods)) == 9 and app.evicted <= originals
    for service in cluster.services.values():
        service.wait_until_ready()


def test_no_pod_is_evicted_while_the_scheduler_of_its_replacement_is_down(cluster, apps):
    app, pool = apps["unsteered"]
    pool.add(2)
    cluster.scheduler.stop()
    app.opt_out()
    assert "scheduler is down" in app.waits_for("Eviction")["message"] and not app.evicted
    cluster.scheduler.start()
    app.until_cores(lambda cores: cores == 2)


def test_pods_that_came_as_written_while_the_operator_was_down_are_sized_and_run(cluster, apps):
    app, _ = apps["unsized"]
    operator = cluster.services["operator"].process
    operator.stop(grace_s=30)
    app.scale(4)
    pods = eventually(app.pods, lambda pods: len(pods) == 4)
    assert [requests_of(pod)[0] for pod in pods if not pod["spec"].get("nodeName")] == [2, 2]
    operator.start()
    assert uids(app.until_cores(lambda cores: cores < 0.5)) == uids(pods)
