"""The element types and constants of `sporax.numpy`."""

from __future__ import annotations

import math
from typing import Any

from sporax._src.core import dtypes, promotion
from sporax._src.core.dtypes import (
    bool_,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from sporax._src.core.handle import is_tensor
from sporax._src.numpy.conversion import as_type, asarray

__all__ = [
    "bool_", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64",
    "int_", "uint", "float_", "pi", "inf", "PINF", "NINF", "nan", "promote_types", "result_type", "isscalar",
]  # fmt: skip

int_, uint, float_ = int32, uint32, float32
pi, inf, nan = math.pi, math.inf, math.nan
PINF, NINF = inf, -inf


def promote_types(type1: Any, type2: Any) -> dtypes.DType:
    """Return the type in which tensors of two types are combined."""
    common = promotion.promote_types(as_type(type1), as_type(type2))
    if common is None:
        raise TypeError(f"promote_types has no type that holds both {type1} and {type2}.")
    return common


def result_type(*arrays_and_dtypes: Any) -> dtypes.DType:
    """Return the type in which tensors, numbers and types are combined."""
    common: dtypes.DType = bool_
    for x in arrays_and_dtypes:
        is_data = is_tensor(x) or isinstance(x, int | float | list | tuple)
        common = promote_types(common, asarray(x).dtype if is_data else x)
    return common


def isscalar(element: Any) -> bool:
    """Tell whether `element` is a Python number or string."""
    return isinstance(element, int | float | complex | str)
