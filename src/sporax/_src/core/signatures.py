"""How an operator's dimensions relate to each other, which tells the planner how its work can be split."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

from sporax._src.core.ir import Shape, Value

# A factor for each dimension of a tensor, like a letter in einsum. None marks a dimension that has to stay whole.
Dims: TypeAlias = tuple[int | None, ...]


@dataclass(frozen=True)
class Signature:
    """The factors of each tensor input and each output. A matrix product is `(0, 1), (1, 2) -> (0, 2)`.

    Dimensions with one factor are split alike, unless their length is one. An output is reduced over the factors
    that it lacks. Devices are dealt out to the factors in the order of their numbers.
    """

    inputs: tuple[Dims, ...]
    outputs: tuple[Dims, ...]
    flops: int = 0  # 0 for an operator that costs only the bytes that it reads and writes
    windows: tuple[int, ...] = ()  # factors that a window slides along: a strategy may name them, but they stay whole
    reads_part: bool = False  # it reads only as much as it writes
    is_view: bool = False  # it moves no data, and costs nothing


def dims(rank: int, whole: tuple[int, ...] = ()) -> Dims:
    """Return a factor of its own for each dimension but those that stay `whole`."""
    return tuple([None if axis in whole else axis for axis in range(rank)])


def broadcasting(*inputs: Any, is_view: bool = False) -> Signature:
    """Return the signature of an operator whose inputs broadcast together."""
    ranks = [len(x.shape) for x in inputs if type(x) is Value]
    out = dims(max(ranks, default=0))
    return Signature(tuple([out[len(out) - rank :] for rank in ranks]), (out,), is_view=is_view)


def reshaping(old: Shape, new: Shape) -> Signature:
    """Return the signature of a reshape: two dimensions share a factor if as many elements come before each."""

    def starts(shape: Shape) -> list[int | None]:
        found: list[int | None] = []
        before = 1
        for length in shape:
            found.append(before if length > 1 else None)
            before *= length
        return found

    shared = [start for start in starts(old) if start is not None and start in starts(new)]
    source, target = (tuple([shared.index(x) if x in shared else None for x in starts(shape)]) for shape in (old, new))
    return Signature((source,), (target,), is_view=True)
