"""Computing each single number once. An optimizer works out the same few for every weight."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from sporax._src.compiler.graph.rewriter import Pattern, Rewriter
from sporax._src.core.ir import Graph, Node, Value
from sporax._src.core.keys import freeze
from sporax._src.ops.base.elementwise import Binary, Unary
from sporax._src.ops.base.identity import Cast
from sporax._src.ops.base.shape import Reshape


class _Numbers(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._inputs = set(graph.inputs)
        self._first: dict[Hashable, Value] = {}

    def current(self, x: Any) -> Any:
        if type(x) is Value and x.size == 1 and x not in self._inputs and self.maker(x) is None:
            return self._first.setdefault(freeze(np.asarray(x.data)), x)
        return super().current(x)

    def is_number(self, node: Node) -> bool:
        return not node.returns_tuple and node.outputs[0].size == 1 and node.outputs[0] not in self._outputs

    def once(self, node: Node) -> None:
        key = node.op.key, *[x if type(x) is Value else freeze(x) for x in map(self.current, node.inputs)]
        (out,) = node.outputs
        if self._first.setdefault(key, out) is out:
            self.keep(node)
        else:
            self.replace(out, self._first[key])


def without_repeated_numbers(graph: Graph) -> Graph:
    """Return the graph with one Value for each constant number, and for each that is computed in the same way."""
    return _Numbers(graph).run([Pattern(Unary | Binary | Cast | Reshape, _Numbers.once, when=_Numbers.is_number)])
