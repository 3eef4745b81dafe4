"""`plimsoll trace record` against a real Prometheus."""

import os
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

from e2e.prometheus import running_prometheus
from e2e.traces.history import GIB, MINUTES, START, everything
from plimsoll_cli.main import app
from plimsoll_kube.usage.prometheus import PrometheusAccess
from plimsoll_simulation.placement import replay, scheduler
from plimsoll_traces import FOREVER, read_placement, read_quota
from plimsoll_traces.recording import running
from plimsoll_traces.recording.querying import History
from tests.traces.samples import content

PROD = 'cluster="prod"'
END = START + 60 * MINUTES


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), everything()) as url:
        yield url


def record(url, out, *flags):
    command = ["trace", "record", f"--prometheus-url={url}", f"--end={END}", "--duration=8h", f"--out={out}"]
    return CliRunner().invoke(app, [*command, f"--selector={PROD}", *flags], catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(url, tmp_path_factory):
    out = tmp_path_factory.mktemp("recorded")
    result = record(url, out)
    assert result.exit_code == 0, result.output
    return out


@pytest.fixture(scope="module")
def trace(folder):
    return read_placement(folder)


def row(trace, pod):
    return trace.pods.name.tolist().index(pod)


def demand(trace, pod):
    return trace.usage.demand[trace.usage.pod == row(trace, pod)]


def test_nodes_come_and_go_but_outlast_an_outage(trace):
    nodes = trace.nodes
    assert (trace.origin, trace.steps) == (START, MINUTES // 5)
    assert nodes.name.tolist() == ["general-1", "general-2", "gpu-1", "spot-1"]
    assert nodes.zone.tolist() == ["north", "south", "south", "north"]
    assert nodes.created.tolist() == [0, 0, 0, 3600]
    assert nodes.ended[:3].tolist() == [FOREVER] * 3
    assert 7200 <= nodes.ended[3] <= 7500  # Prometheus shows a series for five minutes more
    assert any("steps have no data" in note for note in trace.provenance.notes)


def test_pods_have_their_workload_requests_and_real_node(trace):
    pods = trace.pods
    found = zip(pods.kind, pods.workload, pods.request[:, 0], trace.nodes.name[pods.node], strict=True)
    assert dict(zip(pods.name, found, strict=True)) == {
        "shop/web-5d9f-a": ("Deployment", "web", 1.5, "general-1"),  # with its sidecar
        "shop/db-0": ("StatefulSet", "db", 1, "general-1"),
        "shop/db-0~2": ("StatefulSet", "db", 1, "general-2"),
        "data/sum-29538720-x": ("CronJob", "sum", 1, "spot-1"),
        "data/learn": ("Job", "learn", 2, "gpu-1"),
        "system/logs-a": ("DaemonSet", "logs", 1, "general-2"),
    }
    assert pods.name[trace.pinned].tolist() == ["system/logs-a"]


def test_a_finished_job_ends_though_its_pod_remains(trace):
    job = row(trace, "data/sum-29538720-x")
    assert (trace.pods.created[job], trace.pods.ended[job]) == (3600, 6000)


def test_usage_is_steady_through_duplicates_a_reset_a_restart_and_a_gap(trace):
    cpu, memory = demand(trace, "shop/web-5d9f-a").T
    assert len(cpu) == trace.steps
    assert cpu == pytest.approx(0.75, abs=0.1)
    assert np.median(cpu) == 0.75
    assert set(memory) == {2 * GIB}


def test_a_reused_name_makes_two_pods_each_with_its_own_usage(trace):
    old, new = row(trace, "shop/db-0"), row(trace, "shop/db-0~2")
    assert trace.pods.ended[old] == trace.pods.created[new] == 390 * 60
    assert [np.median(demand(trace, pod)[:, 0]) for pod in ("shop/db-0", "shop/db-0~2")] == [1, 2]


def test_pods_are_allowed_by_taints_selectors_volumes_and_devices(trace):
    def allowed(pod):
        return trace.nodes.name[trace.allowed_nodes[trace.pods.allowed[row(trace, pod)]]].tolist()

    assert allowed("shop/web-5d9f-a") == ["general-1", "general-2", "spot-1"]
    assert allowed("data/sum-29538720-x") == ["spot-1"]
    assert allowed("shop/db-0") == ["general-1", "spot-1"]
    assert allowed("data/learn") == ["gpu-1"]


def test_the_recording_replays_as_it_was(trace):
    pod, node, _ = replay(trace, scheduler("recorded")).decisions.T
    assert node[pod.argsort()].tolist() == trace.pods.node.tolist()


def test_the_quota_trace_has_asks_use_and_what_other_pods_leave(folder):
    quota = read_quota(folder)
    assert (quota.tenants, quota.resources) == (("data", "shop"), ("cpu",))
    assert quota.asked[[0, 42, -1], :, 0].tolist() == [
        [0, 10],
        [20, 10],
        [20, 12],
    ]  # step 42 is in the outage
    assert quota.demand[-1, :, 0].tolist() == [2, 2.5]
    assert quota.present[[11, 12], 0].tolist() == [False, True]
    assert quota.capacity[[0, 15, -1], 0].tolist() == [24 - 3, 32 - 1, 24 - 1]


def test_anonymizing_leaves_no_name_and_the_same_replay(url, tmp_path, trace):
    assert record(url, tmp_path, "--anonymize").exit_code == 0
    hidden = read_placement(tmp_path)
    everything_kept = str([content(hidden, ()), content(read_quota(tmp_path), ())])
    for name in ("shop", "web", "db-0", "general", "north", "logs", "prod", "127.0.0.1"):
        assert name not in everything_kept
    assert not (tmp_path / ".recording").exists()
    assert np.array_equal(*(replay(t, scheduler("default")).decisions for t in (hidden, trace)))


def test_an_interrupted_recording_keeps_what_it_has_and_goes_on(url, tmp_path, trace, monkeypatch):
    plan = running.Plan(
        folder=tmp_path, duration=8 * 3600, prometheus=PrometheusAccess(url=url), selector=PROD, end=END
    )
    part = running.record(plan, lambda done, _: done and os.kill(os.getpid(), signal.SIGTERM))
    assert (part.cut_short_by, read_placement(tmp_path).steps) == ("interrupted", 72)

    asked, read = [], History.read
    monkeypatch.setattr(History, "read", lambda self, steps: asked.append(len(steps)) or read(self, steps))
    assert record(url, tmp_path).exit_code == 0
    assert asked == [trace.steps - 72]
    assert content(read_placement(tmp_path)) == content(trace)


def test_a_range_that_prometheus_refuses_is_split(tmp_path, trace, monkeypatch, caplog):
    monkeypatch.setattr(running, "_RETRY_SECONDS", 0)
    with running_prometheus(tmp_path / "small", everything(), flags=["--query.max-samples=1200"]) as url:
        assert record(url, tmp_path / "out").exit_code == 0
    assert "too many samples" in caplog.text
    assert content(read_placement(tmp_path / "out")) == content(trace)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--selector=", "Prometheus has 2 clusters"),
        ('--selector=cluster="none"', "no node was seen"),
        ('--selector=cluster="staging"', "no pod was seen"),
        ('--selector=cluster="prod"} or up{a="b"', "the selector must be label matchers"),
        ("--end=2026-03-01T08:00", "--end needs a time zone"),
        ("--end=5", "would start before 1970"),
        ("--step=0s", "--step must be from 1s to 1h"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(url, tmp_path, flag, message):
    result = record(url, tmp_path, flag)
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert message in result.stderr


def test_a_finished_recording_is_not_overwritten(url, folder):
    assert "already holds a trace" in record(url, folder).stderr
