"""Renders the Helm chart, so that the sandbox runs on the same CRDs, RBAC and settings as a real install."""

import json
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import yaml

from plimsoll_sandbox.api import Json
from plimsoll_sandbox.binaries import program
from plimsoll_sandbox.errors import SandboxError

NAMESPACE = "plimsoll-system"
_DURATION_PATTERN = re.compile(r"does not match pattern .*(smhd|s\|m\|h).*")  # Helm quotes the schema's regex


def chart_folder() -> Path:
    in_wheel = Path(__file__).with_name("helm_chart")
    return in_wheel if in_wheel.is_dir() else Path(__file__).parents[2] / "charts" / "plimsoll"


def render(version: str, values: Json, settings: Sequence[str] = ()) -> list[Json]:
    """The chart's objects for that Kubernetes version, CRDs first and without its hooks."""
    command = [str(program("helm")), "template", "plimsoll", str(chart_folder()), f"--namespace={NAMESPACE}"]
    command += [f"--kube-version={version}", "--include-crds", "--no-hooks", "--values=-"]
    command += [f"--set={setting}" for setting in ("image.repository=unused", *settings)]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if result.returncode:
        why = _DURATION_PATTERN.sub("is not a valid duration: write it like 90s or 2h", result.stderr.strip())
        raise SandboxError(f"the chart does not render: {why}")
    return [manifest for manifest in yaml.safe_load_all(result.stdout) if manifest]


def named(manifests: list[Json], kind: str, name: str) -> Json | None:
    return next((m for m in manifests if m["kind"] == kind and m["metadata"]["name"] == name), None)
