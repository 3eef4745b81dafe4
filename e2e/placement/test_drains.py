"""Karpenter's part is played by hand: its taint, its Event, and the eviction."""

from e2e.placement.helpers import Case, post
from plimsoll_sandbox import chart
from plimsoll_sandbox.processes import wait_for


def test_a_displaced_pod_s_replacement_goes_where_the_event_says(sandbox, variant, namespace):
    extender, _ = variant(goal="pack")
    api, case = sandbox.api, Case(sandbox.api, extender, namespace)
    api.apply(chart.named(sandbox.manifests, "ClusterRole", "plimsoll-extender"))  # as this goal renders it
    (drained,) = case.add_nodes(0)
    case.place("web", schedulerName="variant")
    fuller, planned = case.add_nodes(0, 0)
    case.place("other", cpu="3", uses="500m", nodeName=fuller)
    (old,) = api.items(case.pods, labelSelector="app=web")
    name, uid = old["metadata"]["name"], old["metadata"]["uid"]

    def first_choice():
        new = old | {"metadata": old["metadata"] | {"name": "new", "uid": "new"}, "status": {}}
        return post(extender, "/explain", {"Pod": new, "NodeNames": [fuller, planned]})["nodes"][0]["name"]

    wait_for("packing to prefer the fuller node", lambda: first_choice() == fuller)
    api.patch(
        f"/api/v1/nodes/{drained}",
        {"spec": {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}},
    )
    api.create(
        {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": f"{name}.1"},
            "involvedObject": {"kind": "Pod", "namespace": namespace, "name": name, "uid": uid},
            "reason": "Nominated",
            "message": f"Pod should schedule on: nodeclaim/default-x7k2p, node/{planned}",
        }
    )
    wait_for("the extender to hear of the plan", lambda: first_choice() == planned)
    api.delete(f"{case.pods}/{name}")

    def replacement():
        pods = api.items(
            case.pods, labelSelector="app=web", fieldSelector=f"spec.nodeName!=,spec.nodeName!={drained}"
        )
        return pods and pods[0]["spec"]["nodeName"]

    assert wait_for("the replacement to be bound", replacement) == planned
    case.clear_away()
