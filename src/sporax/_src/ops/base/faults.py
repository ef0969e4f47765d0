"""Errors that depend on a tensor's values.

Compiled code cannot raise, so a graph notes its first fault in a status tensor, which it threads like a Parameter.
Whoever runs the graph keeps the old state if the status is set, and raises the error.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from sporax._src.backend.arrays import namespace
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    name_of,
)
from sporax._src.core.contents import contents
from sporax._src.core.dispatch import apply
from sporax._src.core.errors import Uncapturable, cell_path, user_location
from sporax._src.core.handle import Handle, as_tensor, read, wrap, write
from sporax._src.core.ir import Array, Value
from sporax._src.core.lengths import is_free
from sporax._src.core.primitive import Primitive, Tier
from sporax._src.core.scope import Scope
from sporax._src.core.signatures import Signature, broadcasting
from sporax._src.core.state import state

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor


class _Status(Handle):
    """The code of a run's first fault, or zero, and the number at fault."""

    __is_parameter__ = True


status: Any = _Status()
status.__storage__ = Value.of(np.zeros(2, np.int64))

_OFFENDER = "<offender>"
_codes: dict[tuple[type, str, str], int] = {}
_errors: list[tuple[Exception, str]] = []


def _code_of(error: Exception, location: tuple[str, int]) -> int:
    if state.in_try:
        raise Uncapturable("an error that depends on a tensor's value could be caught by a 'try'")
    cell = f", in the Cell {cell_path(state.cells)}" if state.cells else ""
    place = f'Raised by compiled code from File "{location[0]}", line {location[1]}{cell}.'
    key = type(error), repr(error.args), place
    if key not in _codes:
        _errors.append((error.with_traceback(None), place))
        _codes[key] = len(_errors)
    return _codes[key]


def may_be_set(scope: Scope | None) -> bool:
    """Tell whether a fault can have been noted by the end of what a scope has captured so far."""
    return scope is not None and (id(status) in scope.writes or may_be_set(scope.parent))


def is_clear() -> Tensor:
    """Return whether no fault has been noted so far."""
    return wrap(read(status))[0] == 0


def merge_rows(statuses: Tensor) -> None:
    """Take, from the statuses of many runs, one that is set."""
    write(status, apply(_WorstRow(), statuses))


class _WorstRow(Primitive):
    differentiable = False

    def kernel(self, statuses: Array) -> Array:
        return statuses[statuses[:, 0].argmax()]


def raise_if_set(final_status: Array) -> None:
    """Raise the error that a finished graph noted, if any."""
    code, offender = np.asarray(final_status).tolist()
    if code:
        error, place = _errors[code - 1]
        raise _filled_in(error, offender, place)


def _filled_in(error: Exception, offender: int, place: str | None = None) -> Exception:
    fresh = type(error).__new__(type(error))  # a user's exception may take any arguments
    vars(fresh).update(copy.copy(vars(error)), __notes__=[place] if place else [])
    fresh.args = tuple([arg.replace(_OFFENDER, str(offender)) if isinstance(arg, str) else arg for arg in error.args])
    return fresh


class NoteFault(Primitive):
    """Set the status to `code`, unless it is set already, if any of `failed` is true."""

    tier = Tier.EITHER
    differentiable = False

    def kernel(self, status: Array, failed: Array, numbers: Array, code: int) -> Array:
        xp, lowest = namespace(status), np.iinfo(np.int64).min
        offender = xp.where(failed, numbers.astype(np.int64), lowest).max(initial=lowest)
        return xp.where((status[0] == 0) & failed.any(), xp.stack([code, offender]), status)

    def dimension_signature(self, status: Value, failed: Value, numbers: Value, code: int) -> Signature:
        return Signature(((None,), *broadcasting(failed, numbers).inputs), ((None,),))


def fail_if(failed: Tensor, error: Exception, location: tuple[str, int] | None = None) -> None:
    """Raise `error` if any of `failed` is true: now, or after the graph being captured has run."""
    if state.scope is not None:
        _note(failed, as_tensor(0), error, location)
    elif contents(failed, "A check").any():
        raise error


def fail_with(failed: Tensor, number: Tensor, error: Exception) -> None:
    """Like `fail_if`, for an error of `error_of`, whose message has a place for the number at fault."""
    if state.scope is not None:
        _note(failed, number, error)
    elif contents(failed, "A check").any():
        raise _filled_in(error, int(contents(number, "A check")))


def error_of(code: int) -> Exception:
    """Return the error that a code stands for in this process."""
    return _errors[code - 1][0]


def _note(failed: Tensor, numbers: Tensor, error: Exception, location: tuple[str, int] | None = None) -> None:
    write(status, apply(NoteFault(), status, failed, numbers, _code_of(error, location or user_location())))


def require_in_range(
    who: object,
    name: str,
    indices: Tensor,
    low: int,
    high: int,
    *,
    ignore: int | None = None,
    error: type[Exception] = RuntimeError,
) -> None:
    """Check that `low <= indices < high`, but for the value `ignore`. XLA would silently clamp them."""
    scope = state.scope
    known = scope is None or (scope.is_constant(read(indices)) and not is_free(high))
    numbers: Any = contents(indices, name_of(who)) if known else as_tensor(indices, dtypes.int64)
    failed = (numbers < low) | (numbers >= high)
    if ignore is not None:
        failed = failed & (numbers != ignore)
    if known and not failed.any():
        return
    refusal = error(f"{name_of(who)} needs '{name}' in [{low}, {high}), but got {_OFFENDER}.")
    if known:
        raise _filled_in(refusal, numbers[failed].max())
    _note(failed, numbers, refusal)
