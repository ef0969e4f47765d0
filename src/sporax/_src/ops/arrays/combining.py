"""The one operation behind every scatter and segment operator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax.numpy as jnp

from sporax._src.backend.writes import PartialWrite
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    broadcast_shapes,
    name_of,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Shape
from sporax._src.core.primitive import Gradient, Primitive
from sporax._src.core.promotion import convert
from sporax._src.ops.arrays.gather import picked
from sporax._src.ops.base.arithmetic import RealDiv
from sporax._src.ops.base.assignment import overwrite
from sporax._src.ops.base.comparison import masked
from sporax._src.ops.base.creation import zeros_like
from sporax._src.ops.base.identity import identity
from sporax._src.ops.base.indexing import TENSOR, SetItem, as_index

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor


class AddAt(PartialWrite):
    """Return `x` with `updates` added at coordinates along its leading axes."""

    adds = True

    def vjp(self, x: Tensor, updates: Tensor, *rest: Tensor) -> tuple[Gradient, ...]:
        *coordinates, _, dout = rest
        return dout, lambda: picked(dout, coordinates)


@dataclass(eq=False, repr=False)
class ExtremeAt(Primitive):
    """Like `AddAt`, for "min" and "max"."""

    how: str

    def kernel(self, x: Array, updates: Array, *coordinates: Array) -> Array:
        return getattr(x.at[coordinates], self.how)(updates)


@dataclass(eq=False, repr=False)
class ProductAt(Primitive):
    """Return the product of the updates for each place of `shape`. JAX has no gradient for it where places repeat."""

    shape: Shape

    def kernel(self, updates: Array, *coordinates: Array) -> Array:
        return jnp.ones(self.shape, updates.dtype).at[coordinates].multiply(updates)

    def vjp(self, updates: Tensor, *rest: Tensor) -> Tensor:
        *coordinates, out, dout = rest
        is_zero = convert(updates == 0, updates.dtype)
        zeros_here = picked(apply(AddAt(), zeros_like(out), is_zero, *coordinates), coordinates)
        nonzero = updates + is_zero
        others = picked(dout * apply(self, nonzero, *coordinates), coordinates) / nonzero
        return masked(others, zeros_here == is_zero)


def combined(who: object, how: str, x: Tensor, coordinates: Sequence[Tensor], updates: Tensor) -> Tensor:
    """Return `x` with `updates` at coordinates that are in range.

    `how` is "set", "add", "subtract", "multiply", "divide", "min" or "max".
    """
    shape = broadcast_shapes("An index", *[index.shape for index in coordinates]) + x.shape[len(coordinates) :]
    if require_tensor(who, "updates", updates).shape != shape:
        raise ValueError(f"{name_of(who)} needs updates of shape {shape} for these indices, but got {updates.shape}.")
    if updates.dtype.kind in "fc" and x.dtype.kind in "biu":
        raise TypeError(f"{name_of(who)} cannot put {updates.dtype} updates into {x.dtype} values.")
    updates, coordinates = convert(updates, x.dtype), [as_index(index) for index in coordinates]
    if how == "set":
        return apply(SetItem((TENSOR,) * len(coordinates)), x, updates, *coordinates)
    if how in ("add", "subtract"):
        return apply(AddAt(), x, updates if how == "add" else 0 - updates, *coordinates)
    if how in ("min", "max"):
        return apply(ExtremeAt(how), x, updates, *coordinates)
    # The product may not fit a narrow type, though each step of dividing by its factors would.
    wide = dtypes.int64 if x.dtype.kind in "biu" else dtypes.float32 if x.itemsize < 4 else x.dtype
    whole, product = convert(x, wide), apply(ProductAt(x.shape), convert(updates, wide), *coordinates)
    return convert(whole * product if how == "multiply" else RealDiv()(whole, product), x.dtype)


def written(x: Tensor, updated: Tensor) -> Tensor:
    """Write `updated` into `x` and return it. A gradient reaches the updates through the result, not through `x`."""
    overwrite(x, updated, "assign" if x.__is_parameter__ else "in place")
    return identity(updated)
