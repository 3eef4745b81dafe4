"""Patches as the text of a kustomize Component."""

import textwrap

import yaml

from plimsoll_kube.savings.patches import Patch, Patches

_HOW = "Save this as sizes/kustomization.yaml, and add `components: [sizes]` to your own."
_PREFIXES = (
    "A component is applied before your own namePrefix, nameSuffix and namespace, and kustomize skips a patch"
    " that matches nothing. If you set any of those, check the result with `kubectl diff -k`. To match the"
    " names in the cluster, add the component in a new kustomization that has yours under `resources`."
)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def warnings_of(found: Patches) -> list[str]:
    return [*found.notes, _PREFIXES] if found.patches else found.notes


def component_text(found: Patches, *, by_namespace: bool = False) -> str:
    """Manifests often get their namespace later, from the kustomization, and then a target must name none."""
    component = {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "patches": [
            {"target": _target(each, by_namespace), "patch": yaml.safe_dump(each.body, sort_keys=False)}
            for each in found.patches
        ],
    }
    comments = [
        f"# {line}\n"
        for text in (_HOW, *warnings_of(found))
        for line in textwrap.wrap("".join(filter(str.isprintable, text)), 108, subsequent_indent="  ")
    ]
    return "".join(comments) + yaml.dump(component, Dumper=_Dumper, sort_keys=False)


def _target(patch: Patch, by_namespace: bool) -> dict[str, str]:
    names = [name.replace(".", r"\.") for name in patch.names]  # kustomize reads a regular expression
    target = {"kind": patch.kind, "name": names[0] if len(names) == 1 else f"({'|'.join(names)})"}
    return target | {"namespace": patch.namespace} if by_namespace else target
