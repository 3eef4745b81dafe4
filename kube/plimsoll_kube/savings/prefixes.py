"""Tells what a workload is called in its manifest, before a kustomization's namePrefix and nameSuffix."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from plimsoll_kube.savings.manifests import Template

_NAMING_LABELS = ("app.kubernetes.io/name", "app", "name", "k8s-app")


class Affixes(NamedTuple):
    prefix: str = ""
    suffix: str = ""

    def names(self, name: str) -> tuple[str, ...]:
        if any(self) and name.startswith(self.prefix) and name.endswith(self.suffix):
            return name, name.removeprefix(self.prefix).removesuffix(self.suffix) or name
        return (name,)


def affixes_of(templates: Mapping[str, Template]) -> dict[str, Affixes]:
    """Kustomize renames an object and not its labels, so `prod-web` with `app: web` was written as `web`.

    A name that could mean two of these workloads is given to neither, so that no patch reaches the wrong one.
    """
    stems = {name: stem for name, each in templates.items() if (stem := _stem(name, each))}
    claims = Counter([*stems.values(), *templates])
    return {name: Affixes(*name.split(stem, 1)) for name, stem in stems.items() if claims[stem] == 1}


def _stem(name: str, template: Template) -> str:
    labels = template.pod.metadata.labels or {}
    if "helm.sh/chart" in labels or "app.kubernetes.io/instance" in labels:
        return ""  # Helm puts a release's name in front, before kustomize sees it
    stems = [labels[key] for key in _NAMING_LABELS if key in labels and f"-{labels[key]}-" in f"-{name}-"]
    stem = max(stems, key=len, default="")
    return stem if stem != name and name.count(stem) == 1 else ""
