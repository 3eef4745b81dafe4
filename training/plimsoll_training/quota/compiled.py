"""The simulator for training: every pool of a batch, through the operator's own round, with gradients."""

from dataclasses import fields, replace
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
from plimsoll_policy.quota.round.standing import Standing
from plimsoll_policy.quota.sharing import proportionally
from plimsoll_simulation.quota.simulator import limits_of
from plimsoll_training.quota.batches import Batch
from plimsoll_training.quota.tracing import fixed, pool_sums, traced, untraced

SOFTNESS = 0.02  # of capacity: an overrun by this much counts half in `soft_overrun`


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

    def round_(before: Any, inputs: Any) -> tuple[Any, jax.Array]:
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
        intent = following(policy.propose(_as_given(view)))._replace(share_owed=proportionally)
        grants = grant(pool, view, intent, settled=False)
        books, memory = grants.books, remember(view, grants.books.firm, grants.factor)
        deployed = np.minimum(demand, books.total)
        after = untraced((books.firm, books.total - books.firm, deployed, memory.of_tenants, memory.of_pool))
        return _singles((*after[:2], *jax.lax.stop_gradient(after[2:]))), after[2].sum(0)

    nothing = np.zeros((rows, columns))
    start = _singles((batch.adopted, nothing, nothing, new.of_tenants, new.of_pool))
    _, deployed = jax.lax.scan(
        jax.checkpoint(round_, prevent_cse=False), start, (batch.asked, batch.demand, batch.elapsed)
    )

    load, wanted, scored = (
        pool_sums(table.T, pools).T for table in (deployed, batch.demand.sum(1), batch.scored)
    )
    scored = jnp.minimum(scored, 1)
    servable, beyond = (jnp.minimum(wanted, 1) * scored).sum(0), jnp.maximum(load - 1 - ROUNDING, 0)
    weight = 100 * scored / jnp.maximum(scored.sum(0), 1)
    return Outcome(
        unserved=100 * (servable - (jnp.minimum(load, 1) * scored).sum(0)) / jnp.maximum(servable, TINY),
        overrun=(weight * (beyond > 0)).sum(0),
        soft_overrun=(weight * beyond / (beyond + SOFTNESS)).sum(0),
    )


def _as_given(view: View) -> View:
    """No slope flows back through what a policy sees.

    That feedback is chaotic, and its slope explodes. Where later decisions are the best, its mean is 0.
    """
    state, memory = view.state, view.memory
    standing = {field.name: fixed(getattr(state, field.name)) for field in fields(state)}
    memory = replace(memory, of_tenants=fixed(memory.of_tenants), of_pool=fixed(memory.of_pool))
    return View(Standing(**standing), view.limits, memory, fixed(view.quota), fixed(view.lent))


def _singles(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype=jnp.float32), tree)
