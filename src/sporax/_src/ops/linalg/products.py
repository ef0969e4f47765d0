"""Products of vectors and of tensors, most of which come down to one matrix product."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import NUMPY_LIMIT, on_host, widened
from sporax._src.core.checks import (
    as_axes,
    as_axis,
    as_ints,
    broadcast_shapes,
    is_int,
    name_of,
    require_int,
    require_rank,
    require_same_dtype,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import is_tensor
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.promotion import promote
from sporax._src.core.typing import Ints
from sporax._src.ops.base.keywords import either_spelling, whichever
from sporax._src.ops.base.matmul import BatchMatMul, MatMul, matmul
from sporax._src.ops.base.shape import reshape, transpose
from sporax._src.ops.math.complex_numbers import conj

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Einsum", "Cross", "Ger", "tensor_dot", "dot", "batch_dot", "inner", "outer", "vecdot", "kron", "cross", "einsum",
    "mm", "bmm", "mv", "addmm", "addmv", "addr", "baddbmm", "addbmm", "ger",
]  # fmt: skip

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@dataclass(eq=False, repr=False)
class Einsum(Primitive):
    """Multiply a tuple of tensors and sum along the axes that an equation such as "ij,jk->ik" leaves out."""

    equation: str
    tier = Tier.EITHER

    def __post_init__(self) -> None:
        require_type(self, "equation", self.equation, str)

    def __call__(self, operands: Sequence[Tensor]) -> Tensor:
        if len(require_type(self, "operands", operands, tuple, list)) != self.equation.count(",") + 1:
            raise ValueError(f"Einsum needs a Tensor for each term of {self.equation!r}, but got {len(operands)}.")
        return apply(self, *promote(self, *[require_tensor(self, "operands", x) for x in operands]))

    def suits_numpy(self, *arrays: Array) -> bool:
        return max(x.size for x in arrays) <= NUMPY_LIMIT

    def kernel(self, *arrays: Array) -> Array:
        einsum = functools.partial(np.einsum, optimize=True) if on_host(arrays[0]) else jnp.einsum
        try:
            return einsum(self.equation.replace(" ", ""), *map(widened, arrays)).astype(arrays[0].dtype)
        except (ValueError, KeyError) as error:
            raise ValueError(f"Einsum needs inputs that fit {self.equation!r}: {error.args[0]}") from None


@dataclass(eq=False, repr=False)
class Cross(Primitive):
    """Return the cross product of the 3-vectors along `dim`: by default, the first axis of that length."""

    dim: int | None = None

    def __call__(self, input: Tensor, other: Tensor) -> Tensor:
        _require_pair(self, input, other)
        shape = broadcast_shapes(self, input.shape, other.shape)
        axes = range(len(shape)) if self.dim is None else [as_axis(self, self.dim, len(shape), "dim")]
        axes = [axis for axis in axes if input.ndim == other.ndim > 0 and input.shape[axis] == other.shape[axis] == 3]
        if not axes:
            raise ValueError(f"Cross needs 'dim' to be an axis of length 3, but got {input.shape} and {other.shape}.")
        return apply(self, input, other, axes[0])

    def kernel(self, x: Array, y: Array, axis: int) -> Array:
        return jnp.cross(x, y, axis=axis)


class Ger(Primitive):
    """Return the outer product of two vectors."""

    def __call__(self, x1: Tensor, x2: Tensor) -> Tensor:
        return outer(x1, x2)


def _require_pair(who: object, x: Tensor, y: Tensor, *ranks: int) -> None:
    """Check that two tensors have one type and, if two ranks are given, those."""
    require_same_dtype(who, input=require_tensor(who, "input", x), other=require_tensor(who, "other", y))
    if ranks and (x.ndim, y.ndim) != ranks:
        raise ValueError(
            f"{name_of(who)} needs {ranks[0]} and {ranks[1]} axes, but got shapes {x.shape} and {y.shape}."
        )


def contract(who: str, x: Tensor, y: Tensor, x_axes: Ints, y_axes: Ints, batch: int = 0) -> Tensor:
    """Sum products along pairs of axes. The result has the `batch` leading axes, the rest of `x`, the rest of `y`."""
    _require_pair(who, x, y)
    left, right = (as_axes(who, axes, t.ndim, "axes") if axes != () else () for t, axes in ((x, x_axes), (y, y_axes)))
    inner, stack = [x.shape[axis] for axis in left], x.shape[:batch]
    if inner != [y.shape[axis] for axis in right] or stack != y.shape[:batch] or min([batch, *left, *right]) < batch:
        raise ValueError(f"{who} cannot pair the axes {x_axes} of shape {x.shape} with {y_axes} of shape {y.shape}.")

    def as_matrices(t: Tensor, summed: tuple[int, ...], last: bool) -> tuple[Tensor, list[int]]:
        free = [axis for axis in range(batch, t.ndim) if axis not in summed]
        groups = (free, summed) if last else (summed, free)
        sizes = [math.prod(t.shape[axis] for axis in group) for group in groups]
        matrices = reshape(transpose(t, (*range(batch), *groups[0], *groups[1])), (*stack, *sizes))
        return matrices, [t.shape[axis] for axis in free]

    (a, rows), (b, columns) = as_matrices(x, left, True), as_matrices(y, right, False)
    return reshape(matmul(a, b), (*stack, *rows, *columns))


def tensor_dot(x1: Tensor, x2: Tensor, axes: int | Sequence[int | Sequence[int]]) -> Tensor:
    """Sum products along a pair of lists of axes, or along the last `axes` axes of `x1` and the first of `x2`."""
    if is_int(axes):
        axes = range(-require_int("tensor_dot", "axes", axes, at_least=0), 0), range(axes)
    require_type("tensor_dot", "axes", axes, int, tuple, list)
    if len(axes) != 2:
        raise ValueError(f"tensor_dot needs 'axes' to be an int or a pair, but got {axes}.")
    left, right = ((side,) if is_int(side) else tuple(side) for side in axes)
    return contract("tensor_dot", x1, x2, left, right)


def dot(
    input: Tensor | None = None, other: Tensor | None = None, *, x1: Tensor | None = None, x2: Tensor | None = None
) -> Tensor:
    """Sum products along the last axis of `input` and the last but one of `other`, or its only one."""
    x, y = whichever(input, x1), whichever(other, x2)
    for name, operand in (("input", x), ("other", y)):
        require_rank("dot", name, require_tensor("dot", name, operand).shape, at_least=1)
    return contract("dot", x, y, -1, max(0, y.ndim - 2))


def batch_dot(x1: Tensor, x2: Tensor, axes: int | Sequence[int | Sequence[int]] | None = None) -> Tensor:
    """Apply `dot`, or sum products along a pair of `axes`, for each index of the first axis."""
    for name, x in (("x1", x1), ("x2", x2)):
        require_rank("batch_dot", name, require_tensor("batch_dot", name, x).shape, at_least=2)
    axes = (-1, max(1, x2.ndim - 2)) if axes is None else as_ints("batch_dot", "axes", axes, length=2)
    product = contract("batch_dot", x1, x2, axes[0], axes[1], batch=1)
    return product if product.ndim > 1 else product.expand_dims(1)


def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sum products along the last axis of each."""
    _require_pair("inner", input, other)
    return contract("inner", input, other, -1, -1) if input.ndim and other.ndim else input * other


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Return the outer product of two vectors."""
    x, y = promote("outer", require_tensor("outer", "input", input), require_tensor("outer", "vec2", vec2))
    _require_pair("outer", x, y, 1, 1)
    return x.expand_dims(1) * y


@either_spelling
def vecdot(x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
    """Return the dot products of the vectors along an axis; the other axes broadcast."""
    return (conj(x) * require_tensor("vecdot", "y", y)).sum(require_int("vecdot", "axis", axis))


def kron(input: Tensor, other: Tensor) -> Tensor:
    """Return the Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    rank = max(require_tensor("kron", "input", input).ndim, require_tensor("kron", "other", other).ndim)
    blocks, block = ((1,) * (rank - x.ndim) + x.shape for x in (input, other))
    spread = reshape(input, [k for n in blocks for k in (n, 1)]) * reshape(other, [k for n in block for k in (1, n)])
    return reshape(spread, [m * n for m, n in zip(blocks, block, strict=True)])


@either_spelling
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """Return the cross product of 3-vectors; see `Cross`."""
    return Cross(dim)(input, other)


def einsum(equation: str | Tensor, *operands: Any) -> Tensor:
    """Multiply tensors and sum over the axes whose letters the result lacks.

    Instead of an equation, each tensor may be followed by a list of numbers for its axes, and one more list may
    give the result's.

    Example:
        >>> a, b = ops.ones((2, 3)), ops.ones((3, 4))
        >>> ops.einsum("ij,jk->ki", a, b).shape, ops.einsum(a, [0, 1], b, [1, 2], [2, 0]).shape
        ((4, 2), (4, 2))
    """
    if isinstance(equation, str):
        is_packed = len(operands) == 1 and isinstance(operands[0], list | tuple)
        return Einsum(equation)(operands[0] if is_packed else operands)
    items: list[Any] = [require_tensor("einsum", "equation", equation), *operands]
    result = f"->{_subscripts(items.pop())}" if len(items) % 2 else ""
    return einsum(",".join(map(_subscripts, items[1::2])) + result, *items[::2])


def _subscripts(axes: Sequence[int | EllipsisType]) -> str:
    numbers = [axis for axis in require_type("einsum", "sublist", axes, list, tuple) if axis is not ...]
    if not all(0 <= require_int("einsum", "sublist[i]", axis) < len(_LETTERS) for axis in numbers):
        raise ValueError(f"einsum needs the numbers of a sublist in [0, {len(_LETTERS)}), but got {axes}.")
    return "".join(["..." if isinstance(axis, EllipsisType) else _LETTERS[axis] for axis in axes])


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """Multiply two matrices."""
    return MatMul()(input, mat2)


@either_spelling
def bmm(input_x: Tensor, mat2: Tensor) -> Tensor:
    """Multiply two stacks of matrices."""
    return BatchMatMul()(input_x, mat2)


def mv(mat: Tensor, vec: Tensor) -> Tensor:
    """Multiply a matrix by a vector."""
    _require_pair("mv", mat, vec, 2, 1)
    return matmul(mat, vec)


def _blend(who: str, x: Tensor, product: Tensor, beta: float | Tensor, alpha: float | Tensor) -> Tensor:
    """Return `beta * x + alpha * product`. With a `beta` of zero, `x` may hold anything, even NaN."""
    shape = broadcast_shapes(who, require_tensor(who, "input", x).shape, product.shape)
    if not is_tensor(beta) and beta == 0:
        return (alpha * product).broadcast_to(shape)
    return beta * x + alpha * product


def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float | Tensor = 1, alpha: float | Tensor = 1) -> Tensor:
    """Return `beta * input + alpha * mm(mat1, mat2)`."""
    return _blend("addmm", input, mm(mat1, mat2), beta, alpha)


def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float | Tensor = 1, alpha: float | Tensor = 1) -> Tensor:
    """Return `beta * input + alpha * mv(mat, vec)`."""
    return _blend("addmv", input, mv(mat, vec), beta, alpha)


def addr(x: Tensor, vec1: Tensor, vec2: Tensor, beta: float | Tensor = 1, alpha: float | Tensor = 1) -> Tensor:
    """Return `beta * x + alpha * outer(vec1, vec2)`."""
    return _blend("addr", x, outer(vec1, vec2), beta, alpha)


def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, beta: float | Tensor = 1, alpha: float | Tensor = 1
) -> Tensor:
    """Return `beta * input + alpha * bmm(batch1, batch2)`."""
    rank = 2 if require_tensor("baddbmm", "batch1", batch1).ndim == 2 else 3
    _require_pair("baddbmm", batch1, batch2, rank, rank)
    return _blend("baddbmm", input, batch1 @ batch2, beta, alpha)


def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float | Tensor = 1, alpha: float | Tensor = 1
) -> Tensor:
    """Return `beta * input + alpha * bmm(batch1, batch2).sum(0)`."""
    _require_pair("addbmm", batch1, batch2, 3, 3)
    return _blend("addbmm", input, contract("addbmm", batch1, batch2, (0, 2), (0, 1)), beta, alpha)


ger = outer
