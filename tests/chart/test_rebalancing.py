import json

import pytest

from plimsoll_sandbox.chart import named
from plimsoll_sandbox.errors import SandboxError
from tests.chart.test_rendering import container, rendered


def flags(manifests):
    args = container(manifests, "plimsoll-scheduler", "extender")["args"]
    return {name: value for name, _, value in (arg.partition("=") for arg in args)}


@pytest.mark.parametrize(("mode", "flag"), [(False, "off"), ("report", "report"), ("evict", "evict")])
def test_only_evict_may_evict_and_a_bare_off_is_off(mode, flag):
    manifests = rendered({"rebalancing": {"mode": mode}})
    assert flags(manifests)["--rebalancing"] == flag
    resources = {name for m in manifests for rule in m.get("rules", []) for name in rule["resources"]}
    assert ("pods/eviction" in resources) == (mode == "evict")


def test_the_extender_is_told_the_goal_the_hot_line_and_which_namespaces_are_routed():
    manifests = rendered({"placement": {"goal": "pack", "hotLine": {"cpu": 0.7}}})
    given = flags(manifests)
    assert (given["--goal"], given["--hot-cpu"], given["--hot-memory"]) == ("pack", "0.7", "0.9")
    webhook = named(manifests, "MutatingWebhookConfiguration", "plimsoll-routing")["webhooks"][-1]
    assert json.loads(given["--routed-namespaces"]) == webhook["namespaceSelector"]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"rebalancing": {"mode": "evict"}, "placement": {"shadow": True}}, "without placement.shadow"),
        ({"rebalancing": {"mode": True}}, "mode"),
        ({"rebalancing": {"hotFor": "soon"}}, "hotFor"),
        ({"placement": {"hotLine": {"cpu": 85}}}, "hotLine"),
    ],
)
def test_a_mistake_is_refused_by_name(values, complaint):
    with pytest.raises(SandboxError, match=complaint):
        rendered(values)
