"""Turning scores into probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sporax._src.backend.arrays import namespace, widened
from sporax._src.core.checks import (
    FLOAT,
    as_axes,
    as_ints,
    require_int,
    require_kind,
    require_number,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import constant
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.signatures import Signature, dims
from sporax._src.core.typing import DTypeLike, Ints
from sporax._src.ops.base.arithmetic import maximum
from sporax._src.ops.base.comparison import masked
from sporax._src.ops.base.elementary import exp, log
from sporax._src.ops.base.identity import stop_gradient
from sporax._src.ops.base.keywords import also_named
from sporax._src.ops.base.random_bits import draw_uniform
from sporax._src.ops.base.reduction import ReduceMax, ReduceSum

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["Softmax", "LogSoftmax", "softmax", "log_softmax", "softmin", "gumbel_softmax"]


def _shifted(x: Array, axes: tuple[int, ...]) -> Array:
    return widened(x) - widened(x).max(axes, keepdims=True, initial=-np.inf)


@dataclass(eq=False, repr=False)
class Softmax(Primitive):
    """Return `exp(x)`, scaled to sum to one along `axis`. Large inputs do not overflow.

    Args:
        axis: An axis, or several that together sum to one.

    Example:
        >>> ops.Softmax()(Tensor([[1000.0, 1000.0], [0.0, -np.inf]])).tolist()
        [[0.5, 0.5], [1.0, 0.0]]
    """

    axis: Ints = -1
    tier = Tier.EITHER
    takes_half = True

    def __post_init__(self) -> None:
        if not as_ints(self, "axis", self.axis):
            raise ValueError(f"{self.name} needs an axis, but got {self.axis}.")

    @also_named(logits="input")
    def __call__(self, input: Tensor) -> Tensor:
        require_kind(self, "input", require_tensor(self, "input", input).dtype, FLOAT)
        return apply(self, input, as_axes(self, self.axis, input.ndim))

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        powers = namespace(x).exp(_shifted(x, axes))
        return (powers / powers.sum(axes, keepdims=True)).astype(x.dtype, copy=False)

    def infer(self, x: Value, axes: tuple[int, ...]) -> Value:
        return Value(None, x.shape, x.dtype)

    def dimension_signature(self, x: Value, axes: tuple[int, ...]) -> Signature:
        rows = dims(len(x.shape), axes)
        return Signature((rows,), (rows,))

    def vjp(self, x: Tensor, axes: tuple[int, ...], out: Tensor, dout: Tensor) -> Tensor:
        return out * (dout - ReduceSum(True)(dout * out, axes))


class LogSoftmax(Softmax):
    """Return the logarithm of the softmax, without underflow."""

    def kernel(self, x: Array, axes: tuple[int, ...]) -> Array:
        xp, shifted = namespace(x), _shifted(x, axes)
        return (shifted - xp.log(xp.exp(shifted).sum(axes, keepdims=True))).astype(x.dtype, copy=False)

    def vjp(self, x: Tensor, axes: tuple[int, ...], out: Tensor, dout: Tensor) -> Tensor:
        return dout - exp(out) * ReduceSum(True)(dout, axes)


def softmax(input: Tensor, axis: Ints = -1, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return `exp(input)`, scaled to sum to one along `axis`, after a cast to `dtype`."""
    return Softmax(-1 if axis is None else axis)(input if dtype is None else input.astype(dtype))


def log_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    """Return the logarithm of the softmax, without underflow."""
    return LogSoftmax(axis)(logits)


def softmin(x: Tensor, axis: Ints = -1, *, dtype: DTypeLike | None = None) -> Tensor:
    """Return the softmax of `-x`."""
    return softmax(-require_tensor("softmin", "x", x), axis, dtype=dtype)


def gumbel_softmax(logits: Tensor, tau: float = 1.0, hard: bool = False, dim: int = -1) -> Tensor:
    """Draw a relaxed one-hot sample. With `hard` it is rounded, but keeps the gradient of the relaxed one."""
    require_kind("gumbel_softmax", "logits", require_tensor("gumbel_softmax", "logits", logits).dtype, FLOAT)
    require_rank("gumbel_softmax", "logits", logits.shape, at_least=1)
    tau = require_number("gumbel_softmax", "tau", tau, 0, ends="(]")
    noise = -log(-log(maximum(draw_uniform(logits.shape), 2.0**-25)))
    soft = softmax((logits + noise.astype(logits.dtype)) / tau, require_int("gumbel_softmax", "dim", dim))
    if not require_type("gumbel_softmax", "hard", hard, bool):
        return soft
    axis = dim % soft.ndim
    places = constant(np.arange(soft.shape[axis]).reshape(-1, *[1] * (soft.ndim - axis - 1)))
    winner = ReduceMax(True)(masked(places, soft == ReduceMax(True)(soft, axis)), axis)
    return (places == winner).astype(soft.dtype) + (soft - stop_gradient(soft))
