import pytest

from tests.extender.rig import Rig, on_node, pod


def test_a_bound_pod_does_not_count_against_itself_and_stays_in_the_ledger():
    rig, large = Rig(2), pod("10")
    rig.bind(large, "n0")
    before = rig.expected()

    nodes = rig.ask("/explain", on_node(large, "n0"))["nodes"]

    assert [node["expected_with_pod"]["cpu"] for node in nodes] == pytest.approx([10 / 16] * 2)
    assert rig.expected() == before
