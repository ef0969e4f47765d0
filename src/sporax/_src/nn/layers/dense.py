"""Fully connected layers."""

from __future__ import annotations

from typing import Any

from sporax._src.core import dtypes
from sporax._src.core.checks import (
    require_int,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.dtypes import DType
from sporax._src.core.ir import Shape
from sporax._src.core.typing import InitializerLike
from sporax._src.nn.cell import Cell
from sporax._src.nn.layers.activation import Activation, as_activation
from sporax._src.ops.base.matmul import MatMul
from sporax._src.ops.nn.dense import BiasAdd, as_rows, bidense, dense, from_rows
from sporax._src.tensor.initializer import Uniform, initializer
from sporax._src.tensor.parameter import Parameter
from sporax._src.tensor.tensor import Tensor

__all__ = ["Dense", "Linear", "BiDense"]


def uniform_parameter(name: str, init: Any, shape: Shape, fan_in: int, dtype: DType) -> Parameter:
    """Return a weight or a bias, by default drawn uniformly within one over the root of `fan_in`."""
    return Parameter(initializer(Uniform(fan_in**-0.5) if init is None else init, shape, dtype), name=name)


def check_dense_input_shape(x: Shape, prim_name: str | None = None) -> None:
    """Refuse a shape with no batch axis, as `Dense` did in early releases."""
    require_rank(prim_name or "Dense", "x", x, at_least=2)


def _require_features(layer: Cell, x: Tensor, weight: Tensor) -> None:
    if require_tensor(layer, "x", x).shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"{layer.cls_name} needs a last axis of length {weight.shape[1]} for the MatMul with its weight "
            f"{weight.shape}, but got shape {x.shape}."
        )


class Dense(Cell):
    """Compute `activation(x @ weight.T + bias)` over the last axis.

    Args:
        weight_init, bias_init: An initializer, its name, a number or a Tensor. By default uniform in
            ±1/sqrt(in_channels).
        activation: A Cell, an operator, or a name in lower case such as "relu".
        dtype: The type of the Parameters. An input of another floating-point type is refused; see `Cell.to_float`.

    Shape:
        `(..., in_channels)` to `(..., out_channels)`. The weight is `(out_channels, in_channels)`.

    Example:
        >>> nn.Dense(3, 4)(ops.ones((5, 2, 3))).shape
        (5, 2, 4)
        >>> nn.Dense(3, 2, weight_init="ones", bias_init=0.5)(Tensor([[1.0, 2.0, 3.0]])).tolist()
        [[6.5, 6.5]]
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: InitializerLike | None = None,
        bias_init: InitializerLike | None = None,
        has_bias: bool = True,
        activation: Activation | None = None,
        dtype: DType = dtypes.float32,
    ) -> None:
        super().__init__()
        self.in_channels = fan_in = require_int(self, "in_channels", in_channels, 1)
        self.out_channels = require_int(self, "out_channels", out_channels, 1)
        self.has_bias = require_type(self, "has_bias", has_bias, bool)
        self.weight = uniform_parameter("weight", weight_init, (out_channels, in_channels), fan_in, dtype)
        self.bias = uniform_parameter("bias", bias_init, (out_channels,), fan_in, dtype) if has_bias else None
        self.matmul, self.bias_add = MatMul(transpose_b=True), BiasAdd()  # programs shard and reuse these
        self.activation = as_activation(self, activation)
        self.activation_flag = self.activation is not None

    def construct(self, x: Tensor) -> Tensor:
        weight = self.weight
        _require_features(self, x, weight)
        out = self.matmul(as_rows(x), weight)
        if self.has_bias and (bias := self.bias) is not None:
            out = self.bias_add(out, bias)
        out = from_rows(out, x)
        return self.activation(out) if self.activation_flag else out

    def extend_repr(self) -> str:
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}, has_bias={self.has_bias}"


class Linear(Cell):
    """Return `x @ weight.T + bias` along the last axis. It is `Dense` with PyTorch's names for the arguments.

    Args:
        weight_init: An initializer, its name or a Tensor. By default uniform in ±1/sqrt(in_features), like the bias.

    Shape:
        `(..., in_features)` to `(..., out_features)`.

    Example:
        >>> nn.Linear(3, 4)(ops.ones((2, 3))).shape
        (2, 4)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: InitializerLike | None = None,
        bias_init: InitializerLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.in_features = fan_in = require_int(self, "in_features", in_features, 1)
        self.out_features = require_int(self, "out_features", out_features, 1)
        self.has_bias, dtype = require_type(self, "bias", bias, bool), dtype or dtypes.float32
        self.weight = uniform_parameter("weight", weight_init, (out_features, in_features), fan_in, dtype)
        self.bias = uniform_parameter("bias", bias_init, (out_features,), fan_in, dtype) if bias else None

    def construct(self, x: Tensor) -> Tensor:
        weight = self.weight
        _require_features(self, x, weight)
        return dense(x, weight, self.bias)

    def extend_repr(self) -> str:
        return f"input_features={self.in_features}, output_features={self.out_features}, has_bias={self.has_bias}"


class BiDense(Cell):
    """Return `input1 @ weight[k] @ input2 + bias[k]` for each output channel k."""

    def __init__(
        self,
        in1_channels: int,
        in2_channels: int,
        out_channels: int,
        weight_init: InitializerLike | None = None,
        bias_init: InitializerLike | None = None,
        has_bias: bool = True,
        dtype: DType = dtypes.float32,
    ) -> None:
        super().__init__()
        self.in1_channels = fan_in = require_int(self, "in1_channels", in1_channels, 1)
        self.in2_channels = require_int(self, "in2_channels", in2_channels, 1)
        self.out_channels = require_int(self, "out_channels", out_channels, 1)
        self.has_bias = require_type(self, "has_bias", has_bias, bool)
        self.weight = uniform_parameter(
            "weight", weight_init, (out_channels, in1_channels, in2_channels), fan_in, dtype
        )
        self.bias = uniform_parameter("bias", bias_init, (out_channels,), fan_in, dtype) if has_bias else None

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        return bidense(input1, input2, self.weight, self.bias)

    def extend_repr(self) -> str:
        return (
            f"in1_channels={self.in1_channels}, in2_channels={self.in2_channels}, output_channels={self.out_channels}"
        )
