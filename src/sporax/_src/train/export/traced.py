"""A network captured for export."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sporax._src.compiler.capture import capture
from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.compiler.graph.replay import muted
from sporax._src.compiler.run import late_faults
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.program import Fallback
from sporax._src.core import tree
from sporax._src.core.handle import Handle, as_tensor, wrap
from sporax._src.core.ir import Graph, Value
from sporax._src.core.lengths import Condition
from sporax._src.ops.base.identity import identity


@dataclass
class Traced:
    """A graph whose inputs are `arguments` and then `weights`. Its outputs are laid out as those of a `Program`."""

    graph: Graph
    arguments: list[Value]
    weights: dict[Value, Handle]  # with all other state that it reads
    written: list[Value]  # the inputs whose new values are the first outputs
    result: Any  # what the network returns, with tensors that hold outputs of the graph
    can_fail: bool
    conditions: Collection[Condition] = ()

    def weight_names(self) -> dict[Value, str]:
        """Return a distinct name for each weight."""
        names: dict[str, Value] = {}
        for place, (value, tensor) in enumerate(self.weights.items()):
            name = getattr(tensor, "name", "constant")
            names[f"{name}#{place}" if name in names else name] = value
        return {value: name for name, value in names.items()}


def trace(net: Callable[..., Any], inputs: Sequence[Any]) -> Traced:
    """Capture a call of `net` on tensors that are all distinct."""

    def call(*args: Any) -> Any:
        return tree.map_tensors(lambda x: identity(as_tensor(x)), callee(net)(*args))

    late_faults.report()
    arguments = Arguments(tuple(inputs), {})
    program = capture(call, net, arguments)
    if isinstance(program, Fallback):
        raise program.error or RuntimeError(f"export needs a network that compiles, but cannot compile {program}.")
    graph = muted(program.graph)
    by_source = dict(zip(program.sources, graph.inputs, strict=True))
    given = [by_source.get(place) or Value(None, x.shape, x.dtype) for place, x in enumerate(arguments.tensors)]
    weights = {x: tensor for x, tensor in zip(graph.inputs, program.inputs(arguments), strict=True) if x not in given}
    result = program.result([wrap(x) for x in graph.outputs[program.state_count :]])
    ordered = Graph([*given, *weights], graph.nodes, graph.outputs)
    return Traced(ordered, given, weights, list(graph.inputs[: program.state_count]), result, program.can_fail)
