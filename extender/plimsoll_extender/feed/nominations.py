"""Follows Karpenter's `Nominated` Events, which name the node that it plans for a displaced pod."""

import re

import msgspec

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_kube.api.client import Client
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.core import Metadata, Part

_NODE = re.compile(r"Pod should schedule on: (?:nodeclaim/\S+, )?node/(\S{1,253})")


class Subject(Part):
    name: str = ""
    uid: str = ""


class Nomination(Part):
    metadata: Metadata
    involved_object: Subject = msgspec.field(default_factory=Subject)
    message: str = ""


def nominations(client: Client, cluster: Cluster) -> Watch[Nomination]:
    return Watch(
        client,
        "/api/v1/events",
        Nomination,
        changed=lambda _, event: nominated(cluster, event),
        gone=lambda _: None,
        params={"fieldSelector": "reason=Nominated,involvedObject.kind=Pod"},
    )


def nominated(cluster: Cluster, event: Nomination) -> None:
    """Teams may write Events too, so one counts only for a pod of its own namespace."""
    pod, planned = event.involved_object, _NODE.fullmatch(event.message)
    if planned and cluster.uids.get(f"{event.metadata.namespace}/{pod.name}") == pod.uid:
        cluster.ledger.drains.nominated(pod.uid, planned[1])
