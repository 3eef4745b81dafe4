import pytest

from plimsoll_sandbox.chart import named
from tests.chart.test_rendering import container, rendered

PROMETHEUS = {
    "url": "https://mimir.invalid",
    "basicAuthSecret": "login",
    "headers": {"X-Scope-OrgID": "a|$(B)"},
    "secretHeaders": {"X-Key": {"name": "keys", "key": "mimir"}},
}


def test_headers_and_secrets_reach_the_extender_and_retraining():
    placement = {"prometheus": PROMETHEUS, "model": {"configMap": "model"}}
    manifests = rendered({"placement": placement, "retraining": {"enabled": True}})
    job = named(manifests, "CronJob", "plimsoll-retraining")["spec"]["jobTemplate"]
    for owner, optional in ((named(manifests, "Deployment", "plimsoll-scheduler"), True), (job, False)):
        spec = owner["spec"]["template"]["spec"]
        (reader,) = [found for found in spec["containers"] if found["name"] in ("extender", "retrain")]
        assert {
            "--prometheus-header=X-Scope-OrgID=a|$$(B)",
            "--prometheus-header-file=X-Key=/prometheus/headers/X-Key",
            "--prometheus-basic-auth-file=/prometheus/basic-auth",
        } <= set(reader["args"])
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in reader["volumeMounts"]}
        (key,) = mounted["/prometheus/headers"]["projected"]["sources"]
        assert key["secret"].pop("optional", False) is optional
        assert key["secret"] == {"name": "keys", "items": [{"key": "mimir", "path": "X-Key"}]}
        assert mounted["/prometheus/basic-auth"]["secret"]["secretName"] == "login"


@pytest.mark.parametrize(("told", "tag"), [("1.33", "v1.33.5"), ("1.34.3", "v1.34.3")])
def test_a_value_gives_the_patch_that_helm_was_not_told(told, tag):
    manifests = rendered({"placement": {"scheduler": {"image": {"patch": 5}}}}, told)
    assert container(manifests, "plimsoll-scheduler", "kube-scheduler")["image"].endswith(f":{tag}")


@pytest.mark.parametrize("cert_manager", [False, True])
def test_every_webhook_opts_out_of_aks_s_edits(cert_manager):
    manifests = rendered({"certManager": {"enabled": cert_manager}, "sizing": {"enabled": True}})
    hooks = [found["metadata"] for found in manifests if found["kind"].endswith("WebhookConfiguration")]
    assert {hook["annotations"]["admissions.enforcer/disabled"] for hook in hooks} == {"true"}
