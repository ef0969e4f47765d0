"""A plan in words, and what XLA made of it."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from sporax._src.parallel.planner.plan import Plan, Transfer, readable
from sporax._src.parallel.planner.roles import subgraphs

_COLLECTIVE = re.compile(
    r" = (.*?) (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)(-start|-done)?\("
)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")


def compiled_collectives(hlo: str) -> Iterator[tuple[str, int]]:
    """Yield the kind of each collective in a compiled module, and the bytes of its result on one device."""
    for result, kind, stage in _COLLECTIVE.findall(hlo):
        if stage != "-start":
            arrays = _ARRAY.findall(result)
            yield (
                kind,
                sum(int(bits or 8) // 8 * math.prod(map(int, filter(None, dims.split(",")))) for bits, dims in arrays),
            )


def duration(seconds: float) -> str:
    """Return a time with a unit."""
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms")) if seconds >= pair[0]), (1e-6, "us"))
    return f"{seconds / scale:.{4 if seconds >= scale else 2}g} {unit}"


def tally(transfers: Iterable[Transfer]) -> str:
    """Return how many collectives there are of each kind, and their size."""
    sizes = collections.defaultdict(list)
    for transfer in transfers:
        sizes[transfer.kind].append(transfer.size)
    return ", ".join(f"{len(found)} {kind} ({readable(sum(found))})" for kind, found in sorted(sizes.items()))


def comparison(plan: Plan) -> list[tuple[str, str, str]]:
    """Return the rows of a table that sets a plan beside data parallelism."""

    def column(plan: Plan) -> list[str]:
        collectives = tally(x for transfers in plan.transfers.values() for x in transfers) or "none"
        return [duration(plan.seconds), readable(plan.memory), collectives]

    labels = ["Time for one call", "Memory on each device", "Collectives"]
    return [
        ("Predicted", "This plan", "Data parallel"),
        *zip(labels, column(plan), column(plan.data_parallel), strict=True),
    ]


def remarks(plan: Plan) -> list[str]:
    """Return how a plan was found, and where it is not what was asked for or could be."""
    solution, hardware = plan.solution, plan.task.hardware
    found = [f"Each device is taken to have {hardware}."]
    if plan.task.policy != "search":
        found.append("Strategies were set by hand. An operator without one splits the batch.")
    elif solution.pinned:
        found.append(
            f"The search is approximate: the graph is so wide that {solution.pinned} choices were made one at a time."
        )
    elif not (solution.gap or plan.task.repetition):
        found.append("The search is exact for its model of costs, and keeps the strategies set by hand.")
    if solution.gap:
        found.append(f"The cap on memory binds. The best plan that fits is at most {solution.gap:.2%} faster.")
    if not plan.task.repetition and plan.memory > hardware.device_memory_capacity:
        found.append("This plan is predicted not to fit in memory.")
    undeclared = {
        node.op.name
        for node, step in plan.steps.items()
        if not step.choices.work.is_declared and not step.choices.work.is_tiny
    }
    if undeclared:
        found.append(
            f"These operators have no dimension signature, and run replicated: {', '.join(sorted(undeclared))}."
        )
    if any(subgraphs(node) for node in plan.task.graph.nodes):
        found.append(
            "Inside branches and loops on tensors, XLA spreads the strategies set by hand. Their cost is left out."
        )
    return found + plan.unfollowed


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def text(head: str, plan: Plan, totals: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    """Return each operator's strategy, between a heading and a table of totals."""
    rows = [("Operator", "Strategy", "Collectives, forward and backward")]
    rows += [(step.name, str(step.strategy), tally(plan.transfers.get(node, ()))) for node, step in plan.steps.items()]
    return "\n".join([head, "", *_aligned(rows), "", *_aligned(totals), "", *notes])


def describe(plan: Plan, name: str) -> str:
    """Return a plan without stages, beside data parallelism."""
    return text(f"{name} is planned for {plan.task.devices} devices.", plan, comparison(plan), remarks(plan))
