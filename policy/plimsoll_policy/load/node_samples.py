"""What a node's sample is made of: pods that still run, and pods that have ended since."""

from collections.abc import Sequence

import numpy as np

from plimsoll_policy.load.nodes import Nodes
from plimsoll_policy.load.pods import Pods
from plimsoll_policy.load.records import PAIR, Floats, Indices

Departure = tuple[float, ...]  # when a pod ended, its node, when it started, and its load


def shown_load(nodes: Nodes, pods: Pods, rows: Indices) -> list[Floats]:
    """Over the pods in these nodes' samples: their load, and the variance of those that are guesses."""
    sampled = np.zeros(nodes.end, bool)
    sampled[rows] = True
    hosted = np.flatnonzero(sampled.take(pods.node[: pods.end]) & pods.live[: pods.end])
    shown = hosted[pods.started_at.take(hosted) <= nodes.window_start.take(pods.node.take(hosted))]
    guesses = shown[pods.observed.take(shown) == 0]
    load, variance = pods.present.take(shown, 0), pods.variance_soon(guesses)
    sums = []
    for group, values in (shown, load), (guesses, variance):
        host = pods.node.take(group)
        sums.append(np.array([np.bincount(host, part, nodes.end) for part in values.T], float).T[rows])
    return sums


def departed_load(nodes: Nodes, departures: Sequence[Departure], rows: Indices) -> Floats:
    """For each of these nodes, how much of its latest sample belongs to pods that have since ended."""
    load, sampled = np.zeros((nodes.end, PAIR)), set(rows.tolist())
    if theirs := [each for each in departures if each[1] in sampled]:
        gone = np.array(theirs)
        time, host = gone[:, 0], gone[:, 1].astype(np.intp)
        start, end = nodes.window_start[host], nodes.sampled_at[host]
        # CPU is a mean over the window, and memory a reading at its end.
        part = np.clip((time - start) / np.maximum(end - start, 1e-9), 0, 1)
        shown = np.column_stack((part, time >= end)) * (gone[:, 2] <= start)[:, None]
        np.add.at(load, host, gone[:, 3:] * shown)
    return load[rows]
