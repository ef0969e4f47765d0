"""ONNX nodes for the basic operations that compute. They serve every operator that has no rule of its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.ir import Shape, Value
from sporax._src.train.export.onnx.basic_arrays import padded
from sporax._src.train.export.onnx.graph import RULES, Builder, NoMapping, maps, require_fixed

_SAME_NAME = "add sub mul pow neg sign abs sqrt exp log tanh floor ceil"
_RENAMED = {"eq": "Equal", "lt": "Less", "gt": "Greater", "le": "LessOrEqual", "ge": "GreaterOrEqual"}
_SINGLE_ONLY = "sin cos tan asin acos atan sinh cosh asinh acosh atanh erf"  # as onnxruntime has them


def _one_node(kind: str) -> Callable[..., str]:
    def rule(g: Builder, *inputs: Value) -> str:
        is_flag = inputs[0].dtype.kind == "b" and kind != "Equal"
        return g(kind, *[g.cast(x, dtypes.int32) if is_flag else x for x in inputs])

    return rule


def _in_single(kind: str) -> Callable[..., str]:
    return lambda g, x: g.cast(g(kind, g.cast(x, dtypes.float32)), x.dtype)


def _quotient(g: Builder, x: Value, y: Value) -> str:
    """Kernels divide integers by zero and then choose another result. onnxruntime would stop at the division."""
    is_safe = x.dtype.kind == "f" or (y.data is not None and np.all(y.data))
    return g("Div", x, y if is_safe else g("Add", y, g.cast(g("Equal", y, 0), y.dtype)))


RULES.update({name: _one_node(kind) for name, kind in ({x: x.title() for x in _SAME_NAME.split()} | _RENAMED).items()})
RULES.update({name: _in_single(name.title()) for name in _SINGLE_ONLY.split()})
RULES.update(
    ne=lambda g, x, y: g("Not", g("Equal", x, y)),
    lt_to=lambda g, x, y: g("Or", g("Less", x, y), g("And", g("Equal", x, x), g("Not", g("Equal", y, y)))),
    le_to=lambda g, x, y: g("Or", g("LessOrEqual", x, y), g("Not", g("Equal", y, y))),
    max=lambda g, x, y: g("Or" if x.dtype.kind == "b" else "Max", x, y),
    min=lambda g, x, y: g("And" if x.dtype.kind == "b" else "Min", x, y),
    clamp=lambda g, low, x, high: g("Min", g("Max", x, low), high),
    div=_quotient,
    rem=lambda g, x, y: g("Mod", x, y, fmod=1) if x.dtype.kind == "f" else g("Sub", x, g("Mul", _quotient(g, x, y), y)),
    logistic=lambda g, x: g("Sigmoid", x),
    square=lambda g, x: g("Mul", x, x),
    rsqrt=lambda g, x: g("Reciprocal", g("Sqrt", x)),
    log1p=lambda g, x: g("Log", g("Add", x, 1)),
    expm1=lambda g, x: g("Sub", g("Exp", x), 1),
    exp2=lambda g, x: g("Pow", 2, x),
    erfc=lambda g, x: g("Sub", 1, RULES["erf"](g, x)),
    is_finite=lambda g, x: g("Less", g("Abs", x), np.inf),
    integer_pow=lambda g, x, y: g("Pow", x, y),
    convert_element_type=lambda g, x, new_dtype: g.cast(x, g.outputs[0].dtype),
    optimization_barrier=lambda g, *arrays: arrays,
    length=lambda g, value: g.lengths.name(value),
)


@maps("and", "or", "xor", "not")
def _logic(g: Builder, *inputs: Value) -> str:
    if inputs[0].dtype.kind != "b":
        raise NoMapping  # operations on bits came with opset 18
    return g(g.kind.title(), *inputs)


@maps("round")
def _round(g: Builder, x: Value, rounding_method: str) -> str:
    if rounding_method == "to_nearest_even":
        return g("Round", x)
    return g("Mul", g("Sign", x), g("Floor", g("Add", g("Abs", x), 0.5)))


@maps("atan2")
def _angle(g: Builder, y: Value, x: Value) -> str:
    inner = g.cast(g("Atan", g.cast(g("Div", y, x), dtypes.float32)), x.dtype)
    turned = g("Add", inner, g("Where", g("Less", y, 0), -math.pi, math.pi))
    return g("Where", g("And", g("Equal", x, 0), g("Equal", y, 0)), 0, g("Where", g("Less", x, 0), turned, inner))


@maps("select_n")
def _select(g: Builder, which: Value, *cases: Value) -> Any:
    found: Any = cases[0]
    for place, case in enumerate(cases[1:], 1):
        found = g.where(which if which.dtype.kind == "b" else g("Equal", which, place), case, found, case.dtype)
    return found


@maps("reduce_sum", "reduce_prod", "reduce_max", "reduce_min", "reduce_and", "reduce_or")
def _reduce(g: Builder, x: Value, axes: Shape) -> Any:
    if not axes:
        return x
    if g.kind == "reduce_sum":
        return g("ReduceSum", x, axes, keepdims=0)
    name = g.kind.removeprefix("reduce_")
    kind = "Reduce" + {"and": "min", "or": "max"}.get(name, name).title()
    if x.dtype.kind == "b":
        return g("Greater", g(kind, g.cast(x, dtypes.int32), axes=axes, keepdims=0), np.array(0, np.int32))
    return g(kind, x, axes=axes, keepdims=0)


@maps("argmax", "argmin")
def _extremum(g: Builder, x: Value, axes: Shape, index_dtype: str) -> Any:
    numbers = g.cast(x, dtypes.int32) if x.dtype.kind == "b" else x
    return g.cast(g("Arg" + g.kind[3:].title(), numbers, axis=axes[0], keepdims=0), g.outputs[0].dtype)


@maps("cumsum")
def _running_sum(g: Builder, x: Value, axis: int, reverse: bool) -> str:
    return g("CumSum", x, np.array(axis, np.int64), reverse=reverse)


@maps("cumprod", "cummax", "cummin")
def _running(g: Builder, x: Value, axis: int, reverse: bool) -> str:
    kind, row = (
        {"cumprod": "Mul", "cummax": "Max", "cummin": "Min"}[g.kind],
        Value(None, x.shape[:axis] + x.shape[axis + 1 :], x.dtype),
    )
    first = (
        g("Expand", 1, row.shape)
        if kind == "Mul"
        else g("Gather", x, np.array(-1 if reverse else 0, np.int64), axis=axis)
    )
    body = g.subgraph([row, row], [row, row], lambda so_far, item: [g(kind, so_far, item)] * 2)
    ways = {
        f"scan_{side}_{what}": [n]
        for side in ("input", "output")
        for what, n in [("axes", axis), ("directions", int(reverse))]
    }
    return g.several(2, "Scan", first, x, body=body, num_scan_inputs=1, **ways)[1]


@maps("top_k")
def _top(g: Builder, x: Value, k: int, axis: int) -> list[Any]:
    values, order = g.several(2, "TopK", x, [k], axis=axis)
    return [values, g.cast(order, g.outputs[1].dtype)]


@maps("sort")
def _sort(g: Builder, *arrays: Value, dimension: int, num_keys: int) -> list[Any]:
    found: list[Any] = list(arrays)
    for place in reversed(range(num_keys)):  # TopK is stable, so the last key goes first
        key = found[place] if arrays[place].dtype.kind == "f" else g.cast(found[place], dtypes.int64)
        order = g.several(2, "TopK", key, [arrays[0].shape[dimension]], axis=dimension, largest=0)[1]
        found = [g("GatherElements", x, order, axis=dimension) for x in found]
    return found


@maps("dot_general")
def _product(g: Builder, a: Value, b: Value, dimension_numbers: Any, **precision: Any) -> str:
    (a_inner, b_inner), (a_batch, b_batch) = dimension_numbers
    out = g.outputs[0]

    def as_matrices(x: Value, batch: Shape, inner: Shape, is_left: bool) -> str:
        outer = [axis for axis in range(len(x.shape)) if axis not in (*batch, *inner)]
        groups = (batch, outer, inner) if is_left else (batch, inner, outer)
        turned = g.transposed(g.cast(x, out.dtype), [axis for group in groups for axis in group])
        return g.reshape(turned, [math.prod(x.shape[axis] for axis in group) for group in groups])

    return g.reshape(
        g("MatMul", as_matrices(a, a_batch, a_inner, True), as_matrices(b, b_batch, b_inner, False)), out.shape
    )


@maps("conv_general_dilated")
def _convolution(
    g: Builder, x: Value, weight: Value, window_strides: Shape, padding: Any, lhs_dilation: Shape, rhs_dilation: Shape,
    dimension_numbers: Any, feature_group_count: int, batch_group_count: int, **precision: Any,
) -> Any:  # fmt: skip
    if batch_group_count != 1:
        raise NoMapping
    x_order, weight_order, out_order = dimension_numbers
    edges = [(0, 0, 0)] * 2 + [(*pair, gap - 1) for pair, gap in zip(padding, lhs_dilation, strict=True)]
    image = padded(g, g.transposed(x, x_order), [x.shape[axis] for axis in x_order], 0, edges)
    moves = {"strides": window_strides, "dilations": rhs_dilation, "group": feature_group_count}
    return g.transposed(g("Conv", image, g.transposed(weight, weight_order), **moves), np.argsort(out_order).tolist())


@maps("reduce_window_sum", "reduce_window_max")
def _pool(
    g: Builder, x: Value, window_dimensions: Shape, window_strides: Shape, padding: Any, base_dilation: Shape,
    window_dilation: Shape,
) -> str:  # fmt: skip
    require_fixed(window_dimensions, window_strides)
    is_sum, edges = g.kind.endswith("sum"), [(*pair, gap - 1) for pair, gap in zip(padding, base_dilation, strict=True)]
    moving = [axis for axis, pair in enumerate(zip(window_dimensions, window_strides, strict=True)) if pair != (1, 1)]
    if len(moving) > 3 or x.dtype.kind != "f" or (is_sum and max(window_dilation) > 1):
        raise NoMapping
    found = padded(g, x, x.shape, 0 if is_sum else -np.inf, edges)
    if not moving:
        return found
    order, out = [axis for axis in range(len(x.shape)) if axis not in moving] + moving, g.outputs[0].shape
    size = [x.shape[axis] + sum(padding[axis]) + (x.shape[axis] - 1) * edges[axis][2] for axis in moving]
    images = g.reshape(g.transposed(found, order), [1, math.prod(out[axis] for axis in order[: -len(moving)]), *size])
    taps, strides, gaps = (
        [each[axis] for axis in moving] for each in (window_dimensions, window_strides, window_dilation)
    )
    if is_sum:
        pooled = g("Mul", g("AveragePool", images, kernel_shape=taps, strides=strides), math.prod(taps))
    else:
        pooled = g("MaxPool", images, kernel_shape=taps, strides=strides, dilations=gaps)
    return g.transposed(g.reshape(pooled, [out[axis] for axis in order]), np.argsort(order).tolist())
