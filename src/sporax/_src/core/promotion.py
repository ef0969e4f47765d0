"""MindSpore's rules for the type of a mixed operation, which are neither NumPy's nor JAX's."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.checks import describe, name_of
from sporax._src.core.dtypes import DType
from sporax._src.core.handle import Handle, as_tensor, constant, wrap
from sporax._src.core.ir import Value
from sporax._src.core.lengths import is_free
from sporax._src.core.state import state

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_NUMBER_TYPES = (dtypes.bool_, dtypes.int64, dtypes.float32, dtypes.complex64)
_NUMBER, _ZERO_D, _N_D = range(3)  # within a category, the later decides the type


@functools.cache
def promote_types(a: DType, b: DType) -> DType | None:
    """Return the type for two tensors of equal standing, if there is one."""
    low, high = sorted((a, b), key=lambda dtype: _CATEGORY[dtype.kind])
    if a is b or (_CATEGORY[low.kind] < _CATEGORY[high.kind] and low.kind != "f"):
        return high
    if {a.kind, b.kind} == {"i", "u"} and dtypes.uint8 not in (a, b):
        return None
    widened = (dtypes.float32 if dtype is dtypes.bfloat16 else dtype for dtype in (a, b))
    return dtypes.from_numpy(np.promote_types(*(dtype.numpy for dtype in widened)))


def _standing(who: Any, x: Any) -> tuple[int, int, DType]:
    if isinstance(x, Handle) and x.dtype is not dtypes.string:
        category = _CATEGORY[x.dtype.kind]
        if x.__is_number__:
            return category, _NUMBER, _NUMBER_TYPES[category]
        return category, _N_D if x.shape else _ZERO_D, x.dtype
    if isinstance(x, bool | int | float | complex | np.number | np.bool_):
        category = _CATEGORY[np.dtype(type(x)).kind if isinstance(x, np.generic) else _python_kind(x)]
        return category, _NUMBER, _NUMBER_TYPES[category]
    raise TypeError(f"{name_of(who)} needs Tensors or numbers, but got {describe(x)}.")


def _python_kind(x: complex) -> str:
    return "b" if isinstance(x, bool) else "i" if isinstance(x, int) else "f" if isinstance(x, float) else "c"


def result_type(who: Any, *operands: Any) -> DType:
    """Return the type in which tensors and numbers are combined."""
    category, standing, dtype = _standing(who, operands[0])
    for operand in operands[1:]:
        other_category, other_standing, other = _standing(who, operand)
        if standing == other_standing or {category, other_category} == {2, 3}:
            common = promote_types(dtype, other)
            if common is None:
                raise TypeError(f"{name_of(who)} has no type that holds both {dtype} and {other}. Cast one of them.")
            category, dtype = _CATEGORY[common.kind], common
        elif (other_category, other_standing) > (category, standing):
            category, standing, dtype = other_category, other_standing, other
    return dtype


def convert(x: Any, dtype: DType) -> Tensor:
    """Return a tensor or a number as a tensor of a type. An integer that does not fit wraps around."""
    if isinstance(x, Handle) or is_free(x):
        return as_tensor(x, dtype)
    with np.errstate(all="ignore"):
        return constant(np.asarray(x).astype(dtype.numpy))


def promote_pair(who: Any, x: Any, y: Any, floating: bool = False) -> Sequence[Tensor]:
    """`promote` for two operands, with short cuts for the usual cases, which eager code spends much of its time in."""
    if isinstance(x, Handle) and not x.__is_number__:
        dtype = x.__storage__.dtype
        if isinstance(y, Handle):
            if y.__storage__.dtype is dtype and not y.__is_number__ and dtype.kind in ("fc" if floating else "biufc"):
                return x, y  # type: ignore[return-value]
        elif dtype is dtypes.float32 and type(y) in (float, int) and -1e38 < y < 1e38:
            return x, wrap(Value(np.asarray(y, np.float32), (), dtype, state.scope))  # type: ignore[return-value]
    return promote(who, x, y, floating=floating)


def _as_operand(x: object) -> Tensor:
    return as_tensor(getattr(x, "__operand__", x))  # the pair from `x.max(1)` stands for its values


def promote(who: Any, *operands: Any, floating: bool = False) -> list[Tensor]:
    """Return tensors and numbers as tensors of one type; with `floating`, integers become float32."""
    dtype = operands[0].__storage__.dtype if isinstance(operands[0], Handle) else dtypes.string
    if dtype.kind in ("fc" if floating else "biufc") and all(
        [isinstance(x, Handle) and x.__storage__.dtype is dtype and not x.__is_number__ for x in operands]  # noqa: C419
    ):
        return list(operands)
    operands = tuple([_as_operand(x) if isinstance(x, list | tuple | np.ndarray) else x for x in operands])
    dtype = result_type(who, *operands)
    if floating and dtype.kind in "biu":
        dtype = dtypes.float32
    return [convert(x, dtype) for x in operands]
