"""What each candidate of a decision would have cost, worked out after the replay. For training only."""

import numpy as np

from plimsoll_policy.load import HOT
from plimsoll_policy.placement.features import CREDIT_HORIZON
from plimsoll_simulation.placement import Result
from plimsoll_traces import PlacementTrace
from plimsoll_traces.base import Floats, Ints

SOFTNESS = 0.01  # a node near its SLO counts as partly hot, so that near misses teach too


def credited_steps(trace: PlacementTrace) -> Floats:
    """Each pod's life in discounted steps."""
    horizon = CREDIT_HORIZON / trace.step
    steps: Floats = -horizon * np.expm1((trace.first_step - trace.last_step) / horizon)
    return steps


def hindsight_costs(
    trace: PlacementTrace, result: Result, candidates: dict[int, Ints]
) -> dict[int, np.ndarray]:
    """For some pods and nodes, the mean rise in the number of pods on a hot node, over the pod's life.

    Pods that were already placed stay where they were. Later ones are shared out by the nodes' sizes: where
    they really went depended on this choice, which would make the chosen node look better than it was.
    """
    limit = (trace.nodes.capacity * HOT).astype(np.float32)[:, :, None]
    share = limit[:, :1] / limit[:, 0].sum()
    discount = np.exp(np.arange(0, -3 * CREDIT_HORIZON, -trace.step) / CREDIT_HORIZON, dtype=np.float32)
    series = _series(trace)
    placements = [(pod, node, step) for pod, node, step in result.decisions.tolist()]

    # Rows are CPU, memory and pods, by step.
    placed, later = np.zeros((len(limit), 3, trace.steps), np.float32), np.zeros((3, trace.steps))
    for pod, _, step in placements:
        later[:, step : trace.last_step[pod]] += series[pod][:, step - trace.first_step[pod] :]
    costs = {}
    for pod, node, step in placements:
        own, life = series[pod][:, step - trace.first_step[pod] :], slice(step, trace.last_step[pod])
        later[:, life] -= own
        if pod in candidates and pod not in costs:
            nodes, length = candidates[pod], min(own.shape[1], len(discount))
            seen, weights = slice(step, step + length), discount[:length]
            without = placed[nodes, :, seen] + later[:, seen].astype(np.float32) * share[nodes]
            rise = _hot_pods(without + own[:, :length], limit[nodes]) - _hot_pods(without, limit[nodes])
            costs[pod] = np.maximum(rise @ weights / weights.sum(), 0)
        placed[node, :, life] += own
    return costs


def packing_hindsight_costs(result: Result, offered: dict[int, tuple[Ints, int]]) -> dict[int, np.ndarray]:
    """The same for the goal `pack`, given each pod's candidates, the chosen one first, and its step.

    A packed node fills up whatever the choice. So each candidate carries the load that it really came to
    have, and the pod takes the place of average pods with as much request.
    """
    trace, series = result.trace, _series(result.trace)
    limit = (trace.nodes.capacity * HOT).astype(np.float32)[:, :, None]
    discount = np.exp(np.arange(0, -3 * CREDIT_HORIZON, -trace.step) / CREDIT_HORIZON, dtype=np.float32)
    use_per_request = np.minimum(result.load.sum(1) / np.maximum(result.requested, 1e-9), 1).T
    state = np.zeros((len(limit), 3, trace.steps), np.float32)
    state[:, :2] = result.load.transpose(1, 2, 0)
    leaves = trace.last_step.copy()
    stays: dict[tuple[int, int], int] = {}  # steps, by pod and when it was placed
    for pod, node, step in result.decisions[::-1].tolist():
        state[node, 2, step : leaves[pod]] += 1
        stays[pod, step], leaves[pod] = max(leaves[pod] - step, stays.get((pod, step), 0)), step
    costs = {}
    for pod, (nodes, step) in offered.items():
        length = min(trace.last_step[pod] - step, len(discount))
        seen, own = slice(step, step + length), series[pod][:, step - trace.first_step[pod] :][:, :length]
        without, stayed = state[nodes, :, seen], stays[pod, step]
        average = use_per_request[:, seen] * result.requests[pod][:, None]
        without[1:, :2] -= average
        without[0, :, :stayed] -= own[:, :stayed]
        rise = _hot_pods(without + own, limit[nodes]) - _hot_pods(without, limit[nodes])
        costs[pod] = np.maximum(rise @ discount[:length] / discount[:length].sum(), 0)
    return costs


def _hot_pods(state: np.ndarray, limit: np.ndarray) -> np.ndarray:
    load = state[:, :2] / limit
    hot: np.ndarray = (1 + np.tanh((np.maximum(load[:, 0], load[:, 1]) - 1) / (2 * SOFTNESS))) / 2
    hot *= state[:, 2]
    return hot


def _series(trace: PlacementTrace) -> list[np.ndarray]:
    """Each pod's CPU, memory and a row of ones, over its life: (3, steps)."""
    ends = (trace.last_step - trace.first_step).cumsum()
    everything = np.zeros((3, ends[-1]), np.float32)
    pods = trace.usage.pod
    everything[:2, (ends - trace.last_step)[pods] + trace.usage.row_steps()] = trace.usage.demand.T
    everything[2] = 1
    return np.split(everything, ends[:-1], axis=1)
