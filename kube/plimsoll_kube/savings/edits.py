"""The edits that belong in Git, each with what it would save."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from plimsoll_kube.objects.scaling import Goal, Hpa, ScaledObject
from plimsoll_kube.savings.manifests import Manifests
from plimsoll_kube.sizing.pods import quantities
from plimsoll_policy.load.records import CPU, RESOURCES
from plimsoll_policy.savings import edits as arithmetic
from plimsoll_policy.savings.account import times
from plimsoll_policy.savings.outlook import ContainerOutlook, Outlook
from plimsoll_policy.savings.summary import Entry
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import UNSET, Size

Operation = dict[str, Any]  # of a JSON patch
Scaler = Hpa | ScaledObject


@dataclass(frozen=True, slots=True, kw_only=True)
class Edit:
    kind: Literal["AverageValue", "MinReplicas", "MemoryLimit", "CpuLimit", "InitContainer"]
    outlook: Outlook
    text: str  # what to do and why, in a sentence or two
    saving: Size = UNSET  # below zero if it costs room
    # It changes either the autoscaler,
    scaler: Scaler | None = None
    operations: tuple[Operation, ...] = ()
    # or the `requests` and `limits` of a container, in which 0 stays as it is.
    container: str = ""
    resources: Mapping[str, Size] = field(default_factory=dict)


def edits_of(entry: Entry, manifests: Manifests) -> list[Edit]:
    outlook, edits = entry.outlook, list[Edit]()
    if manifests.refusal:
        return []
    limits = [edit for container in outlook.containers for edit in _larger_limits(outlook, container)]
    if scaler := manifests.scaler(outlook):
        # A larger request lowers utilisation. Fewer pods would then take the load, and be as short as before.
        upsetting = [edit for edit in limits if _changes_utilisation(edit, scaler)]
        edits += _average_values(entry, scaler, needed=bool(upsetting))
        if not edits:
            limits = [edit for edit in limits if edit not in upsetting]
        edits += _fewer_replicas(outlook, scaler, manifests.fewest_for_budgets(outlook))
    return [*edits, *limits, *_smaller_inits(entry)]


def _changes_utilisation(edit: Edit, scaler: Scaler) -> bool:
    changed = quantities(edit.resources.get("requests", UNSET))
    return any(
        goal.resource in changed and goal.container in ("", edit.container)
        for goal in scaler.utilization_targets
    )


def _use_of_one_pod(outlook: Outlook, goal: Goal) -> float:
    resource = RESOURCES.index(goal.resource)
    return goal.amount or arithmetic.average_value(outlook, resource, goal.container, goal.share)


def _average_values(entry: Entry, scaler: Scaler, *, needed: bool) -> Iterator[Edit]:
    """If it is `needed` by another edit, it is advised even where it saves nothing."""
    outlook, saving = entry.outlook, entry.account.held.get(Reason.HPA, UNSET)
    goals = {at: goal for at, goal in enumerate(scaler.goals) if goal and goal.share}
    if not ((needed or any(saving)) and goals and all(goal.resource in RESOURCES for goal in goals.values())):
        return
    uses = {at: _use_of_one_pod(outlook, goal) for at, goal in goals.items()}
    if not all(uses.values()):
        return
    values = {at: _quantity(uses[at], RESOURCES.index(goal.resource)) for at, goal in goals.items()}
    changes = " and ".join(
        f"{values[at]} in place of {goal.share:.0%} of {_called(goal.resource)}" for at, goal in goals.items()
    )
    text = f"Give {_title(scaler)} an AverageValue of {changes}."
    text += " It then scales as it does today, whatever the request."
    operations: list[Operation] = []
    if isinstance(scaler, Hpa) and scaler.made_by_keda:
        text += " KEDA owns this HPA, so change the trigger's metricType and value in its ScaledObject."
    else:
        for at, goal in goals.items():
            operations += _new_target(scaler, at, goal, values[at])
    yield Edit(
        kind="AverageValue",
        outlook=outlook,
        text=text,
        saving=saving,
        scaler=scaler,
        operations=tuple(operations),
    )


def _new_target(scaler: Scaler, at: int, goal: Goal, value: str) -> list[Operation]:
    """Each `test` stops the build if the manifest has its metrics in another order than the cluster."""
    if isinstance(scaler, ScaledObject):
        trigger = f"/spec/triggers/{at}"
        kind = "metadata/type" if (scaler.spec.triggers or [])[at].metadata.type else "metricType"
        return [
            {"op": "test", "path": f"{trigger}/type", "value": goal.resource},
            _set(f"{trigger}/{kind}", "AverageValue"),
            _set(f"{trigger}/metadata/value", value),
        ]
    target = {"type": "AverageValue", "averageValue": value}
    if len(scaler.goals) == 1 and (goal.container, goal.resource) == ("", "cpu"):
        # Its manifest may have no metrics, or be of autoscaling/v1. A field must exist to be removed.
        old = "/spec/targetCPUUtilizationPercentage"
        return [
            _set("/apiVersion", "autoscaling/v2"),
            _set(old, 0),
            {"op": "remove", "path": old},
            _set("/spec/metrics", [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]),
        ]
    source = f"/spec/metrics/{at}/{'containerResource' if goal.container else 'resource'}"
    return [
        {"op": "test", "path": f"{source}/name", "value": goal.resource},
        _set(f"{source}/target", target),
    ]


def _fewer_replicas(outlook: Outlook, scaler: Scaler, for_budgets: float) -> Iterator[Edit]:
    goals = [goal for goal in scaler.goals if goal and goal.resource in RESOURCES]
    # Use says nothing of what a queue or a request rate would call for.
    if not goals or len(goals) < len(scaler.goals) or for_budgets >= scaler.min_replicas:
        return
    targets = [(RESOURCES.index(goal.resource), _use_of_one_pod(outlook, goal)) for goal in goals]
    fewest = arithmetic.fewest_replicas(outlook, targets, int(for_budgets))
    if fewest is None or not fewest < scaler.min_replicas <= outlook.pods:
        return
    field = "minReplicas" if isinstance(scaler, Hpa) else "minReplicaCount"
    text = (
        f"Lower {field} in {_title(scaler)} from {scaler.min_replicas} to {fewest}. That is enough for the"
        " busiest hour of its last week, its zones and its disruption budget."
    )
    owned = isinstance(scaler, Hpa) and scaler.made_by_keda
    yield Edit(
        kind="MinReplicas",
        outlook=outlook,
        text=text + " KEDA owns this HPA, so change minReplicaCount in its ScaledObject." * owned,
        saving=arithmetic.saved_by_fewer(outlook, scaler.min_replicas, fewest),
        scaler=scaler,
        operations=() if owned else (_set(f"/spec/{field}", fewest),),
    )


def _larger_limits(outlook: Outlook, container: ContainerOutlook) -> Iterator[Edit]:
    for resource, old in enumerate(container.limit):
        if not (new := arithmetic.larger_limit(container, resource)):
            continue
        harm = (
            f"It was throttled {container.throttled:.0%} of the time."
            if resource == CPU
            else f"It was killed {container.kills} times in eight days."
        )
        # A request that equals its limit was written so on purpose.
        both = container.written[resource] == old
        what = f"{_called(RESOURCES[resource])} {'request and limit' if both else 'limit'}"
        change = f"from {_quantity(old, resource)} to {_quantity(new, resource)}"
        yield Edit(
            kind="CpuLimit" if resource == CPU else "MemoryLimit",
            outlook=outlook,
            text=f"Raise the {what} of container {container.name} {change}. {harm}",
            saving=times(_only(old - new, resource), container.pods) if both else UNSET,
            container=container.name,
            resources=dict.fromkeys(("requests", "limits") if both else ("limits",), _only(new, resource)),
        )


def _smaller_inits(entry: Entry) -> Iterator[Edit]:
    outlook, saving = entry.outlook, entry.account.held.get(Reason.INIT_CONTAINER, UNSET)
    for init in outlook.init_containers:
        if any(request := arithmetic.smaller_init(outlook, init, saving)):
            amounts = " and ".join(
                f"{value} of {_called(name)}" for name, value in quantities(request).items()
            )
            yield Edit(
                kind="InitContainer",
                outlook=outlook,
                text=(
                    f"Lower the request of init container {init.name} to {amounts}. A pod holds that room"
                    " for as long as it runs."
                ),
                saving=saving,
                container=init.name,
                resources={"requests": request},
            )
            saving = UNSET  # it takes all of them to free it, so it is counted once


def scaler_kind(scaler: Scaler) -> str:
    return "HorizontalPodAutoscaler" if isinstance(scaler, Hpa) else "ScaledObject"


def _title(scaler: Scaler) -> str:
    return f"{'HPA' if isinstance(scaler, Hpa) else 'ScaledObject'} {scaler.metadata.name}"


def _called(resource: str) -> str:
    return "CPU" if resource == "cpu" else resource


def _set(path: str, value: object) -> Operation:
    return {"op": "add", "path": path, "value": value}


def _only(value: float, resource: int) -> Size:
    return Size(**{RESOURCES[resource]: value})


def _quantity(value: float, resource: int) -> str:
    return quantities(_only(value, resource))[RESOURCES[resource]]
