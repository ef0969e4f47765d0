"""A graph while it is being captured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from sporax._src.core.aliases import Aliases
from sporax._src.core.errors import Uncapturable, user_location
from sporax._src.core.ir import Graph, Node, Origin, Value
from sporax._src.core.lengths import uses_free_lengths
from sporax._src.core.state import changed, state

if TYPE_CHECKING:
    from sporax._src.core.handle import Handle


class Scope:
    """Collects the nodes of one graph: a whole compiled function, a branch, or the body of a loop.

    A tensor from outside becomes an input at its first read. A write to one is kept here and leaves the tensor
    itself alone, so a capture that fails has nothing to undo.
    """

    def __init__(self, *, repeats: bool = False) -> None:
        self.parent = state.scope
        self.root: Scope = self if self.parent is None else self.parent.root
        self.aliases: Aliases = Aliases() if self.parent is None else self.parent.aliases
        self.repeats = repeats  # a loop body, where an input may differ at each turn
        self.nodes: list[Node] = []
        self.inputs: dict[int, tuple[Handle, Value]] = {}
        self.writes: dict[int, tuple[Handle, Value]] = {}
        self.sources: dict[Value, Handle] = {}  # the tensor outside that each input stands for
        self.pinned: dict[int, Handle] = {}  # inputs whose contents the capture has looked at
        self.constants: set[Value] = set()  # computed values that depend on no input
        self.cell_calls: dict[Any, Any] = {}  # the last call of each Cell, for a gradient that follows it
        self.failure: Uncapturable | None = None
        self.open = False
        self._cell_paths: dict[int, tuple[Any, str]] = {}

    def __enter__(self) -> Self:
        self._entered = changed(scope=self, aliases=self.aliases, tapes=(), no_grad=False)
        self._entered.__enter__()
        self.open = True
        return self

    def __exit__(self, *exception: Any) -> None:
        self.open = False
        self._entered.__exit__(None, None, None)

    def read(self, handle: Handle) -> Value:
        """Return the value that a tensor has at this point of the graph."""
        storage = handle.__storage__
        if type(storage) is Value and storage.scope is self:
            return storage
        if handle.__rows__ is not None:  # a graph has its indices and its values, and makes the table of them
            with changed(
                scope=self, aliases=self.aliases, tapes=state.tapes if state.scope is self else (), paused_tapes=()
            ):
                return storage.read()
        known = self.writes.get(id(handle)) or self.inputs.get(id(handle))
        if known is not None:
            return known[1]
        value = Value(None, storage.shape, storage.dtype, self)
        self.inputs[id(handle)] = handle, value
        self.sources[value] = handle
        if self.parent is not None and not self.repeats and self.parent.is_constant(self.parent.read(handle)):
            self.constants.add(value)
        return value

    def write(self, handle: Handle, value: Value) -> None:
        """Give a tensor a new value from this point on."""
        if handle.__may_be_parameter__:
            raise Uncapturable("a tensor decides which Parameter is written to")
        storage = handle.__storage__
        if type(storage) is Value and storage.scope is self:
            handle.__storage__ = value
            return
        if handle.__rows__ is not None:
            if getattr(handle.__rows__.values.__storage__, "scope", None) is not self:
                raise Uncapturable("a RowTensor from outside is written to")
            handle.__storage__ = value
            return
        if self.repeats and id(handle) in self.pinned:
            raise Uncapturable("a loop changes a tensor whose contents it needs in Python")
        self.read(handle)  # whoever runs the graph needs the old value for a path that does not write
        self.writes[id(handle)] = handle, value

    def add(self, node: Node) -> None:
        """Append a node whose outputs have shapes and no data."""
        node.origin = Origin(*user_location(), self.root._cell_path())
        node.differentiable = not state.no_grad
        for value in node.outputs:
            value.scope, value.node = self, node
        if not node.op.has_effects and all(map(self.is_constant, node.operands)) and not uses_free_lengths(node):
            self.constants.update(node.outputs)
        self.nodes.append(node)
        if state.placer is not None:
            state.placer.add(node)

    def _cell_path(self) -> str:
        if not state.cells:
            return ""
        if id(state.cells[-1]) not in self._cell_paths:
            for outer in state.cells:
                if id(outer) not in self._cell_paths:
                    with changed(observer=None):
                        found = {id(cell): (cell, path) for path, cell in outer.cells_and_names()}
                    self._cell_paths = found | self._cell_paths
        return self._cell_paths[id(state.cells[-1])][1]

    def is_constant(self, value: Value) -> bool:
        """Tell whether a value is the same at every run of the graph."""
        return value in self.constants or (value.node is None and value not in self.sources and value.data is not None)

    def placeholder(self, like: Any) -> Value:
        """Return a new input that no tensor outside stands for."""
        return Value(None, like.shape, like.dtype, self)

    def graph(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        """Return the finished graph."""
        return Graph(inputs, self.nodes, outputs).pruned().detached()
