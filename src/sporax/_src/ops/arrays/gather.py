"""Picking elements by tensors of indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax

from sporax._src.core import dtypes
from sporax._src.core.checks import (
    INTEGER,
    as_axis,
    is_int,
    name_of,
    require_kind,
    require_rank,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.signatures import Signature, dims
from sporax._src.core.state import state
from sporax._src.ops.arrays.rows import Rows, mark_sparse
from sporax._src.ops.base.comparison import logical_and, masked, select
from sporax._src.ops.base.creation import positions
from sporax._src.ops.base.faults import require_in_range
from sporax._src.ops.base.indexing import TENSOR, GetItem, Patch, as_index, getitem
from sporax._src.ops.base.keywords import either_spelling
from sporax._src.ops.base.shape import reshape

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Gather", "GatherV2", "SparseGatherV2", "EmbeddingLookup", "GatherD", "GatherNd", "gather", "index_select",
    "gather_elements", "gather_d", "gather_nd",
]  # fmt: skip


def require_indices(who: object, name: str, indices: object) -> Tensor:
    """Return a Tensor of integers in a type that can index any axis."""
    indices = require_tensor(who, name, indices)
    require_kind(who, name, indices.dtype, INTEGER)
    return as_index(indices)


def element_coordinates(who: object, shape: Shape, axis: int, index: Tensor) -> list[Tensor]:
    """Return an index tensor for each axis: `index` for `axis`, and each element's own position for the others."""
    require_rank(who, "input", shape, at_least=1)
    index = require_indices(who, "index", index)
    require_rank(who, "index", index.shape, len(shape))
    axis = as_axis(who, axis, len(shape), "dim")
    if any(n > shape[other] for other, n in enumerate(index.shape) if other != axis):
        raise ValueError(
            f"{name_of(who)} needs 'index' to fit in {shape} except along axis {axis}, but got {index.shape}."
        )
    require_in_range(who, "index", index, -shape[axis], shape[axis])
    return [index if other == axis else positions(n, other, len(shape)) for other, n in enumerate(index.shape)]


def point_coordinates(who: object, shape: Shape, indices: Tensor) -> list[Tensor]:
    """Return an index tensor for each leading axis, from points that lie along the last axis of `indices`."""
    require_rank(who, "indices", require_indices(who, "indices", indices).shape, at_least=1)
    if indices.itemsize < 4:
        raise TypeError(f"{name_of(who)} needs 'indices' of type Int32 or Int64, but got {indices.dtype}.")
    if not 0 < indices.shape[-1] <= len(shape):
        raise ValueError(
            f"{name_of(who)} needs 1 to {len(shape)} coordinates for {shape}, but 'indices' has shape {indices.shape}."
        )
    coordinates = [getitem(indices, (..., axis)) for axis in range(indices.shape[-1])]
    for coordinate, length in zip(coordinates, shape, strict=False):
        require_in_range(who, "indices", coordinate, 0, length)
    return coordinates


def picked(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """Return `x[*coordinates]` for coordinates that are known to be in range."""
    return apply(GetItem((TENSOR,) * len(coordinates)), x, *coordinates)


@dataclass(eq=False, repr=False)
class Gather(Primitive):
    """Take slices along an axis. The call is `(input_params, input_indices, axis)`.

    This is NumPy's `take`; PyTorch's `gather` is `gather_elements`. A negative index counts from the end, and one out
    of range is an error.

    Args:
        batch_dims: So many leading axes of the input and the indices go together: each item has its own indices.

    Shape:
        The shape of the indices, after `batch_dims`, takes the place of `axis` in the shape of the input.

    Example:
        >>> table = Tensor([[0, 1], [10, 11], [20, 21]])
        >>> ops.Gather()(table, Tensor([2, 0]), 0).tolist()
        [[20, 21], [0, 1]]
    """

    batch_dims: int = 0
    tier = Tier.EITHER
    reads_part = takes_half = True

    def __call__(self, input_params: Tensor, input_indices: Tensor, axis: int) -> Tensor:
        x = require_tensor(self, "input_params", input_params)
        indices = require_indices(
            self, "input_indices", as_tensor(input_indices) if is_int(input_indices) else input_indices
        )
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

    def bulk(self, x: Value, indices: Value, axis: int, batch: int) -> int:
        return math.prod(self.infer(x, indices, axis, batch).shape)

    def infer(self, x: Value, indices: Value, axis: int, batch: int) -> Value:
        return Value(None, x.shape[:axis] + indices.shape[batch:] + x.shape[axis + 1 :], x.dtype)

    def kernel(self, x: Array, indices: Array, axis: int, batch: int) -> Array:
        if batch:
            return jax.vmap(lambda x, indices: self.kernel(x, indices, axis - 1, batch - 1))(x, indices)
        return x[(slice(None),) * axis + (indices,)]

    def dimension_signature(self, x: Value, indices: Value, axis: int, batch: int) -> Signature:
        picks = dims(len(indices.shape))
        table = picks[:batch] + dims(len(picks) + len(x.shape))[len(picks) + batch :]
        out = table[:axis] + picks[batch:] + table[axis + 1 :]
        return Signature((table, picks), (out,), reads_part=True)

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Any]:
        x, indices, axis, batch = inputs
        if batch:
            return NotImplemented
        return (Patch((slice(None),) * axis + (TENSOR,), x.shape, douts[0], [indices]),)


class GatherV2(Gather):
    """The earlier name of `Gather`."""


class SparseGatherV2(Gather):
    """`Gather`, whose gradient along the first axis is a RowTensor."""

    def __call__(self, input_params: Tensor, input_indices: Tensor, axis: int) -> Tensor:
        taken = super().__call__(input_params, input_indices, axis)
        if as_axis(self, axis, input_params.ndim) == 0:
            mark_sparse(input_params)
        return taken

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Any]:
        x, indices, axis, _ = inputs
        if axis or state.placer is not None:  # the planner splits a gradient as it does its table
            return super().backward(inputs, outputs, douts, wanted)
        indices = reshape(indices, (math.prod(indices.shape),))
        if not isinstance(self, EmbeddingLookup):
            indices = select(indices < 0, indices + x.shape[0], indices)
        return (Rows(indices, reshape(douts[0], indices.shape + x.shape[1:]), x.shape[0]),)


class EmbeddingLookup(SparseGatherV2):
    """Take the rows `input_indices - offset`, and zeros where there is no such row. Its gradient is a RowTensor."""

    def __call__(self, input_params: Tensor, input_indices: Tensor, offset: int | Tensor) -> Tensor:
        require_rank(self, "input_params", require_tensor(self, "input_params", input_params).shape, at_least=1)
        rows = as_tensor(require_indices(self, "input_indices", input_indices), dtypes.int64) - offset
        found = logical_and(rows >= 0, rows < input_params.shape[0])
        mark_sparse(input_params)
        # The first row stands in for a missing one, under its negative index, which in the gradient names no row.
        taken = apply(self, input_params, select(found, rows, -input_params.shape[0]), 0, 0)
        return masked(taken, reshape(found, found.shape + (1,) * (input_params.ndim - 1)))


class GatherD(Primitive):
    """Take one element for each of `index`: at that index along `dim`, and at its own position along other axes."""

    def __call__(self, x: Tensor, dim: int, index: Tensor) -> Tensor:
        ranks = require_tensor(self, "x", x).ndim, require_indices(self, "index", index).ndim
        if min(ranks) == 0 and max(ranks) <= 1:  # a 0-d tensor counts as a vector
            return self(x.ravel(), dim, index.ravel()).reshape(index.shape)
        return picked(x, element_coordinates(self, x.shape, dim, index))


class GatherNd(Primitive):
    """Take the element or slice at each point; the last axis of `indices` holds a point's coordinates.

    Shape:
        Indices of shape `(..., k)` give `(..., *input_x.shape[k:])`.

    Example:
        >>> x = Tensor([[0, 1], [10, 11]])
        >>> ops.GatherNd()(x, Tensor([[1, 0], [0, 1]])).tolist(), ops.GatherNd()(x, Tensor([[1]])).tolist()
        ([10, 1], [[10, 11]])
    """

    def __call__(self, input_x: Tensor, indices: Tensor) -> Tensor:
        return picked(input_x, point_coordinates(self, require_tensor(self, "input_x", input_x).shape, indices))


def gather(input_params: Tensor, input_indices: Tensor, axis: int, batch_dims: int = 0) -> Tensor:
    """Take slices along an axis; see `Gather`."""
    return Gather(batch_dims)(input_params, input_indices, axis)


@either_spelling
def index_select(input: Tensor, axis: int, index: Tensor) -> Tensor:
    """Take the slices along an axis that a vector lists."""
    require_rank("index_select", "index", require_indices("index_select", "index", index).shape, 0, 1)
    return gather(input, reshape(index, (-1,)), axis)


@either_spelling
def gather_elements(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Take one element for each of `index`; see `GatherD`."""
    return GatherD()(input, dim, index)


def gather_d(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """Take one element for each of `index`; see `GatherD`."""
    return GatherD()(x, dim, index)


def gather_nd(input_x: Tensor, indices: Tensor) -> Tensor:
    """Take the element or slice at each point; see `GatherNd`."""
    return GatherNd()(input_x, indices)
