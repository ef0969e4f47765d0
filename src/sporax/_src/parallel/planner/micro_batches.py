"""A loop over micro-batches, of which a graph holds one turn.

The turn's nodes stand among the others, marked with their `Loop`, so the tape and the planner treat them like any. What
they read from outside is the same at each turn, and their results leave only through an `Exit`. This is `shard_map`
with time as the axis: a `Total` is the `psum`, and the gradient of anything that enters the loop is a `Total` too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.autodiff.row_tensor import dense
from sporax._src.core import tree
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import constant, read, wrap, write
from sporax._src.core.ir import Array, Graph, Node, Value
from sporax._src.core.placement import Loop
from sporax._src.core.primitive import Primitive
from sporax._src.core.scope import Scope
from sporax._src.core.signatures import Signature, broadcasting
from sporax._src.ops.base import faults
from sporax._src.ops.base.identity import Cast, Identity, identity
from sporax._src.ops.base.matmul import MatMul
from sporax._src.parallel.planner.roles import primal
from sporax._src.tensor.tensor import Tensor

T = TypeVar("T")


class MicroBatch(Primitive):
    """Return one of `count` equal parts of a batch."""

    def kernel(self, batch: Array, index: Array, count: int) -> Array:
        parts = batch.reshape(count, len(batch) // count, *batch.shape[1:])
        return jax.lax.dynamic_index_in_dim(parts, index, keepdims=False)

    def dimension_signature(self, batch: Value, index: Value, count: int) -> Signature:
        whole = (None,) * len(batch.shape)
        return Signature((whole, ()), (whole,), reads_part=True)


class Exit(Primitive):
    """Bring a value out of a loop. The pipeline carries it out, so it has no kernel for a single turn."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop

    def infer(self, x: Value, *_: Value) -> Value:
        return Value(None, x.shape, x.dtype)

    def dimension_signature(self, *inputs: Value) -> Signature:
        return broadcasting(*inputs, is_view=True)

    def vjp(self, *arguments: Tensor) -> Tensor:
        return arguments[-1]


class Total(Exit):
    """The sum of a value over all turns."""

    def kernel(self, same: Array) -> Array:  # a capture asks for the value of a constant
        return same * self.loop.count

    @staticmethod
    def combine(total: Array, x: Array) -> Array:
        """Take in one more turn. The first total is zeros."""
        return total + x


class FirstFault(Total):
    """The first status that is set. Carrying it from turn to turn would make each wait for all stages of the last."""

    differentiable = False

    @staticmethod
    def combine(total: Array, x: Array) -> Array:
        return jnp.where(total[0] != 0, total, x)


class Carry(Exit):
    """The last value of some state. Where the loop reads `old`, each later turn gets the `new` of the turn before."""

    @property
    def has_effects(self) -> bool:
        return True  # the turns need it, even if nothing after them does


def capture_loop(
    scope: Scope, loop: Loop, inside: AbstractContextManager[None], call: Callable[..., T], inputs: Sequence[Any]
) -> T:
    """Capture `call` for one micro-batch, with its nodes made `inside`, and return the sum of its results."""
    # State that was written earlier gets a value of its own, which the loop may change without changing another's.
    for handle, value in list(scope.writes.values()):
        write(handle, identity(wrap(value)))
    before = {key: value for key, (_, value) in scope.writes.items()}
    index = identity(constant(np.array(0, np.int32)))
    scope.constants.difference_update([read(index), *before.values()])
    with inside:
        following = index + 1
        result = call(*tree.map_tensors(lambda x: apply(MicroBatch(), x, index, loop.count), tuple(inputs)))
        result = tree.map_tensors(lambda x: identity(dense(x)), result)
    apply(Carry(loop), index, following)
    for key, (handle, new) in list(scope.writes.items()):
        old = before.get(key, scope.inputs[key][1])
        if new is not old and handle is faults.status:
            write(handle, apply(FirstFault(loop), wrap(new)))
        elif new is not old:
            write(handle, apply(Carry(loop), wrap(old), wrap(new)))
    return tree.map_tensors(Total(loop), result)


class Loops:
    """Which nodes of a graph run for each micro-batch. Those of a loop that read nothing that varies run only once."""

    def __init__(self, graph: Graph) -> None:
        self.exits = {node: node.op.loop for node in graph.nodes if isinstance(node.op, Exit)}
        self.all = list(dict.fromkeys(self.exits.values()))
        self.repeated: dict[Node, Loop] = {}
        self.leaks = any(loop.changes_python for loop in self.all)  # something leaves a loop, and not by an Exit
        self.makers = {x: node for node in graph.nodes for x in node.outputs}
        varying = {(node.inputs[0], loop) for node, loop in self.exits.items() if isinstance(node.op, Carry)}
        inside: dict[Value, Loop] = {}
        for node in graph.nodes:
            loop, operands = node.placement.loop, node.operands
            own = loop or self.exits.get(node)
            self.leaks |= any(inside.get(x, own) is not own for x in operands)
            if loop is None:
                continue
            inside.update(dict.fromkeys(node.outputs, loop))
            if node.placement.forward or node.op.has_effects or any((x, loop) in varying for x in operands):
                self.repeated[node] = loop
                varying.update((x, loop) for x in node.outputs)
        self.leaks |= any(x in inside for x in graph.outputs)
        # The products that give a weight's gradient: devices can add up their own terms, and meet after the last turn.
        self.deferred = {node: found for node in self.exits if (found := self._product_behind(node))}

    @property
    def count(self) -> int:
        """The number of micro-batches."""
        return max((loop.count for loop in self.all), default=1)

    @property
    def deferred_weights(self) -> dict[tuple[Node, int], Value]:
        """For each of the `deferred` operands, the value from outside the loop that it is, or was converted from."""
        found = {product: primal(self.makers[total.inputs[0]]) for total, product in self.deferred.items()}
        return {product: first[0].operands[first[1]] for product, first in found.items() if first}

    def _product_behind(self, total: Node) -> tuple[Node, int] | None:
        """Return the forward MatMul, and the place of its operand, whose gradient a Total takes as it is."""
        node, marked = self.makers.get(total.inputs[0]), None
        while node is not None and type(node.op) in (Identity, Cast):
            marked = primal(node)
            node = self.makers.get(node.inputs[0])
        is_product = node is not None and type(node.op) is MatMul and marked and type(marked[0].op) is MatMul
        return marked if type(total.op) is Total and is_product else None
