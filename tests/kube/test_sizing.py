import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_kube.sizing.facts import shape_of
from plimsoll_kube.sizing.kills import kills_of
from plimsoll_kube.sizing.pods import WRITTEN, SizablePod, written_total
from plimsoll_kube.sizing.profiles import profile_name

READS = {"resourceFieldRef": {"containerName": "app", "resource": "requests.memory"}}
FILES = {"downwardAPI": {"items": [READS]}}


def pod(*, metadata=None, status=None, **spec):
    containers = [{"name": name, "resources": {"requests": {"memory": "1Mi"}}} for name in ("app", "proxy")]
    body = {"metadata": metadata or {}, "spec": {"containers": containers, **spec}, "status": status or {}}
    return msgspec.convert(body, SizablePod)


@pytest.mark.parametrize(
    "spec",
    [
        {"volumes": [FILES]},
        {"volumes": [{"projected": {"sources": [{}, FILES]}}]},
        {"initContainers": [{"name": "setup", "env": [{"valueFrom": READS}]}]},
    ],
)
def test_a_request_is_exposed_wherever_the_pod_reads_it(spec):
    assert [each.exposed for each in shape_of(pod(**spec)).containers] == [{"memory"}, set()]


def test_what_was_written_counts_as_kubernetes_would_have_counted_it():
    metadata = {"annotations": {WRITTEN: '{"app": {"cpu": "2", "memory": "3Mi"}}'}}
    setup = {"name": "setup", "resources": {"requests": {"cpu": "5"}}}
    assert written_total(pod(metadata=metadata, initContainers=[setup])) == (5, 4 * 2**20)


@pytest.mark.parametrize(
    ("message", "held"),
    [
        (
            "memory. Container proxy was using 2048Ki, request is 1Mi, has larger consumption",
            {"proxy": 2**21},
        ),
        ("memory. ", {"app": 2**20, "proxy": 2**20}),
        ("ephemeral-storage. Container app was using 9Gi", {}),
    ],
)
def test_only_an_eviction_for_memory_counts_against_the_containers_that_it_names(message, held):
    status = {"reason": "Evicted", "message": f"The node was low on resource: {message}"}
    evicted = pod(status=status)
    assert {kill.container: kill.held for kill in kills_of(evicted, shape_of(evicted))} == held


@given(st.text(max_size=300), st.text(max_size=300))
def test_any_workload_gets_a_valid_name_of_its_own(name, other):
    label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
    made = profile_name("Named", name)
    assert len(made) <= 253 and re.fullmatch(rf"{label}(\.{label})*", made)
    assert (made == profile_name("Named", other)) == (name == other)


@pytest.mark.parametrize(
    "kept",
    [
        '{"app": {"cpu": "lots"}}',
        '{"app": {"cpu": "-1"}}',
        f'{{"app": {{"cpu": "{"1" * 65}"}}}}',
        '{"x": {}}',
        '{"app": {"cpu": "9e18"}}',
    ],
    ids=["no quantity", "negative", "too long to cache", "another pod's", "absurd"],
)
def test_an_annotation_that_sizing_cannot_have_written_is_ignored(kept):
    assert pod(metadata={"annotations": {WRITTEN: kept}}).written == {}
