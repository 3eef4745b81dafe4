import msgspec
import pytest
import yaml

from plimsoll_kube.objects.scaling import Hpa, ScaledObject, Vpa
from plimsoll_kube.sizing.scalers import Scalers, as_engine_hpa


def read(shape, spec, **more):
    metadata = {"namespace": "shop", "name": "scaler"}
    return msgspec.convert({"metadata": metadata, "spec": yaml.safe_load(spec)} | more, shape)


def targets(scaler):
    return [(each.container, each.resource, each.utilisation) for each in as_engine_hpa(scaler).targets]


def test_only_the_metrics_that_read_a_request_are_targets():
    spec = """metrics:
      - {resource: {name: cpu, target: {averageUtilization: 150}}}
      - {containerResource: {name: memory, container: app, target: {averageUtilization: 60}}}
      - {resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
      - {external: {}}"""
    assert targets(read(Hpa, spec)) == [("", "cpu", 1.5), ("app", "memory", 0.6)]
    assert targets(read(Hpa, "{}")) == [("", "cpu", 0.8)]


@pytest.mark.parametrize(
    ("trigger", "expected"),
    [
        ("{type: cpu, metricType: Utilization, metadata: {value: '60'}}", [("", "cpu", 0.6)]),
        (
            "{type: memory, metadata: {type: Utilization, value: '50', containerName: a}}",
            [("a", "memory", 0.5)],
        ),
        ("{type: cpu, metricType: AverageValue, metadata: {value: 600m}}", []),
        ("{type: cpu, metadata: {type: AverageValue, value: '1'}}", []),
        ("{type: kafka, metadata: {value: '60', topic: orders}}", []),
    ],
)
def test_a_scaled_object_reads_as_the_hpa_that_it_makes(trigger, expected):
    scaled = read(ScaledObject, f"{{minReplicaCount: 0, triggers: [{trigger}]}}")
    assert (targets(scaled), scaled.min_replicas, scaled.max_replicas) == (expected, 1, 100)


def test_a_workload_is_still_under_keda_once_a_pause_has_deleted_the_hpa():
    scalers = Scalers(None)
    spec = (
        "{scaleTargetRef: {name: web}, minReplicaCount: 4, triggers: [{type: cpu, metadata: {value: '60'}}]}"
    )
    scalers.scaled_objects.changed("shop/web", read(ScaledObject, spec))
    scalers.hpas.changed("shop/keda", read(Hpa, "scaleTargetRef: {kind: Deployment, name: web}"))
    scalers.hpas.gone("shop/keda")
    (hpa,) = scalers.hpas_of("shop", "Deployment", "web")
    assert (hpa.min_replicas, hpa.targets[0].utilisation) == (4, 0.6)
    assert scalers.hpas_of("shop", "StatefulSet", "web") == scalers.hpas_of("bank", "Deployment", "web") == ()


def test_a_scaler_of_a_custom_resource_counts_for_what_that_makes():
    scalers = Scalers(None)
    scalers.vpas.changed("shop/logs", read(Vpa, "targetRef: {kind: Collector, name: logs}"))
    assert [scalers.under_vpa("shop", "Deployment", name) for name in ("logs-collector", "blogs")] == [
        True,
        False,
    ]


def test_only_a_change_that_matters_is_reported():
    woken = []
    scalers = Scalers(None, on_change=woken.append)
    for status in (
        {"desiredReplicas": 4},
        {"desiredReplicas": 4, "currentMetrics": []},
        {"desiredReplicas": 5},
    ):
        scalers.hpas.changed(
            "shop/web", read(Hpa, "scaleTargetRef: {kind: Deployment, name: web}", status=status)
        )
    assert woken == ["shop"] * 2 and scalers.hpas_of("shop", "Deployment", "web")[0].wanted_replicas == 5


@pytest.mark.parametrize(("desired", "cores"), [(3, 0.6), (0, 0.0)])
def test_an_average_value_for_cpu_is_read_while_the_hpa_acts(desired, cores):
    metric = {"resource": {"name": "cpu", "target": {"averageValue": "600m"}}}
    body = {"spec": {"metrics": [metric]}, "status": {"desiredReplicas": desired}}
    assert as_engine_hpa(msgspec.convert(body, Hpa)).cores_a_pod == cores
