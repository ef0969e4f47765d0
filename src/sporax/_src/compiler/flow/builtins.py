"""What captured code calls in place of the built-in functions that need a tensor's value or hide an access."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from sporax._src.compiler.flow.numbers import Number
from sporax._src.compiler.flow.tensor_expressions import TensorRange, as_bool, if_else, is_unknown, not_, user_number
from sporax._src.compiler.python.session import current_session
from sporax._src.core import dtypes
from sporax._src.core.checks import whole
from sporax._src.core.errors import Uncapturable
from sporax._src.core.handle import as_tensor, is_tensor
from sporax._src.core.lengths import is_free, larger, smaller
from sporax._src.core.state import state
from sporax._src.ops.host.printing import print_in_order


def _range(*bounds: Any) -> Any:
    bounds = tuple(map(whole, bounds))
    return TensorRange(*bounds) if any(map(is_unknown, bounds)) and len(bounds) <= 3 else range(*bounds)


def _len(x: Any) -> int:
    return x.shape[0] if is_tensor(x) and x.shape and is_free(x.shape[0]) else len(x)


def _sqrt(x: Any) -> float:
    return x**0.5 if is_free(x) else math.sqrt(x)


def _conversion(kind: type, dtype: dtypes.DType) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and is_unknown(args[0]) and args[0].size == 1:
            return user_number(as_tensor(args[0], dtype))
        if len(args) == 1 and is_free(args[0]):
            return math.trunc(args[0]) if kind is int else args[0] / 1
        return kind(*args, **kwargs)

    return convert


def _plain(x: Any) -> Any:
    """Return a Python number of the type that a Number stands for, and anything else as it is."""
    return dtypes.dtype_to_pytype(x.dtype)() if isinstance(x, Number) else x


def _isinstance(x: Any, kinds: Any) -> bool:
    return isinstance(_plain(x), kinds)


def with_key(builtin: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that sorts or picks as `builtin` does, with the calls of its `key` in sight."""
    return lambda *args, key=None, **kwargs: builtin(*args, key=key and current_session().converted(key), **kwargs)


def _extreme(builtin: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def extreme(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not args:
            return with_key(builtin)(*args, **kwargs)
        items = list(args[0] if len(args) == 1 else args)
        if not any(map(is_unknown, items)):
            is_open = any(map(is_free, items)) and all(isinstance(x, int | float) for x in items)
            return functools.reduce(larger if builtin is max else smaller, items) if is_open else builtin(items)
        return functools.reduce(lambda best, x: if_else(beats(x, best), lambda: x, lambda: best), items)

    return extreme


def _all(items: Iterable[Any]) -> Any:
    found: Any = True
    for item in items:
        holds = as_bool(item)
        if holds is False:
            return False
        found = holds if found is True else found & holds
    return found


def _any(items: Iterable[Any]) -> Any:
    return not_(_all(map(not_, items)))


def _next(*args: Any) -> Any:
    if state.scope is not None and state.scope.parent is not None:
        raise Uncapturable("a tensor decides whether an iterator advances")
    return next(*args)


def _by_name(builtin: Callable[..., Any], *, read: bool) -> Callable[..., Any]:
    def access(owner: Any, name: str, *rest: Any) -> Any:
        current_session().see_lookup(owner, name, read=read)
        return builtin(owner, name, *rest)

    return access


def _refusal(name: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise Uncapturable(f"{name}() hides which variables are used")

    return refuse


REPLACEMENTS: dict[int, Callable[..., Any]] = {
    id(range): _range,
    id(bool): as_bool,
    id(int): _conversion(int, dtypes.int64),
    id(float): _conversion(float, dtypes.float64),
    id(isinstance): _isinstance,
    id(len): _len,
    id(max): _extreme(max, operator.gt),
    id(min): _extreme(min, operator.lt),
    id(math.sqrt): _sqrt,
    id(sorted): with_key(sorted),
    id(all): _all,
    id(any): _any,
    id(getattr): _by_name(getattr, read=True),
    id(hasattr): _by_name(hasattr, read=True),
    id(setattr): _by_name(setattr, read=False),
    id(delattr): _by_name(delattr, read=False),
    id(eval): _refusal("eval"),
    id(exec): _refusal("exec"),
    id(globals): _refusal("globals"),
    id(next): _next,
    id(print): print_in_order,
}
