import numpy as np
import pytest

from plimsoll_sandbox.demo.stretch import cut
from plimsoll_traces import TraceError
from plimsoll_traces.composing import PlacementRecipe, compose_placement


@pytest.fixture(scope="module")
def trace():
    return compose_placement(PlacementRecipe(nodes=40, days=2, load=0.6))


@pytest.mark.parametrize("seed", range(3))
def test_a_stretch_loads_its_few_nodes_like_the_whole_cluster(trace, seed):
    stretch = cut(trace, ticks=24, seed=seed)
    cores = (stretch.replicas * stretch.usage[..., 0]).sum(axis=1)[stretch.warm_up :]
    assert cores.mean() / stretch.capacity[:, 0].sum() == pytest.approx(0.6, abs=0.08)


def test_deployments_arrive_through_the_warm_up(trace):
    stretch = cut(trace, ticks=24, seed=0)
    running = np.count_nonzero(stretch.replicas, axis=1)
    assert running[0] < running[stretch.warm_up] / 3


def test_a_short_trace_is_sampled_more_closely(trace):
    assert cut(trace, ticks=24, seed=0).tick_s == 3600
    assert cut(trace.window(0, 4 * 3600), ticks=24, seed=0).tick_s == 600


def test_a_trace_with_too_few_steps_is_refused(trace):
    with pytest.raises(TraceError, match="at least 24 steps"):
        cut(trace.window(0, 3600), ticks=24, seed=0)


def test_a_trace_of_jobs_alone_is_refused():
    with pytest.raises(TraceError, match="has none"):
        cut(compose_placement(PlacementRecipe(nodes=4, days=1, job_share=1, load=0.05)), ticks=8, seed=0)
