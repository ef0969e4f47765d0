"""Cache keys for arbitrary Python values."""

from __future__ import annotations

from typing import Any

import numpy as np

_OWN_KEYS = frozenset({int, str, bytes, type(None), type(Ellipsis), range})


class ByIdentity:
    """A key that equals only another key for the very same object, which it keeps alive."""

    __slots__ = ("target",)

    def __init__(self, target: Any) -> None:
        self.target = target

    def __hash__(self) -> int:
        return id(self.target)

    def __eq__(self, other: object) -> bool:
        return type(other) is ByIdentity and other.target is self.target


def freeze(x: Any) -> Any:
    """Return a key that tells apart all that can behave differently, such as 1, 1.0 and True, or 0.0 and -0.0."""
    kind = type(x)
    if kind in _OWN_KEYS:
        return x
    if kind in (bool, float, complex):
        return kind, repr(x)
    if isinstance(x, tuple | list):
        return (kind, *map(freeze, x))
    if isinstance(x, dict):
        return (kind, *((freeze(name), freeze(item)) for name, item in x.items()))
    if kind is slice:
        return kind, freeze((x.start, x.stop, x.step))
    if isinstance(x, np.ndarray | np.generic) and x.dtype != object:
        return kind, x.dtype, x.shape, x.tobytes()
    if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        return (kind, *(freeze(getattr(x, name)) for name in kind.__dataclass_fields__))
    if isinstance(x, np.dtype | frozenset):
        return x
    return ByIdentity(x)
