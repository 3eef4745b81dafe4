"""What the API server says of the nodes."""

import numpy as np

from plimsoll_kube.objects.quantities import amount
from plimsoll_policy.load.records import RESOURCES
from plimsoll_sandbox.api import Api
from plimsoll_sandbox.nodes.metrics_api import ROOT
from plimsoll_traces.base import Floats


def node_loads(api: Api, selector: str) -> tuple[list[str], Floats, Floats]:
    """The names of the nodes with those labels, and their allocatable and usage as [nodes, 2]."""
    nodes = api.items("/api/v1/nodes", labelSelector=selector)
    used = {item["metadata"]["name"]: item["usage"] for item in api.items(f"{ROOT}/nodes")}
    names = [node["metadata"]["name"] for node in nodes]
    capacity = [[amount(node["status"]["allocatable"][key]) for key in RESOURCES] for node in nodes]
    usage = [[amount(used.get(name, {}).get(key, 0)) for key in RESOURCES] for name in names]
    return names, np.array(capacity), np.array(usage)
