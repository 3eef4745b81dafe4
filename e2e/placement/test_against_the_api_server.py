"""Our arithmetic on quantities and pods, checked against what Kubernetes itself computes."""

import itertools
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plimsoll_kube.objects.core import as_pod
from plimsoll_kube.objects.quantities import amount, format_quantity, parse_quantity
from plimsoll_kube.objects.requests import pod_limits, pod_requests
from plimsoll_sandbox.api import ApiError
from plimsoll_sandbox.processes import wait_for
from tests.kube.strategies import NOT_QUANTITIES, QUANTITIES

RESOURCES = {"cpu": "m", "memory": "Mi", "ephemeral-storage": "k"}
AMOUNTS = st.fixed_dictionaries({}, optional={name: st.integers(1, 4000) for name in RESOURCES})
_numbers = itertools.count()


def canonical(api, text):
    """The API server's own spelling of a quantity. This field, unlike a request, is not rounded further."""
    spec = {
        "containers": [{"name": "app", "image": "none"}],
        "volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": text}}],
    }
    pod = api.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "dry"}, "spec": spec}, dryRun="All"
    )
    return pod["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]


@given(QUANTITIES)
def test_the_api_server_gives_a_quantity_the_value_that_we_do(sandbox, text):
    value = parse_quantity(text)
    assert parse_quantity(canonical(sandbox.api, text)) == value
    assert parse_quantity(canonical(sandbox.api, format_quantity(value, binary=True))) == value


def test_the_api_server_refuses_the_quantities_that_we_do(sandbox):
    for text in NOT_QUANTITIES:
        with pytest.raises(ApiError, match="quantit"):
            canonical(sandbox.api, text)


def quantities(amounts, times=1):
    return {name: f"{number * times}{RESOURCES[name]}" for name, number in amounts.items()}


def resources(amounts):
    return {"requests": quantities(amounts), "limits": quantities(amounts, times=2)}


@st.composite
def pods(draw, minor):
    """A spec, and a status in which containers may hold other amounts than the spec, as during a resize."""
    spec, status = {"schedulerName": "nobody"}, {}
    for field, least in (("containers", 1), ("initContainers", 0)):
        spec[field], statuses = [], status.setdefault(f"{field[:-1]}Statuses", [])
        for number in range(draw(st.integers(least, 3))):
            named = {"name": f"{field.lower()}-{number}", "image": "none"}
            sidecar = {"restartPolicy": "Always"} if least == 0 and draw(st.booleans()) else {}
            spec[field].append(named | sidecar | {"resources": resources(draw(AMOUNTS))})
            if minor >= 34 and draw(st.booleans()):
                held = {
                    "resources": resources(draw(AMOUNTS)),
                    "allocatedResources": quantities(draw(AMOUNTS)),
                }
                statuses.append(named | held)
    if draw(st.booleans()):
        spec["runtimeClassName"] = "heavy"
    if minor >= 34 and draw(st.booleans()):
        spec["resources"] = resources({draw(st.sampled_from(["cpu", "memory"])): 30_000})
    if reason := draw(st.sampled_from([None, "Deferred", "Infeasible"])):
        status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    return spec, status


@pytest.fixture(scope="module")
def heavy_runtime(sandbox):
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}}
    sandbox.api.create(runtime | {"handler": "heavy", "overhead": overhead})


@settings(max_examples=40, suppress_health_check=[HealthCheck.too_slow])
@given(data=st.data())
def test_a_pod_holds_what_the_quota_controller_charges_for_it(sandbox, heavy_runtime, data):
    api, namespace = sandbox.api, f"arithmetic-{next(_numbers)}"
    spec, status = data.draw(pods(int(sandbox.plane.version.split(".")[1])))
    api.create_namespace(namespace)
    named = {"apiVersion": "v1", "metadata": {"namespace": namespace, "name": "one"}}
    path = api.path_of(api.create(named | {"kind": "Pod", "spec": spec}))
    pod = as_pod(api.patch(f"{path}/status", {"status": status}))
    ours = {"requests": pod_requests(pod), "limits": pod_limits(pod)}
    expected = {f"{side}.{name}": held.get(name, 0) for side, held in ours.items() for name in RESOURCES}

    # The controller may not have seen the status yet, so a mismatch has it count again.
    for attempt in range(1, 50):
        hard = dict.fromkeys(expected, f"{attempt}P")
        quota = api.path_of(api.apply(named | {"kind": "ResourceQuota", "spec": {"hard": hard}}))
        used = wait_for("the count", partial(counted, api, quota, hard), every_s=0.01)
        if used == pytest.approx(expected):
            break
    assert used == pytest.approx(expected)


def counted(api, quota, hard):
    status = api.get(quota)["status"]
    return status.get("hard") == hard and {name: amount(used) for name, used in status["used"].items()}
