"""Running a captured graph's operators as eager ones, where an executable of its own would be in the way."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from sporax._src.compiler.graph.replay import GraphOperator, apply_again
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.ledger import run_seconds
from sporax._src.compiler.run.program import Program
from sporax._src.core.handle import read, wrap
from sporax._src.core.ir import Node, Value
from sporax._src.core.state import state
from sporax._src.ops.base import faults
from sporax._src.ops.base.identity import identity

_SHORT = 32  # operators, as of one layer
_SECONDS_PER_OPERATOR = 3e-5  # of Python, with the backward pass


class _Size(NamedTuple):
    is_short: bool
    is_heavy: bool  # its arithmetic takes longer than its Python would


_sizes: weakref.WeakKeyDictionary[Program, _Size] = weakref.WeakKeyDictionary()


def _size_of(program: Program) -> _Size:
    graph = program.graph
    if type(program) is not Program or graph.has_effects or any(isinstance(x.op, GraphOperator) for x in graph.nodes):
        return _Size(False, False)
    return _Size(len(graph.nodes) <= _SHORT, run_seconds(graph) > _SECONDS_PER_OPERATOR * len(graph.nodes))


def is_better_inlined(program: Program, arguments: Arguments) -> bool:
    """Under a tape, an executable is computed again for its gradient. A short one cuts deferred work in two."""
    if program.state_count and not state.tapes:
        return False
    size = _sizes.get(program) or _sizes.setdefault(program, _size_of(program))
    if size.is_heavy and (state.tapes or (size.is_short and state.falling_back)):
        return True
    return size.is_short and any(getattr(x.__storage__, "promise", None) for x in arguments.tensors)


def _apply(node: Node, inputs: list[Any]) -> Any:
    result = apply_again(node, inputs)
    if type(node.op) is faults.NoteFault:
        faults.raise_if_set(read(result).data)
    return result


def run_inlined(program: Program, arguments: Arguments) -> Any:
    """Do what `Program.run` does, through `apply`."""
    inputs = program.inputs(arguments)
    given = [wrap(read(x)) for x in inputs]
    outputs = program.graph.evaluate(given, _apply, lambda x: wrap(Value(x.data, x.shape, x.dtype)))
    return program.finish_with_state(inputs, list(map(identity, outputs)))
