"""What a namespace's LimitRanges allow, and what they fill in."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from plimsoll_kube.objects.core import Metadata, Part, Quantities, Resources
from plimsoll_kube.sizing.pods import pair
from plimsoll_policy.sizing.shapes import Size
from plimsoll_policy.sizing.workload import Range


class _Rule(Part):
    type: str = ""
    min: Quantities | None = None
    max: Quantities | None = None
    max_limit_request_ratio: Quantities | None = None
    default: Quantities | None = None
    default_request: Quantities | None = None


class _Spec(Part):
    limits: list[_Rule] | None = None


class LimitRange(Part):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Defaults(NamedTuple):
    requests: Quantities
    limits: Quantities

    def applied_to(self, resources: Resources | None) -> tuple[Quantities, Quantities]:
        """A container's requests and limits as Kubernetes completes them: a missing request is its limit."""
        requests, limits = (resources.requests or {}, resources.limits or {}) if resources else ({}, {})
        return self.requests | limits | requests, self.limits | limits


class Allowed(NamedTuple):
    container: Range
    pod: Range
    defaults: Defaults


NO_DEFAULTS = Defaults({}, {})
_ANYTHING = Allowed(Range(), Range(), NO_DEFAULTS)


class LimitRanges:
    def __init__(self, on_change: Callable[[str], object]) -> None:
        self._on_change = on_change
        self._rules: dict[str, dict[str, list[_Rule]]] = {}  # by namespace, then by name
        self._allowed: dict[str, Allowed] = {}

    def changed(self, key: str, limit_range: LimitRange) -> None:
        namespace, _, name = key.partition("/")
        self._rules.setdefault(namespace, {})[name] = limit_range.spec.limits or []
        self._forget(namespace)

    def gone(self, key: str) -> None:
        namespace, _, name = key.partition("/")
        self._rules.get(namespace, {}).pop(name, None)
        if not self._rules.get(namespace):
            self._rules.pop(namespace, None)
        self._forget(namespace)

    def allowed(self, namespace: str) -> Allowed:
        if namespace not in self._rules:
            return _ANYTHING
        if namespace not in self._allowed:
            rules = [rule for _, each in sorted(self._rules[namespace].items()) for rule in each]
            of_containers = [rule for rule in rules if rule.type == "Container"]
            of_pods = [rule for rule in rules if rule.type == "Pod"]
            self._allowed[namespace] = Allowed(
                _range(of_containers), _range(of_pods), _defaults(of_containers)
            )
        return self._allowed[namespace]

    def _forget(self, namespace: str) -> None:
        self._allowed.pop(namespace, None)
        self._on_change(namespace)


def _range(rules: list[_Rule]) -> Range:
    return Range(
        least=_tightest(max, (rule.min for rule in rules)),
        most=_tightest(min, (rule.max for rule in rules)),
        limit_ratio=_tightest(min, (rule.max_limit_request_ratio for rule in rules)),
    )


def _tightest(choose: Callable[[list[float]], float], bounds: Iterable[Quantities | None]) -> Size:
    pairs = [pair(each) for each in bounds]
    cpu, memory = ([each[index] for each in pairs if each[index]] or [0.0] for index in range(2))
    return Size(choose(cpu), choose(memory))


def _defaults(rules: list[_Rule]) -> Defaults:
    requests: Quantities = {}
    limits: Quantities = {}
    for rule in reversed(rules):  # the first to fill in a value keeps it
        requests |= rule.default_request or {}
        limits |= rule.default or {}
    return Defaults(requests, limits)
