"""The objects that teams keep in Git, as the cluster has them: templates, autoscalers and budgets."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

import msgspec

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import ForbiddenError
from plimsoll_kube.api.paths import in_namespace
from plimsoll_kube.objects.constraints import selects
from plimsoll_kube.objects.core import Metadata, Owner, Part, Pod
from plimsoll_kube.objects.scaling import Hpa, ScaledObject
from plimsoll_kube.sizing.ranges import LimitRange, LimitRanges
from plimsoll_kube.sizing.scalers import Scalers
from plimsoll_policy.savings.outlook import Outlook

_Listed = TypeVar("_Listed")
_RELEASE_LABEL_ENDINGS = ("version", "chart")  # as in app.kubernetes.io/version and helm.sh/chart


class Kind(NamedTuple):
    api_version: str
    pod_spec: str  # the path to it


# Kustomize merges containers by name only in kinds that it knows, and a Job's template cannot be changed.
KINDS = {
    **dict.fromkeys(
        ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), Kind("apps/v1", "spec/template/spec")
    ),
    "CronJob": Kind("batch/v1", "spec/jobTemplate/spec/template/spec"),
}


class _Name(Part):
    namespace: str = ""
    name: str = ""
    owner_references: list[Owner] | None = None


class _Spec(Part):
    selector: Json | None = None
    template: Pod | None = None
    job_template: "Template | None" = None


class Template(Part):
    """An object that makes pods."""

    metadata: _Name = msgspec.field(default_factory=_Name)
    spec: _Spec = msgspec.field(default_factory=_Spec)

    @property
    def pod(self) -> Pod:
        return self.spec.job_template.pod if self.spec.job_template else self.spec.template or Pod()

    @property
    def selector(self) -> Json | None:
        """Of its pods, in this release and in later ones. A CronJob has none of its own."""
        labels = self.pod.metadata.labels or {}
        lasting = {key: value for key, value in labels.items() if not key.endswith(_RELEASE_LABEL_ENDINGS)}
        return self.spec.selector or ({"matchLabels": lasting} if lasting else None)

    @property
    def made_by(self) -> str:
        """The kind of its own owner, if an operator made it."""
        return next((each.kind for each in self.metadata.owner_references or () if each.controller), "")


class _BudgetSpec(Part):
    selector: Json | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _Budget(Part):
    metadata: Metadata
    spec: _BudgetSpec = msgspec.field(default_factory=_BudgetSpec)

    @property
    def fewest_replicas(self) -> float:
        """With fewer, a minAvailable would allow no eviction, and a maxUnavailable that of every pod."""
        bound = self.spec.min_available or self.spec.max_unavailable or 0
        if isinstance(bound, int):
            return bound + 1
        if rest := 100 - int(bound.rstrip("%")):  # both round a share up
            return math.ceil(100 / rest)
        return math.inf if self.spec.min_available else 0


class Manifests:
    def __init__(self, client: Client) -> None:
        self.scalers = Scalers(client)
        self.ranges = LimitRanges(lambda _: None)
        self.templates: dict[tuple[str, str], dict[str, Template]] = defaultdict(dict)  # namespace and kind
        self.budgets: dict[str, list[_Budget]] = defaultdict(list)
        self.refusal = ""  # why they could not be read, in which case no edit is known to be safe
        self._client = client

    def template(self, outlook: Outlook) -> Template | None:
        kind, name = outlook.controller
        return self.templates.get((outlook.namespace, kind), {}).get(name)

    def scaler(self, outlook: Outlook) -> Hpa | ScaledObject | None:
        """The one that names its controller. Two would already be at odds with each other."""
        found: list[Hpa | ScaledObject] = list(
            self.scalers.scaled_objects.of(outlook.namespace, *outlook.controller)
        )
        hpas = self.scalers.hpas.of(outlook.namespace, *outlook.controller)
        found += [each for each in hpas if not (found and each.made_by_keda)]
        named = [each for each in found if (each.target.kind, each.target.name) == outlook.controller]
        return named[0] if len(found) == len(named) == 1 else None

    def fewest_for_budgets(self, outlook: Outlook) -> float:
        """Where its pods' labels are not known, every budget in its namespace counts."""
        template = self.template(outlook)
        return max(
            (
                each.fewest_replicas
                for each in self.budgets.get(outlook.namespace, ())
                if each.spec.selector is not None
                and (not template or selects(each.spec.selector, template.pod.metadata.labels or {}))
            ),
            default=0,
        )

    async def list_once(self, namespace: str | None, kinds: Collection[str]) -> None:
        async def listed(path: str, shape: type[_Listed]) -> list[_Listed]:
            return await self._client.list_as(in_namespace(path, namespace), shape)

        await self.scalers.list_once(namespace)
        for body in await listed("/api/v1/limitranges", Json):
            key = f"{body['metadata']['namespace']}/{body['metadata']['name']}"
            self.ranges.changed(key, msgspec.convert(body, LimitRange))
        for budget in await listed("/apis/policy/v1/poddisruptionbudgets", _Budget):
            self.budgets[budget.metadata.namespace].append(budget)
        for kind in KINDS.keys() & kinds:
            for each in await listed(f"/apis/{KINDS[kind].api_version}/{kind.lower()}s", Template):
                self.templates[each.metadata.namespace, kind][each.metadata.name] = each


async def read_manifests(client: Client, namespace: str | None, outlooks: Iterable[Outlook]) -> Manifests:
    """The `view` role is enough. With less, `refusal` says what is missing."""
    manifests = Manifests(client)
    try:
        await manifests.list_once(namespace, {each.controller[0] for each in outlooks})
    except ForbiddenError as error:
        manifests.refusal = str(error)
    return manifests
