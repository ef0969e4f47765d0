"""Immutable values, and the graphs that operators make of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.keys import freeze
from sporax._src.core.placement import UNPLACED, Placement

if TYPE_CHECKING:
    from sporax._src.core.primitive import Primitive
    from sporax._src.core.scope import Scope

Array: TypeAlias = Any  # a NumPy array, a JAX array or a JAX tracer
Shape: TypeAlias = tuple[int, ...]


class Promise(Protocol):
    """What can give a Value the array that it lacks: deferred operators, or the undoing of a write."""

    def keep(self, value: Value) -> None:
        """Set the value's `data`."""


class Value:
    """An array that never changes: on the host, on a device, promised, or yet to be computed by a graph.

    Tapes and graphs know a value by its identity.
    """

    __slots__ = ("__weakref__", "array", "dtype", "node", "place", "promise", "scope", "shape")
    place: int  # by which its promise knows it

    def __init__(self, data: Array | None, shape: Shape, dtype: dtypes.DType, scope: Scope | None = None) -> None:
        self.array = data  # `data`, if it is there already
        self.shape = shape
        self.dtype = dtype
        self.scope = scope  # the capture that made it
        self.node: Node | None = None  # the node of that capture that computes it
        self.promise: Promise | None = None

    @property
    def data(self) -> Array | None:
        """The array, computed now if it was promised. Only a value of a graph has none."""
        while (array := self.array) is None:
            if (promise := self.promise) is None:
                return self.array  # another thread may have kept the promise meanwhile
            promise.keep(self)
        return array

    @data.setter
    def data(self, array: Array) -> None:
        self.array, self.promise = array, None

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The memory that the elements take."""
        return self.size * self.dtype.itemsize

    def __reduce__(self) -> tuple[Any, ...]:
        return Value, (self.data, self.shape, self.dtype)

    @classmethod
    def of(cls, data: Array) -> Value:
        """Wrap an array that nobody will write to."""
        return cls(data, data.shape, dtypes.from_numpy(data.dtype))

    def read(self) -> Value:
        """A value is the simplest storage of a Tensor; see `Storage`."""
        return self

    def written(self, value: Value) -> Value:
        """See `Storage`."""
        return value

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where the user's program asked for a node."""

    file: str
    line: int
    cell: str  # the path of the innermost Cell, such as "backbone.layer2.conv1"


@dataclass(eq=False, slots=True)
class Node:
    """One use of an operator. An input is a Value, or a Python value fixed at capture such as an axis."""

    op: Primitive
    inputs: Sequence[Any]
    outputs: tuple[Value, ...]
    returns_tuple: bool = False
    differentiable: bool = True
    origin: Origin | None = None
    placement: Placement = UNPLACED

    @property
    def operands(self) -> list[Value]:
        """The inputs that are arrays."""
        return [x for x in self.inputs if type(x) is Value]


@dataclass(eq=False)
class Graph:
    """A function from values to values, with its nodes in program order.

    A value that is neither an input nor the output of a node is a constant, and carries its data.
    """

    inputs: Sequence[Value]
    nodes: Sequence[Node] = field(repr=False)
    outputs: Sequence[Value]

    @cached_property
    def has_effects(self) -> bool:
        """Whether running it does more than compute its outputs."""
        return any(node.op.has_effects for node in self.nodes)

    @cached_property
    def key(self) -> Hashable:
        """Equal for two graphs only if they compute the same function."""
        numbers = {value: number for number, value in enumerate(self.inputs)}

        def refer(x: Any) -> Hashable:
            if type(x) is not Value:
                return "static", freeze(x)
            return numbers[x] if x in numbers else freeze(np.asarray(x.data))

        steps = []
        for node in self.nodes:
            steps.append((node.op.key, node.differentiable, *map(refer, node.inputs)))
            numbers.update({value: len(numbers) + place for place, value in enumerate(node.outputs)})
        return tuple((x.shape, x.dtype) for x in self.inputs), tuple(steps), tuple(map(refer, self.outputs))

    def evaluate(
        self,
        arguments: Iterable[Any],
        run: Callable[[Node, list[Any]], Any],
        constant: Callable[[Value], Any],
    ) -> list[Any]:
        """Interpret the graph: `run` gives a node's result from its inputs, and `constant` stands in for a constant."""
        known = dict(zip(self.inputs, arguments, strict=True))

        def look_up(x: Any) -> Any:
            if type(x) is not Value:
                return x
            return known[x] if x in known else constant(x)

        for node in self.nodes:
            result = run(node, [look_up(x) for x in node.inputs])
            known.update(zip(node.outputs, result if node.returns_tuple else (result,), strict=True))
        return [look_up(x) for x in self.outputs]

    def detached(self) -> Graph:
        """Return a copy that keeps alive nothing of the capture that made it, such as a model's weights."""
        twins = {x: Value(None, x.shape, x.dtype) for x in self.inputs}
        copies: dict[Node, Node] = {}

        def twin(x: Any) -> Any:
            return x if type(x) is not Value else twins.get(x) or Value(x.data, x.shape, x.dtype)

        for node in self.nodes:
            twins.update({x: Value(None, x.shape, x.dtype) for x in node.outputs})
            inputs, outputs = list(map(twin, node.inputs)), tuple(map(twin, node.outputs))
            placement = node.placement.among(copies)
            copies[node] = Node(
                node.op, inputs, outputs, node.returns_tuple, node.differentiable, node.origin, placement
            )
        return Graph(list(map(twin, self.inputs)), list(copies.values()), list(map(twin, self.outputs)))

    def pruned(self, keep_effects: bool = True) -> Graph:
        """Return the graph without the nodes that no output needs."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if (keep_effects and node.op.has_effects) or not needed.isdisjoint(node.outputs):
                needed.update(node.operands, node.placement.needs)
                kept.append(node)
        return Graph(self.inputs, kept[::-1], self.outputs)
