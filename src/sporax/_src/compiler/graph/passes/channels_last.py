"""Keeping activations channels-last, the layout in which XLA's CPU kernels are fast.

A value may be held with its axes in another order. Convolutions, pooling and norms ask for their channels last, most
operators that follow them work in whichever order they are given, and any other gets its inputs transposed back.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from types import UnionType
from typing import Any, NamedTuple

from sporax._src.autodiff.kernel_gradient import KernelGradient
from sporax._src.compiler.graph.rewriter import Pattern, Rewriter
from sporax._src.core.ir import Graph, Node, Shape, Value
from sporax._src.core.primitive import Primitive
from sporax._src.ops.arrays.padding import Border, Extend
from sporax._src.ops.base.indexing import GetItem, GetItemGrad
from sporax._src.ops.base.joining import Concat, Cut
from sporax._src.ops.base.layout import ChannelOperator, channels_last, is_channels_last
from sporax._src.ops.base.reduction import Reduction
from sporax._src.ops.base.shape import BroadcastTo, Reshape, Transpose

Order = tuple[int, ...]

_LONGEST_RECIPE = 16


class Held(NamedTuple):
    """A value of the new graph that equals `transpose(original, order)`."""

    value: Value
    order: Order


def to_channels_last(graph: Graph) -> Graph:
    """Return a graph with the same inputs and outputs, whose channel operators all have their channels last."""
    if not any(_has_channels_first(node) for node in graph.nodes):
        return graph
    return _Layouts(graph).run(_PATTERNS).pruned()


def _has_channels_first(node: Node) -> bool:
    op = node.op
    return isinstance(op, ChannelOperator) and not is_channels_last(op.data_format) and len(node.inputs[0].shape) > 2


def _is_elementwise(op: Primitive) -> bool:
    return op.elementwise or (isinstance(op, KernelGradient) and _is_elementwise(op.forward))


def _permuted(items: Sequence[Any], order: Order) -> tuple[Any, ...]:
    return tuple([items[axis] for axis in order])


def _long_axes(shape: Shape, order: Iterable[int]) -> list[int]:
    """Return the axes that decide where elements lie in memory."""
    return [axis for axis in order if shape[axis] != 1]


def _changed(op: Primitive, **attributes: Any) -> Primitive:
    twin = copy.copy(op)
    vars(twin).update(attributes)
    return twin


class _Layouts(Rewriter):
    """Knows in which order the new graph holds each value of the old one."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.held: dict[Value, Held] = {}
        self._arranged: dict[tuple[Value, Order], Value] = {}
        # A value that only stretches smaller ones is cheaper to make again in another order than to transpose.
        self.recipes: dict[Value, tuple[Node, int]] = {}

    def current(self, x: Any) -> Any:
        """Return an input in the order that the old graph has it in."""
        return self.in_order(x, tuple(range(len(x.shape)))) if type(x) is Value and x in self.held else x

    def in_order(self, x: Value, order: Order) -> Value:
        """Return `x`, given leading axes of length one up to the rank of `order`, transposed by `order`."""
        if (x, order) not in self._arranged:
            self._arranged[x, order] = self._arrange(x, order)
        return self._arranged[x, order]

    def _arrange(self, x: Value, order: Order) -> Value:
        new = len(order) - len(x.shape)
        shape = _permuted((1,) * new + x.shape, order)
        if x in self.recipes:
            node, out = self.recipes[x][0], Value(None, shape, x.dtype)
            op = BroadcastTo(shape) if isinstance(node.op, BroadcastTo) else node.op
            self.keep(node, op=op, inputs=self.aligned(node, order), outputs=(out,))
            return out
        value, present = self.held.get(x) or Held(x, tuple(range(len(x.shape))))
        wanted = [axis - new for axis in order if axis >= new]
        if _long_axes(x.shape, present) != _long_axes(x.shape, wanted):
            moves = tuple(map(present.index, wanted))
            value = self.emit(Transpose(), [value, moves], value, _permuted(value.shape, moves))
        return value if value.shape == shape else self.emit(Reshape(), [value, shape], value, shape)

    def aligned(self, node: Node, order: Order) -> list[Any]:
        """Return a node's inputs, with each that has axes in one order."""
        return [self.in_order(x, order) if type(x) is Value and x.shape else self.current(x) for x in node.inputs]

    def hold(self, node: Node, op: Primitive, inputs: list[Any], order: Order, count: int | None = None) -> None:
        """Add a variant of a node, whose first `count` outputs, or all of them, come transposed by `order`."""
        outputs = list(node.outputs)
        for place, old in enumerate(node.outputs[:count]):
            outputs[place] = Value(None, _permuted(old.shape, order), old.dtype)
            self.held[old] = Held(outputs[place], order)
        self.keep(node, op=op, inputs=inputs, outputs=tuple(outputs))

    def moved(self, node: Node, shape: Shape | None = None) -> Held | None:
        """Return the first operand, of this shape if one is given, whose elements lie in another order."""
        for x in node.operands:
            axes = _long_axes(x.shape, self.held[x].order) if x in self.held else []
            if axes != sorted(axes) and shape in (None, x.shape):
                return self.held[x]
        return None


def _channel_operator(layouts: _Layouts, node: Any) -> None:
    op, order = node.op, channels_last(len(node.inputs[0].shape))
    inputs = [layouts.in_order(x, order) for x in node.inputs[: op.images]]
    inputs += map(layouts.current, node.inputs[op.images :])
    layouts.hold(node, _changed(op, data_format="NHWC"), inputs, order, int(op.returns_image))


def _can_follow_elementwise(layouts: _Layouts, node: Node) -> bool:
    shapes = {out.shape for out in node.outputs}
    return _is_elementwise(node.op) and len(shapes) == 1 and layouts.moved(node, *shapes) is not None


def _elementwise(layouts: _Layouts, node: Node) -> None:
    moved = layouts.moved(node, node.outputs[0].shape)
    assert moved is not None
    layouts.hold(node, node.op, layouts.aligned(node, moved.order), moved.order)


def _following(
    kind: type[Primitive] | UnionType,
    rewrite: Callable[[_Layouts, Any, Value, Order], None],
    when: Callable[[Any], bool] = lambda node: True,
) -> Pattern:
    """Return the pattern of an operator that can work in the order of an input that is held transposed."""
    return Pattern(
        kind,
        lambda layouts, node: rewrite(layouts, node, *layouts.moved(node)),
        when=lambda layouts, node: layouts.moved(node) and when(node),
    )


def _keeps_long_axes(node: Node) -> bool:
    return [n for n in node.inputs[0].shape if n != 1] == [n for n in node.outputs[0].shape if n != 1]


def _reshape(layouts: _Layouts, node: Any, value: Value, present: Order) -> None:
    x, out = node.inputs[0], node.outputs[0]
    old, new = _long_axes(x.shape, range(len(x.shape))), _long_axes(out.shape, range(len(out.shape)))
    long = [new[old.index(axis)] for axis in _long_axes(x.shape, present)]
    order = (*[axis for axis in range(len(out.shape)) if axis not in long], *long)
    shape = _permuted(out.shape, order)
    layouts.held[out] = Held(layouts.emit(Reshape(), [value, shape], value, shape), order)


def _transpose(layouts: _Layouts, node: Any, value: Value, order: Order) -> None:
    layouts.held[node.outputs[0]] = Held(value, tuple(map(node.inputs[1].index, order)))


def _reduction(layouts: _Layouts, node: Any, value: Value, order: Order) -> None:
    axes = node.inputs[1]
    kept = [axis for axis in order if node.op.keep_dims or axis not in axes]
    inputs = [value, tuple(sorted(map(order.index, axes))), *node.inputs[2:]]
    layouts.hold(node, node.op, inputs, tuple(map(sorted(kept).index, kept)))


def _along_an_axis(layouts: _Layouts, node: Any, value: Value, order: Order) -> None:
    op = _changed(node.op, axis=order.index(node.op.axis % len(order)))
    layouts.hold(node, op, layouts.aligned(node, order), order)


def _padding(layouts: _Layouts, node: Any, value: Value, order: Order) -> None:
    inputs = [_permuted(x, order) if isinstance(x, tuple) else layouts.current(x) for x in node.inputs[1:]]
    layouts.hold(node, node.op, [value, *inputs], order)


def _broadcast(layouts: _Layouts, node: Any, value: Value, order: Order) -> None:
    layouts.hold(node, BroadcastTo(_permuted(node.op.shape, order)), [value], order)


def _only_slices(node: Any) -> bool:
    return all(isinstance(part, slice) for part in node.op.pattern)


def _slices(node: Any, order: Order) -> tuple[slice, ...]:
    return _permuted((*node.op.pattern, *[slice(None)] * len(order)), order)


def _slicing(layouts: _Layouts, node: Any, value: Value, order: Order) -> None:
    layouts.hold(node, GetItem(_slices(node, order)), [value], order)


def _slicing_gradient(layouts: _Layouts, node: Any, value: Value, order: Order) -> None:
    layouts.hold(node, GetItemGrad(_slices(node, order), _permuted(node.outputs[0].shape, order)), [value], order)


def _may_stretch(layouts: _Layouts, node: Node) -> bool:
    return not (node.returns_tuple or node.op.has_effects) and (node.op.elementwise or isinstance(node.op, BroadcastTo))


def _keep_as_recipe(layouts: _Layouts, node: Node) -> None:
    layouts.keep(node)
    whole = [x for x in node.operands if x.shape == node.outputs[0].shape]
    if all(x in layouts.recipes for x in whole):
        length = 1 + max((layouts.recipes[x][1] for x in whole), default=0)
        if length <= _LONGEST_RECIPE:
            layouts.recipes[node.outputs[0]] = node, length


_PATTERNS = (
    Pattern(ChannelOperator, _channel_operator, when=lambda _, node: _has_channels_first(node)),
    Pattern(Primitive, _elementwise, when=_can_follow_elementwise),
    _following(Reshape, _reshape, when=_keeps_long_axes),
    _following(Transpose, _transpose),
    _following(Reduction, _reduction),
    _following(Concat | Cut, _along_an_axis),
    _following(Border | Extend, _padding),
    _following(BroadcastTo, _broadcast, when=lambda node: len(node.op.shape) == len(node.inputs[0].shape)),
    _following(GetItem, _slicing, when=_only_slices),
    _following(GetItemGrad, _slicing_gradient, when=_only_slices),
    Pattern(Primitive, _keep_as_recipe, when=_may_stretch),
)
