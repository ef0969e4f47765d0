"""Update operators whose gradient is a few rows with their indices. Rows with one index are added together."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sporax._src.core.checks import require_rank, require_tensor
from sporax._src.ops.adaptive_updates import ApplyFtrl, ApplyProximalAdagrad
from sporax._src.ops.assignment import assign
from sporax._src.ops.comparison import where
from sporax._src.ops.creation import ones_like
from sporax._src.ops.faults import require_in_range
from sporax._src.ops.segments import unsorted_segment_sum
from sporax._src.ops.updates import Adam, Update, values_of

if TYPE_CHECKING:
    from sporax._src.core.tensor import Tensor

__all__ = ["FusedSparseAdam", "FusedSparseLazyAdam", "FusedSparseFtrl", "FusedSparseProximalAdagrad"]


def _dense(op: Update, var: Tensor, rows: Tensor, indices: Tensor) -> Tensor:
    require_rank(op, "var", require_tensor(op, "var", var).shape, at_least=1)
    require_rank(op, "indices", require_tensor(op, "indices", indices).shape, 1)
    if require_tensor(op, "grad", rows).shape != (wanted := (len(indices), *var.shape[1:])):
        raise ValueError(f"{op.name} needs one row of gradient for each index, shape {wanted}, but got {rows.shape}.")
    require_in_range(op, "indices", indices, 0, len(var))
    return unsorted_segment_sum(rows, indices, len(var))


@contextmanager
def _only_rows(indices: Tensor, *variables: Tensor) -> Iterator[None]:
    """Undo what a block writes to the other rows of the variables."""
    before = values_of(*variables)
    yield
    named = unsorted_segment_sum(ones_like(indices), indices, len(variables[0])) > 0
    for variable, old in zip(variables, before, strict=True):
        assign(variable, where(named.reshape((-1,) + (1,) * (old.ndim - 1)), variable, old))


@dataclass(eq=False, repr=False)
class FusedSparseAdam(Update):
    """`Adam`, with two last inputs in place of its gradient: rows and their indices. Every row moves."""

    use_locking: bool = False
    use_nesterov: bool = False

    def __call__(self, var: Tensor, m: Tensor, v: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
        *options, rows, indices = inputs
        return Adam(use_nesterov=self.use_nesterov)(var, m, v, *options, _dense(self, var, rows, indices))  # type: ignore[call-arg]


class FusedSparseLazyAdam(FusedSparseAdam):
    """Like `FusedSparseAdam`, but rows without a gradient, and their moments, stay as they are."""

    def __call__(self, var: Tensor, m: Tensor, v: Tensor, *inputs: Any) -> tuple[Tensor, ...]:
        with _only_rows(inputs[-1], var, m, v):
            super().__call__(var, m, v, *inputs)
        return values_of(var, m, v)


@dataclass(eq=False, repr=False)
class FusedSparseFtrl(Update):
    """`ApplyFtrl` on some rows."""

    lr: float
    l1: float
    l2: float
    lr_power: float
    use_locking: bool = False

    def __call__(self, var: Tensor, accum: Tensor, linear: Tensor, grad: Tensor, indices: Tensor) -> tuple[Tensor, ...]:
        with _only_rows(indices, var, accum, linear):
            ApplyFtrl()(var, accum, linear, _dense(self, var, grad, indices), self.lr, self.l1, self.l2, self.lr_power)
        return values_of(var, accum, linear)


@dataclass(eq=False, repr=False)
class FusedSparseProximalAdagrad(Update):
    """`ApplyProximalAdagrad` on some rows."""

    use_locking: bool = False

    def __call__(
        self, var: Tensor, accum: Tensor, lr: Any, l1: Any, l2: Any, grad: Tensor, indices: Tensor
    ) -> tuple[Tensor, ...]:
        with _only_rows(indices, var, accum):
            ApplyProximalAdagrad()(var, accum, lr, l1, l2, _dense(self, var, grad, indices))
        return values_of(var, accum)
