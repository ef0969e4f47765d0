"""Building an ONNX graph from one of ours."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from onnx import helper, numpy_helper

from sporax._src.backend.lowering import kernel_of
from sporax._src.core import dispatch, dtypes
from sporax._src.core.dtypes import DType
from sporax._src.core.ir import Array, Graph, Node, Value
from sporax._src.core.lengths import holds_free, is_free, uses_free_lengths
from sporax._src.train.export.decomposition import Basic, decomposed
from sporax._src.train.export.onnx.lengths import LengthNodes

OPSET, IR_VERSION = 17, 8
_SMALL = 1024  # elements of a constant that is always worth computing ahead
_COMPUTING = frozenset({"kernel", "compute", "_gate"})  # the methods that decide what an operator computes

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}


class NoMapping(Exception):
    """A rule cannot express this use of its operator."""


def require_fixed(*things: Any) -> None:
    """Leave an operator to its basic operations if a free length is among these."""
    if holds_free(things):
        raise NoMapping


def maps(*names: str) -> Callable[[Rule], Rule]:
    """Register `rule(builder, op, *inputs)` for operators by class name, or `rule(builder, *inputs, **keywords)`
    for basic operations.
    """

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _mapped_name(op: Any) -> str | None:
    """Return the nearest class of an operator that has a rule, unless a subclass of that computes something else."""
    for kind in type(op).__mro__:
        if kind.__name__ in RULES and kind.__module__.startswith("sporax."):
            return kind.__name__
        if not _COMPUTING.isdisjoint(vars(kind)):
            return None
    return None


def element_type(dtype: DType) -> int:
    """Return ONNX's number for an element type."""
    return helper.np_dtype_to_tensor_dtype(dtype.numpy)


def declared(name: str, like: Value) -> Any:
    """Return the declaration of an input or an output."""
    shape = [(n.text if n.kind == "axis" else None) if is_free(n) else n for n in like.shape]  # type: ignore[attr-defined]
    return helper.make_tensor_value_info(name, element_type(like.dtype), shape)


class Builder:
    """Collects ONNX nodes. A Value with data is a constant; any other has a name here."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.initializers: dict[Value, Any] = {}
        self.names: dict[Value, str] = {}
        self.lengths = LengthNodes()
        self.unmapped: dict[str, None] = {}  # each operator, with the place of its use
        self.outputs: Sequence[Value] = ()  # those of the node being converted
        self.kind = ""  # the class whose rule converts it
        self._float: np.dtype = np.dtype(np.float32)
        self._numbers = itertools.count()
        self._scope = self._user = ""

    def fresh(self, kind: str) -> str:
        """Return a new name, under the path of the present Cell."""
        return f"{self._scope}{kind}_{next(self._numbers)}"

    def named(self, name: str, like: Value) -> Value:
        """Return the Value that stands for a name."""
        value = Value(None, like.shape, like.dtype)
        self.names[value] = name
        return value

    def name(self, x: Any) -> str:
        """Return the name of an operand. A number gets the type of the node's first input, and a list is int64."""
        if x is None or isinstance(x, str):
            return x or ""
        if not isinstance(x, Value) and holds_free(x):
            return (
                self.cast(self.lengths.name(x), dtypes.from_numpy(self._float))
                if is_free(x)
                else self.lengths.vector(x)
            )
        if not isinstance(x, Value):
            x = Value.of(x if isinstance(x, np.ndarray) else np.array(x, np.int64 if np.ndim(x) else self._float))
        if x.data is not None and x not in self.initializers:
            self.initializers[x] = numpy_helper.from_array(
                np.asarray(x.data), self.names.setdefault(x, self.fresh("c"))
            )
        return self.names[x]

    def several(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs."""
        outputs = [self.fresh(kind) for _ in range(count)]
        self.nodes.append(helper.make_node(kind, list(map(self.name, inputs)), outputs, outputs[0], **attributes))
        return outputs

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node with one output."""
        return self.several(1, kind, *inputs, **attributes)[0]

    def cast(self, x: Any, dtype: DType) -> Any:
        """Convert to a type."""
        return x if isinstance(x, Value) and x.dtype is dtype else self("Cast", x, to=element_type(dtype))

    def reshape(self, x: Any, shape: Iterable[int]) -> str:
        """Reshape, where 0 is a length like any other."""
        shape = list(shape)
        return self("Reshape", x, shape, allowzero=int(any(is_free(n) or n == 0 for n in shape)))

    def transposed(self, x: Any, order: Sequence[int]) -> Any:
        """Put the axes in an order."""
        return x if list(order) == sorted(order) else self("Transpose", x, perm=list(order))

    def where(self, flags: Any, x: Any, y: Any, dtype: DType) -> str:
        """Choose between values of a type. onnxruntime's Where takes no bools."""
        if dtype.kind == "b":
            return self("Or", self("And", flags, x), self("And", self("Not", flags), y))
        return self("Where", flags, x, y)

    def subgraph(self, inputs: Sequence[Value], outputs: Sequence[Value], body: Callable[..., Iterable[Any]]) -> Any:
        """Return the graph of what `body` adds. It may use the names of this one."""
        outer, self.nodes = self.nodes, []
        arguments = [self.named(self.fresh("argument"), x) for x in inputs]
        results = [self("Identity", x) for x in body(*arguments)]
        nodes, self.nodes = self.nodes, outer
        takes, gives = [declared(self.names[x], x) for x in arguments], list(map(declared, results, outputs))
        return helper.make_graph(nodes, self.fresh("body"), takes, gives)

    def used_initializers(self) -> list[Any]:
        """Return the constants that a node reads."""
        used, pending = set(), list(self.nodes)
        for node in pending:
            used.update(node.input)
            pending += [inner for attribute in node.attribute for inner in attribute.g.node]
        return [tensor for tensor in self.initializers.values() if tensor.name in used]

    def convert(self, graph: Graph, inputs: Iterable[Value]) -> list[Value]:
        """Add the nodes of a graph, and return its outputs."""
        return graph.pruned(keep_effects=False).evaluate(inputs, self._convert_node, lambda constant: constant)

    def _convert_node(self, node: Node, inputs: list[Any]) -> Any:
        op, operands = node.op, [x for x in inputs if isinstance(x, Value)]
        kind = op.operation if isinstance(op, Basic) else _mapped_name(op) or ""
        rule = RULES.get(kind)
        if all(x.data is not None for x in operands) and not uses_free_lengths(node):
            given, made = (sum(math.prod(x.shape) for x in values) for values in (operands, node.outputs))
            if (rule is None and isinstance(op, Basic)) or made <= max(given, _SMALL):
                return dispatch.backend.run(op, inputs)
        if not isinstance(op, Basic):
            self._scope = f"{node.origin.cell}/" if node.origin and node.origin.cell else ""
            self._user = op.name + (f" ({node.origin.file}:{node.origin.line})" if node.origin else "")
        self.kind, self.outputs, self._float = kind, node.outputs, (operands or node.outputs)[0].dtype.numpy
        nodes, count = self.nodes, len(self.nodes)
        try:
            if rule is None or any(x.dtype.kind == "c" for x in (*operands, *node.outputs)):
                raise NoMapping
            result = rule(self, *inputs, **op.keywords) if isinstance(op, Basic) else rule(self, op, *inputs)
        except NoMapping:
            self.nodes = nodes
            del nodes[count:]
            result = self._in_parts(node, inputs)
        found = result if isinstance(result, list | tuple) else [result]
        values = [
            x if isinstance(x, Value) else self.named(self.name(x), like)
            for x, like in zip(found, node.outputs, strict=True)
        ]
        return values if node.returns_tuple else values[0]

    def _in_parts(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        """Convert the basic operations of a kernel, for an operator that has no rule of its own."""
        if isinstance(node.op, Basic):
            self.unmapped.setdefault(self._user)
            return [self.fresh("unmapped") for _ in node.outputs]
        operands = [x for x in inputs if isinstance(x, Value)]

        def kernel(*arrays: Array) -> Sequence[Array]:
            remaining = iter(arrays)
            found = kernel_of(node.op)(*[next(remaining) if isinstance(x, Value) else x for x in inputs])
            return found if node.returns_tuple else [found]

        return self.convert(decomposed(kernel, operands), operands)
