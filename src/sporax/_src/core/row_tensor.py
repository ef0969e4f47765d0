"""RowTensor."""

from __future__ import annotations

from dataclasses import dataclass

from sporax._src.core.checks import INTEGER, as_ints, require_kind, require_tensor
from sporax._src.core.tensor import Tensor

__all__ = ["RowTensor"]


@dataclass(eq=False, init=False)
class RowTensor:
    """A tensor of shape `dense_shape` that is zero but for the rows `indices`, which hold `values`.

    MindSpore uses it for the gradient of `SparseGatherV2`. Gradients here are always dense.
    """

    indices: Tensor
    values: Tensor
    dense_shape: tuple[int, ...]

    def __init__(
        self,
        indices: Tensor,
        values: Tensor,
        shape: tuple[int, ...] | None = None,
        *,
        dense_shape: tuple[int, ...] | None = None,
    ) -> None:
        self.indices, self.values = require_tensor(self, "indices", indices), require_tensor(self, "values", values)
        self.dense_shape = as_ints(self, "shape", dense_shape if shape is None else shape, at_least=0)
        require_kind(self, "indices", indices.dtype, INTEGER)
        if indices.ndim != 1 or values.shape != indices.shape + self.dense_shape[1:]:
            raise ValueError(
                f"RowTensor needs a row of shape {self.dense_shape[1:]} for each index, "
                f"but got indices of shape {indices.shape} and values of shape {values.shape}."
            )
