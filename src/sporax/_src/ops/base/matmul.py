"""Matrix products."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sporax._src.backend.arrays import NUMPY_LIMIT, is_integral
from sporax._src.backend.kernels import matmul as kernels
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    NUMBER,
    REAL,
    require_kind,
    require_rank,
    require_same_dtype,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.signatures import Signature
from sporax._src.ops.base.keywords import also_named

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["MatMul", "BatchMatMul", "matmul"]


@dataclass(eq=False, repr=False)
class BatchMatMul(Primitive):
    """Multiply the matrices in the last two axes of two tensors of one type.

    Args:
        transpose_a, transpose_b: Exchange the last two axes of that input first.

    Shape:
        `(..., n, k)` and `(..., k, m)` to `(..., n, m)`. The leading axes broadcast.

    Example:
        >>> queries, keys = ops.ones((2, 5, 4)), ops.ones((2, 7, 4))
        >>> ops.BatchMatMul(transpose_b=True)(queries, keys).shape
        (2, 5, 7)
    """

    transpose_a: bool = False
    transpose_b: bool = False
    tier = Tier.EITHER
    takes_half = True

    def __post_init__(self) -> None:
        require_type(self, "transpose_a", self.transpose_a, bool)
        require_type(self, "transpose_b", self.transpose_b, bool)

    @also_named(x="a", y="b", input="a", mat2="b")
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        left, right = require_tensor(self, "a", a).__storage__, require_tensor(self, "b", b).__storage__
        require_kind(self, "a", left.dtype, NUMBER)
        if left.dtype is not right.dtype:
            require_same_dtype(self, a=a, b=b)
        self._require_matrices(left.shape, right.shape)
        columns, rows = left.shape[-2 if self.transpose_a else -1], right.shape[-1 if self.transpose_b else -2]
        if columns != rows:
            raise ValueError(
                f"{self.name} needs equal inner sizes, but 'a' {a.shape}{' transposed' * self.transpose_a} has "
                f"{columns} columns and 'b' {b.shape}{' transposed' * self.transpose_b} has {rows} rows."
            )
        return apply(self, a, b)

    def _require_matrices(self, a: Shape, b: Shape) -> None:
        if min(len(a), len(b)) < 2:
            raise ValueError(f"{self.name} needs inputs with at least 2 axes, but got shapes {a} and {b}.")
        if a[:-2] != b[:-2] and any(m != n and 1 not in (m, n) for m, n in zip(a[-3::-1], b[-3::-1], strict=False)):
            raise ValueError(f"{self.name} needs batch axes that broadcast together, but got shapes {a} and {b}.")

    def suits_numpy(self, a: Array, b: Array) -> bool:
        return not is_integral(a) or max(a.size, b.size) <= NUMPY_LIMIT  # NumPy has only a plain loop for integers

    def bulk(self, a: Value, b: Value) -> int:
        # Some hundred multiplications take as long as one pass over an element.
        size = math.prod(self._result_shape(a.shape, b.shape))
        return max(size, size * a.shape[-2 if self.transpose_a else -1] // 256)

    def infer(self, a: Value, b: Value) -> Value:
        return Value(None, self._result_shape(a.shape, b.shape), a.dtype)

    def _result_shape(self, left: Shape, right: Shape) -> Shape:
        stack = left[:-2] if left[:-2] == right[:-2] else np.broadcast_shapes(left[:-2], right[:-2])
        return (*stack, left[-1 if self.transpose_a else -2], right[-2 if self.transpose_b else -1])

    def kernel(self, a: Array, b: Array) -> Array:
        return kernels.matmul(a, b, self.transpose_a, self.transpose_b)

    def dimension_signature(self, a: Value, b: Value) -> Signature:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        *batch, row, inner, column = range(len(stack) + 3)
        left = (*batch, *((inner, row) if self.transpose_a else (row, inner)))[-len(a.shape) :]
        right = (*batch, *((column, inner) if self.transpose_b else (inner, column)))[-len(b.shape) :]
        flops = 2 * math.prod(stack + a.shape[-2:]) * b.shape[-2 if self.transpose_b else -1]
        return Signature((left, right), ((*batch, row, column),), flops)

    def vjp(self, a: Tensor, b: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        product, flip_a, flip_b = type(self), self.transpose_a, self.transpose_b
        return (
            lambda: product(flip_b, True)(b, dout) if flip_a else product(False, not flip_b)(dout, b),
            lambda: product(True, flip_a)(dout, a) if flip_b else product(not flip_a, False)(a, dout),
        )


class MatMul(BatchMatMul):
    """Multiply two matrices of one type. For vectors or stacks of matrices, use `matmul` or the `@` sign.

    Args:
        transpose_a, transpose_b: Transpose that input first.

    Shape:
        `(n, k)` and `(k, m)` to `(n, m)`.

    Example:
        >>> ops.MatMul(transpose_b=True)(Tensor([[1.0, 2.0]]), Tensor([[3.0, 4.0], [5.0, 6.0]])).tolist()
        [[11.0, 17.0]]
    """

    def _require_matrices(self, a: Shape, b: Shape) -> None:
        if len(a) != 2 or len(b) != 2:
            raise ValueError(f"MatMul needs inputs with 2 axes, but got shapes {a} and {b}. See BatchMatMul.")


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """Return `input @ other`, by NumPy's rules for vectors and stacks of matrices.

    Real inputs of different types are both made float32, as they were until MindSpore 2.0.

    Shape:
        `(..., n, k)` and `(..., k, m)` to `(..., n, m)`. The leading axes broadcast, and a vector has no `n` or `m`.

    Example:
        >>> ops.matmul(ops.ones((5, 2, 3)), ops.ones((3, 4))).shape
        (5, 2, 4)
    """
    if min(require_tensor("matmul", "input", input).ndim, require_tensor("matmul", "other", other).ndim) > 2:
        return BatchMatMul()(input, other)
    for name, x in (("input", input), ("other", other)):
        require_rank("matmul", name, x.shape, at_least=1)
    if input.dtype is not other.dtype and {input.dtype.kind, other.dtype.kind} <= set(REAL):
        input, other = input.astype(dtypes.float32), other.astype(dtypes.float32)
    if other.ndim == 1:
        return matmul(input, other.reshape(other.size, 1)).squeeze(-1)
    if input.ndim == 1:
        return matmul(input.reshape(1, input.size), other).squeeze(-2)
    if other.ndim > 2 or (input.ndim > 2 and input.shape[-1] != len(other)):
        return BatchMatMul()(input, other)
    if input.ndim == 2:
        return MatMul()(input, other)
    *batch, inner = input.shape  # one tall product is faster than a stack, and so is its gradient
    return MatMul()(input.reshape(math.prod(batch), inner), other).reshape(*batch, other.shape[1])
