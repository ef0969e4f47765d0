"""What a Cell's `bprop` means when strategies split its inputs and its outputs differently.

In MindSpore, the devices that hold copies of a tensor each hold a share of its gradient: the loss divides by its number
of copies, and every collective is transposed. A `bprop` runs on each device's parts with no collective, so it gets the
gradient of an output divided by that output's copies, and its result is summed over the input's copies. Programs are
written to cancel this, so the same factors apply here, where a `bprop` sees whole tensors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from sporax._src.core.ir import Node, Value
from sporax._src.parallel.planner.strategies import demanded, work_of


def _parts_by_hand(nodes: Sequence[Node], devices: int) -> dict[Value, int]:
    """Return into how many parts the strategies on operators split each value, where they say so."""
    parts: dict[Value, int] = {}
    alike: list[tuple[Value, Value]] = []
    for node in nodes:
        work, tensors = work_of(node), [*node.operands, *node.outputs]
        if any(demand.operands and demand.request.is_binding for demand in node.placement.demands):
            counts = dict(demanded(node, work, devices, []))
            for x, dims in zip(tensors, work.dims, strict=True):
                parts.setdefault(x, math.prod(counts.get(factor, 1) for factor in dims if factor is not None))
        elif len(tensors) == 2 and node.outputs and (node.op.elementwise or work.signature.is_view):
            alike.append((tensors[0], tensors[1]))
    for known, other in [*alike, *(pair[::-1] for pair in reversed(alike))]:
        if known in parts:
            parts.setdefault(other, parts[known])
    return parts


def bprop_factors(
    nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value], devices: int
) -> tuple[list[float], list[float]]:
    """Return the factors for the gradients of the inputs and of the outputs of a Cell that is made of `nodes`."""
    parts = _parts_by_hand(nodes, devices)
    known = [{x: parts[x] for x in side if x in parts and x.dtype.kind in "fc"} for side in (inputs, outputs)]
    if not all(known):
        return [1.0] * len(inputs), [1.0] * len(outputs)
    usual = next(iter(known[1].values()))
    return [usual / known[0].get(x, usual) for x in inputs], [known[1].get(x, usual) / usual for x in outputs]
