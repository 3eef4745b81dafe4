"""Pools, groups and deployments that several tests start from."""

from plimsoll_operator.quota.api.keys import CPU
from tests.operator.quota.cluster import Cluster


def crowded(**spec):
    """Ten teams hold 17 cores each in a pool of 150, and use 70 in all. Team a asks for 60."""
    cluster = Cluster(150, **spec)
    for name in "abcdefghij":
        cluster.quota(name, {CPU: "17"})
        cluster.ask(name, {CPU: 60 if name == "a" else 17})
        cluster.pod(name, "7")
    cluster.settle()
    return cluster


def deploy(cluster, count, cores=3, *, running=7):
    """Returns the pods of team a that get in, each after a refusal if need be."""
    pods = []
    for _ in range(count):
        if running + cores > cluster.limit("a"):
            cluster.refuse("a", {CPU: cores})
            cluster.settle()
        if running + cores > cluster.limit("a"):
            return pods
        cluster.refuse("a")
        pods.append(cluster.pod("a", str(cores)))
        running += cores
    return pods


def group(name, **spec):
    return {"name": name, "namespaceSelector": {"matchLabels": {name: "yes"}}, **spec}
