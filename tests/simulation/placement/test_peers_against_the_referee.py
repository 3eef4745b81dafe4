import importlib

import pytest

from plimsoll_simulation.placement import replay, scheduler
from plimsoll_traces import read_placement, write_placement
from plimsoll_traces.composing import PlacementRecipe, compose_placement

NAMES = {"default": "default", "koordinator": "koordinator", "trimaran": "trimaran", "greedy": "least-loaded"}


@pytest.mark.parametrize("peer", NAMES)
def test_a_peer_chooses_a_node_that_the_referee_s_model_of_it_scores_highest(
    peer, shared, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(shared / "referee")
    referee = importlib.import_module("placement")
    monkeypatch.setattr(referee, "best_of", lambda score: score)
    write_placement(tmp_path / "t", compose_placement(PlacementRecipe(nodes=8, days=1.25, step=1800)))
    ours = dict(replay(read_placement(tmp_path / "t"), scheduler(peer)).decisions[:, :2].tolist())
    trace, agreed = referee.Trace(tmp_path / "t"), []
    score = referee.peers(trace)[NAMES[peer]]

    def follow(cluster, pod, fits, _):
        total = score(cluster, pod, fits) + referee.spread(cluster, pod, fits)
        agreed.append(total[ours[pod]] >= total[fits].max() - 1e-6)
        return ours[pod]

    referee.replay(trace, follow)
    assert len(agreed) > 300
    assert sum(agreed) >= 0.99 * len(agreed)
