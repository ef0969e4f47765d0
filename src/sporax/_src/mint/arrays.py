"""Changing the shape and the order of elements; joining and cutting."""

from __future__ import annotations

from collections.abc import Sequence

from sporax._src.core.checks import as_ints, is_int, require_tensor, require_type
from sporax._src.core.handle import is_tensor
from sporax._src.core.promotion import promote
from sporax._src.core.typing import Axes, Ints
from sporax._src.ops.arrays import diagonals, repetition, splitting
from sporax._src.ops.arrays.diagonals import tril, triu
from sporax._src.ops.arrays.slicing import flip, roll
from sporax._src.ops.arrays.splitting import unbind
from sporax._src.ops.base import joining, shape
from sporax._src.ops.base.joining import dstack, hstack
from sporax._src.ops.base.shape import broadcast_to, ravel, reshape, swapaxes, t, unsqueeze
from sporax._src.tensor.tensor import Tensor

__all__ = [
    "reshape", "flatten", "ravel", "squeeze", "unsqueeze", "permute", "transpose", "swapaxes", "t", "broadcast_to",
    "flip", "roll", "tile", "repeat_interleave", "cat", "concat", "stack", "hstack", "dstack", "split", "chunk",
    "unbind", "diag", "tril", "triu",
]  # fmt: skip


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Join the axes from `start_dim` to `end_dim` into one."""
    return shape.flatten(input, start_dim=start_dim, end_dim=end_dim)


def squeeze(input: Tensor, dim: Axes = None) -> Tensor:
    """Remove those of the axes `dim`, or of all axes, that have length one."""
    return shape.squeeze(input, dim)


def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """Put the axes in the order `dims`."""
    return shape.transpose(input, dims)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Exchange two axes."""
    return swapaxes(input, dim0, dim1)


def tile(input: Tensor, dims: Sequence[int]) -> Tensor:
    """Lay copies of `input` side by side, `dims` of them along each of the last axes."""
    return repetition.tile(input, dims)


def repeat_interleave(
    input: Tensor, repeats: Ints | Tensor, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Repeat each slice along `dim`, or each element. With `output_size`, counts that vary can be compiled."""
    return repetition.repeat_interleave(input, repeats, dim, output_size=output_size)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an axis that they have. One of shape (0,) may stand beside any other.

    Example:
        >>> mint.cat([mint.ones((2, 3)), mint.zeros((2, 1))], dim=1).shape
        (2, 4)
    """
    require_type("cat", "tensors", tensors, tuple, list)
    if (0,) in [x.shape for x in tensors if is_tensor(x)]:
        promoted = promote("cat", *[require_tensor("cat", "tensors", x) for x in tensors])
        tensors = [x for x in promoted if x.shape != (0,)]
        if not tensors:
            return joining.concat(promoted)
    return joining.concat(tensors, dim)


concat = cat


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return joining.stack(tensors, dim)


def split(tensor: Tensor, split_size_or_sections: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut `tensor` along `dim` into views: of one length, with a shorter last one, or of the listed lengths."""
    if is_int(split_size_or_sections):
        as_ints("split", "split_size_or_sections", split_size_or_sections, at_least=1)
    return splitting.split(tensor, split_size_or_sections, dim)


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut `input` along `dim` into at most `chunks` views of one length, with a shorter last one."""
    return splitting.chunk(input, chunks, dim)


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Return a matrix with a vector on a diagonal, or a diagonal of a matrix."""
    return diagonals.to_or_from_diagonal(input, diagonal)
