"""Scaling to a mean of zero and a variance of one, and the like."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp

from sporax._src.backend.arrays import widened
from sporax._src.backend.kernels import normalization as kernels
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    as_axis,
    as_ints,
    require_choice,
    require_int,
    require_number,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.signatures import Signature, dims
from sporax._src.core.typing import ShapeLike
from sporax._src.ops.base.assignment import assign
from sporax._src.ops.base.creation import ones, zeros
from sporax._src.ops.base.elementary import rsqrt
from sporax._src.ops.base.identity import stop_gradient
from sporax._src.ops.base.layout import ChannelOperator, require_image
from sporax._src.ops.base.reduction import ReduceMean

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "BatchNorm", "FusedBatchNorm", "FusedBatchNormEx", "LayerNorm", "RmsNorm", "LRN", "batch_norm", "layer_norm",
    "group_norm", "rms_norm", "add_rms_norm", "lrn", "add_layer_norm",
]  # fmt: skip


def _wide_type(x: Tensor | Value) -> dtypes.DType:
    return x.dtype if x.dtype is dtypes.float64 else dtypes.float32


def widen(x: Tensor) -> Tensor:
    """Return a tensor in at least float32, in which statistics are safe."""
    return as_tensor(x, _wide_type(x))


def update_moving(moving: Tensor, latest: Tensor, momentum: float | Tensor) -> None:
    """Move an average toward `latest`, which has the weight `momentum`."""
    assign(moving, as_tensor(moving + (stop_gradient(latest) - moving) * momentum, moving.dtype))


@dataclass(eq=False, repr=False)
class BatchNorm(ChannelOperator):
    """Normalize each channel: in training by the batch's statistics, with which the moving ones are then updated.

    `momentum` is the weight of the batch. The results are the output, and the mean and the variance used, twice.
    """

    is_training: bool = False
    epsilon: float = 1e-5
    momentum: float = 0.1
    data_format: str = "NCHW"
    tier = Tier.EITHER

    def __post_init__(self) -> None:
        require_type(self, "is_training", self.is_training, bool)
        require_number(self, "epsilon", self.epsilon, 0, 1)
        require_number(self, "momentum", self.momentum, 0, 1)
        require_choice(self, "data_format", self.data_format, ("NCHW", "NHWC", "NCDHW", "NDHWC"))

    def __call__(
        self, input_x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, ...]:
        x = require_image(self, "input_x", input_x, 2, 3, 4, 5)
        self.require_per_channel(x, scale=scale, bias=bias)
        if self.is_training and mean is None and variance is None:
            out, mean, variance = apply(self, x, scale, bias)
            return out, mean, variance, mean, variance
        self.require_per_channel(x, mean=mean, variance=variance)
        if not self.is_training:
            gain = scale * rsqrt(widen(stop_gradient(variance)) + self.epsilon)
            centre, gain, shift = (self.along_channels(vector, x.ndim) for vector in (stop_gradient(mean), gain, bias))
            return as_tensor((widen(x) - centre) * gain + shift, x.dtype), mean, variance, mean, variance
        out, batch_mean, batch_variance = apply(self, x, scale, bias)
        count = x.size // max(mean.size, 1)
        update_moving(mean, batch_mean, self.momentum)
        update_moving(variance, batch_variance * (count / max(count - 1, 1)), self.momentum)
        return out, batch_mean, batch_variance, batch_mean, batch_variance

    def compute(self, x: Array, gamma: Array, beta: Array) -> tuple[Array, Array, Array]:
        return kernels.batch_norm(x, gamma, beta, self.epsilon)

    def infer(self, x: Value, gamma: Value, beta: Value) -> tuple[Value, ...]:
        return Value(None, x.shape, x.dtype), *(Value(None, gamma.shape, _wide_type(x)) for _ in range(2))

    def dimension_signature(self, x: Value, gamma: Value, beta: Value) -> Signature:
        image, channel = dims(len(x.shape)), (self.channel_axis(len(x.shape)),)
        return Signature((image, channel, channel), (image, channel, channel))

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        if douts[1] is not None or douts[2] is not None:
            return NotImplemented
        return apply(BatchNormGrad(self.epsilon, self.data_format), inputs[0], douts[0], inputs[1], *outputs[1:])


@dataclass(eq=False, repr=False)
class BatchNormGrad(ChannelOperator):
    """The gradients of a training `BatchNorm` for its input, scale and bias."""

    epsilon: float
    data_format: str
    images = 2
    tier = Tier.EITHER

    def compute(self, x: Array, dout: Array, gamma: Array, mean: Array, variance: Array) -> tuple[Array, ...]:
        return kernels.batch_norm_gradient(x, gamma, mean, variance, dout, self.epsilon)

    def infer(self, x: Value, dout: Value, gamma: Value, mean: Value, variance: Value) -> tuple[Value, ...]:
        return tuple([Value(None, like.shape, like.dtype) for like in (x, gamma, gamma)])


class FusedBatchNorm(BatchNorm):
    """A training `BatchNorm`, as early releases named it. It also returns the updated moving statistics."""

    def __init__(self, mode: int = 0, epsilon: float = 1e-5, momentum: float = 0.1, data_format: str = "NCHW") -> None:
        require_choice(self, "mode", mode, (0, 1))
        super().__init__(True, epsilon, momentum, data_format)

    def __call__(
        self, input_x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, ...]:
        return super().__call__(input_x, scale, bias, mean, variance)[0], scale, bias, mean, variance


class FusedBatchNormEx(FusedBatchNorm):
    """`FusedBatchNorm` with a sixth result, which held a workspace and is empty here."""

    def __call__(
        self, input_x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, ...]:
        return *super().__call__(input_x, scale, bias, mean, variance), zeros(0)


def _rows(x: Array, axis: int) -> Array:
    """The leading axes stay apart: XLA can take minutes to fuse norms for a GPU if reshapes lie between them."""
    return x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))


@dataclass(eq=False, repr=False)
class LayerNorm(Primitive):
    """Normalize over the axes from `begin_norm_axis` on. Return the output, the mean and the variance."""

    begin_norm_axis: int = 1
    begin_params_axis: int = 1
    epsilon: float = 1e-7
    tier = Tier.EITHER
    takes_half = True

    def __post_init__(self) -> None:
        require_int(self, "begin_norm_axis", self.begin_norm_axis)
        require_int(self, "begin_params_axis", self.begin_params_axis)
        require_number(self, "epsilon", self.epsilon, 0)

    def __call__(self, input_x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
        x = require_image(self, "input_x", input_x)
        axis = as_axis(self, self.begin_norm_axis, x.ndim, "begin_norm_axis")
        shape = x.shape[as_axis(self, self.begin_params_axis, x.ndim, "begin_params_axis") :]
        for name, weight in (("gamma", gamma), ("beta", beta)):
            if require_tensor(self, name, weight).shape != shape:
                raise ValueError(
                    f"LayerNorm needs '{name}' of shape {shape} for an input of shape {x.shape} and "
                    f"begin_params_axis={self.begin_params_axis}, but got {weight.shape}."
                )
        if len(shape) == x.ndim - axis:
            return apply(self, x, gamma, beta, axis)
        normal, mean, variance = apply(self, widen(x), ones(x.shape[axis:]), zeros(x.shape[axis:]), axis)
        return as_tensor(normal * gamma + beta, x.dtype), mean, variance

    def kernel(self, x: Array, gamma: Array, beta: Array, axis: int) -> tuple[Array, ...]:
        out, mean, variance = kernels.layer_norm(_rows(x, axis), gamma.ravel(), beta.ravel(), self.epsilon)
        kept = x.shape[:axis] + (1,) * gamma.ndim
        return out.reshape(x.shape), mean.reshape(kept), variance.reshape(kept)

    def infer(self, x: Value, gamma: Value, beta: Value, axis: int) -> tuple[Value, ...]:
        kept = x.shape[:axis] + (1,) * len(gamma.shape)
        return Value(None, x.shape, x.dtype), Value(None, kept, _wide_type(x)), Value(None, kept, _wide_type(x))

    def dimension_signature(self, x: Value, gamma: Value, beta: Value, axis: int) -> Signature:
        whole = (None,) * len(gamma.shape)
        rows = dims(axis) + whole
        return Signature((rows, whole, whole), (rows,) * 3)

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        if douts[1] is not None or douts[2] is not None:
            return NotImplemented
        return apply(LayerNormGrad(self.epsilon), inputs[0], douts[0], inputs[1], *outputs[1:])


@dataclass(eq=False, repr=False)
class LayerNormGrad(Primitive):
    """The gradients of `LayerNorm` for its input, gamma and beta."""

    epsilon: float
    tier = Tier.EITHER
    takes_half = True

    def kernel(self, x: Array, dout: Array, gamma: Array, mean: Array, variance: Array) -> tuple[Array, ...]:
        rows = functools.partial(_rows, axis=x.ndim - gamma.ndim)
        dx, dgamma, dbeta = kernels.layer_norm_gradient(
            rows(x), gamma.ravel(), rows(mean), rows(variance), rows(dout), self.epsilon
        )
        return dx.reshape(x.shape), dgamma.reshape(gamma.shape), dbeta.reshape(gamma.shape)

    def infer(self, x: Value, dout: Value, gamma: Value, mean: Value, variance: Value) -> tuple[Value, ...]:
        return tuple([Value(None, like.shape, like.dtype) for like in (x, gamma, gamma)])


@dataclass(eq=False, repr=False)
class RmsNorm(Primitive):
    """Scale the axes that `gamma` covers to a root mean square of one. Return the output and the factor used."""

    epsilon: float = 1e-6

    def __call__(self, x: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
        wide, rank = widen(require_image(self, "x", x)), require_tensor(self, "gamma", gamma).ndim
        if x.shape[-rank:] != gamma.shape:
            raise ValueError(f"RmsNorm needs 'gamma' shaped like the last axes of {x.shape}, but got {gamma.shape}.")
        factor = rsqrt(ReduceMean(True)(wide * wide, tuple(range(-rank, 0))) + self.epsilon)
        return as_tensor(wide * factor * gamma, x.dtype), factor


@dataclass(eq=False, repr=False)
class LRN(Primitive):
    """Divide by `(bias + alpha * s) ** beta`, where s sums the squares of the channels within `depth_radius`."""

    depth_radius: int = 5
    bias: float = 1.0
    alpha: float = 1.0
    beta: float = 0.5
    norm_region: str = "ACROSS_CHANNELS"

    def __post_init__(self) -> None:
        require_int(self, "depth_radius", self.depth_radius, 0)
        require_choice(self, "norm_region", self.norm_region, ("ACROSS_CHANNELS",))
        for name in ("bias", "alpha", "beta"):
            require_number(self, name, getattr(self, name))

    def __call__(self, x: Tensor) -> Tensor:
        return apply(self, require_image(self, "x", x, 4))

    def kernel(self, x: Array) -> Array:
        radius, wide = self.depth_radius, widened(x)
        squares = jnp.pad(wide * wide, [(0, 0), (radius, radius), (0, 0), (0, 0)])
        total = sum(squares[:, start : start + x.shape[1]] for start in range(2 * radius + 1))
        return (wide * (self.bias + self.alpha * total) ** -self.beta).astype(x.dtype)


def batch_norm(
    input_x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel; see `BatchNorm`."""
    channels = require_image("batch_norm", "input_x", input_x, 2, 3, 4, 5).shape[1]
    scale, shift = ones(channels) if weight is None else weight, zeros(channels) if bias is None else bias
    return BatchNorm(training, eps, momentum)(input_x, scale, shift, running_mean, running_var)[0]


def layer_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize over the last axes, which have `normalized_shape`."""
    shape = as_ints("layer_norm", "normalized_shape", normalized_shape, at_least=1)
    gamma, beta = ones(shape) if weight is None else weight, zeros(shape) if bias is None else bias
    return LayerNorm(-len(shape), -len(shape), eps)(input, gamma, beta)[0]


def normalize_groups(
    x: Tensor, groups: int, gamma: Tensor | None, beta: Tensor | None, eps: float
) -> tuple[Tensor, ...]:
    """Return the output, and each channel's mean and variance. No axis of `x` is split, so any layout suits it."""
    batch, channels = x.shape[:2]
    column = (channels,) + (1,) * (x.ndim - 2)

    def group_mean(values: Tensor) -> Tensor:
        means = values.mean(tuple(range(2, x.ndim))) if x.ndim > 2 else values
        grouped = means.reshape(batch, groups, channels // groups)
        return grouped.mean(2, keep_dims=True).broadcast_to(grouped.shape).reshape(batch, *column)

    mean = group_mean(widen(x))
    centred = widen(x) - mean
    variance = group_mean(centred * centred)
    gain = rsqrt(variance + eps)
    out = centred * (gain if gamma is None else gain * gamma.reshape(column))
    return as_tensor(out if beta is None else out + beta.reshape(column), x.dtype), mean, variance


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Normalize each group of channels of each sample."""
    require_rank("group_norm", "input", require_image("group_norm", "input", input).shape, at_least=2)
    if input.shape[1] % require_int("group_norm", "num_groups", num_groups, 1):
        raise ValueError(f"group_norm needs channels that {num_groups} groups divide, but got shape {input.shape}.")
    return normalize_groups(input, num_groups, weight, bias, eps)[0]


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """Scale the last axes to a root mean square of one; see `RmsNorm`."""
    return RmsNorm(epsilon)(x, gamma)


def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor, Tensor]:
    """Return the two results of `rms_norm` for `x1 + x2`, and that sum."""
    total = require_image("add_rms_norm", "x1", x1) + require_image("add_rms_norm", "x2", x2)
    return *rms_norm(total, gamma, epsilon), total


def lrn(
    x: Tensor,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Tensor:
    """Local response normalization; see `LRN`."""
    return LRN(depth_radius, bias, alpha, beta, norm_region)(x)


def add_layer_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor, epsilon: float = 1e-5, additional_output: bool = False
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Normalize `x1 + x2` over the axes of `gamma`. Return that, the mean, one over the deviation, and the sum."""
    axis, total = -require_tensor("add_layer_norm", "gamma", gamma).ndim, x1 + x2
    out, mean, variance = LayerNorm(axis, axis, epsilon)(total, gamma, beta)
    return out, mean, (variance + epsilon).rsqrt(), total
