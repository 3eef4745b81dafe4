import functools
import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from plimsoll_sandbox.binaries import program
from plimsoll_sandbox.chart import chart_folder, named, render
from plimsoll_sandbox.errors import SandboxError

ROOT = Path(__file__).parents[2]
EVERYTHING = {
    "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True, "labels": {"release": "prom"}},
    "networkPolicy": {"enabled": True, "metricsFrom": [{"namespaceSelector": {}}]},
    "certManager": {"enabled": True},
}


@functools.cache
def _rendered(version, values):
    return render(version, json.loads(values))


def rendered(values=None, version="1.34.3"):
    return _rendered(version, json.dumps(values or {}))


def template(*options):
    command = [program("helm"), "template", "any-name", chart_folder(), "--kube-version=1.34.3", *options]
    return subprocess.run(command, capture_output=True, text=True)


def container(manifests, deployment, name):
    containers = named(manifests, "Deployment", deployment)["spec"]["template"]["spec"]["containers"]
    return next(found for found in containers if found["name"] == name)


def test_the_image_is_the_one_value_that_must_be_given():
    assert "Set image.repository" in template().stderr
    assert template("--set=image.repository=example.com/plimsoll").returncode == 0


@pytest.mark.parametrize("setting", ["quota.nudge=true", "sizing.enabled=true", "rebalancing.mode=evict"])
def test_an_upgrade_that_reuses_the_first_releases_values_is_told_the_flag_to_use(tmp_path, setting):
    chart = shutil.copytree(chart_folder(), tmp_path / "chart")
    # --reuse-values puts the installed chart's defaults in place of the new one's.
    old = yaml.safe_load((chart / "values.yaml").read_text())
    del old["sizing"], old["rebalancing"], old["placement"]["goal"], old["placement"]["hotLine"]
    (chart / "values.yaml").write_text(yaml.safe_dump(old))
    command = [program("helm"), "template", chart, "--kube-version=1.34.3", "--set=image.repository=x"]

    done = subprocess.run([*command, f"--set={setting}"], capture_output=True, text=True)

    assert done.returncode == 1 and "upgrade with --reset-then-reuse-values" in done.stderr


def test_rendering_twice_gives_the_same_text_and_no_key():
    first, second = (template("--set=image.repository=x").stdout for _ in range(2))
    assert first == second
    assert "caBundle:" not in first
    assert "data" not in named(rendered(), "Secret", "plimsoll-webhook")


def test_the_chart_passes_strict_lint():
    command = [program("helm"), "lint", "--strict", chart_folder(), "--kube-version=1.34.3", "--values=-"]
    values = json.dumps(EVERYTHING | {"image": {"repository": "x"}})
    done = subprocess.run(command, input=values, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_chart_has_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    about = yaml.safe_load((chart_folder() / "Chart.yaml").read_text())
    assert about["version"] == about["appVersion"] == version


@pytest.mark.parametrize(
    ("cluster", "tag", "liveness", "readiness"),
    [
        ("v1.30.14-eks-a1b2c3", "v1.30.14", "/healthz", "/healthz"),
        ("v1.31.1-gke.1678000", "v1.31.1", "/livez", "/readyz"),
        ("v1.30.5+k3s1", "v1.30.5", "/healthz", "/healthz"),
        ("v1.34.0+rke2r1", "v1.34.0", "/livez", "/readyz"),
    ],
)
def test_the_scheduler_follows_the_clusters_version(cluster, tag, liveness, readiness):
    scheduler = container(rendered(version=cluster), "plimsoll-scheduler", "kube-scheduler")
    assert scheduler["image"] == f"registry.k8s.io/kube-scheduler:{tag}"
    assert scheduler["livenessProbe"]["httpGet"]["path"] == liveness
    assert scheduler["readinessProbe"]["httpGet"]["path"] == readiness


@pytest.mark.parametrize("tag", ["v1.30.9-eks-1-30-25", "latest"])
def test_probes_follow_a_chosen_tag_and_not_the_cluster(tag):
    manifests = rendered({"placement": {"scheduler": {"image": {"tag": tag}}}})
    assert (
        container(manifests, "plimsoll-scheduler", "kube-scheduler")["readinessProbe"]["httpGet"]["path"]
        == "/healthz"
    )
    assert f"--scheduler-version={tag}" in container(manifests, "plimsoll-operator", "operator")["args"]


@pytest.mark.parametrize(
    ("values", "version", "complaint"),
    [
        ({}, "1.29.9", "1.30"),
        ({"placement": {"shadwo": True}}, "1.34.3", "shadwo"),
        ({"placement": {"prometheus": {"tokenSecret": "x"}}}, "1.34.3", "need placement.prometheus.url"),
        (
            {"placement": {"routing": {"enabled": False, "nodePool": {"nodeSelector": {"a": "b"}}}}},
            "1.34.3",
            "needs placement.routing.enabled",
        ),
        ({"placement": {"policy": "best"}}, "1.34.3", "policy"),
        ({"placement": {"enabled": False}, "quota": {"enabled": False}}, "1.34.3", "nothing to install"),
    ],
)
def test_a_mistake_is_refused_by_name(values, version, complaint):
    with pytest.raises(SandboxError, match=complaint):
        rendered(values, version)


def test_quota_alone_has_no_scheduler_and_no_routing():
    manifests = rendered({"placement": {"enabled": False}})
    assert not [
        m for m in manifests if "scheduler" in m["metadata"]["name"] or "routing" in m["metadata"]["name"]
    ]
    assert not [
        arg for arg in container(manifests, "plimsoll-operator", "operator")["args"] if "routing" in arg
    ]


@pytest.mark.parametrize(("placing", "when"), [("true", "pre-delete"), ("false", "pre-upgrade,pre-rollback")])
def test_placement_is_wound_down_whichever_way_it_goes(placing, when):
    shown = "--set=image.repository=unused", "--show-only=templates/hooks/uninstall.yaml"
    hooks = yaml.safe_load_all(template(f"--set=placement.enabled={placing}", *shown).stdout)
    assert {hook["metadata"]["annotations"]["helm.sh/hook"] for hook in hooks} == {when}


def test_placement_alone_has_no_right_over_quotas():
    manifests = rendered({"quota": {"enabled": False}})
    assert "--no-quota" in container(manifests, "plimsoll-operator", "operator")["args"]
    assert not [
        rule for m in manifests for rule in m.get("rules", []) if "resourcequotas" in rule["resources"]
    ]


def test_no_role_has_a_wildcard_or_reads_secrets_at_large():
    manifests = [m for m in yaml.safe_load_all(template("--set=image.repository=x").stdout) if m]
    rules = [rule for manifest in manifests for rule in manifest.get("rules", [])]
    assert not [rule for rule in rules if "*" in rule["verbs"] + rule["resources"] + rule["apiGroups"]]
    assert [rule["resourceNames"] for rule in rules if "secrets" in rule["resources"]] == [
        ["plimsoll-webhook"]
    ]


def test_a_change_to_the_schedulers_configuration_restarts_it():
    def annotations(manifests):
        return named(manifests, "Deployment", "plimsoll-scheduler")["spec"]["template"]["metadata"][
            "annotations"
        ]

    assert annotations(rendered()) != annotations(rendered({"placement": {"loadFilter": True}}))


def test_a_digest_takes_the_place_of_the_tag():
    digest = "sha256:" + "a" * 64
    manifests = rendered({"image": {"digest": digest, "tag": "ignored"}})
    assert container(manifests, "plimsoll-operator", "operator")["image"] == f"unused@{digest}"


def test_with_cert_manager_the_operator_touches_no_secret_or_webhook():
    manifests = rendered(EVERYTHING)
    certificate = named(manifests, "Certificate", "plimsoll-webhook")["spec"]
    volumes = named(manifests, "Deployment", "plimsoll-operator")["spec"]["template"]["spec"]["volumes"]
    assert {"name": "certs", "secret": {"secretName": certificate["secretName"]}} in volumes
    assert certificate["dnsNames"] == ["plimsoll-operator.plimsoll-system.svc"]
    assert named(manifests, "Issuer", certificate["issuerRef"]["name"])
    injected = [
        m["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] for m in manifests if "webhooks" in m
    ]
    assert injected == ["plimsoll-system/plimsoll-webhook"] * 3
    granted = {resource for m in manifests for rule in m.get("rules", []) for resource in rule["resources"]}
    assert granted.isdisjoint({"secrets", "mutatingwebhookconfigurations"})
    assert "--issue-certificate" not in container(manifests, "plimsoll-operator", "operator")["args"]


def test_the_service_monitor_and_the_network_policy_name_real_ports():
    manifests = rendered(EVERYTHING)
    monitor = named(manifests, "ServiceMonitor", "plimsoll")
    assert monitor["metadata"]["labels"]["release"] == "prom"
    for service in (m for m in manifests if m["kind"] == "Service"):
        assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        assert monitor["spec"]["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    ingress = named(manifests, "NetworkPolicy", "plimsoll")["spec"]["ingress"]
    opened = {rule["ports"][0]["port"]: rule.get("from") for rule in ingress}
    assert opened == {"webhooks": None, "metrics": [{"namespaceSelector": {}}]}
    assert set(opened) == {
        port["name"] for port in container(manifests, "plimsoll-operator", "operator")["ports"]
    }


def test_every_value_is_in_the_manual():
    def names(values, prefix=""):
        for key, value in values.items():
            if isinstance(value, dict) and value and key not in ("requests", "limits", "seccompProfile"):
                yield from names(value, f"{prefix}{key}.")
            else:
                yield prefix + key

    manual = (ROOT / "docs/reference/values.md").read_text()
    values = yaml.safe_load((chart_folder() / "values.yaml").read_text())
    assert [name for name in names(values) if f"`{name}`" not in manual] == []
