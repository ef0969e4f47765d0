"""Tensors made from nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sporax._src.core import dtypes
from sporax._src.core.checks import (
    as_ints,
    require_tensor,
)
from sporax._src.core.handle import as_tensor
from sporax._src.ops.shape import broadcast_to

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor

__all__ = ["full", "zeros", "ones", "zeros_like", "ones_like"]


def full(size: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """Return a tensor with `fill_value` everywhere."""
    return broadcast_to(as_tensor(fill_value, dtype), as_ints("full", "size", size, at_least=0))


def zeros(size: Any, dtype: Any = None) -> Tensor:
    """Return a tensor of zeros, float32 unless another type is given."""
    return full(size, 0, dtype=dtype or dtypes.float32)


def ones(shape: Any, dtype: Any = None) -> Tensor:
    """Return a tensor of ones, float32 unless another type is given."""
    return full(shape, 1, dtype=dtype or dtypes.float32)


def zeros_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    """Return zeros of the shape and type of `input`."""
    return zeros(require_tensor("zeros_like", "input", input).shape, dtype or input.dtype)


def ones_like(input: Tensor, *, dtype: Any = None) -> Tensor:
    """Return ones of the shape and type of `input`."""
    return ones(require_tensor("ones_like", "input", input).shape, dtype or input.dtype)
