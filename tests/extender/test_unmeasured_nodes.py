import math

from plimsoll_extender.feed.sampling import Sampler
from plimsoll_kube.objects.core import as_node
from plimsoll_kube.usage.metrics_api import Sample
from tests.extender.rig import Rig, node


async def test_nodes_without_usage_are_named_in_the_log_once(caplog):
    rig = Rig()
    for name in ("measured", "absent", "garbled"):
        rig.cluster.node_changed(name, as_node(node(name)))

    class Source:
        async def nodes(self, known):
            yield [Sample("measured", rig.now, 30, 1, 1), Sample("garbled", rig.now, 30, math.nan, 1)]

        async def pods(self):
            yield []

    sampler = Sampler(rig.cluster, Source(), rig.metrics)
    await sampler.read_once()
    await sampler.read_once()
    assert caplog.messages == ["No usage for absent, garbled, so estimates stand in"]
