"""Reads one SizingPolicy. Whatever cannot be understood becomes a problem, and never a weaker term."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from plimsoll_kube.api.client import Json
from plimsoll_kube.objects.core import Part
from plimsoll_kube.objects.quantities import QuantityError, parse_quantity
from plimsoll_policy.load.records import RESOURCES
from plimsoll_policy.sizing.shapes import MIB, Size
from plimsoll_policy.sizing.workload import ContainerTerms, Included, Terms

MAX_HEADROOM = 4.0
_CONTAINER_NAME = re.compile(r"\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?")
# A bound outside these is a slip of the unit, such as `cpu: 1100` or `memory: 512m`.
_BELIEVABLE = {"cpu": (0.001, 1000.0, "500m or 2"), "memory": (MIB, 2.0**46, "512Mi or 4Gi")}


class _Requirement(Part):
    key: str
    operator: str
    values: list[str] = msgspec.field(default_factory=list)


class _Selector(Part):
    match_labels: dict[str, str] = msgspec.field(default_factory=dict)
    match_expressions: list[_Requirement] = msgspec.field(default_factory=list)


class _Container(Part):
    name: str = "*"
    resources: list[str] | None = None
    min: dict[str, Any] = msgspec.field(default_factory=dict)
    max: dict[str, Any] = msgspec.field(default_factory=dict)


class _Period(Part):
    begin: str = msgspec.field(name="from", default="")
    until: str = ""


class _Spec(Part):
    selector: _Selector = msgspec.field(default_factory=_Selector)
    containers: list[_Container] = msgspec.field(default_factory=list)
    headroom: float = 0.0
    include: list[Included] = msgspec.field(default_factory=list)
    as_written: list[_Period] = msgspec.field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    namespace: str
    generation: int
    selector: Json  # empty, and so of every pod, if it is itself at fault
    terms: Terms
    problems: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.terms.name


def read_policy(body: Json) -> Policy:
    metadata, problems = body["metadata"], []
    try:
        spec = msgspec.convert(body.get("spec") or {}, _Spec)
    except msgspec.ValidationError as error:
        spec = _Spec()
        problems.append(f"spec cannot be read: {error}")
    selector_faults = list(_selector_faults(spec.selector))
    problems += selector_faults
    containers = _containers(spec.containers, problems)
    if not 0 <= spec.headroom <= MAX_HEADROOM:
        problems.append(
            f"headroom is {spec.headroom:g}, but must be from 0 to {MAX_HEADROOM:g}: 0.2 adds 20%"
        )
    periods = tuple(_period(each, f"asWritten[{at}]", problems) for at, each in enumerate(spec.as_written))
    if problems:
        terms = Terms(name=metadata["name"], problem=problems[0])
    else:
        terms = Terms(
            name=metadata["name"],
            containers=containers,
            headroom=spec.headroom,
            include=frozenset(spec.include),
            as_written=periods,
        )
    return Policy(
        namespace=metadata["namespace"],
        generation=metadata.get("generation", 0),
        selector={} if selector_faults else msgspec.to_builtins(spec.selector),
        terms=terms,
        problems=tuple(problems),
    )


def _selector_faults(selector: _Selector) -> Iterator[str]:
    for at, need in enumerate(selector.match_expressions):
        where = f"selector.matchExpressions[{at}]"
        if need.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            yield f"{where} has an operator that is not In, NotIn, Exists or DoesNotExist"
        elif bool(need.values) != (need.operator in ("In", "NotIn")):
            yield f"{where} must {'not ' if need.values else ''}have values, since it uses {need.operator}"


def _containers(entries: list[_Container], problems: list[str]) -> dict[str, ContainerTerms]:
    """A container's own entry takes from `*` whatever it leaves out."""
    written: dict[str, tuple[list[str] | None, dict[str, float], dict[str, float]]] = {}
    for at, entry in enumerate(entries):
        name, where = entry.name.strip() or "*", f"containers[{at}]"
        if not _CONTAINER_NAME.fullmatch(name):
            problems.append(f"{where}.name is {name!r}, but must be * or one container's name, in lower case")
        if name in written:
            problems.append(f"{where} is a second entry for {name!r}")
        if not set(entry.resources or ()) <= set(RESOURCES):
            problems.append(f"{where}.resources may hold only cpu and memory")
        least, most = (
            _bounds(entry.min, f"{where}.min", problems),
            _bounds(entry.max, f"{where}.max", problems),
        )
        problems += [f"{where}.max.{key} is 0: leave it out to set no bound" for key in most if not most[key]]
        written[name] = entry.resources, least, most
    usual_resources, usual_least, usual_most = written.get("*", (None, {}, {}))
    found = {}
    for name, (resources, own_least, own_most) in written.items():
        least, most = usual_least | own_least, usual_most | own_most
        problems += [
            f"for container {name!r}, min.{key} is above max.{key}"
            for key in RESOURCES
            if least.get(key, 0) > (most.get(key) or math.inf)
        ]
        found[name] = ContainerTerms(
            resources=frozenset(
                next(each for each in (resources, usual_resources, RESOURCES) if each is not None)
            ),
            least=Size(**least),
            most=Size(**most),
        )
    return found


def _bounds(written: dict[str, Any], where: str, problems: list[str]) -> dict[str, float]:
    found = {}
    for resource, text in written.items():
        if resource not in RESOURCES:
            problems.append(f"{where} may hold only cpu and memory, and has {resource[:63]!r}")
            continue
        lowest, highest, example = _BELIEVABLE[resource]
        try:
            value = float(parse_quantity(text))
        except QuantityError as error:
            problems.append(f"{where}.{resource}: {error}")
            continue
        if value == 0 or lowest <= value <= highest:
            found[resource] = value
        else:
            problems.append(f"{where}.{resource} is {text}, which is out of range: write it like {example}")
    return found


def _period(period: _Period, where: str, problems: list[str]) -> tuple[float, float]:
    try:
        begin, until = _time(period.begin, -math.inf), _time(period.until, math.inf)
    except ValueError:
        problems.append(f"{where} needs times with a zone, such as 2027-11-26T00:00:00Z")
        return -math.inf, math.inf
    if until <= begin:
        problems.append(f"{where} ends before it begins")
    return begin, until


def _time(text: str, unset: float) -> float:
    if not text:
        return unset
    moment = datetime.fromisoformat(text.upper())
    if moment.tzinfo is None:
        raise ValueError("no time zone")
    return moment.timestamp()
