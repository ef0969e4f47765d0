"""Keywords that MindSpore spells differently from one function or release to the next."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_SYNONYMS = (("axis", "dim"), ("keep_dims", "keepdims", "keepdim"), ("input", "x", "input_x"))


def either_spelling(function: F, **others: str) -> F:
    """Let a function take `dim` for `axis`, `keepdim` for `keep_dims`, `x` for `input`, and the other way round.

    `others` gives more keywords, each with the parameter that it stands for.
    """
    parameters = inspect.signature(function).parameters
    own = {other: name for group in _SYNONYMS for name in group if name in parameters for other in group}
    own.update({name: name for name in parameters}, **others)

    @functools.wraps(function)
    def respelled(*arguments: Any, **keywords: Any) -> Any:
        if not keywords:
            return function(*arguments)
        if keywords.get("out", True) is None:  # `np.all(x)` and its kin call the method with it
            del keywords["out"]
        renamed = {own.get(name, name): value for name, value in keywords.items()}
        if len(renamed) < len(keywords):
            raise TypeError(f"{function.__qualname__} got one argument under two names: {', '.join(keywords)}.")
        return function(*arguments, **renamed)

    vars(respelled)["__spellings__"] = own  # for `sporax check`
    return cast(F, respelled)


def also_named(**others: str) -> Callable[[F], F]:
    """`either_spelling` as a decorator, for a `__call__` that operators with different keywords share."""
    return lambda function: either_spelling(function, **others)


def whichever(argument: T | None, respelled: T | None) -> T:
    """Return an argument that a signature lists under two names. If neither was given, a later check refuses None."""
    return cast(T, respelled if argument is None else argument)
