"""Repeating a whole tensor, or each of its elements."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from sporax._src.backend.arrays import namespace
from sporax._src.core.checks import (
    as_axis,
    as_ints,
    require_int,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import constant
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.signatures import Signature
from sporax._src.core.typing import Ints, ShapeLike
from sporax._src.ops.arrays.gather import gather, require_indices
from sporax._src.ops.base.creation import positions
from sporax._src.ops.base.faults import fail_if
from sporax._src.ops.base.introspection import isconstant
from sporax._src.ops.base.keywords import either_spelling, whichever
from sporax._src.ops.base.shape import broadcast_to, expand_dims, ravel, reshape
from sporax._src.ops.math.cumulative import cumsum
from sporax._src.ops.math.sorting import searchsorted

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["Tile", "tile", "repeat_elements", "repeat_interleave"]


class Tile(Primitive):
    """Lay copies of a tensor side by side, as NumPy's `tile` does. The call gives a count for each axis.

    Shape:
        Each length is multiplied by its count. Fewer counts go with the last axes; more add axes in front.

    Example:
        >>> ops.Tile()(Tensor([1, 2]), (2, 2)).tolist()
        [[1, 2, 1, 2], [1, 2, 1, 2]]
    """

    tier = Tier.EITHER
    takes_half = True
    strategy_is_for_output = True  # MindSpore shares out the copies, and every device has the whole of what is copied

    def __call__(self, input: Tensor, dims: ShapeLike) -> Tensor:
        extra = len(counts := as_ints(self, "dims", dims, at_least=0)) - require_tensor(self, "input", input).ndim
        return apply(self, reshape(input, (1,) * extra + input.shape) if extra > 0 else input, (1,) * -extra + counts)

    def bulk(self, x: Value, counts: tuple[int, ...]) -> int:
        return math.prod(x.shape) * math.prod(counts)

    def kernel(self, x: Array, counts: tuple[int, ...]) -> Array:
        return namespace(x).tile(x, counts)

    def dimension_signature(self, x: Value, counts: tuple[int, ...]) -> Signature:
        single = tuple([axis if count == 1 else None for axis, count in enumerate(counts)])
        return Signature((single,), (tuple(range(len(counts))),))

    def vjp(self, x: Tensor, counts: tuple[int, ...], out: Tensor, dout: Tensor) -> Tensor:
        copies = reshape(dout, [length for pair in zip(counts, x.shape, strict=True) for length in pair])
        return copies.sum(tuple(range(0, copies.ndim, 2)))


def tile(input: Tensor, dims: ShapeLike | None = None, *, multiples: ShapeLike | None = None) -> Tensor:
    """Lay copies of a tensor side by side. `multiples` is the earlier name of `dims`."""
    return Tile()(input, whichever(dims, multiples))


@either_spelling
def repeat_elements(x: Tensor, rep: int, axis: int = 0) -> Tensor:
    """Repeat each slice along an axis `rep` times in a row."""
    return repeat_interleave(x, require_int("repeat_elements", "rep", rep, at_least=1), axis)


@either_spelling
def repeat_interleave(
    input: Tensor, repeats: Ints | Tensor, axis: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeat each slice along an axis, or each element of the flattened tensor, by one count or by its own.

    `output_size` is the sum of the counts. With it, counts that vary from call to call can be compiled.
    """
    who = "repeat_interleave"
    x = require_tensor(who, "input", input)
    x, axis = (ravel(x), 0) if axis is None or not x.shape else (x, as_axis(who, axis, x.ndim))
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if output_size is not None and not isconstant(repeats):
        return gather(x, _sources(repeats, length, require_int(who, "output_size", output_size, at_least=0)), axis)
    counts = as_ints(who, "repeats", repeats, at_least=0)
    if output_size not in (None, total := counts[0] * length if len(counts) == 1 else sum(counts)):
        raise RuntimeError(f"{who} needs 'output_size' to be the sum of the counts, {total}, but got {output_size}.")
    if len(counts) == 1:
        copies = broadcast_to(expand_dims(x, axis + 1), (*before, length, *counts, *after))
        return reshape(copies, (*before, length * counts[0], *after))
    if len(counts) != length:
        raise ValueError(f"{who} needs one count or {length} of them, but got {len(counts)}.")
    return gather(x, constant(np.arange(length).repeat(counts)), axis)


def _sources(repeats: Ints | Tensor, length: int, total: int) -> Tensor:
    """Return which of `length` slices each of `total` places takes, without looking at the counts from Python."""
    counts = broadcast_to(require_indices("repeat_interleave", "repeats", repeats).long(), (length,))
    refusal = RuntimeError(f"repeat_interleave needs counts, none negative, that add up to 'output_size' = {total}.")
    fail_if((counts < 0) | (counts.sum() != total), refusal)
    return searchsorted(cumsum(counts, 0), positions(total), right=True)
