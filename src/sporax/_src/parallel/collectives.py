"""Operators that exchange tensors within a group. In a group of one, each returns what it was given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sporax._src.core.checks import as_axis, require_choice, require_rank, require_tensor, require_type
from sporax._src.core.primitive import Primitive
from sporax._src.ops.identity import identity
from sporax._src.parallel.groups import WORLD, members

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor

__all__ = ["ReduceOp", "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "AlltoAll"]


class ReduceOp:
    """How a collective combines tensors."""

    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


class _Collective(Primitive):
    group: str

    @property
    def rank_size(self) -> int:
        """The number of processes in the group."""
        return len(members(self, self.group))

    def _exchanged(self, x: Tensor, least_rank: int = 0) -> Tensor:
        members(self, self.group)
        require_rank(self, "input_x", require_tensor(self, "input_x", x).shape, at_least=least_rank)
        return identity(x)


@dataclass(eq=False, repr=False)
class _Reducing(_Collective):
    op: str = ReduceOp.SUM
    group: str = WORLD

    def __post_init__(self) -> None:
        require_choice(self, "op", require_type(self, "op", self.op, str), ("sum", "max", "min", "prod"))
        require_type(self, "group", self.group, str)


class AllReduce(_Reducing):
    """Combine the tensors of all processes, and give each the result."""

    def __call__(self, input_x: Tensor) -> Tensor:
        return self._exchanged(input_x)


class ReduceScatter(_Reducing):
    """Combine the tensors of all processes, and give each its share of the rows."""

    def __call__(self, input_x: Tensor) -> Tensor:
        return self._exchanged(input_x, least_rank=1)


@dataclass(eq=False, repr=False)
class AllGather(_Collective):
    """Join the tensors of all processes along the first axis."""

    group: str = WORLD

    def __call__(self, input_x: Tensor) -> Tensor:
        return self._exchanged(input_x, least_rank=1)


@dataclass(eq=False, repr=False)
class Broadcast(_Collective):
    """Give every process the tuple of tensors that the process `root_rank` has."""

    root_rank: int
    group: str = WORLD

    def __call__(self, input_x: Sequence[Tensor]) -> tuple[Tensor, ...]:
        require_choice(self, "root_rank", self.root_rank, range(self.rank_size))
        return tuple(self._exchanged(x) for x in require_type(self, "input_x", input_x, tuple, list))


@dataclass(eq=False, repr=False)
class AlltoAll(_Collective):
    """Split along `split_dim`, send one part to each process, and join what arrives along `concat_dim`."""

    split_count: int
    split_dim: int
    concat_dim: int
    group: str = WORLD

    def __call__(self, input_x: Tensor) -> Tensor:
        if self.split_count != self.rank_size:
            raise ValueError(
                f"AlltoAll needs 'split_count' to be the group's size, {self.rank_size}, but got {self.split_count}."
            )
        result = self._exchanged(input_x, least_rank=1)
        as_axis(self, self.split_dim, result.ndim, "split_dim")
        as_axis(self, self.concat_dim, result.ndim, "concat_dim")
        return result
