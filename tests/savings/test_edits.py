import msgspec
import pytest
import yaml

from plimsoll_kube.savings.edits import edits_of
from plimsoll_kube.savings.kustomize import component_text
from plimsoll_kube.savings.manifests import Template, read_manifests
from plimsoll_kube.savings.patches import patches_of
from plimsoll_policy.savings.prices import GIB
from plimsoll_policy.sizing import Size
from tests.savings.samples import NEEDED, WRITTEN, Lists, beside, container, deployment, entry

UNDER_HPA = container(kept={"cpu": "HPA"})
CPU_60 = {"resource": {"name": "cpu", "target": {"averageUtilization": 60}}}


def hpa(*metrics, least=1, **metadata):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": least, "metrics": metrics}
    return beside("HorizontalPodAutoscaler", spec, **metadata)


async def advice(found, *objects):
    manifests = await read_manifests(Lists(*objects), "shop", [found.outlook])
    return {each.kind: each for each in edits_of(found, manifests)}, patches_of([found], manifests)


def resources(patches, group="containers"):
    (patch,) = (each for each in patches.patches if each.kind == "Deployment")
    return {each["name"]: each.get("resources") for each in patch.body["spec"]["template"]["spec"][group]}


async def test_an_average_value_counts_every_container_that_the_hpa_counts():
    proxy = container("proxy", written={"cpu": "101m", "memory": "1Gi"}, sidecar=True)
    of_app = {
        "containerResource": {"name": "memory", "container": "app", "target": {"averageUtilization": 50}}
    }
    edits, _ = await advice(entry(UNDER_HPA, proxy), hpa({"external": {}}, CPU_60, of_app))
    written = {
        each["path"]: each["value"] for each in edits["AverageValue"].operations if each["op"] == "add"
    }
    assert {path: target["averageValue"] for path, target in written.items()} == {
        "/spec/metrics/1/resource/target": "1260m",
        "/spec/metrics/2/containerResource/target": "512Mi",
    }
    assert edits["AverageValue"].saving == Size(7, 0)


async def test_kedas_own_hpa_is_never_patched():
    owned = hpa(CPU_60, ownerReferences=[{"kind": "ScaledObject", "name": "web"}])
    edits, patches = await advice(entry(UNDER_HPA), owned)
    assert "ScaledObject" in edits["AverageValue"].text and not patches.patches


@pytest.mark.parametrize(
    ("status", "budget", "fewest"),
    [
        ({}, {}, 2),
        ({"zones": 1}, {}, 2),
        ({"zones": 4}, {}, 4),
        ({"zones": 0}, {}, 3),
        ({"week": {"peak": {"cpu": "6100m"}}}, {}, 6),
        ({"week": {"peak": {"cpu": "12"}}}, {}, None),
        ({"week": {}}, {}, None),
        ({}, {"minAvailable": 4}, 5),
        ({}, {"minAvailable": "80%"}, 5),
        ({}, {"minAvailable": "100%"}, None),
        ({}, {"maxUnavailable": 1}, 2),
        ({}, {"maxUnavailable": 3}, 4),
        ({}, {"maxUnavailable": "75%"}, 4),
        ({}, {"maxUnavailable": "100%"}, 2),
        ({}, {"minAvailable": 4, "selector": {"matchLabels": {"app": "other"}}}, 2),
    ],
)
async def test_fewer_replicas_still_cover_the_peak_the_zones_and_the_budget(status, budget, fewest):
    budget = beside("PodDisruptionBudget", {"selector": {"matchLabels": {"app": "web"}}} | budget)
    edits, _ = await advice(entry(UNDER_HPA, pods=10, **status), hpa(CPU_60, least=10), budget, deployment())
    edit = edits.get("MinReplicas")
    assert (edit and edit.operations[0]["value"]) == fewest
    assert not edit or edit.saving == Size(2 * (10 - fewest), (10 - fewest) * GIB)


async def test_no_fewer_replicas_are_advised_beside_a_queue_or_before_a_week():
    beside_a_queue, _ = await advice(entry(UNDER_HPA, pods=10), hpa(CPU_60, {"external": {}}, least=10))
    too_soon, _ = await advice(entry(UNDER_HPA | {"weekly": {}}, pods=10), hpa(CPU_60, least=10))
    assert list(beside_a_queue) == list(too_soon) == ["AverageValue"]


async def test_a_limit_that_harms_is_raised_and_a_request_at_its_limit_goes_with_it():
    limits = {"cpu": "3", "memory": "1Gi"}
    harmed = container(kept={"memory": "MemoryAtLimit"}, limit=limits, used=limits, kills=3, throttled=0.4)
    edits, patches = await advice(
        entry(harmed), deployment(resources={"requests": WRITTEN, "limits": limits})
    )
    assert (edits["CpuLimit"].saving, edits["MemoryLimit"].saving) == (Size(), Size(0, -2 * GIB))
    assert resources(patches)["app"] == {
        "requests": {"cpu": "250m", "memory": "1536Mi"},
        "limits": {"cpu": "6", "memory": "1536Mi"},
    }


@pytest.mark.parametrize("fields", [{"kills": 1, "used": WRITTEN}, {"kills": 5}, {"throttled": 0.02}])
async def test_one_kill_or_kills_far_below_the_limit_call_for_no_edit(fields):
    edits, _ = await advice(entry(container(limit=WRITTEN, **fields)), deployment())
    assert edits == {}


@pytest.mark.parametrize(("reason", "request_"), [("InitContainer", {"cpu": "250m"}), ("Guaranteed", None)])
async def test_an_init_container_is_lowered_unless_the_pod_would_lose_its_class(reason, request_):
    found = entry(
        container(kept={"cpu": reason}),
        reasons=[reason],
        initContainers=[{"name": "migrate", "written": {"cpu": "2"}}],
    )
    inits = [{"name": "wait"}, {"name": "migrate", "resources": {"requests": {"cpu": "2"}}}]
    edits, patches = await advice(found, deployment(initContainers=inits))
    assert ("InitContainer" in edits) == bool(request_)
    if request_:
        assert list(resources(patches, "initContainers").items()) == [
            ("wait", None),
            ("migrate", {"requests": request_}),
        ]


async def test_a_patch_has_the_size_for_the_whole_week_and_leaves_out_an_injected_sidecar():
    at_night = container(weekly=NEEDED | {"cpu": "1250m"})
    _, patches = await advice(entry(at_night, container("istio-proxy")), deployment())
    assert resources(patches) == {"app": {"requests": {"cpu": "1250m", "memory": "256Mi"}}}
    assert "istio-proxy is left out" in patches.notes[0]


def limit_range(**rule):
    return beside("LimitRange", {"limits": [rule]})


@pytest.mark.parametrize(
    ("found", "objects", "note"),
    [
        (entry(container(weekly={})), [deployment()], "every hour of a week"),
        (entry(reasons=["Refused"]), [deployment()], "refused its sized pod"),
        (entry(kind="Rollout"), [], "its Rollout cannot be patched"),
        (entry(), [deployment(resources={"requests": {"cpu": "3"}})], "differs from the pods"),
        (entry(), [deployment(), limit_range(type="Container", min={"cpu": "500m"})], "refuse container app"),
        (entry(), [deployment(), limit_range(type="Pod", min={"cpu": "1"})], "refuse its pods"),
    ],
)
async def test_a_patch_that_might_be_wrong_is_left_out_with_a_note(found, objects, note):
    _, patches = await advice(found, *objects)
    assert patches.patches == [] and note in patches.notes[0]
    assert yaml.safe_load(component_text(patches))["patches"] == []


@pytest.mark.parametrize(
    ("other", "names"),
    [("prod-api", ("prod-web", "web")), ("web", ("prod-web",)), ("test-web", ("prod-web",))],
)
async def test_the_name_before_a_prefix_is_used_only_if_it_can_mean_no_other(other, names):
    objects = (deployment(name, labels={"app": name.rpartition("-")[2]}) for name in ("prod-web", other))
    _, patches = await advice(entry(name="prod-web"), *objects)
    assert patches.patches[0].names == names and "namePrefix" in component_text(patches)


async def test_requests_that_were_measured_with_many_replicas_are_not_patched_along_with_fewer():
    by_value = {"resource": {"name": "cpu", "target": {"averageValue": "1200m"}}}
    _, patches = await advice(entry(pods=10), hpa(by_value, least=10), deployment())
    assert [each.kind for each in patches.patches] == ["HorizontalPodAutoscaler"]
    assert "once there are fewer" in patches.notes[0]


async def test_no_average_value_is_advised_while_only_some_pods_have_a_container():
    edits, _ = await advice(entry(UNDER_HPA, container("new", pods=1)), hpa(CPU_60))
    assert edits == {}


@pytest.mark.parametrize(
    ("others", "kinds"), [((), ["AverageValue", "CpuLimit"]), ((container("new", pods=1),), [])]
)
async def test_a_request_that_an_hpa_divides_by_rises_only_along_with_an_average_value(others, kinds):
    guaranteed = container(kept=dict.fromkeys(WRITTEN, "Guaranteed"), limit=WRITTEN, throttled=0.4)
    edits, _ = await advice(entry(guaranteed, *others), hpa(CPU_60))
    assert list(edits) == kinds
    assert not edits or "1200m" in edits["AverageValue"].text


def test_a_templates_selector_still_selects_the_pods_of_its_next_release():
    web = deployment(labels={"app": "web"})
    template = web["spec"]["template"]
    template["metadata"] = {"labels": {"app": "web", "helm.sh/chart": "web-1.2", "version": "7"}}
    nightly = {"spec": {"jobTemplate": {"spec": {"template": template}}}}
    for each in web, nightly:
        assert msgspec.convert(each, Template).selector == {"matchLabels": {"app": "web"}}
