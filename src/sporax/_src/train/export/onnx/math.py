"""ONNX nodes for elementwise operators, reductions and products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.ir import Value
from sporax._src.train.export.onnx.graph import RULES, Builder, NoMapping, maps

_FLOATS_ONLY = """Sqrt Reciprocal Exp Log Tanh Sin Cos Tan Asin Atan Sinh Cosh Asinh Acosh Atanh Erf Floor Ceil Round
Sigmoid Softplus Softsign"""
_SAME_NAME = f"Add Sub Mul Div Pow Neg Sign Abs Equal Less Greater Identity {_FLOATS_ONLY}"
_RENAMED = {
    "RealDiv": "Div", "Maximum": "Max", "Minimum": "Min", "LessEqual": "LessOrEqual", "GreaterEqual": "GreaterOrEqual",
    "LogicalAnd": "And", "LogicalOr": "Or", "LogicalXor": "Xor", "LogicalNot": "Not", "ACos": "Acos",
    "Inv": "Reciprocal", "Rint": "Round", "ReLU": "Relu", "SeLU": "Selu", "HSwish": "HardSwish", "IsNan": "IsNaN",
    "IsInf": "IsInf", "StopGradient": "Identity",
}  # fmt: skip


def _one_node(kind: str) -> Callable[..., str]:
    def rule(g: Builder, op: Any, *inputs: Value) -> str:
        if kind in _FLOATS_ONLY.split() and inputs[0].dtype.kind != "f":
            raise NoMapping
        return g(kind, *inputs)

    return rule


def _gated(g: Builder, x: Value, gate: str) -> str:
    return g("Mul", g("Mul", x, 0.5), g("Add", gate, 1))


def _gelu(g: Builder, op: Any, x: Value) -> str:
    cubic = g("Add", x, g("Mul", g("Mul", g("Mul", x, x), x), 0.044715))
    return _gated(g, x, g("Tanh", g("Mul", cubic, math.sqrt(2 / math.pi))))


RULES.update({name: _one_node(kind) for name, kind in ({x: x for x in _SAME_NAME.split()} | _RENAMED).items()})
RULES.update(
    Select=lambda g, op, flags, x, y: g.where(flags, x, y, x.dtype),
    Replace=lambda g, op, old, new: new,
    Cast=lambda g, op, x, dtype: g.cast(x, dtype),
    NotEqual=lambda g, op, x, y: g("Not", g("Equal", x, y)),
    Mod=lambda g, op, x, y: g("Mod", x, y, fmod=1),
    Square=lambda g, op, x: g("Mul", x, x),
    Rsqrt=lambda g, op, x: g("Reciprocal", g("Sqrt", x)),
    Log1p=lambda g, op, x: g("Log", g("Add", x, 1)),
    Log2=lambda g, op, x: g("Div", g("Log", x), math.log(2)),
    Log10=lambda g, op, x: g("Div", g("Log", x), math.log(10)),
    Expm1=lambda g, op, x: g("Sub", g("Exp", x), 1),
    ReLU6=lambda g, op, x: g("Clip", x, 0, 6),
    LeakyReLU=lambda g, op, x: g("LeakyRelu", x, alpha=float(op.alpha)),
    Elu=lambda g, op, x: g("Elu", x, alpha=float(op.alpha)),
    CeLU=lambda g, op, x: g("Celu", x, alpha=float(op.alpha)),
    HSigmoid=lambda g, op, x: g("HardSigmoid", x, alpha=1 / 6, beta=0.5),
    SiLU=lambda g, op, x: g("Mul", x, g("Sigmoid", x if op.steepness == 1 else g("Mul", x, op.steepness))),
    Mish=lambda g, op, x: g("Mul", x, g("Tanh", g("Softplus", x))),
    GeLU=_gelu,
    ExactGeLU=lambda g, op, x: _gated(g, x, g("Erf", g("Mul", x, math.sqrt(0.5)))),
    HShrink=lambda g, op, x: g("Shrink", x, lambd=float(op.lambd)),
    SoftShrink=lambda g, op, x: g("Shrink", x, lambd=float(op.lambd), bias=float(op.lambd)),
    Einsum=lambda g, op, *inputs: g("Einsum", *inputs, equation=op.equation.replace(" ", "")),
)


@maps("Clamp")
def _clamp(g: Builder, op: Any, x: Value, low: Value | None, high: Value | None) -> Any:
    raised = x if low is None else g("Max", x, low)
    return raised if high is None else g("Min", raised, high)


@maps("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin", "LogSumExp")
def _reduce(g: Builder, op: Any, x: Value, axes: tuple[int, ...]) -> Any:
    if not axes:
        return x
    if g.kind == "ReduceSum":
        return g("ReduceSum", x, axes, keepdims=op.keep_dims)
    return g("Reduce" + g.kind.removeprefix("Reduce"), x, axes=axes, keepdims=op.keep_dims)


@maps("ReduceAll", "ReduceAny")
def _reduce_flags(g: Builder, op: Any, x: Value, axes: tuple[int, ...]) -> Any:
    kind = "ReduceMin" if g.kind == "ReduceAll" else "ReduceMax"
    return g.cast(g(kind, g.cast(x, dtypes.int32), axes=axes, keepdims=op.keep_dims), dtypes.bool_) if axes else x


@maps("Argmax", "Argmin", "ArgMaxWithValue", "ArgMinWithValue")
def _extremum(g: Builder, op: Any, x: Value, axis: int, keep: bool = False) -> list[Any]:
    end = g.kind[3:6].title()
    index = g.cast(g(f"Arg{end}", x, axis=axis, keepdims=keep), g.outputs[0].dtype)
    return [index] if len(g.outputs) == 1 else [index, g(f"Reduce{end}", x, axes=[axis], keepdims=keep)]


@maps("TopK")
def _top(g: Builder, op: Any, x: Value, k: int) -> list[Any]:
    values, order = g.several(2, "TopK", x, [k])
    return [values, g.cast(order, g.outputs[1].dtype)]


@maps("Sort")
def _sort(g: Builder, op: Any, x: Value, axis: int) -> list[Any]:
    values, order = g.several(2, "TopK", x, [x.shape[axis]], axis=axis, largest=op.descending)
    return [values, g.cast(order, g.outputs[1].dtype)]


@maps("CumSum")
def _running_sum(g: Builder, op: Any, x: Value, axis: int) -> str:
    return g("CumSum", x, np.array(axis, np.int64), exclusive=op.exclusive, reverse=op.reverse)


@maps("Softmax", "LogSoftmax")
def _softmax(g: Builder, op: Any, x: Value, axes: tuple[int, ...]) -> str:
    if len(axes) != 1:
        raise NoMapping
    return g(g.kind, x, axis=axes[0])


@maps("MatMul", "BatchMatMul")
def _product(g: Builder, op: Any, a: Value, b: Value) -> str:
    def turned(x: Value) -> Any:
        rank = len(x.shape)
        if x.data is not None:
            return np.ascontiguousarray(np.asarray(x.data).mT)
        return g("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2])

    return g("MatMul", turned(a) if op.transpose_a else a, turned(b) if op.transpose_b else b)
