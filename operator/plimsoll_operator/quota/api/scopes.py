"""The scopes of a ResourceQuota, which limit it to some of a namespace's pods."""

from plimsoll_kube.api.client import Json
from plimsoll_operator.quota.api.keys import CPU, MEMORY, Amounts, request_of


def described(scopes: list[Json]) -> str:
    """Such as `NotTerminating pods`, or `high-priority pods`."""
    return " ".join([*map(_described, scopes), "pods"])


def _described(scope: Json) -> str:
    name, values = scope["scopeName"], "/".join(scope.get("values") or ())
    negated = "non-" if scope["operator"] in ("NotIn", "DoesNotExist") else ""
    return f"{negated}{values or name}{'-priority' if values and name == 'PriorityClass' else ''}"[:80]


def cover(scopes: list[Json], spec: Json, size: Amounts) -> bool:
    """Whether they count the pod with this spec. A scope that is not known here is taken not to."""
    ends = spec.get("activeDeadlineSeconds") is not None
    sized = any(value and request_of(key) in (CPU, MEMORY) for key, value in size.items())
    priority = spec.get("priorityClassName")
    known = {"Terminating": ends, "NotTerminating": not ends, "BestEffort": not sized, "NotBestEffort": sized}

    def holds(scope: Json) -> bool:
        if scope["scopeName"] != "PriorityClass":
            return known.get(scope["scopeName"], False)
        named = priority in scope["values"] if scope.get("values") else bool(priority)
        return named == (scope["operator"] in ("In", "Exists"))

    return all(map(holds, scopes))
