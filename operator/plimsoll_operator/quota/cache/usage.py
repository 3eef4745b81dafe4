"""What each namespace's pods really use. It is only reported: no decision rests on it."""

import math
from collections import defaultdict

from plimsoll_kube.api.client import Client
from plimsoll_kube.api.errors import KubeError
from plimsoll_kube.usage.metrics_api import MetricsApi
from plimsoll_operator.quota.api import keys
from plimsoll_operator.quota.api.keys import CPU, MEMORY, Amounts

NOTHING_USED = {CPU: keys.ZERO, MEMORY: keys.ZERO}  # by a namespace that has no sample


async def measured_use(client: Client, namespace: str | None = None) -> dict[str, Amounts] | None:
    """By namespace, or None without the metrics API or the right to read it."""
    sums = defaultdict[str, dict[str, float]](lambda: {CPU: 0, MEMORY: 0})
    try:
        async for samples in MetricsApi(client, namespace).pods():
            for sample in samples:
                own = sums[sample.key.partition("/")[0]]
                for key, value in ((CPU, sample.cpu), (MEMORY, sample.memory)):
                    own[key] += value if math.isfinite(value) else 0
    except KubeError:
        return None
    return {name: {key: keys.exact(value) for key, value in own.items()} for name, own in sums.items()}
