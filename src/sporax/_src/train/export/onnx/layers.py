"""ONNX nodes for convolution, pooling, normalization and recurrence."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sporax._src.backend.kernels.attention import EVERYWHERE, outside
from sporax._src.core import dtypes
from sporax._src.core.ir import Value
from sporax._src.core.lengths import holds_free
from sporax._src.ops.base.layout import channels_first, channels_last, is_channels_last
from sporax._src.train.export.onnx.arrays import pads
from sporax._src.train.export.onnx.graph import Builder, NoMapping, maps, require_fixed


def _in_any_format(rule: Callable[..., str]) -> Callable[..., str]:
    """Let a rule assume ONNX's only layout, channels first. It gets the spatial shape after the image."""

    @functools.wraps(rule)
    def convert(g: Builder, op: Any, x: Value, *rest: Any) -> str:
        size, rank = op.parts(x.shape)[2], len(x.shape)
        if not is_channels_last(op.data_format):
            return rule(g, op, x, size, *rest)
        result = rule(g, op, g("Transpose", x, perm=channels_first(rank)), size, *rest)
        return g("Transpose", result, perm=channels_last(rank))

    return convert


def with_fixed_padding(g: Builder, x: Any, padding: Any, value: float) -> tuple[Any, Any]:
    """Return an image and what is left to pad it with: an attribute cannot follow a free length."""
    if not holds_free(padding):
        return x, padding
    return g("Pad", x, pads([(0, 0), (0, 0), *padding]), value), [(0, 0)] * len(padding)


def _movement(geometry: Any) -> dict[str, Any]:
    return {"strides": geometry.strides, "dilations": geometry.dilation, "group": geometry.groups}


@maps("ConvolutionForward")
@_in_any_format
def _convolution(g: Builder, op: Any, x: Any, size: Any, weight: Value, geometry: Any) -> str:
    x, padding = with_fixed_padding(g, x, geometry.padding, 0)
    return g("Conv", x, weight, pads=pads(padding), **_movement(geometry))


@maps("ConvolutionBackward")
@_in_any_format
def _transposed_convolution(g: Builder, op: Any, x: Any, size: Any, weight: Value, wanted: Any, geometry: Any) -> str:
    steps = zip(size, geometry.strides, weight.shape[2:], geometry.dilation, strict=True)
    full = [(length - 1) * stride + (taps - 1) * gap + 1 for length, stride, taps, gap in steps]
    cuts = [(before, whole - before - kept) for before, whole, kept in zip(geometry.before, full, wanted, strict=True)]
    require_fixed(cuts)
    inside, beyond = [(before, max(after, 0)) for before, after in cuts], [max(-after, 0) for _, after in cuts]
    return g("ConvTranspose", x, weight, pads=pads(inside), output_padding=beyond, **_movement(geometry))


def _is_global(size: Any, window: Any) -> bool:
    return holds_free(window.size) and tuple(window.size) == tuple(size) and not any(pads(window.padding))


@maps("MaxPooling")
@_in_any_format
def _max_pool(g: Builder, op: Any, x: Any, size: Any, window: Any) -> str:
    if _is_global(size, window):
        return g("GlobalMaxPool", x)
    require_fixed(window.size, window.strides)
    x, padding = with_fixed_padding(g, x, window.padding, -np.inf)
    return g("MaxPool", x, kernel_shape=window.size, strides=window.strides, pads=pads(padding))


@maps("AvgPooling")
@_in_any_format
def _average_pool(g: Builder, op: Any, x: Any, size: Any, window: Any, divisor: Any) -> str:
    if _is_global(size, window):
        means = g("GlobalAveragePool", x)
        return g("Mul", means, math.prod(window.size) / divisor) if isinstance(divisor, int) else means
    require_fixed(window, divisor)
    moves = {"kernel_shape": window.size, "strides": window.strides}
    if isinstance(divisor, int):
        means = g("AveragePool", x, pads=pads(window.padding), count_include_pad=1, **moves)
        return g("Mul", means, np.prod(window.size) / divisor)
    # `divisor` is the part of the padding that counts. As real zeros it does; ONNX then leaves out the rest.
    counted = np.minimum(divisor, window.padding)
    x = g("Pad", x, pads([(0, 0), (0, 0), *counted])) if counted.any() else x
    return g("AveragePool", x, pads=pads((window.padding - counted).tolist()), **moves)


@maps("BiasAdd")
def _add_bias(g: Builder, op: Any, x: Value, bias: Value) -> str:
    shape = op.joined(1, bias.shape[0], (1,) * (len(x.shape) - 2))[1:]
    return g("Add", x, bias if len(shape) == 1 else g.reshape(bias, shape))


def _repeats(each: Any) -> bool:
    """Tell whether an axis only has each pixel repeated, so many times that no rounding comes in."""
    times = each.target / each.source
    is_plain = (each.method, each.alignment) == ("nearest", "asymmetric")
    return is_plain and not holds_free(times) and times in (1, 2, 4, 8, 16) and each.scale in (None, times)


@maps("Resize")
@_in_any_format
def _resize(g: Builder, op: Any, x: Any, size: Any, axis_maps: Any) -> str:
    # ONNX's own Resize rounds differently from MindSpore, so the same taps are gathered here.
    if not op.transposed and all(_repeats(axis_map) for axis_map in axis_maps):
        scales = np.array([1, 1, *[each.target // each.source for each in axis_maps]], np.float32)
        return g(
            "Resize", x, None, scales, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
    require_fixed(axis_maps)
    for axis, axis_map in enumerate(axis_maps, 2):
        places, weights = axis_map.transposed_taps() if op.transposed else axis_map.taps()
        weights = weights.astype(g.outputs[0].dtype.numpy).reshape(weights.shape + (1,) * (len(size) + 1 - axis))
        if weights.shape[1] == 1 and (weights == 1).all():
            x = g("Gather", x, places[:, 0], axis=axis)
        else:
            x = g("ReduceSum", g("Mul", g("Gather", x, places, axis=axis), weights), [axis + 1], keepdims=0)
    return x


@maps("LayerNorm")
def _layer_norm(g: Builder, op: Any, x: Value, gamma: Value, beta: Value, axis: int) -> list[Any]:
    weights = g.cast(gamma, x.dtype), g.cast(beta, x.dtype)
    out, mean, inverse = g.several(3, "LayerNormalization", x, *weights, axis=axis, epsilon=float(op.epsilon))
    variance = g("Sub", g("Reciprocal", g("Mul", inverse, inverse)), np.array(op.epsilon, np.float32))
    return [out, g.cast(mean, g.outputs[1].dtype), g.cast(variance, g.outputs[2].dtype)]


@maps("BatchNorm")
def _batch_statistics(g: Builder, op: Any, x: Value, gamma: Value, beta: Value) -> list[Any]:
    if x.dtype is not g.outputs[1].dtype:
        raise NoMapping
    axes, shape = op.other_axes(len(x.shape)), op.joined(1, gamma.shape[0], (1,) * (len(x.shape) - 2))
    mean = g("ReduceMean", x, axes=axes)
    centred = g("Sub", x, mean)
    variance = g("ReduceMean", g("Mul", centred, centred), axes=axes)
    gain = g("Div", g.reshape(gamma, shape), g("Sqrt", g("Add", variance, op.epsilon)))
    return [g("Add", g("Mul", centred, gain), g.reshape(beta, shape)), g.reshape(mean, [-1]), g.reshape(variance, [-1])]


@maps("LRN")
def _local_response(g: Builder, op: Any, x: Value) -> str:
    size = 2 * op.depth_radius + 1
    return g("LRN", x, size=size, alpha=float(op.alpha * size), beta=float(op.beta), bias=float(op.bias))


@maps("Attention")
def _attention(g: Builder, op: Any, query: Value, key: Value, value: Value, *masks: Value | None) -> list[Any]:
    (bias, hidden, kept), (_, heads, queries, _), (_, groups, keys, _) = masks, query.shape, key.shape
    require_fixed(op.scale, () if op.band == EVERYWHERE else (queries, keys))
    wide = dtypes.float64 if query.dtype is dtypes.float64 else dtypes.float32
    scale, nothing, zero, gain = (np.array(x, wide.numpy) for x in (op.scale, -np.inf, 0, 1 / (op.keep_prob or 1)))
    q, k, v = (g.cast(x, wide) for x in (query, key, value))
    if groups != heads:
        k, v = (g("Gather", x, np.arange(heads) // (heads // groups), axis=1) for x in (k, v))
    scores = g("MatMul", g("Mul", q, scale), g("Transpose", k, perm=[0, 1, 3, 2]))
    if bias is not None:
        scores = g("Add", scores, g.cast(bias, wide))
    unseen = [x for x in (hidden, None if op.band == EVERYWHERE else outside(op.band, queries, keys)) if x is not None]
    for mask in unseen:
        scores = g("Where", mask, nothing, scores)
    weights, statistics = g("Softmax", scores, axis=-1), []
    if unseen or bias is not None or op.also == "statistics":
        top = g("ReduceMax", scores, axes=[-1])
        blind = g("Equal", top, nothing)
        weights = g("Where", blind, zero, weights)
        if op.also == "statistics":
            statistics = [top, g("ReduceSum", g("Exp", g("Sub", scores, g("Where", blind, zero, top))), [-1])]
    if kept is not None:
        weights = g("Where", kept, g("Mul", weights, gain), zero)
    results = [g("MatMul", weights, v), *[weights] * (op.also == "weights")]
    return [x if query.dtype is wide else g.cast(x, query.dtype) for x in results] + statistics


def _scan(g: Builder, projected: Value, first: list[Value], step: Callable[..., list[str]]) -> list[str]:
    """Run `step(row, *state)`, whose results are the outputs at one time. The leading ones are the next state."""
    rows = [Value(None, x.shape[1:], x.dtype) for x in (projected, *g.outputs)]

    def body(*arguments: Value) -> list[str]:
        results = step(arguments[-1], *arguments[:-1])
        return results[: len(first)] + results

    graph = g.subgraph([*first, rows[0]], first + rows[1:], body)
    return g.several(len(first) + len(rows) - 1, "Scan", *first, projected, body=graph, num_scan_inputs=1)[len(first) :]


@maps("LSTMScan")
def _lstm(g: Builder, op: Any, projected: Value, h0: Value, c0: Value, w_hh: Value) -> list[str]:
    def step(row: Value, h: Value, c: Value) -> list[str]:
        raw = g.several(4, "Split", g("Gemm", h, w_hh, row, transB=1), axis=1)
        enter, keep, new, show = map(g, ("Sigmoid", "Sigmoid", "Tanh", "Sigmoid"), raw)
        cell = g("Add", g("Mul", keep, c), g("Mul", enter, new))
        return [g("Mul", show, g("Tanh", cell)), cell, g("Concat", enter, keep, new, show, axis=1)]

    return _scan(g, projected, [h0, c0], step)


@maps("GRUScan")
def _gru(g: Builder, op: Any, projected: Value, h0: Value, w_hh: Value, b_hh: Value) -> list[str]:
    def step(row: Value, h: Value) -> list[str]:
        x_r, x_z, x_n = g.several(3, "Split", row, axis=1)
        h_r, h_z, h_n = g.several(3, "Split", g("Gemm", h, w_hh, b_hh, transB=1), axis=1)
        reset, update = g("Sigmoid", g("Add", x_r, h_r)), g("Sigmoid", g("Add", x_z, h_z))
        new = g("Tanh", g("Add", x_n, g("Mul", reset, h_n)))
        return [g("Add", new, g("Mul", update, g("Sub", h, new))), g("Concat", reset, update, new, h_n, axis=1)]

    return _scan(g, projected, [h0], step)


@maps("RNNScan")
def _rnn(g: Builder, op: Any, projected: Value, h0: Value, w_hh: Value, mode: str) -> list[str]:
    squash = "Tanh" if mode == "RNN_TANH" else "Relu"
    return _scan(g, projected, [h0], lambda row, h: [g(squash, g("Gemm", h, w_hh, row, transB=1))])
