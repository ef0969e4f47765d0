"""`mindspore._checkparam`: the argument checks that users' own layers and optimizers borrow."""

from __future__ import annotations

import enum
import operator
import sys
from collections.abc import Callable
from typing import Any

from sporax._src.core import checks


class Rel(enum.IntEnum):
    """How a value must compare with a bound, or which ends of a range it may equal."""

    EQ, NE, LT, LE, GT, GE, INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH, IN, NOT_IN = range(1, 13)


EQ, NE, LT, LE, GT, GE, INC_NEITHER, INC_LEFT, INC_RIGHT, INC_BOTH, IN, NOT_IN = Rel

_ENDS = {INC_NEITHER: "()", INC_LEFT: "[)", INC_RIGHT: "(]", INC_BOTH: "[]"}
_RELATIONS: dict[Rel, tuple[str, Callable[[Any, Any], Any]]] = {
    EQ: ("==", operator.eq),
    NE: ("!=", operator.ne),
    LT: ("<", operator.lt),
    LE: ("<=", operator.le),
    GT: (">", operator.gt),
    GE: (">=", operator.ge),
    IN: ("in", lambda x, choices: x in choices),
    NOT_IN: ("not in", lambda x, choices: x not in choices),
}


def _names(arg_name: str | None, prim_name: str | None) -> tuple[str, str]:
    return prim_name or "The function", arg_name or "value"


def check_value_type(arg_name: str | None, arg_value: Any, valid_types: Any, prim_name: str | None = None) -> Any:
    """Return a value of one of some types."""
    types = valid_types if isinstance(valid_types, list | tuple) else [valid_types]
    return checks.require_type(*_names(arg_name, prim_name), arg_value, *types)


def check_isinstance(arg_name: str | None, arg_value: Any, classes: Any) -> Any:
    """Return an instance of some classes. Unlike `check_value_type`, refuse with a ValueError."""
    if not isinstance(arg_value, classes):
        raise ValueError(f"'{arg_name}' must be an instance of {classes}, but is {checks.describe(arg_value)}.")
    return arg_value


def check_number(arg_name: str | None, arg_value: Any, value: Any, rel: Rel, prim_name: str | None = None) -> Any:
    """Return a value that stands in a relation to another."""
    (who, name), (sign, holds) = _names(arg_name, prim_name), _RELATIONS[rel]
    if not holds(arg_value, value):
        raise ValueError(f"{who} needs '{name}' {sign} {value}, but got {arg_value}.")
    return arg_value


def check(
    arg_name: str, arg_value: Any, value_name: str, value: Any, rel: Rel = EQ, prim_name: str | None = None
) -> Any:
    """Return a value that stands in a relation to another."""
    return check_number(arg_name, arg_value, value, rel, prim_name)


def check_int(arg_value: Any, value: int, rel: Rel, arg_name: str | None = None, prim_name: str | None = None) -> Any:
    """Return an int that stands in a relation to another."""
    return check_number(arg_name, checks.require_int(*_names(arg_name, prim_name), arg_value), value, rel, prim_name)


def check_equal_int(arg_value: Any, value: int, arg_name: str | None = None, prim_name: str | None = None) -> Any:
    """Return an int that equals another."""
    return check_int(arg_value, value, EQ, arg_name, prim_name)


def check_string(arg_value: Any, valid_values: Any, arg_name: str | None = None, prim_name: str | None = None) -> Any:
    """Return one of some strings."""
    return checks.require_choice(*_names(arg_name, prim_name), arg_value, valid_values)


def _of_type(kind: type, rel: Rel | None = None) -> Callable[..., Any]:
    def checked(arg_value: Any, arg_name: str | None = None, prim_name: str | None = None) -> Any:
        check_value_type(arg_name, arg_value, kind, prim_name)
        return arg_value if rel is None else check_number(arg_name, arg_value, 0, rel, prim_name)

    return checked


def _in_range(kind: type) -> Callable[..., Any]:
    def checked(
        arg_value: Any,
        lower_limit: float,
        upper_limit: float,
        rel: Rel,
        arg_name: str | None = None,
        prim_name: str | None = None,
    ) -> Any:
        check_value_type(arg_name, arg_value, kind, prim_name)
        checks.require_number(*_names(arg_name, prim_name), arg_value, lower_limit, upper_limit, _ENDS[rel])
        return arg_value

    return checked


check_bool, check_is_int, check_is_float = _of_type(bool), _of_type(int), _of_type(float)
check_positive_int, check_non_negative_int = _of_type(int, GT), _of_type(int, GE)
check_positive_float, check_non_negative_float = _of_type(float, GT), _of_type(float, GE)
check_int_range, check_float_range = _in_range(int), _in_range(float)


def twice(x: Any) -> tuple[int, ...]:
    """Return a positive int, or a pair of them, as a pair."""
    return checks.as_ints("twice", "value", x, 2, at_least=1)


Validator = sys.modules[__name__]  # early releases had these functions in a class
