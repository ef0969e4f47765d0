"""What converted code calls, under the name `RUNTIME`."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from sporax._src.compiler.flow.builtins import REPLACEMENTS, with_key
from sporax._src.compiler.flow.conversion.functions import converted
from sporax._src.compiler.flow.merging import Spoiled, Unsure
from sporax._src.compiler.flow.tensor_expressions import and_, compare, if_else, not_, or_, subscript, truth, untruth
from sporax._src.compiler.flow.tensor_statements import Frame
from sporax._src.compiler.python.items import Items, as_sequence
from sporax._src.compiler.python.kinds import Reporting, is_ours, is_users
from sporax._src.compiler.python.session import current_session
from sporax._src.compiler.python.watcher import RUNTIME
from sporax._src.core.handle import Handle
from sporax._src.core.state import changed, state

__all__ = [
    "Frame", "and_", "as_sequence", "callee", "changing", "compare", "exposed", "generated", "global_named",
    "has_key_of", "if_else", "in_place", "load", "not_", "opened", "or_", "subscript", "truth", "trying", "untruth",
]  # fmt: skip

_TAKE_A_FUNCTION = (map, filter, functools.reduce)
_GIVE_ITEMS = (zip, enumerate, map, filter)


def callee(function: Any) -> Any:
    """Return what to call in place of a user's function, so that a capture sees its control flow."""
    if state.observer is None:
        return function
    found = _callee(function)
    if any(function is other for other in _GIVE_ITEMS):
        return lambda *args, **kwargs: Items(found(*args, **kwargs), _kind_of_items(function, args))
    return found


def _kind_of_items(function: Any, args: tuple[Any, ...]) -> Any:
    return list if function is filter or (function is map and isinstance(args[1], list)) else tuple


def _callee(function: Any) -> Any:
    session = current_session()
    if isinstance(function, types.FunctionType) and is_users(function):
        session.see_call(function)
        twin = converted(function, sys.modules[__name__])
        return twin if RUNTIME in twin.__code__.co_freevars else _watched(function, session.see_unconverted_call)
    if isinstance(function, types.MethodType) and is_users(function.__func__):
        return _method(callee(function.__func__), function.__self__)
    if type(function) is functools.partial:
        return functools.partial(callee(function.func), *function.args, **function.keywords)
    if any(function is other for other in _TAKE_A_FUNCTION):
        return lambda first, *rest: function(first if first is None else callee(first), *rest)
    call = inspect.getattr_static(type(function), "__call__", None)
    if isinstance(call, types.FunctionType) and is_users(call):
        return types.MethodType(callee(call), function)
    if id(function) in REPLACEMENTS:
        return REPLACEMENTS[id(function)]
    if isinstance(function, type) and is_users(function):
        return _watched(function, session.see_unconverted_call)
    is_trusted = session.see_library_call(function) or is_ours(call) or not callable(function)
    if isinstance(function, types.BuiltinMethodType) and function.__qualname__ == "list.sort":
        return with_key(function)
    return function if is_trusted else _watched(function, session.see_handed_over)


def _method(function: Callable[..., Any], owner: object) -> Callable[..., Any]:
    """In MindSpore's graphs, a method that was written without `self` does not get it."""
    method = types.MethodType(function, owner)
    if not isinstance(function, types.FunctionType) or function.__code__.co_varnames[:1] in (("self",), ("cls",)):
        return method

    def call(*args: Any, **kwargs: Any) -> Any:
        lacks_self = not _takes(function, (owner, *args), kwargs) and _takes(function, args, kwargs)
        return (function if lacks_self else method)(*args, **kwargs)

    return call


def _takes(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _watched(function: Any, see: Callable[[Any, list[Any]], None]) -> Any:
    """Return a function that tells `see` what it gives to `function`, inside which nothing is seen."""

    def call(*args: Any, **kwargs: Any) -> Any:
        see(function, [*args, *kwargs.values()])
        result = function(*args, **kwargs)
        if isinstance(result, types.ModuleType):
            current_session().see(result)
        return result

    return functools.update_wrapper(call, function, assigned=("__name__", "__qualname__"), updated=())


def generated(generator: Iterator[Any]) -> Iterator[Any]:
    """Return the value of a generator expression."""
    return generator if state.observer is None else Items(generator, list)


def has_key_of(x: Any) -> Any:
    """Return `x.has_key`, which a dict has in MindSpore's graphs."""
    return x.__contains__ if isinstance(x, dict) and not hasattr(x, "has_key") else x.has_key


def global_named(name: str) -> Any:
    """Return the first value of a variable that begins with `name += value`. In MindSpore's graphs it is the global."""
    scope = sys._getframe(1).f_globals
    if state.observer is not None:
        current_session().see_global(scope, name)
    return scope[name]


def exposed(x: Any) -> Any:
    """Return an object that is about to be compared or formatted."""
    if state.observer is not None and not isinstance(x, Handle | Reporting):
        current_session().see_whole(x)
    return x


def opened(x: Any) -> Any:
    """Return an object that is about to be asked for its `__dict__`."""
    if state.observer is not None:
        current_session().see_handed_over(vars, [x])
    return x


def changing(x: Any) -> Any:
    """Return what stands for `x` in `x[key] = value`, `x[key] += value` and `del x[key]`."""
    return x if state.observer is None else current_session().authorship.changing(x)


def in_place(x: Any) -> Any:
    """Return the value of the variable in `x += value`."""
    x = load(x)
    if state.observer is not None:
        current_session().authorship.claim(x)
    return x


def load(value: Any) -> Any:
    """Read a variable that a branch may have left unset or without one value."""
    return value() if type(value) is Unsure or type(value) is Spoiled else value


def trying() -> Any:
    """Mark the body of a `try` that has handlers."""
    return changed(in_try=True)
