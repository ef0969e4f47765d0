"""Picking elements by tensors of indices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax

from sporax._src.core.checks import (
    INTEGER,
    as_axis,
    require_kind,
    require_rank,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.ops.faults import require_in_range
from sporax._src.ops.indexing import TENSOR, GetItemGrad

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor

__all__ = ["Gather", "gather"]


@dataclass(eq=False, repr=False)
class Gather(Primitive):
    """Take slices along an axis. The first `batch_dims` axes of the input and the indices go together."""

    batch_dims: int = 0
    tier = Tier.EITHER

    def __call__(self, input_params: Tensor, input_indices: Tensor, axis: int) -> Tensor:
        x, indices = (
            require_tensor(self, "input_params", input_params),
            require_tensor(self, "input_indices", input_indices),
        )
        require_kind(self, "input_indices", indices.dtype, INTEGER)
        require_rank(self, "input_params", x.shape, at_least=1)
        axis, batch = as_axis(self, axis, x.ndim), self.batch_dims + indices.ndim * (self.batch_dims < 0)
        if not 0 <= batch <= axis or x.shape[:batch] != indices.shape[:batch]:
            raise ValueError(
                f"Gather needs {batch} equal axes before axis {axis}, but got shapes {x.shape} and {indices.shape}."
            )
        require_in_range(self, "input_indices", indices, -x.shape[axis], x.shape[axis])
        return apply(self, x, indices, axis, batch)

    def suits_numpy(self, x: Array, indices: Array, axis: int, batch: int) -> bool:
        return batch == 0

    def kernel(self, x: Array, indices: Array, axis: int, batch: int) -> Array:
        if batch:
            return jax.vmap(lambda x, indices: self.kernel(x, indices, axis - 1, batch - 1))(x, indices)
        return x[(slice(None),) * axis + (indices,)]

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        x, indices, axis, batch = inputs
        if batch:
            return NotImplemented
        return (apply(GetItemGrad((slice(None),) * axis + (TENSOR,), x.shape), douts[0], indices),)


def gather(input_params: Tensor, input_indices: Tensor, axis: int, batch_dims: int = 0) -> Tensor:
    """Take slices along an axis; see `Gather`."""
    return Gather(batch_dims)(input_params, input_indices, axis)
