"""Plain rules with the last word on a ranking. They only reorder it, so no pod is left without a node."""

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load import Ledger, Pod
from plimsoll_policy.load.nodes import CAPACITY, LEAVING, SLI_EXCESS, STARTING
from plimsoll_policy.load.records import CPU, MEMORY, Floats
from plimsoll_policy.placement.features import NOW

# Each rule outweighs all those before it together. Starting is by degree, up to 1.
_LEAVING, _SLI_BROKEN, _OVERLOADED = 2, 4, 8
_GUESSED_SHARE = 0.25  # of a node: the most that a start which nobody has seen is taken to need
_STARTING_STEPS = 20  # nodes whose peaks are within a twentieth are alike, and their scores decide


def apply_rules(
    ledger: Ledger, pod: Pod, rows: list[int], described: Floats, scores: Floats, now: float
) -> tuple[Floats, NDArray[np.bool_]]:
    """Returns the new scores, and which nodes the pod would overload although another stays cool.

    Those rank last. Above them come nodes that break an optional SLI, then those that an autoscaler is
    about to remove, then those that would be hot while their new pods start, and then the rest.
    """
    load, hot, table = described[NOW], ledger.hot.tolist(), ledger.nodes.table
    summary, newcomer = ledger.summary(now), ledger.pods.newcomers.expect(pod, now)
    index = np.array(rows)
    cores = table[:, CAPACITY][index, CPU]
    own = newcomer.startup if newcomer.startup_seen else np.minimum(newcomer.startup, _GUESSED_SHARE * cores)
    # Past a whole node's worth, more starting pods only take longer, and lasting load matters more.
    over = load[CPU] + np.minimum((table[index, STARTING] + own) / cores, 1) - hot[CPU]
    overloaded = load[MEMORY] > hot[MEMORY]
    if not (summary.leaving or summary.slis_broken or over.max() > 0 or overloaded.any()):
        return scores, overloaded

    overloaded |= load[CPU] > hot[CPU]
    if overloaded.all():
        overloaded[:], over[:] = False, 0  # the scores know best which of them to burden
    broken = np.ceil(np.clip(over, 0, 1) * _STARTING_STEPS) / _STARTING_STEPS
    broken += _LEAVING * table[index, LEAVING] + _SLI_BROKEN * (table[index, SLI_EXCESS] > 0)
    broken += _OVERLOADED * overloaded
    return scores - (broken - broken.min()) * _STARTING_STEPS * (float(np.ptp(scores)) + 1), overloaded
