"""The ways in which one operator can be split, and the rules that a user's strategy must keep."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sporax._src.core.ir import Node, Shape
from sporax._src.core.placement import Counts, Request
from sporax._src.core.signatures import Dims, Signature
from sporax._src.parallel.planner.layouts import Layout, Mesh, deal, parts_of

Fixed = tuple[tuple[int, int], ...]  # factors, each with the number of parts that it must have


@dataclass(frozen=True, eq=False)
class Work:
    """What the planner knows of a node. Nodes that are alike share one, and all that is derived from it."""

    signature: Signature
    shapes: tuple[Shape, ...]  # of the operands, then of the outputs
    sizes: tuple[int, ...]  # in bytes, likewise
    is_declared: bool  # the operator has a signature

    @functools.cached_property
    def dims(self) -> tuple[Dims, ...]:
        """The factors of each operand, then of each output, with none for a length of one."""
        tensors = zip(self.signature.inputs + self.signature.outputs, self.shapes, strict=True)
        return tuple(tuple(f if n > 1 else None for f, n in zip(*pair, strict=True)) for pair in tensors)

    @functools.cached_property
    def factors(self) -> dict[int, int]:
        """Each factor, in order, with the greatest number of equal parts that it can have."""
        found: dict[int, int] = {}
        for dims, shape in zip(self.dims, self.shapes, strict=True):
            found |= {f: math.gcd(found.get(f, 0), n) for f, n in zip(dims, shape, strict=True) if f is not None}
        return dict(sorted(found.items()))

    @property
    def is_tiny(self) -> bool:
        """Whether it works only on numbers, or on pairs such as the state of a random stream."""
        return all(math.prod(shape) <= 2 for shape in self.shapes)


_shared_work = functools.lru_cache(maxsize=4096)(Work)


def work_of(node: Node) -> Work:
    """Describe a node. An operator without a signature gets one in which nothing can be split."""
    tensors = [*node.operands, *node.outputs]
    shapes, count = tuple([x.shape for x in tensors]), len(tensors) - len(node.outputs)
    sizes = tuple([math.prod(x.shape) * x.dtype.itemsize for x in tensors])
    signature = node.op.dimension_signature(*node.inputs)
    if signature is not None and len(signature.outputs) == 1:
        signature = dataclasses.replace(signature, outputs=signature.outputs * len(node.outputs))
    if signature is not None and list(map(len, signature.inputs + signature.outputs)) == list(map(len, shapes)):
        return _shared_work(signature, shapes, sizes, True)
    nothing = tuple([(None,) * len(shape) for shape in shapes])
    return _shared_work(Signature(nothing[:count], nothing[count:]), shapes, sizes, False)


@functools.lru_cache(maxsize=4096)
def shrunk(work: Work, factor: int | None, times: int) -> Work:
    """Return the same work on a batch that is some times smaller."""
    if factor is None:
        return work
    times = math.gcd(times, work.factors[factor])
    tensors = list(zip(work.dims, work.shapes, work.sizes, strict=True))
    shapes = [tuple([n // times if f == factor else n for f, n in zip(*x[:2], strict=True)]) for x in tensors]
    sizes = [size // times if factor in dims else size for dims, _, size in tensors]
    signature = dataclasses.replace(work.signature, flops=work.signature.flops // times)
    return _shared_work(signature, tuple(shapes), tuple(sizes), work.is_declared)


@dataclass(frozen=True, eq=False)
class Layouts:
    """One tensor's layout under each of some choices."""

    mesh: Mesh
    items: tuple[Layout, ...]

    @functools.cached_property
    def parts(self) -> np.ndarray:
        """How many different parts each layout has."""
        return np.array([parts_of(self.mesh, layout) for layout in self.items], float)

    @functools.cached_property
    def varies(self) -> bool:
        """Whether the choice matters to this tensor."""
        return len(set(self.items)) > 1


layouts_of = functools.lru_cache(maxsize=4096)(Layouts)


@dataclass(frozen=True, eq=False)
class Choices:
    """The strategies that are open to an operator."""

    work: Work
    counts: tuple[Counts, ...]  # for each strategy, the number of parts of each factor
    tensors: tuple[Layouts, ...]  # of the operands, then of the outputs
    factors: Layouts  # of the work itself, with a dimension for each factor

    @functools.cached_property
    def parts(self) -> np.ndarray:
        """Among how many devices each strategy shares the work. Any others repeat it."""
        return np.array(list(map(math.prod, self.counts)), float)


def _splits(limits: tuple[int, ...], devices: int) -> Iterator[Counts]:
    if not limits:
        yield ()
        return
    limit = math.gcd(limits[0], devices)
    for count in range(1, limit + 1):
        if limit % count == 0:
            yield from ((count, *rest) for rest in _splits(limits[1:], devices // count))


@functools.lru_cache(maxsize=4096)
def choices_of(work: Work, mesh: Mesh, fixed: Fixed, uses_all: bool, from_both_ends: bool = False) -> Choices:
    """Return the strategies with some factors fixed; with `uses_all`, only those that keep the most devices busy.

    `from_both_ends`, one that leaves devices over comes again, with the copies on the first axes and not the last.
    """
    given = dict(fixed)
    limits = tuple([1 if f in given or f in work.signature.windows else n for f, n in work.factors.items()])
    found = [
        tuple([given.get(factor, count) for factor, count in zip(work.factors, counts, strict=True)])
        for counts in _splits(limits, math.prod(mesh) // math.prod(given.values()))
    ]
    if uses_all:
        most = max(map(math.prod, found))
        found = [counts for counts in found if math.prod(counts) == most]
    layouts = [deal(mesh, counts) for counts in found]
    for counts in [x for x in found if from_both_ends and 1 < math.prod(x) < math.prod(mesh)]:
        found.append(counts)
        layouts.append(deal(mesh, (math.prod(mesh) // math.prod(counts), *counts))[1:])
    dealt: list[dict[int | None, tuple[int, ...]]]
    dealt = [{None: (), **dict(zip(work.factors, layout, strict=True))} for layout in layouts]
    tensors = [tuple([tuple([axes[factor] for factor in dims]) for axes in dealt]) for dims in work.dims]
    return Choices(work, tuple(found), tuple([layouts_of(mesh, x) for x in tensors]), layouts_of(mesh, tuple(layouts)))


def refusal(request: Request, node: Node | None, rule: str) -> RuntimeError:
    """Return the error for a strategy that breaks a rule."""
    origin = node and node.origin
    place = (
        f' It is used{f" in {origin.cell}" * bool(origin.cell)} at "{origin.file}", line {origin.line}.'
        if origin
        else ""
    )
    return RuntimeError(f"{request.who} cannot take the strategy {request.strategy}: {rule}.{place}")


def check(request: Request, node: Node | None, devices: int) -> None:
    """Check a strategy against the shapes of its tensors."""
    entries, shapes, role = request.entries, request.shapes, request.role
    needed = sum(bool(x.shape) for x in node.operands) if node and request.is_binding else 0
    if not needed <= len(entries) <= len(shapes):
        raise refusal(request, node, f"it needs an entry for each {role}, and those have the shapes {shapes}")
    for place, (counts, shape) in enumerate(zip(entries, shapes, strict=False)):
        if counts is None:
            continue
        if len(counts) != len(shape):
            raise refusal(request, node, f"{role} {place} has shape {shape}, and needs a number for each dimension")
        for dim, (count, length) in enumerate(zip(counts, shape, strict=True)):
            if length % count:
                rule = f"dimension {dim} of {role} {place} has length {length}, which {count} does not divide"
                raise refusal(request, node, rule)
            if devices % count:
                rule = f"the {count} parts of dimension {dim} of {role} {place} must divide the {devices} devices"
                raise refusal(request, node, rule)
        if devices % (parts := math.prod(counts)):
            raise refusal(
                request, node, f"{role} {place} would have {parts} parts, which must divide the {devices} devices"
            )


def _obstacle(work: Work, operand: int, counts: Counts, fixed: dict[int, tuple[int, str]], tensor: str) -> str | None:
    """Fix the factors of one operand, or return the rule that forbids it."""
    for dim, (factor, count) in enumerate(zip(work.dims[operand], counts, strict=True)):
        place = f"dimension {dim} of {tensor}"
        if factor is None or (work.factors[factor] % count and factor not in work.signature.windows):
            if count > 1:
                return f"{place} is needed whole, and cannot be split into {count} parts"
        elif (earlier := fixed.setdefault(factor, (count, place)))[0] != count:
            return f"{earlier[1]} and {place} must be split alike, not into {earlier[0]} and {count} parts"
    return None


def demanded(node: Node, work: Work, devices: int, notes: list[str]) -> Fixed:
    """Return the factors that the user's strategies fix. One that cannot be followed is refused, or noted."""
    fixed: dict[int, tuple[int, str]] = {}
    for demand in node.placement.demands:
        request, trial, rule = demand.request, dict(fixed), None
        check(request, node if demand.operands else None, devices)
        for operand, place in demand.operands.items():
            counts = request.entries[place] if place < len(request.entries) else None
            if counts is not None:
                rule = rule or _obstacle(work, operand, counts, trial, f"{request.role} {place}")
        if rule is None and devices % (parts := math.prod(count for count, _ in trial.values())):
            split = " and ".join(f"{place} in {count}" for count, place in trial.values() if count > 1)
            rule = f"{split} make {parts} parts of the work, which must divide the {devices} devices"
        if rule is None:
            fixed = trial
        elif request.is_binding and work.is_declared and not work.signature.is_view:
            raise refusal(request, node, rule)
        else:
            reason = rule if work.is_declared else "it has no dimension signature, and runs replicated"
            notes.append(
                f"The strategy {request.strategy} of {request.who} is not followed by {node.op.name}: {reason}."
            )
    # XLA can exchange the edges of windows, but then gets some of their gradients wrong.
    if unsafe := [place for factor, (count, place) in fixed.items() if factor in work.signature.windows and count > 1]:
        notes.append(
            f"{node.op.name} keeps {' and '.join(unsafe)} whole: the axes that windows slide along are not split."
        )
    return tuple(
        sorted((factor, count) for factor, (count, _) in fixed.items() if factor not in work.signature.windows)
    )
