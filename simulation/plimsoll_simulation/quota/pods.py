"""Turns demand into pods that a quota admits or refuses. Tables are [N, R].

Traces record no pods, so their sizes are modelled. A pod is about a 16th of its team's quota, and not of its
demand, which a refused pod would then give away. Its CPU is a power of two, from a quarter of a core to 32,
and its other resources are in proportion. One smaller pod makes up the rest of the demand.
"""

import numpy as np

from plimsoll_policy.quota.arrays import TINY, Floats, between, larger, smaller

PODS_IN_A_TEAM = 16
SMALLEST_CORES, LARGEST_CORES = 0.25, 32.0


def pod_sizes(quota: Floats, demand: Floats, resources: tuple[str, ...]) -> Floats:
    """The `demand` gives only the proportions between resources, or the size where there is no quota."""
    sizes = np.where(quota > 0, quota, demand) * (demand > 0) / PODS_IN_A_TEAM
    if "requests.cpu" in resources:
        cpu = [resources.index("requests.cpu")]
        cores = 2 ** np.log2(np.clip(sizes[:, cpu], SMALLEST_CORES, LARGEST_CORES)).round()
        sizes = np.where(demand[:, cpu] > 0, cores * (demand / np.maximum(demand[:, cpu], TINY)), sizes)
    whole: Floats = np.where(["/" in name for name in resources], np.ceil(sizes), sizes)  # devices come whole
    return whole


def admit(running: Floats, demand: Floats, size: Floats, quota: Floats) -> tuple[Floats, Floats]:
    """Creates each team's pods until one is refused. Returns what then runs, and the refused pod, or 0."""
    fitting = np.floor((quota - running) / np.maximum(size, TINY) + TINY)
    pods = np.where(demand > quota * (1 + TINY), np.maximum(fitting, 0), np.inf).min(1, keepdims=True)
    admitted = np.where(
        np.isinf(pods), demand, np.minimum(running + np.nan_to_num(pods, posinf=0) * size, demand)
    )
    return admitted, np.minimum(size, demand - admitted)


def lend_in_bulk(*, firm: Floats, total: Floats, occupied: Floats, wanted: Floats, room: Floats) -> Floats:
    """The totals once every refused pod has been lent some of the `room` [R], or there is none left.

    This is where a round for each refused pod leads, if pods are small. It treats each column as a pool of
    its own, and takes tensors too, which is what training needs.
    """
    lack, idle_loans = larger(wanted - total, 0), larger(total - larger(firm, occupied), 0)
    needed, idle = lack.sum(0), idle_loans.sum(0)
    lent = smaller(larger(room, 0), needed)
    given_way = between(lent - larger(room - idle, 0), 0, idle)
    after: Floats = (
        total + lack * (lent / larger(needed, TINY)) - idle_loans * (given_way / larger(idle, TINY))
    )
    return after
