"""The address of each page, from the site's root. It is also the page's file in a static copy."""

import hashlib
import re

from plimsoll_kube.sizing.profiles import profile_name
from plimsoll_policy.savings.outlook import Outlook

CLUSTER, NODES, POOLS = "index.html", "nodes.html", "pools.html"
TOP_LEVEL = (CLUSTER, NODES, POOLS, "pools", "static", "teams", "workloads")

_PLAIN = re.compile(r"[a-z0-9][-a-z0-9.]{0,199}")


def team(namespace: str, part: int = 1) -> str:
    return f"teams/{_file_name(namespace)}{f'_{part}' * (part > 1)}.html"


def workload(outlook: Outlook) -> str:
    name = profile_name(outlook.kind, outlook.name)
    return f"workloads/{_file_name(outlook.namespace)}/{_file_name(name)}.html"


def pool(name: str) -> str:
    return f"pools/{_file_name(name)}.html"


def _file_name(name: str) -> str:
    """An object's name can be too long for a file."""
    return name if _PLAIN.fullmatch(name) else hashlib.sha256(name.encode()).hexdigest()[:24]
