"""ONNX nodes for shapes, indexing and control flow."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.checks import broadcast_shapes
from sporax._src.core.ir import Graph, Value
from sporax._src.core.lengths import holds_free
from sporax._src.ops.base.indexing import TENSOR
from sporax._src.train.export.onnx.graph import RULES, Builder, NoMapping, maps, require_fixed

BEFORE_THE_START, _AFTER_THE_END = np.iinfo(np.int64).min, np.iinfo(np.int64).max

RULES.update(
    Reshape=lambda g, op, x, shape: g.reshape(x, g.outputs[0].shape),
    Transpose=lambda g, op, x, order: g("Transpose", x, perm=order) if order else x,
    BroadcastTo=lambda g, op, x: g("Expand", x, g.outputs[0].shape),
    Tile=lambda g, op, x, counts: g("Tile", g.reshape(x, (1,) * (len(counts) - len(x.shape)) + x.shape), counts),
    Concat=lambda g, op, *parts: g("Concat", *parts, axis=op.axis),
    Cut=lambda g, op, x, lengths: g.several(len(lengths), "Split", x, lengths, axis=op.axis),
)


def pads(widths: Any) -> list[int]:
    """Return (before, after) pairs in ONNX's order."""
    return [before for before, _ in widths] + [after for _, after in widths]


@maps("Border")
def _pad(g: Builder, op: Any, x: Value, value: Value, widths: Any) -> Any:
    return g("Pad", x, pads(widths), value) if widths else x


@maps("Extend")
def _extend(g: Builder, op: Any, x: Any, widths: Any, mode: Any) -> Any:
    require_fixed(
        [length for length, edges in zip(x.shape, widths, strict=True) if holds_free(edges) or any(edges)], widths
    )
    for axis, (length, edges) in enumerate(zip(x.shape, widths, strict=True)):
        x = g("Gather", x, np.pad(np.arange(length), edges, mode), axis=axis) if any(edges) else x
    return x


@maps("Roll")
def _roll(g: Builder, op: Any, x: Value, shifts: tuple[int, ...], axes: tuple[int, ...] | None) -> str:
    require_fixed(x.shape, shifts)
    shape = x.shape if axes else (math.prod(x.shape),)
    rolled = g.reshape(x, shape)
    for shift, axis in np.broadcast(shifts, axes or 0):
        rolled = g("Gather", rolled, np.roll(np.arange(shape[axis]), shift), axis=int(axis))
    return g.reshape(rolled, x.shape)


@maps("Gather")
def _gather(g: Builder, op: Any, x: Value, indices: Value, axis: int, batch: int) -> str:
    if batch and axis != batch:
        raise NoMapping
    wide = g.cast(indices, dtypes.int64)
    return g("GatherND", x, g("Unsqueeze", wide, [-1]), batch_dims=batch) if batch else g("Gather", x, wide, axis=axis)


@maps("OneHot")
def _one_hot(g: Builder, op: Any, indices: Value, on: Value, off: Value, depth: int, axis: int) -> str:
    require_fixed(depth)
    classes = np.arange(depth, dtype=indices.dtype.numpy).reshape((depth,) + (1,) * (len(indices.shape) - axis))
    return g("Where", g("Equal", g("Unsqueeze", indices, [axis]), classes), on, off)


def _positions(x: Value, pattern: Any, indices: Any) -> np.ndarray:
    """Return where in the flattened `x` a constant index points."""
    if any(index.data is None for index in indices):
        raise NoMapping
    require_fixed(x.shape, pattern)
    arrays = (np.asarray(index.data) for index in indices)
    index = tuple(next(arrays) if item == TENSOR else item for item in pattern)
    return np.array(np.arange(math.prod(x.shape)).reshape(x.shape)[index])


def _free_cut(item: Any, axis: int) -> list[tuple[int, int, int, int]]:
    """ONNX reads the bounds of a slice that goes forward as Python does."""
    if isinstance(item, int):
        return [(item, _AFTER_THE_END if item == -1 else item + 1, axis, 1)]
    if not isinstance(item, slice) or (item.start is item.stop is item.step is None):
        return []
    if (item.step or 1) < 0:
        raise NoMapping
    return [
        (
            0 if item.start is None else item.start,
            _AFTER_THE_END if item.stop is None else item.stop,
            axis,
            item.step or 1,
        )
    ]


def _sliced(g: Builder, x: Value, items: list[Any]) -> Any:
    """Apply the ints and slices of one item for each axis, keeping all axes."""
    cuts = []
    for axis, (item, length) in enumerate(zip(items, x.shape, strict=True)):
        if holds_free((item, length)):
            cuts += _free_cut(item, axis)
        elif item not in (TENSOR, slice(None)):
            kept = range(length)[item] if isinstance(item, slice) else range(item % length, item % length + 1)
            kept = kept or range(0)
            cuts.append((kept.start, kept.stop if kept.stop >= 0 else BEFORE_THE_START, axis, kept.step))
    return g("Slice", x, *zip(*cuts, strict=True)) if cuts else x


@maps("GetItem")
def _get_item(g: Builder, op: Any, x: Value, *indices: Value) -> str:
    items = [item for item in op.pattern if item is not None]
    if not any(isinstance(item, bool) for item in items) and all(index.dtype.kind != "b" for index in indices):
        at = items.index(...) if ... in items else len(items)
        items[at : at + 1] = [slice(None)] * (len(x.shape) - len(items) + (... in items))
        picks = [place for place, item in enumerate(op.pattern) if item == TENSOR or isinstance(item, int)]
        shape, wide = g.outputs[0].shape, [g.cast(index, dtypes.int64) for index in indices]
        if not indices:
            return g.reshape(_sliced(g, x, items), shape)
        if len(indices) == 1 and picks[-1] - picks[0] < len(picks):  # else NumPy moves the picked axes to the front
            return g.reshape(g("Gather", _sliced(g, x, items), wide[0], axis=items.index(TENSOR)), shape)
        if all(item == TENSOR for item in op.pattern[: len(indices)]):
            common = broadcast_shapes(op, *[index.shape for index in indices])
            places = g("Concat", *[g("Unsqueeze", g("Expand", index, common), [-1]) for index in wide], axis=-1)
            return g.reshape(g("GatherND", _sliced(g, x, items), places), shape)
    return g("Gather", g.reshape(x, [-1]), _positions(x, op.pattern, indices))


@maps("SetItem")
def _set_item(g: Builder, op: Any, x: Value, part: Value, *indices: Value) -> str:
    positions = _positions(x, op.pattern, indices)
    updates = g.reshape(g("Expand", part, np.array(positions.shape, np.int64)), [positions.size])
    return g.reshape(g("ScatterND", g.reshape(x, [-1]), positions.reshape(-1, 1), updates), x.shape)


@maps("Switch")
def _switch(g: Builder, op: Any, index: Value, *operands: Value) -> Any:
    return chosen(g, op.graphs, index, operands)


def chosen(g: Builder, graphs: Sequence[Graph], index: Value, operands: Sequence[Value]) -> Any:
    """Run the graph at an index or, for a bool, the first if it is true."""
    outputs = g.outputs

    def choose(place: int) -> Any:
        path = functools.partial(g.convert, graphs[place], operands)
        if place == len(graphs) - 1:
            return path()
        is_chosen = index if index.dtype.kind == "b" else g("Equal", index, np.array(place, index.dtype.numpy))
        then, otherwise = g.subgraph([], outputs, path), g.subgraph([], outputs, lambda: choose(place + 1))
        return g.several(len(outputs), "If", is_chosen, then_branch=then, else_branch=otherwise)

    return choose(0)


@maps("NoteFault")
def _no_check(g: Builder, op: Any, status: Value, *rest: Any) -> Value:
    return status  # ONNX cannot raise, and has its own check of indices


@maps("While")
def _loop(g: Builder, op: Any, go: Value, *operands: Value) -> list[str]:
    first = [Value.of(np.zeros((), np.int32)), *operands[: op.count]]

    def turn(place: Value, going: Value, turns: Value, *carried: Value) -> list[Any]:
        again, *following = g.convert(op.body, [*carried, *operands[op.count :]])
        return [again, g("Add", turns, np.ones((), np.int32)), *following]

    body = g.subgraph([Value(None, (), dtypes.int64), go, *first], [go, *first], turn)
    return g.several(len(first), "Loop", None, go, *first, body=body)
