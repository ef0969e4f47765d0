"""Checks of the arguments that datasets, samplers and transforms are built from."""

import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.checks import name_of, require_int, require_number, require_type

INT32_MAX = 2**31 - 1


def function(who: object, name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name_of(who)} needs '{name}' to be callable, but got {value!r}.")
    return value


def positive(who: object, name: str, value: Any) -> float:
    return require_number(who, name, value, 0, math.inf, "()")


def integer(who: object, name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    require_number(who, name, require_int(who, name, value), low, high)
    return int(value)


def optional_integer(who: object, name: str, value: Any, low: float = 0, high: float = math.inf) -> int | None:
    return None if value is None else integer(who, name, value, low, high)


def sequence(who: object, name: str, value: Any, lengths: Collection[int] = ()) -> list[Any]:
    if not isinstance(value, list | tuple | np.ndarray):
        raise TypeError(f"{name_of(who)} needs '{name}' to be a list or a tuple, but got {value!r}.")
    if len(value) == 0 or (lengths and len(value) not in lengths):
        wanted = " or ".join(map(str, lengths)) or "1 or more"
        raise ValueError(f"{name_of(who)} needs '{name}' to have {wanted} items, but got {value!r}.")
    return list(value)


def interval(who: object, name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
    first, last = (require_number(who, name, end, low, high) for end in sequence(who, name, value, [2]))
    if first > last:
        raise ValueError(f"{name_of(who)} needs '{name}' in the order (min, max), but got {value!r}.")
    return first, last


def column_names(who: object, name: str, value: Any) -> list[str]:
    """Read one name, or a list of distinct names."""
    names = [value] if isinstance(value, str) else sequence(who, name, value)
    if "" in [require_type(who, name, item, str) for item in names] or len(set(names)) < len(names):
        raise ValueError(f"{name_of(who)} needs '{name}' to be distinct, non-empty names, but got {value!r}.")
    return names


def optional_column_names(who: object, name: str, value: Any) -> list[str] | None:
    return None if value is None else column_names(who, name, value)


def numpy_dtype(value: Any) -> np.dtype:
    """Read a Sporax dtype, a NumPy one, or the name of either."""
    if value is dtypes.string or (isinstance(value, str) and value == "string"):
        return np.dtype(str)
    return np.dtype(value.numpy if isinstance(value, dtypes.DType) else value)


def path(who: object, name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name_of(who)} needs '{name}' to be a path, but got {value!r}.")
    return Path(value).absolute()


def folder(who: object, value: Any) -> Path:
    if not (found := path(who, "dataset_dir", value)).is_dir():
        raise ValueError(f"{name_of(who)} cannot find the folder '{value}'.")
    return found


def file(who: object, name: str, value: Any) -> Path:
    if not (found := path(who, name, value)).is_file():
        raise ValueError(f"{name_of(who)} cannot find the file '{value}'.")
    return found
