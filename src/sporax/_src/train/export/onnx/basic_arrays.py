"""ONNX nodes for the basic operations that move data, branch and loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.ir import Graph, Shape, Value
from sporax._src.core.lengths import is_free
from sporax._src.train.export.onnx.arrays import BEFORE_THE_START, chosen, pads
from sporax._src.train.export.onnx.graph import RULES, Builder, NoMapping, maps

RULES.update(
    reshape=lambda g, x, new_sizes, dimensions: g.reshape(g.transposed(x, dimensions or ()), new_sizes),
    squeeze=lambda g, x, dimensions: g("Squeeze", x, dimensions),
    transpose=lambda g, x, permutation: g.transposed(x, permutation),
    tile=lambda g, x, reps: g("Tile", x, reps),
    concatenate=lambda g, *parts, dimension: g("Concat", *parts, axis=dimension),
    split=lambda g, x, sizes, axis: g.several(len(sizes), "Split", x, sizes, axis=axis),
    stack=lambda g, *parts, axis: g("Concat", *[g("Unsqueeze", x, [axis]) for x in parts], axis=axis),
    unstack=lambda g, x, axis: [g("Gather", x, np.array(k, np.int64), axis=axis) for k in range(x.shape[axis])],
    pad=lambda g, x, value, padding_config: padded(g, x, x.shape, value, padding_config),
    cond=lambda g, index, *operands, branches: chosen(g, branches, index, operands),
)


def _whole(g: Builder, n: int) -> Any:
    return g.lengths.name(n) if is_free(n) else np.array(n, np.int64)


def _positions(g: Builder, length: int, axis: int, rank: int) -> str:
    counted = g("Range", _whole(g, 0), _whole(g, length), _whole(g, 1))
    return g.reshape(counted, [length if other == axis else 1 for other in range(rank)])


@maps("iota")
def _iota(g: Builder, dtype: str, shape: Shape, dimension: int) -> str:
    return g("Expand", g.cast(_positions(g, shape[dimension], dimension, len(shape)), g.outputs[0].dtype), shape)


@maps("broadcast_in_dim")
def _broadcast(g: Builder, x: Value, shape: Shape, broadcast_dimensions: Shape) -> str:
    lengths = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return g("Expand", g.reshape(x, [lengths.get(axis, 1) for axis in range(len(shape))]), shape)


@maps("rev")
def _reverse(g: Builder, x: Value, dimensions: Shape) -> Any:
    count = len(dimensions)
    return g("Slice", x, [-1] * count, [BEFORE_THE_START] * count, dimensions, [-1] * count) if count else x


@maps("slice")
def _slice(g: Builder, x: Value, start_indices: Shape, limit_indices: Shape, strides: Shape | None) -> Any:
    return g("Slice", x, start_indices, limit_indices, list(range(len(x.shape))), strides) if x.shape else x


def padded(g: Builder, x: Any, shape: Sequence[int], value: Any, edges: Sequence[Sequence[int]]) -> Any:
    """Add so many elements before, after and between those of each axis. A negative number takes some away."""
    shape, outer = list(shape), []
    for axis, (before, after, between) in enumerate(edges):
        if between:
            gaps = [(0, between if other == axis + 1 else 0) for other in range(len(shape) + 1)]
            shape[axis] *= between + 1
            x = g.reshape(g("Pad", g("Unsqueeze", x, [axis + 1]), pads(gaps), value), shape)
        outer.append((before, after - between))
    widths = pads(outer)
    if any(is_free(n) or n > 0 for n in widths):
        x = g("Pad", x, [n if is_free(n) else max(n, 0) for n in widths], value)
    if any(not is_free(n) and n < 0 for n in widths):
        x = g("Pad", x, [0 if is_free(n) else min(n, 0) for n in widths], value)
    return x


def _clamped(g: Builder, start: Any, last: int) -> str:
    return g("Min", g("Max", g.cast(start, dtypes.int64), _whole(g, 0)), _whole(g, last))


def _window_start(g: Builder, x: Value, starts: Sequence[Value], size: Shape) -> list[str]:
    return [_clamped(g, start, length - n) for start, length, n in zip(starts, x.shape, size, strict=True)]


@maps("dynamic_slice")
def _dynamic_slice(g: Builder, x: Value, *starts: Value, slice_sizes: Shape) -> Any:
    if not starts:
        return x
    first = g("Concat", *[g("Unsqueeze", start, [0]) for start in _window_start(g, x, starts, slice_sizes)], axis=0)
    return g("Slice", x, first, g("Add", first, slice_sizes))


def _flat(g: Builder, shape: Shape, coordinates: Sequence[list[Any]], out: Shape) -> str:
    """Return places in a flattened array, from the terms that add up to each coordinate."""
    found = _whole(g, 0)
    for axis, terms in enumerate(coordinates):
        for term in terms:
            found = g("Add", found, g("Mul", term, _whole(g, math.prod(shape[axis + 1 :]))))
    return g("Expand", found, out)


@maps("dynamic_update_slice")
def _dynamic_update(g: Builder, x: Value, part: Value, *starts: Value) -> str:
    first, rank = _window_start(g, x, starts, part.shape), len(x.shape)
    coordinates = [[first[axis], _positions(g, n, axis, rank)] for axis, n in enumerate(part.shape)]
    places = g.reshape(_flat(g, x.shape, coordinates, part.shape), [-1])
    return g.reshape(g("ScatterElements", g.reshape(x, [-1]), places, g.reshape(part, [-1])), x.shape)


def _addresses(g: Builder, x: Value, indices: Value, out: Shape, numbers: Any) -> tuple[str, Any]:
    """For a gather's result or a scatter's updates, return where in the flattened `x` each element belongs, and whether
    its window lies inside. One that does not is moved in.
    """
    window_axes, collapsed, indexed, x_batch, indices_batch = numbers
    rank, coordinates = len(out), [list[Any]() for _ in x.shape]
    pick_axes = [axis for axis in range(rank) if axis not in window_axes]
    kept = dict(
        zip([axis for axis in range(len(x.shape)) if axis not in (*collapsed, *x_batch)], window_axes, strict=True)
    )
    for axis, place in [*kept.items(), *zip(x_batch, [pick_axes[k] for k in indices_batch], strict=True)]:
        coordinates[axis].append(_positions(g, out[place], place, rank))
    inside: Any = np.array(True)
    for column, axis in enumerate(indexed):
        start = g("Gather", g.cast(indices, dtypes.int64), np.array(column, np.int64), axis=-1)
        start = g.reshape(start, [n if place in pick_axes else 1 for place, n in enumerate(out)])
        coordinates[axis].append(_clamped(g, start, x.shape[axis] - (out[kept[axis]] if axis in kept else 1)))
        inside = g("And", inside, g("Equal", start, coordinates[axis][-1]))
    return _flat(g, x.shape, coordinates, out), inside


@maps("gather")
def _gather(
    g: Builder, x: Value, indices: Value, dimension_numbers: Any, slice_sizes: Shape, mode: str, fill_value: Any
) -> Any:
    out, (window_axes, collapsed, indexed, x_batch, _) = g.outputs[0], dimension_numbers
    if mode != "fill_or_drop" and len(indexed) == 1 and collapsed == indexed and not x_batch:
        (axis,), picks = indexed, len(indices.shape) - 1
        is_whole = all(
            n is length or n == length
            for k, (n, length) in enumerate(zip(slice_sizes, x.shape, strict=True))
            if k != axis
        )
        if is_whole and window_axes == (*range(axis), *range(axis + picks, len(out.shape))):
            return g("Gather", x, _clamped(g, g("Squeeze", indices, [-1]), x.shape[axis] - 1), axis=axis)
    places, inside = _addresses(g, x, indices, out.shape, dimension_numbers)
    found = g("Gather", g.reshape(x, [-1]), places)
    return g.where(inside, found, np.array(fill_value, x.dtype.numpy), x.dtype) if mode == "fill_or_drop" else found


@maps("scatter", "scatter-add", "scatter-sub", "scatter-mul")
def _scatter(g: Builder, x: Value, indices: Value, updates: Value, dimension_numbers: Any, mode: str) -> str:
    how, size = g.kind.partition("-")[2], math.prod(x.shape)
    places, inside = _addresses(g, x, indices, updates.shape, dimension_numbers)
    if mode != "clip":  # what is dropped goes to a spare element at the end
        places = g("Where", inside, places, _whole(g, size))
    spare = g("Concat", g.reshape(x, [-1]), np.zeros(1, x.dtype.numpy), axis=0)
    parts = g.reshape(g("Neg", updates) if how == "sub" else updates, [-1])
    found = g(
        "ScatterElements", spare, g.reshape(places, [-1]), parts, reduction={"": "none", "sub": "add"}.get(how, how)
    )
    return g.reshape(g("Slice", found, [0], [-1]), x.shape)


_TURN, _GOING = Value(None, (), dtypes.int64), Value(None, (), dtypes.bool_)


@maps("while")
def _while(
    g: Builder, *arrays: Value, cond_jaxpr: Graph, cond_nconsts: int, body_jaxpr: Graph, body_nconsts: int
) -> Any:
    end = cond_nconsts + body_nconsts
    first = arrays[end:]

    def turn(place: Value, going: Value, *carried: Value) -> list[Any]:
        following = g.convert(body_jaxpr, [*arrays[cond_nconsts:end], *carried])
        return [*g.convert(cond_jaxpr, [*arrays[:cond_nconsts], *following]), *following]

    (go,) = g.convert(cond_jaxpr, [*arrays[:cond_nconsts], *first])
    if go.shape:
        raise NoMapping
    return g.several(
        len(first), "Loop", None, go, *first, body=g.subgraph([_TURN, _GOING, *first], [_GOING, *first], turn)
    )


@maps("scan")
def _scan(g: Builder, *arrays: Value, jaxpr: Graph, length: int, reverse: bool, num_consts: int, num_carry: int) -> Any:
    end = num_consts + num_carry
    first = arrays[num_consts:end]

    def turn(place: Value, going: Value, *carried: Value) -> list[Any]:
        at = g("Sub", _whole(g, length - 1), place) if reverse else place
        rows = [g.named(g("Gather", x, at), row) for x, row in zip(arrays[end:], jaxpr.inputs[end:], strict=True)]
        return [going, *g.convert(jaxpr, [*arrays[:num_consts], *carried, *rows])]

    body = g.subgraph([_TURN, _GOING, *first], [_GOING, *jaxpr.outputs], turn)
    found = g.several(len(jaxpr.outputs), "Loop", _whole(g, length), np.array(True), *first, body=body)
    return found[:num_carry] + [
        g("Slice", x, [-1], [BEFORE_THE_START], [0], [-1]) if reverse else x for x in found[num_carry:]
    ]
