"""Operators that exchange tensors within a group. In a group of one, each returns what it was given.

Each rank's gradient is that of the sum of all ranks' results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sporax._src.core.checks import as_axis, require_choice, require_int, require_rank, require_tensor, require_type
from sporax._src.core.dispatch import apply
from sporax._src.core.errors import Uncapturable
from sporax._src.core.handle import as_tensor
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.state import state
from sporax._src.ops.base.comparison import where
from sporax._src.ops.base.creation import ones_like, zeros_like
from sporax._src.ops.base.identity import identity
from sporax._src.parallel import exchange, meetings
from sporax._src.parallel.context import is_planned
from sporax._src.parallel.groups import WORLD, members, own_rank, world_size
from sporax._src.parallel.meetings import Ranks

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["ReduceOp", "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "AlltoAll"]


class ReduceOp:
    """How a collective combines tensors."""

    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


class Collective(Primitive):
    """An operator that all ranks of a group run together. Its inputs are a tensor and the group's world ranks."""

    tier = Tier.DIRECT
    has_effects = True  # the other ranks wait for it, whether or not this one uses its result
    group: str
    _body: Callable[..., Array]  # a function of `exchange`

    @property
    def rank_size(self) -> int:
        """The number of processes in the group."""
        return len(members(self, self.group))

    def __call__(self, input_x: Tensor) -> Tensor:
        return self.among(members(self, self.group), input_x)

    def among(self, ranks: Ranks, x: Tensor) -> Tensor:
        """Run among some world ranks, whatever `group` is."""
        self._shape(require_tensor(self, "input_x", x).shape, len(ranks))
        if len(ranks) == 1:
            return identity(x)
        if (state.scope is not None and is_planned()) or world_size() == 1:  # one process may stand for all ranks
            raise NotImplementedError(
                f"{self.name} cannot be part of a planned program, which has the whole batch and places its own "
                "collectives. Use data_parallel, or call it outside compiled code."
            )
        scope = state.scope
        while scope is not None and not scope.repeats:
            scope = scope.parent
        if scope is not None:
            raise Uncapturable(f"{self.name} is under vmap or in a loop that depends on a tensor")
        return apply(self, x, ranks)

    def _shape(self, shape: Shape, size: int) -> Shape:
        """Check the input's shape, and return the output's."""
        return shape

    def _options(self, ndim: int) -> tuple[Any, ...]:
        return ()

    def infer(self, x: Value, ranks: Ranks) -> Value:
        return Value(None, self._shape(x.shape, len(ranks)), x.dtype)

    def kernel(self, x: Array, ranks: Ranks) -> Array:
        options = self._options(x.ndim)
        meetings.meet(ranks, f"{self.name}({', '.join(map(str, options))}) of {x.dtype}{list(x.shape)}")
        if not x.size:
            return np.empty(self._shape(x.shape, len(ranks)), x.dtype)
        return exchange.run(self._body, options, ranks, x)

    def _require_equal_parts(self, shape: Shape, axis: int, size: int) -> None:
        if shape[axis] % size:
            raise ValueError(f"{self.name} needs axis {axis} to split into {size} equal parts, but got shape {shape}.")


@dataclass(eq=False, repr=False)
class _Reducing(Collective):
    op: str = ReduceOp.SUM
    group: str = WORLD

    def __post_init__(self) -> None:
        require_choice(self, "op", require_type(self, "op", self.op, str), ("sum", "max", "min", "prod"))
        require_type(self, "group", self.group, str)

    def _options(self, ndim: int) -> tuple[Any, ...]:
        return (self.op,)

    def _share(self, ranks: Ranks, x: Tensor, dout: Tensor, combined: Callable[[], Tensor]) -> Tensor:
        """Return this rank's part of the gradient `dout` of the whole combined tensor. Ties all get it in full."""
        if self.op == ReduceOp.SUM:
            return dout
        if self.op != ReduceOp.PROD:
            return where(x == combined(), dout, zeros_like(dout))
        factors = list(AllGather().among(ranks, x[None]))
        factors[ranks.index(own_rank())] = ones_like(x)  # dividing the product by `x` would fail at a zero
        for factor in factors:
            dout = dout * factor
        return dout


class AllReduce(_Reducing):
    """Combine the tensors of all processes, and give each the result."""

    _body = staticmethod(exchange.all_reduce)

    def vjp(self, x: Tensor, ranks: Ranks, out: Tensor, dout: Tensor) -> Tensor:
        return self._share(ranks, x, AllReduce().among(ranks, dout), lambda: out)


class ReduceScatter(_Reducing):
    """Combine the tensors of all processes, and give each its share of the rows."""

    _body = staticmethod(exchange.reduce_scatter)

    def _shape(self, shape: Shape, size: int) -> Shape:
        require_rank(self, "input_x", shape, at_least=1)
        self._require_equal_parts(shape, 0, size)
        return shape[0] // size, *shape[1:]

    def vjp(self, x: Tensor, ranks: Ranks, out: Tensor, dout: Tensor) -> Tensor:
        return self._share(ranks, x, AllGather().among(ranks, dout), lambda: AllGather().among(ranks, out))


@dataclass(eq=False, repr=False)
class AllGather(Collective):
    """Join the tensors of all processes along the first axis."""

    group: str = WORLD
    _body = staticmethod(exchange.all_gather)

    def _shape(self, shape: Shape, size: int) -> Shape:
        require_rank(self, "input_x", shape, at_least=1)
        return shape[0] * size, *shape[1:]

    def vjp(self, x: Tensor, ranks: Ranks, out: Tensor, dout: Tensor) -> Tensor:
        total = ReduceScatter().among(ranks, dout)
        return total / len(ranks) if self.attrs.get("mean_flag") else total


@dataclass(eq=False, repr=False)
class Broadcast(Collective):
    """Give every process the tuple of tensors that the member `root_rank` of the group has."""

    root_rank: int
    group: str = WORLD
    _body = staticmethod(exchange.broadcast)

    def __post_init__(self) -> None:
        require_int(self, "root_rank", self.root_rank, at_least=0)

    def __call__(self, input_x: Sequence[Tensor]) -> tuple[Tensor, ...]:  # type: ignore[override]
        ranks = members(self, self.group)
        require_choice(self, "root_rank", self.root_rank, range(len(ranks)))
        return tuple(self.among(ranks, x) for x in require_type(self, "input_x", input_x, tuple, list))

    def _options(self, ndim: int) -> tuple[Any, ...]:
        return (self.root_rank,)

    def vjp(self, x: Tensor, ranks: Ranks, out: Tensor, dout: Tensor) -> Tensor:
        total = AllReduce().among(ranks, dout)
        # Not plain zeros: all ranks must stay alike in what a further gradient flows through.
        return where(as_tensor(ranks[self.root_rank] == own_rank()), total, zeros_like(total))


@dataclass(eq=False, repr=False)
class AlltoAll(Collective):
    """Split along `split_dim`, send one part to each process, and join what arrives along `concat_dim`."""

    split_count: int
    split_dim: int
    concat_dim: int
    group: str = WORLD
    _body = staticmethod(exchange.all_to_all)

    def _options(self, ndim: int) -> tuple[Any, ...]:
        return as_axis(self, self.split_dim, ndim, "split_dim"), as_axis(self, self.concat_dim, ndim, "concat_dim")

    def _shape(self, shape: Shape, size: int) -> Shape:
        if self.split_count != size:
            raise ValueError(
                f"AlltoAll needs 'split_count' to be the group's size, {size}, but got {self.split_count}."
            )
        require_rank(self, "input_x", shape, at_least=1)
        (split, concat), lengths = self._options(len(shape)), list(shape)
        self._require_equal_parts(shape, split, size)
        lengths[split] //= size
        lengths[concat] *= size
        return tuple(lengths)

    def vjp(self, x: Tensor, ranks: Ranks, out: Tensor, dout: Tensor) -> Tensor:
        return AlltoAll(self.split_count, self.concat_dim, self.split_dim).among(ranks, dout)
