"""Lets JAX trace the policy's NumPy code, so that training runs the operator's own round, compiled.

Many pools share one table. A pool of more tenants than there are rows takes several columns, so a sum over
tenants also spans its pool's columns, and each of them holds the result.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from numpy.lib.mixins import NDArrayOperatorsMixin

_barrier: Callable[[Any], Any] = jax.lax.optimization_barrier


class Traced(NDArrayOperatorsMixin):
    def __init__(self, value: Any, pools: ArrayLike) -> None:
        self.value, self.pools = value, pools  # for each column, the rising number of its pool

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> "Traced":
        return self._call(_in_jax(ufunc), *inputs)

    def __array_function__(self, function: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> "Traced":
        return self._call(_in_jax(function), *args, **kwargs)

    def __bool__(self) -> bool:
        raise TypeError("a traced round cannot branch on an array")

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, index: Any) -> "Traced":
        return Traced(self.value[index], self.pools)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    def astype(self, dtype: type) -> "Traced":
        return Traced(self.value.astype(dtype), self.pools)

    def reshape(self, *shape: int) -> "Traced":
        return Traced(self.value.reshape(*shape), self.pools)

    def sum(self, axis: int) -> "Traced":
        if (axis, self.value.ndim) != (0, 2):
            raise TypeError("a traced round sums only over tenants")
        return Traced(pool_sums(self.value.astype(float).sum(0), self.pools)[self.pools], self.pools)

    def max(self, axis: int, initial: float) -> "Traced":
        if (axis, self.value.ndim) != (0, 2):
            raise TypeError("a traced round takes a maximum only over tenants")
        of_columns = self.value.max(0, initial=initial)
        largest = jax.ops.segment_max(of_columns, self.pools, self.shape[1], indices_are_sorted=True)
        return Traced(largest[self.pools], self.pools)

    def any(self, axis: int | None = None) -> Any:
        """With no axis it is True, so that no work is skipped."""
        return True if axis is None else self.sum(axis) > 0

    def all(self, axis: int | None = None) -> Any:
        return False if axis is None else (~self).sum(axis) == 0

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "Traced":
        return Traced(function(*untraced(args), **untraced(kwargs)), self.pools)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps the barriers below. Without them XLA fuses a round into a few huge loops, three times as slow."""
    options = {"xla_disable_hlo_passes": "cse_barrier_expander", "xla_cpu_prefer_vector_width": 512}
    return jax.jit(function, compiler_options=options)


def _larger(first: Any, second: Any) -> Any:
    return _barrier(jnp.where(first >= second, first, second))


def _smaller(first: Any, second: Any) -> Any:
    return _barrier(jnp.where(first <= second, first, second))


# JAX's own share the slope out at a tie, which makes the way back several times as long.
_CHEAPER: dict[Callable[..., Any], Callable[..., Any]] = {
    np.maximum: _larger,
    np.minimum: _smaller,
    np.clip: lambda value, low, high: _smaller(_larger(value, low), high),
}


def _in_jax(function: Callable[..., Any]) -> Any:
    return _CHEAPER.get(function) or getattr(jnp, function.__name__)


def pool_sums(of_columns: ArrayLike, pools: ArrayLike) -> jax.Array:
    """By the pool's number, with zeros after the last pool."""
    return jax.ops.segment_sum(of_columns, pools, np.shape(pools)[0], indices_are_sorted=True)


def traced(tree: Any, pools: ArrayLike) -> Any:
    return jax.tree.map(lambda value: Traced(value, pools), tree)


def untraced(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.value if isinstance(leaf, Traced) else leaf, tree)


def fixed(tree: Any) -> Any:
    """The same values, with no slope."""
    return jax.tree.map(lambda x: x._call(jax.lax.stop_gradient, x) if isinstance(x, Traced) else x, tree)


def bounded_slope(tree: Any, steepest: float) -> Any:
    """The same values, with a slope that is clipped on its way back."""

    def clipped(_: None, slopes: Any) -> tuple[Any]:
        return (jax.tree.map(lambda slope: jnp.clip(jnp.nan_to_num(slope), -steepest, steepest), slopes),)

    same = jax.custom_vjp(lambda values: values)
    same.defvjp(lambda values: (values, None), clipped)
    return same(tree)
