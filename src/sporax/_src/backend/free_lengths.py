"""Teaches JAX to trace kernels with a FreeLength in a shape, as it does with symbolic dimensions of its own."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax._src import core, dtypes
from jax._src.numpy import einsum
from jax.extend.core import Primitive

from sporax._src.core.ir import Array
from sporax._src.core.lengths import FreeLength, is_free

_length = Primitive("length")


def _type_of(value: FreeLength) -> core.ShapedArray:
    return core.ShapedArray((), value.values.dtype, weak_type=True)


def _as_array(value: FreeLength) -> Array:
    return _length.bind(value=value)


def _contraction_order(*operands: Any, **options: Any) -> tuple[list[Any], Any]:
    """Plan an einsum for typical lengths."""

    def typical(x: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct([int(n.values[0]) if is_free(n) else n for n in x.shape], np.float32)

    stand_ins = [typical(x) if hasattr(x, "dtype") else x for x in operands]
    arrays, steps = einsum.opt_einsum.contract_path(*stand_ins, **options)
    return [operands[list(map(id, stand_ins)).index(id(x))] for x in arrays], steps


def register() -> None:
    """Do so, for the rest of the process."""
    _length.def_abstract_eval(_type_of)
    FreeLength.dimension_as_value = FreeLength.__jax_array__ = _as_array  # type: ignore[attr-defined]
    core.pytype_aval_mappings[FreeLength] = _type_of
    dtypes.register_weak_scalar_type(FreeLength)
    dtypes.python_scalar_types.add(FreeLength)
    dtypes.python_scalar_types_to_dtypes[FreeLength] = np.dtype(np.int64)
    dtypes.register_canonicalize_value_handler(FreeLength, None)
    einsum._poly_einsum_handlers[FreeLength] = _contraction_order  # type: ignore[index]
