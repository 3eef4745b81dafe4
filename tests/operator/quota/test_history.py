import json
from pathlib import Path

import pytest
import yaml

from plimsoll_operator.quota.api.keys import CPU
from plimsoll_operator.quota.apply.history import HistoryKeeper
from tests.operator.quota.cluster import Cluster

RELEASED = Path(__file__).parents[2] / "policy/quota/memory_v1.json"


class Stored:
    def __init__(self, text):
        self.text = text

    async def get(self, _):
        return {"metadata": {"resourceVersion": "1"}, "data": {"memory.json": self.text}}


async def loaded(text):
    keeper = HistoryKeeper(Stored(text), "plimsoll-system", Cluster().pool)
    await keeper.load()
    return keeper.memory


@pytest.mark.parametrize(
    "text", ["", "[]", "[" * 10**6, '{"a":' * 10**5, "[" * 900 + "]" * 900], ids=range(5)
)
async def test_a_history_that_cannot_be_read_is_started_afresh(text, caplog):
    assert (await loaded(text)).tenants == () and "starts its history afresh" in caplog.text


@pytest.mark.parametrize("policy", ["MASP", "MaxMin"])
async def test_what_the_release_stored_carries_on_and_no_quota_falls(policy):
    """Its grants were all firm, and some were bought by pods that no longer count."""
    pool, request, quota = yaml.safe_load_all(Path(__file__).with_name("stored-v1alpha1.yaml").read_text())
    cluster = Cluster(**pool["spec"] | {"overrides": [], "policy": policy, "capacity": {CPU: 50}})
    cluster.memory = await loaded(RELEASED.read_text())
    assert cluster.memory.tenants
    for name in cluster.memory.tenants:
        cluster.namespace(name, **pool["spec"]["namespaceSelector"]["matchLabels"])
        notes = {"plimsoll.dev/granted": json.dumps({CPU: "90"})}
        cluster.quota(
            name,
            quota["spec"]["hard"],
            metadata={"labels": quota["metadata"]["labels"], "annotations": notes},
        )
        cluster.put(
            cluster.cache.requests,
            name,
            "compute",
            {"generation": 1},
            spec={"hard": {CPU: 100}},
            status=request["status"],
        )

    cluster.wait(2 * 86400)

    assert {cluster.limit(name) for name in cluster.memory.tenants} == {90}
