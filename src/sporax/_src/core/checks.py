"""Checks of arguments. `who` is the operator, layer or function that refuses: an object or its name."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.contents import static
from sporax._src.core.handle import Handle, is_tensor
from sporax._src.core.ir import Shape
from sporax._src.core.lengths import is_free
from sporax._src.core.state import state

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from sporax._src.tensor.tensor import Tensor

T = TypeVar("T")

# Sets of `DType.kind`, for `require_kind`.
BOOL, INTEGER, FLOAT, INEXACT, REAL, NUMBER, ANY = "b", "iu", "f", "fc", "iuf", "iufc", "biufc"
_KIND_NAMES = {"b": "bool", "i": "integer", "u": "integer", "f": "floating-point", "c": "complex"}


def name_of(who: Any) -> str:
    """Return how a message calls `who`."""
    return who if isinstance(who, str) else type(who).__name__


def describe(x: Any) -> str:
    """Return a short account of a value for a message."""
    if is_tensor(x):
        return f"a Tensor of shape {x.shape} and type {x.dtype}"
    text = repr(x)
    return f"{type(x).__name__} {text}" if len(text) <= 40 and x is not None else type(x).__name__


def is_int(x: object) -> TypeIs[int]:
    """Tell whether `x` is a Python or NumPy integer, and not a bool."""
    return type(x) is int or (isinstance(x, int | np.integer) and not isinstance(x, bool))


def whole(x: Any) -> Any:
    """Return a whole float as an int in graph mode, where `height / 2` was an int before MindSpore 2."""
    return int(x) if type(x) is float and x.is_integer() and state.aliases is not None else x


def require_type(who: Any, name: str, x: T, *types: type) -> T:
    """Return `x` if it has one of the types. A bool is not an int here."""
    if not isinstance(x, types) or (isinstance(x, bool) and bool not in types):
        wanted = " or ".join(kind.__name__ for kind in types)
        raise TypeError(f"{name_of(who)} needs '{name}' to be {wanted}, but got {describe(x)}.")
    return x


def require_tensor(who: Any, name: str, x: Any) -> Tensor:
    """Return `x` if it is a Tensor."""
    if not isinstance(x, Handle):
        hint = " Wrap it in Tensor(...)." if isinstance(x, np.ndarray) else ""
        raise TypeError(f"{name_of(who)} needs '{name}' to be a Tensor, but got {describe(x)}.{hint}")
    return x  # type: ignore[return-value]


def require_kind(who: Any, name: str, dtype: Any, kinds: str) -> None:
    """Check the element type of a tensor or an array against a set such as `FLOAT`."""
    found = dtype if isinstance(dtype, dtypes.DType) else dtypes.from_numpy(dtype)
    if found.kind not in kinds:
        wanted = " or ".join(dict.fromkeys(_KIND_NAMES[kind] for kind in kinds))
        raise TypeError(f"{name_of(who)} needs '{name}' to hold {wanted} values, but got {found}.")


def require_same_dtype(who: Any, **operands: Any) -> None:
    """Check that tensors or arrays have one element type."""
    if len({x.dtype for x in operands.values()}) > 1:
        found = ", ".join(f"'{name}' is {dtypes.as_dtype(x.dtype)}" for name, x in operands.items())
        raise TypeError(f"{name_of(who)} needs inputs of one type, but {found}.")


def require_rank(who: Any, name: str, shape: Shape, *ranks: int, at_least: int = 0) -> None:
    """Check the number of axes: one of `ranks`, or `at_least` so many."""
    if len(shape) < at_least or (ranks and len(shape) not in ranks):
        wanted = " or ".join(map(str, ranks)) or f"at least {at_least}"
        raise ValueError(f"{name_of(who)} needs '{name}' to have {wanted} axes, but got shape {tuple(shape)}.")


def require_int(who: Any, name: str, x: Any, at_least: int | None = None) -> int:
    """Return `x` as an int."""
    if type(x) is not int and not is_int(whole(x)):
        raise TypeError(f"{name_of(who)} needs '{name}' to be an int, but got {describe(x)}.")
    if at_least is not None and x < at_least:
        raise ValueError(f"{name_of(who)} needs '{name}' to be at least {at_least}, but got {x}.")
    return x if type(x) is int or is_free(x) else int(x)


def require_number(
    who: Any, name: str, x: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[]"
) -> float:
    """Return `x` as a float between `low` and `high`; `ends` such as "[)" says which of the two are allowed."""
    if isinstance(x, bool) or not isinstance(x, numbers.Real):
        raise TypeError(f"{name_of(who)} needs '{name}' to be a number, but got {describe(x)}.")
    found: Any = x if is_free(x) else float(x)
    if not low <= found <= high or (found == low and ends[0] == "(") or (found == high and ends[1] == ")"):
        raise ValueError(f"{name_of(who)} needs '{name}' in {ends[0]}{low}, {high}{ends[1]}, but got {x}.")
    return found


def require_choice(who: Any, name: str, x: T, choices: Collection[Any]) -> T:
    """Return `x` if it is one of the choices."""
    if x not in list(choices):
        raise ValueError(f"{name_of(who)} needs '{name}' to be one of {list(choices)}, but got {x!r}.")
    return x


def as_ints(who: Any, name: str, x: Any, length: int | None = None, at_least: int | None = None) -> tuple[int, ...]:
    """Return an int, a sequence of ints or an integer tensor as a tuple. A lone int is repeated to `length`."""
    if type(x) is tuple and length is None:
        for item in x:
            if type(item) is not int or (at_least is not None and item < at_least):
                break
        else:
            return x
    if type(x) is not int:
        x = static(x, f"'{name}' of {name_of(who)}")
    items = x if isinstance(x, tuple) else (x,) * (length or 1)
    if length is not None and len(items) != length:
        raise ValueError(f"{name_of(who)} needs '{name}' to be an int or {length} ints, but got {x}.")
    return tuple([require_int(who, name, item, at_least) for item in items])


def as_axis(who: Any, axis: Any, rank: int, name: str = "axis") -> int:
    """Return an axis counted from the front. A 0-d tensor is treated as having one."""
    if type(axis) is int and -rank <= axis < rank:
        return axis % rank
    axis = require_int(who, name, static(axis, f"'{name}' of {name_of(who)}"))
    rank = max(rank, 1)
    if not -rank <= axis < rank:
        raise ValueError(f"{name_of(who)} needs '{name}' in [{-rank}, {rank}), but got {axis}.")
    return axis % rank


def as_axes(who: Any, axes: Any, rank: int, name: str = "axis") -> tuple[int, ...]:
    """Return distinct axes counted from the front. None and () mean all of them."""
    if type(axes) is int and rank:
        return (as_axis(who, axes, rank, name),)
    found = () if axes is None else tuple([as_axis(who, axis, rank, name) for axis in as_ints(who, name, axes)])
    if len(set(found)) < len(found):
        raise ValueError(f"{name_of(who)} needs '{name}' to name each axis once, but got {axes}.")
    return found if found and rank else tuple(range(rank))


def require_strategy(who: Any, name: str, strategy: Any) -> Any:
    """Return a sharding strategy: None, or for each tensor None or a tuple with the number of parts on each axis."""
    for counts in () if strategy is None else require_type(who, name, strategy, tuple):
        for count in () if counts is None else require_type(who, f"{name}[i]", counts, tuple):
            require_int(who, f"{name}[i][j]", count, at_least=1)
    return strategy


@functools.lru_cache(maxsize=1024)
def _broadcast(*shapes: Shape) -> Shape:
    found = [1] * max(map(len, shapes), default=0)  # NumPy's function would ask a free length for its value
    for shape in shapes:
        for axis, length in enumerate(shape, len(found) - len(shape)):
            if type(found[axis]) is int and found[axis] == 1:
                found[axis] = length
            elif length != found[axis] and length != 1:
                raise ValueError
    return tuple(found)


def broadcast_shapes(who: Any, *shapes: Sequence[int]) -> Shape:
    """Return the shape that all of `shapes` broadcast to."""
    try:
        return _broadcast(*map(tuple, shapes))
    except ValueError:
        found = " and ".join(str(tuple(shape)) for shape in shapes)
        raise ValueError(f"{name_of(who)} needs shapes that broadcast together, but got {found}.") from None
