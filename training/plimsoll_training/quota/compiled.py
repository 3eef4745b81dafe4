"""The simulator for training: every pool of a batch, through the operator's own round, with gradients."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from plimsoll_policy.quota import Memory, Policy, Snapshot, View
from plimsoll_policy.quota.amounts import TINY
from plimsoll_policy.quota.deciding import following, prepare, remember
from plimsoll_policy.quota.invariants.granting import grant
from plimsoll_policy.quota.proposers.stances import Mode
from plimsoll_policy.quota.round.observing import ROUNDING
from plimsoll_policy.quota.sharing import proportionally
from plimsoll_simulation.quota.simulator import limits_of
from plimsoll_training.quota.batches import Batch
from plimsoll_training.quota.tracing import bounded_slope, fixed, pool_sums, traced, untraced

SOFTNESS = 0.02  # of capacity: an overrun by this much counts half in `soft_overrun`
STRESS = 0.03  # which adds this much to all demand, so that a near miss teaches too
STEEPEST = 1000.0  # points of cost for each capacity of quota. Feedback between teams could explode past it.


class Outcome(NamedTuple):
    """Percentages, by the pool's number. They are 0 after the last pool."""

    unserved: jax.Array
    overrun: jax.Array
    soft_overrun: jax.Array  # which has a slope


def play(policy: Policy, batch: Batch, mode: Mode) -> Outcome:
    """`policy` may hold traced numbers. The rounds are taken to be 15 minutes or more apart."""
    rows, columns = batch.adopted.shape
    pools, limits = jnp.asarray(batch.pools), limits_of(reclaim=mode is Mode.RECLAIM, lend=mode is Mode.LEND)
    tenants, resources = tuple(map(str, range(rows))), tuple(map(str, range(columns)))
    new = replace(Memory().aligned(tenants, resources), time=0.0)

    def round_(before: Any, inputs: Any) -> tuple[Any, Any]:
        (firm, lent, deployed, of_tenants, of_pool), (asked, demand, now) = traced((before, inputs), pools)
        pool = Snapshot(
            tenants=tenants,
            resources=resources,
            capacity=np.ones(columns),
            asked=asked,
            quota=firm * (asked >= 0),
            lent=lent * (asked >= 0) if limits.lending else None,
            used=deployed,
        )
        view = prepare(pool, limits, replace(new, of_tenants=of_tenants, of_pool=of_pool), now=now)
        # Max-min needs a sort, which is slow here. The two differ only where basic shares do not all fit.
        intent = following(policy.propose(_with_fixed_history(view)))._replace(share_owed=proportionally)
        grants = grant(pool, view, intent, settled=False)
        books, memory = grants.books, remember(view, grants.books.firm, grants.factor)
        deployed = np.minimum(demand, books.total)
        stressed = np.minimum(demand * (1 + STRESS), books.total)
        amounts = bounded_slope(
            _singles(untraced((books.firm, books.total - books.firm, deployed))), STEEPEST
        )
        history = _singles(untraced(fixed((memory.of_tenants, memory.of_pool))))
        return (*amounts, *history), [table.sum(0) for table in untraced((deployed, stressed))]

    nothing = np.zeros((rows, columns))
    start = _singles((batch.adopted, nothing, nothing, new.of_tenants, new.of_pool))
    _, loads = jax.lax.scan(
        jax.checkpoint(round_, prevent_cse=False), start, (batch.asked, batch.demand, batch.elapsed)
    )

    load, stressed, wanted, scored = (
        pool_sums(table.T, pools).T for table in (*loads, batch.demand.sum(1), batch.scored)
    )
    scored = jnp.minimum(scored, 1)
    servable, beyond = (jnp.minimum(wanted, 1) * scored).sum(0), jnp.maximum(stressed - 1 - ROUNDING, 0)
    weight = 100 * scored / jnp.maximum(scored.sum(0), 1)
    return Outcome(
        unserved=100 * (servable - (jnp.minimum(load, 1) * scored).sum(0)) / jnp.maximum(servable, TINY),
        overrun=(weight * (load > 1 + ROUNDING)).sum(0),
        soft_overrun=(weight * beyond / (beyond + SOFTNESS)).sum(0),
    )


def _with_fixed_history(view: View) -> View:
    """The slope follows quota and use. The history moves by thresholds, so its slope would say little."""
    of_tenants, of_pool = fixed((view.memory.of_tenants, view.memory.of_pool))
    return view._replace(memory=replace(view.memory, of_tenants=of_tenants, of_pool=of_pool))


def _singles(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype=jnp.float32), tree)
