import pytest

from plimsoll_sandbox.chart import named, render
from plimsoll_sandbox.errors import SandboxError


def rights_over_pods(manifests):
    return {
        (resource, verb)
        for manifest in manifests
        if "helm.sh/hook" not in manifest["metadata"].get("annotations", {})
        for rule in manifest.get("rules") or ()
        for resource in rule["resources"]
        for verb in rule["verbs"]
        if resource.startswith("pods") and verb not in ("get", "list", "watch")
    }


def test_only_sizing_brings_the_right_to_resize_and_with_it_the_right_to_replace():
    off, on = (render("1.34.3", {"sizing": {"enabled": enabled}}) for enabled in (False, True))
    added = rights_over_pods(on) - rights_over_pods(off)
    assert {("pods", "patch"), ("pods/resize", "patch"), ("pods/eviction", "create")} <= added
    assert named(on, "ValidatingAdmissionPolicyBinding", "plimsoll-sizing")
    assert not named(off, "MutatingWebhookConfiguration", "plimsoll-sizing")


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"sizing": {"learnFor": "0s"}}, "learnFor"),
        ({"sizing": {"learnFor": "2 hours"}}, "learnFor.*write it like 90s"),
        ({"rebalancing": {"hotFor": "3min"}}, "hotFor.*write it like 90s"),
        ({"sizing": {"enabled": True}, "placement": {"enabled": False}}, "needs placement.enabled"),
    ],
)
def test_a_mistake_is_refused_by_name(values, complaint):
    with pytest.raises(SandboxError, match=complaint):
        render("1.34.3", values)


def test_a_sizing_model_is_mounted_where_the_extender_reads_it():
    manifests = render("1.34.3", {"sizing": {"model": {"configMap": "ours"}}})
    spec = named(manifests, "Deployment", "plimsoll-scheduler")["spec"]["template"]["spec"]
    extender = next(each for each in spec["containers"] if each["name"] == "extender")
    (volume,) = (each for each in spec["volumes"] if each.get("configMap", {}).get("name") == "ours")
    (mount,) = (each for each in extender["volumeMounts"] if each["name"] == volume["name"])
    assert f"--sizing-model={mount['mountPath']}/sizing.safetensors" in extender["args"]
