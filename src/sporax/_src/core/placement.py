"""What a capture notes on its nodes for the planner."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from sporax._src.core.ir import Node, Shape, Value
    from sporax._src.core.primitive import Primitive
    from sporax._src.tensor.tensor import Tensor

T = TypeVar("T")

Counts: TypeAlias = tuple[int, ...]  # into how many parts each dimension of a tensor is split
Strategy: TypeAlias = tuple[Counts | None, ...]
Gradients: TypeAlias = "Iterator[tuple[int, Tensor]]"  # each with the place of its input


@dataclass(frozen=True)
class Request:
    """A strategy as the user gave it, with the shapes of the tensors that it was given for."""

    who: str
    strategy: Strategy
    shapes: tuple[Shape, ...]
    role: str = "input"
    is_binding: bool = False  # it was set on this very node's operator, and not on something that is made of several

    @functools.cached_property
    def entries(self) -> list[Counts | None]:
        """The strategy without the entries for numbers, which have nothing to split."""
        found = [counts for counts in self.strategy if counts != ()]
        while len(found) > len(self.shapes) and found[-1] in ((1,), None):
            found.pop()
        return found


@dataclass(frozen=True)
class Demand:
    """What a request means for one node: for some of its operands, by place, which of the request's tensors it is."""

    request: Request
    operands: dict[int, int] = field(default_factory=dict)


BY_BATCH = Demand(Request("set_data_parallel", (), ()))  # split the batch, unless another demand says otherwise


class Stage(NamedTuple):
    """A Cell's `pipeline_stage`."""

    number: int
    cell: str


@dataclass(eq=False)
class Loop:
    """One call of a network on each of `count` micro-batches, of which a graph holds a single one."""

    count: int
    is_chosen: bool = False  # the count is the planner's to choose
    changes_python: bool = False  # a turn changes Python state that it reads, so the next may be another graph


class Placement(NamedTuple):
    """All that a node carries for the planner. Only `parallel/planner/annotation.py` fills it in."""

    forward: Node | None = None  # the node of which this one computes a gradient
    gradient_of: int | None = None  # its output is the gradient of this input of `forward`
    demands: tuple[Demand, ...] = ()  # the user's strategies that bear on it
    block: object = None  # equal for the nodes that the backward pass computes again, together
    stage: Stage | None = None  # of the innermost Cell around it that has one
    loop: Loop | None = None  # it belongs to the work on one micro-batch, forward or backward

    @property
    def needs(self) -> tuple[Value, ...]:
        """The values to keep with the node. A forward node's strategy decides how its gradient is split."""
        return () if self.gradient_of is None or self.forward is None else self.forward.outputs

    def among(self, copies: Mapping[Node, Node]) -> Placement:
        """Return the placement of the node's copy."""
        return self if self.forward is None else self._replace(forward=copies.get(self.forward))


UNPLACED = Placement()


class Placer(Protocol):
    """Told what happens during a capture that will be planned."""

    def add(self, node: Node) -> None:
        """Note a node that has just joined a graph."""

    def repeat(self, original: Node) -> None:
        """Note that the newest node does the work of one in another graph."""

    def differentiate(self, node: Node, gradients: Gradients) -> Gradients:
        """Pass on the gradients of a node's inputs, as they are computed."""

    def call(
        self,
        owner: Primitive | str,
        call: Callable[[], T],
        inputs: object,
        in_strategy: Strategy | None,
        out_strategy: Strategy | None,
        parameters: Sequence[tuple[Tensor, Counts]] = (),
    ) -> T:
        """Return `call()`, which has strategies. `owner` is an operator, or the name of a Cell."""

    def with_bprop(self, call: Callable[[], T], inputs: object) -> tuple[T, list[float], list[float]]:
        """Return `call()`, and the factors that its strategies put on the gradients of its inputs and its outputs."""

    def summed(self, count: int | None, call: Callable[..., T], inputs: Sequence[object]) -> tuple[T, int] | None:
        """Return the sum of `call` over `count` micro-batches, captured once, and that count. With None, unroll it."""

    def note_micro_batch(self) -> None:
        """Note that the batch is taken in parts, whose gradients add up."""

    def accumulate(self, weights: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        """Add some weights' gradients to the Parameters in which a step over micro-batches expects them."""

    def by_batch(self) -> AbstractContextManager[None]:
        """Have the nodes of a block split the batch, unless they have a strategy."""

    def recomputed(self) -> AbstractContextManager[None]:
        """Have the backward pass compute the nodes of a block again."""
