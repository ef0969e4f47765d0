"""Products with a Jacobian, as Cells."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sporax._src.nn.cell import Cell
from sporax._src.transforms.jacobians import jvp, vjp

__all__ = ["Jvp", "Vjp"]


class _OfFunction(Cell):
    def __init__(self, fn: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self.fn = fn


class Jvp(_OfFunction):
    """Take the inputs of `fn` and then a direction; return its output and its derivative in that direction."""

    def construct(self, *args: Any) -> tuple[Any, Any]:
        return jvp(self.fn, args[:-1], args[-1])


class Vjp(_OfFunction):
    """Take the inputs of `fn` and then its output's gradient; return its output and the inputs' gradients."""

    def construct(self, *args: Any) -> tuple[Any, Any]:
        output, pull_back = vjp(self.fn, *args[:-1])
        gradients = pull_back(args[-1])
        return output, gradients[0] if len(gradients) == 1 else gradients
