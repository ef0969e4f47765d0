"""The one operation behind every scatter and segment operator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import on_host
from sporax._src.core.checks import (
    name_of,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Shape
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.promotion import convert
from sporax._src.ops.gather import picked
from sporax._src.ops.indexing import TENSOR, SetItem

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor


class AddAt(Primitive):
    """Return `x` with `updates` added at coordinates along its leading axes."""

    tier = Tier.EITHER

    def kernel(self, x: Array, updates: Array, *coordinates: Array) -> Array:
        if not on_host(x):
            return x.at[coordinates].add(updates)
        x = x.copy()
        np.add.at(x, coordinates, updates)
        return x

    def vjp(self, x: Tensor, updates: Tensor, *rest: Tensor) -> tuple[Gradient, ...]:
        *coordinates, _, dout = rest
        return dout, lambda: picked(dout, coordinates)


@dataclass(eq=False, repr=False)
class ReduceAt(Primitive):
    """Like `AddAt`, for "multiply", "divide", "min" and "max"."""

    how: str

    def kernel(self, x: Array, updates: Array, *coordinates: Array) -> Array:
        if self.how in ("min", "max"):
            return getattr(x.at[coordinates], self.how)(updates)
        factors = _products(x.shape, updates, coordinates)
        if self.how == "multiply":
            return x * factors
        return jax.lax.div(x, factors)  # integers round toward zero


def _products(shape: Shape, updates: Array, coordinates: Sequence[Array]) -> Array:
    """Return the product of the updates for each place. JAX's own scatter has no gradient where places repeat."""
    leading, row = shape[: len(coordinates)], shape[len(coordinates) :]
    if not updates.size:
        return jnp.ones(shape, updates.dtype)
    places = jnp.ravel_multi_index(coordinates, leading, mode="wrap").ravel()
    order = jnp.argsort(places)
    places, rows = places[order], updates.reshape(-1, math.prod(row))[order]

    def join(earlier: Any, later: Any) -> Any:
        return later[0], jnp.where((earlier[0] == later[0])[:, None], earlier[1], 1) * later[1]

    _, running = jax.lax.associative_scan(join, (places, rows))
    every = jnp.arange(math.prod(leading))
    last = jnp.searchsorted(places, every, side="right") - 1
    return jnp.where((places[last] == every)[:, None], running[last], 1).reshape(shape)


def combined(who: Any, how: str, x: Tensor, coordinates: Sequence[Tensor], updates: Tensor) -> Tensor:
    """Return `x` with `updates` at coordinates in range. `how` is "set", "add", "subtract" or as in `ReduceAt`."""
    shape = np.broadcast_shapes(*[index.shape for index in coordinates]) + x.shape[len(coordinates) :]
    if require_tensor(who, "updates", updates).shape != shape:
        raise ValueError(f"{name_of(who)} needs updates of shape {shape} for these indices, but got {updates.shape}.")
    if updates.dtype.kind in "fc" and x.dtype.kind in "biu":
        raise TypeError(f"{name_of(who)} cannot put {updates.dtype} updates into {x.dtype} values.")
    updates = convert(updates, x.dtype)
    if how == "set":
        return apply(SetItem((TENSOR,) * len(coordinates)), x, updates, *coordinates)
    if how in ("add", "subtract"):
        return apply(AddAt(), x, updates if how == "add" else 0 - updates, *coordinates)
    return apply(ReduceAt(how), x, updates, *coordinates)
