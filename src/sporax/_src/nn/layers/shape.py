"""Layers that rearrange their input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sporax._src.core.checks import (
    as_axis,
    require_int,
    require_tensor,
    require_type,
)
from sporax._src.core.tensor import Tensor
from sporax._src.nn.cell import Cell

__all__ = ["Identity", "Flatten", "Unflatten"]


class Identity(Cell):
    """Return the input. Any arguments are accepted, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, input: Any) -> Any:
        return input


class Flatten(Cell):
    """Join the axes from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = require_int(self, "start_dim", start_dim), require_int(self, "end_dim", end_dim)

    def construct(self, x: Tensor) -> Tensor:
        shape = require_tensor(self, "x", x).shape
        start, end = as_axis(self, self.start_dim, x.ndim, "start_dim"), as_axis(self, self.end_dim, x.ndim, "end_dim")
        if start > end:
            raise ValueError(
                f"Flatten needs 'start_dim' before 'end_dim', but got {start} and {end} for shape {shape}."
            )
        return x.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


class Unflatten(Cell):
    """Split an axis into several."""

    def __init__(self, axis: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.axis = require_int(self, "axis", axis)
        self.unflattened_size = require_type(self, "unflattened_size", unflattened_size, tuple, list)

    def construct(self, input_x: Tensor) -> Tensor:
        axis = as_axis(self, self.axis, require_tensor(self, "input_x", input_x).ndim)
        return input_x.reshape(*input_x.shape[:axis], *self.unflattened_size, *input_x.shape[axis + 1 :])
