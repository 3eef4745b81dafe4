"""A run asks for 0.1 cores and uses 3. The next run of its task is expected to use about 3."""

import pytest

from tests.extender.rig import CORES, Rig, key, pod

TOOLS = {
    "Airflow": lambda run: {"labels": {"dag_id": "etl", "task_id": "load", "run_id": str(run)}},
    "GitHub Actions": lambda run: {
        "labels": {"actions.github.com/scale-set-name": "linux"},
        "ownerReferences": [{"kind": "EphemeralRunner", "name": f"runner-{run}", "controller": True}],
    },
    "GitLab": lambda run: {"name": f"runner-3lj4ihzt1-project-42-concurrent-{run}-shpvdimu"},
    "named by its user": lambda run: {"labels": {"plimsoll.dev/workload": "nightly"}},
}


def expected_of_the_next_run(marks):
    rig = Rig(2)
    first, second = (pod("100m", restartPolicy="Never") for _ in range(2))
    first["metadata"] |= marks(0)
    second["metadata"] |= marks(1)
    rig.bind(first, "n0", running_since=rig.now)
    for _ in range(80):
        rig.wait(15)
        rig.sample_pod(first, 3)
        rig.sample({"n0": 3 / CORES, "n1": 0})
    rig.cluster.pod_gone(key(first))
    rig.bind(second, "n1")
    return rig.expected()["n1"] * CORES


@pytest.mark.parametrize("tool", TOOLS)
def test_the_next_run_is_expected_to_use_what_the_last_did(tool):
    assert expected_of_the_next_run(TOOLS[tool]) == pytest.approx(3, rel=0.2)


def test_another_task_s_run_is_not():
    assert expected_of_the_next_run(lambda run: {"labels": {"dag_id": "etl", "task_id": str(run)}}) < 1
