"""How a kernel is replaced by a faster one for the platform that it runs on. The table is in `rules.py`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, Literal, ParamSpec, TypeVar

from sporax._src.backend.arrays import on_host
from sporax._src.core.context import get_context
from sporax._src.core.state import changed, state

P = ParamSpec("P")
R = TypeVar("R")

# "mesh" is a program that XLA splits among devices, and "NumPy" is eager work on arrays that XLA never sees.
Platform = Literal["CPU", "GPU", "TPU", "mesh", "NumPy"]


def current_platform() -> Platform | None:
    """Return the platform of the program that is being traced, or None if the user asks for plain XLA."""
    if state.partitioning:
        return "mesh"
    return get_context("device_target") if tuning_is_on() else None


def tuning_is_on() -> bool:
    """Tell whether anything but plain XLA is allowed."""
    return os.environ.get("SPORAX_TUNING") != "off"


def without_native_rules() -> AbstractContextManager[None]:
    """Trace only what JAX can differentiate, map and export, for the length of a block."""
    return changed(native_allowed=False)


class NeedsXLAError(Exception):
    """A kernel got NumPy arrays, and no rule takes them."""


class Kernel(Generic[P, R]):
    """Marks a function of arrays that rules may replace. Calling it runs the first that accepts, or else `plain`."""

    _takes_numpy = True

    def __init__(self, plain: Callable[P, R]) -> None:
        self.plain = plain
        self.rules: dict[Platform | None, list[Rule]] = {}
        functools.update_wrapper(self, plain)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        is_numpy = on_host(args[0][0] if type(args[0]) is tuple else args[0])
        for rule in self.rules.get("NumPy" if is_numpy else current_platform(), ()):
            is_allowed = not rule.native or (state.native_allowed and tuning_is_on())
            if is_allowed and (result := rule.lower(*args, **kwargs)) is not NotImplemented:
                return result
        if is_numpy and not self._takes_numpy:
            raise NeedsXLAError
        return self.plain(*args, **kwargs)


class JaxKernel(Kernel[P, R]):
    """A kernel that is written with JAX. On NumPy arrays, only a rule can compute it."""

    _takes_numpy = False


@dataclass(frozen=True)
class Rule:
    """Another way to compute a kernel on one platform.

    `lower` takes the kernel's arguments, and returns `NotImplemented` for shapes and types that it leaves to the next
    rule. It may call kernels itself. A rule is `native` if JAX cannot see inside it, as with a call through the FFI.
    """

    kernel: Kernel[..., Any]
    platform: Platform
    lower: Callable[..., Any]
    native: bool = False


def use_rules(rules: Iterable[Rule]) -> None:
    """Have kernels try these rules, in this order."""
    for rule in rules:
        rule.kernel.rules.setdefault(rule.platform, []).append(rule)
