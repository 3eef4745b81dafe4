"""Plain rules with the last word on a ranking. They only reorder it, so no pod is left without a node."""

import numpy as np
from numpy.typing import NDArray

from plimsoll_policy.load import Ledger, Pod
from plimsoll_policy.load.forecast import PODS
from plimsoll_policy.load.newcomers import Newcomer
from plimsoll_policy.load.nodes import CAPACITY, LEAVING, PER_SLOT, SCALES, SLI_EXCESS, STARTING
from plimsoll_policy.load.records import CPU, MEMORY, Floats
from plimsoll_policy.placement.features import LIFE, NOW, SPREAD, pair
from plimsoll_policy.placement.goals import Goal

_STARTING_STEPS = 20  # nodes whose peaks are within a twentieth are alike, and their scores decide
# Each of these outweighs those steps, and all before it.
_OFF_PLAN, _LEAVING, _SLI_BROKEN, _OVERLOADED = 32.0, 64.0, 128.0, 256.0
_DEVIATIONS = 1.0  # that a node must stay under the hot line by, for a plan to be followed
# Arrays, because NumPy takes as long to convert a Python number as to do the sum.
_GUESSED_SHARE = np.array(0.25, np.float32)  # of a node: the most that an unseen start is taken to need
_NO_CORES = np.array(1e-3, np.float32)  # sums of pods that came and went leave a rounding error
_ZERO, _ONE = np.array(0, np.float32), np.array(1, np.float32)
_SLOTS_MATTER = 0.5  # once this share of a node's pod slots is taken
_WELL_IN_USE = 0.5  # of its room
_REQUESTED, _POD_REQUEST = pair("requested"), pair("pod_request")
_PER_CORE = SCALES.start + CPU


def apply_rules(
    ledger: Ledger,
    pod: Pod,
    goal: Goal,
    rows: list[int],
    table: Floats,
    described: Floats,
    scores: Floats,
    now: float,
) -> tuple[Floats, NDArray[np.bool_]]:
    """Returns the new scores, and which nodes the pod would overload although another stays cool.

    Those rank last. Above them come nodes that break an optional SLI, then those that an autoscaler is
    about to remove, then those that would upset its plan for a drain, then those that would be hot while
    their new pods start or whose pod slots are kept for larger pods, and then the rest.
    """
    excess, summary = described[NOW] - ledger.hot_column, ledger.summary(now)
    overloaded = np.maximum(excess[CPU], excess[MEMORY]) > _ZERO
    hot_nodes = np.count_nonzero(overloaded)
    broken: list[Floats] = []
    if hot_nodes == len(overloaded):  # the scores know best which of them to burden
        overloaded[:] = False
    else:
        if hot_nodes:
            broken.append(_OVERLOADED * overloaded)
        if (steps := _starting(ledger.pods.newcomers.expect(pod, now), goal, table, excess[CPU])) is not None:
            broken.append(steps)
    if goal == "pack":
        if plan := ledger.drains.plan_for(pod, rows):
            broken.append(_OFF_PLAN * _off_plan(ledger, *plan, rows, table, described))
        if (stranding := _strands_room(table, described, draining=bool(plan))) is not None:
            broken.append(stranding)
    if summary.leaving:
        broken.append(_LEAVING * table[LEAVING])
    if summary.slis_broken:
        broken.append(_SLI_BROKEN * (table[SLI_EXCESS] > 0))
    if not broken:
        return scores, overloaded
    span = scores.item(scores.argmax()) - scores.item(scores.argmin()) + 1
    return scores - np.multiply(sum(broken[1:], broken[0]), span, dtype=float), overloaded


def _off_plan(
    ledger: Ledger, nominated: list[int], owed: Floats, rows: list[int], table: Floats, described: Floats
) -> NDArray[np.bool_]:
    """All but the node that Karpenter named, or else all but those where the pod takes no other's room.

    A named node that may turn hot is not insisted on. Small nodes have a wider spread, and so more margin.
    A mere risk of heat is no reason to take another's room: a node would be bought, and drained again.
    """
    highest = np.maximum(described[NOW], described[LIFE] + _DEVIATIONS * described[SPREAD])
    cool = np.asarray((highest <= ledger.hot_column).all(0))
    if (named := cool & np.isin(rows, nominated)).any():
        return np.asarray(~named)
    return np.asarray((described[_REQUESTED] + owed / table[CAPACITY] > 1).any(0))


def _strands_room(table: Floats, described: Floats, *, draining: bool) -> Floats | None:
    """1 for each node that is running out of pod slots before room, where the pod is too small for a slot.

    None unless a node that is needed anyway can take the pod instead. In a drain, all that are left are.
    """
    taken = (table[PODS] + _ONE) * table[PER_SLOT]
    if taken.item(taken.argmax()) <= _SLOTS_MATTER:
        return None
    requested = described[_REQUESTED].max(0)
    if not (draining or ((requested > _WELL_IN_USE) & (requested >= taken)).any()):
        return None
    scarce = (taken > _SLOTS_MATTER) & (taken > requested)
    return np.asarray(scarce & (described[_POD_REQUEST].max(0) < table[PER_SLOT]), np.float32)


def _starting(newcomer: Newcomer, goal: Goal, table: Floats, excess: Floats) -> Floats | None:
    """By how many steps each node would pass the hot line while its new pods start. None if none would."""
    alone = not np.count_nonzero(table[STARTING] > _NO_CORES)
    # A pod that starts alone is spread to a cool node anyway, and a mere guess should not overrule that.
    if alone and not (newcomer.startup and (newcomer.startup_seen or goal == "pack")):
        return None
    share = table[_PER_CORE] * newcomer.startup
    if not newcomer.startup_seen:
        np.minimum(share, _GUESSED_SHARE, out=share)
    share += table[STARTING] * table[_PER_CORE]
    # Past a whole node's worth, more starting pods only take longer, and lasting load matters more.
    over = np.minimum(share, _ONE) + np.minimum(excess, _ZERO)
    return np.ceil(np.maximum(over, _ZERO) * _STARTING_STEPS) if over.item(over.argmax()) > 0 else None
