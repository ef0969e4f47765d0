"""Affine maps and tables of embeddings."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax.numpy as jnp

from sporax._src.core.checks import (
    INTEGER,
    NUMBER,
    as_axis,
    require_choice,
    require_kind,
    require_rank,
    require_same_dtype,
    require_tensor,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.signatures import Signature, dims
from sporax._src.core.typing import Axes
from sporax._src.ops.arrays.gather import gather
from sporax._src.ops.base.arithmetic import maximum
from sporax._src.ops.base.assignment import assign
from sporax._src.ops.base.comparison import masked, select
from sporax._src.ops.base.faults import require_in_range
from sporax._src.ops.base.identity import stop_gradient
from sporax._src.ops.base.layout import ChannelOperator
from sporax._src.ops.base.matmul import MatMul
from sporax._src.ops.base.reduction import ReduceSum
from sporax._src.ops.base.shape import Reshape

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["BiasAdd", "Dense", "bias_add", "dense", "bidense", "embedding"]

_RESHAPE = Reshape()


@dataclass(eq=False, repr=False)
class BiasAdd(ChannelOperator):
    """Add one value to each channel."""

    data_format: str = "NCHW"
    tier = Tier.EITHER

    def __post_init__(self) -> None:
        require_choice(self, "data_format", self.data_format, ("NCHW", "NHWC", "NCDHW", "NDHWC"))

    def __call__(self, input_x: Tensor, bias: Tensor) -> Tensor:
        require_rank(self, "input_x", require_tensor(self, "input_x", input_x).shape, at_least=2)
        require_kind(self, "input_x", input_x.dtype, NUMBER)
        self.require_per_channel(input_x, bias=bias)
        require_same_dtype(self, input_x=input_x, bias=bias)
        return apply(self, input_x, bias)

    def compute(self, x: Array, bias: Array) -> Array:
        return x + bias

    def infer(self, x: Value, bias: Value) -> Value:
        return Value(None, x.shape, x.dtype)

    def dimension_signature(self, x: Value, bias: Value) -> Signature:
        image = dims(len(x.shape))
        return Signature((image, (self.channel_axis(len(image)),)), (image,))

    def vjp(self, x: Tensor, bias: Tensor, out: Tensor, dout: Tensor) -> tuple[Gradient, ...]:
        return dout, lambda: apply(ReduceSum(), dout, self.other_axes(x.ndim))


def as_rows(x: Tensor) -> Tensor:
    """Return a tensor as a matrix, with all axes but the last joined. It is no view."""
    shape = x.shape
    return x if len(shape) == 2 else apply(_RESHAPE, x, (math.prod(shape[:-1]), shape[-1]))


def from_rows(rows: Tensor, like: Tensor) -> Tensor:
    """Give a matrix the leading axes that `as_rows(like)` joined."""
    shape = like.shape
    return rows if len(shape) == 2 else apply(_RESHAPE, rows, (*shape[:-1], rows.shape[1]))


class Dense(Primitive):
    """Return `input @ weight.T + bias`."""

    def __call__(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        require_rank(self, "input", require_tensor(self, "input", input).shape, at_least=1)
        require_rank(self, "weight", require_tensor(self, "weight", weight).shape, 1, 2)
        out = MatMul(transpose_b=True)(as_rows(input), as_rows(weight))
        if bias is not None:
            out = bias_add(out, bias) if require_tensor(self, "bias", bias).ndim else out + bias
        return from_rows(out, input) if weight.ndim == 2 else out.reshape(input.shape[:-1])


def bias_add(input_x: Tensor, bias: Tensor) -> Tensor:
    """Add one value to each position along the second axis."""
    return BiasAdd()(input_x, bias)


def dense(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`."""
    return Dense()(input, weight, bias)


def bidense(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input1 @ weight[k] @ input2 + bias[k]` for each k, along the inputs' last axes."""
    first, second = require_tensor("bidense", "input1", input1).shape, require_tensor("bidense", "input2", input2).shape
    if first[:-1] != second[:-1] or require_tensor("bidense", "weight", weight).shape[1:] != first[-1:] + second[-1:]:
        raise ValueError(
            "bidense needs shapes (..., a), (..., b) and (out, a, b) for its inputs and weight, "
            f"but got {first}, {second} and {weight.shape}."
        )
    halfway = dense(input2, as_rows(weight)).reshape(first[:-1] + weight.shape[:2])
    out = (halfway * input1.expand_dims(-2)).sum(-1)
    return out if bias is None else out + bias


def limit_norm(x: Tensor, limit: float | Tensor, axes: Axes, order: float = 2.0) -> Tensor:
    """Scale `x` down where its norm along `axes` is above `limit`."""
    total = ReduceSum(True)(x * x if order == 2 else abs(x) ** order, axes)
    positive = total > 0  # a root has no gradient at zero
    norm = masked(select(positive, total, 1) ** (1 / order), positive)
    return x * (limit / maximum(norm, limit))


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """Look up rows of `weight`. With `max_norm`, those rows are first scaled down, in place, to at most that norm."""
    require_rank("embedding", "weight", require_tensor("embedding", "weight", weight).shape, 2)
    require_kind("embedding", "input", require_tensor("embedding", "input", input).dtype, INTEGER)
    require_in_range("embedding", "input", input, 0, len(weight))
    if max_norm is not None:
        used = apply(_Count(), input, len(weight)).expand_dims(1) > 0
        assign(weight, select(used, limit_norm(weight, max_norm, 1, norm_type), weight))
    rows = gather(weight, input, 0)
    if scale_grad_by_freq:
        counts = gather(apply(_Count(), input, len(weight)), input, 0).expand_dims(-1).astype(rows.dtype)
        rows = stop_gradient(rows) + (rows - stop_gradient(rows)) / counts
    if padding_idx is not None:
        padding = input == as_axis("embedding", padding_idx, len(weight), "padding_idx")
        rows = select(padding.expand_dims(-1), stop_gradient(rows), rows)
    return rows


class _Count(Primitive):
    differentiable = False

    def kernel(self, indices: Array, length: int) -> Array:
        return jnp.bincount(indices.ravel(), length=length)
