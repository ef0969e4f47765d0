"""The calls to LAPACK and to XLA's own routines in files of version 1, as basic operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp

from sporax._src.core.ir import Array
from sporax._src.train.export.basic import OPERATIONS
from sporax._src.train.export.mindir.bytecode import TensorType


def external_call(target: str, inputs: list[Array], types: Sequence[TensorType], setting: Callable[[str], Any]) -> Any:
    """Return the results of a call. One that JAX does not read is zero, and so is a status, which means success."""
    if target.startswith("lapack_"):
        found = _lapack(target.removeprefix("lapack_")[1:].removesuffix("_ffi"), inputs, setting)
    elif target in ("mhlo.topk", "TopK"):
        found = OPERATIONS["top_k"](*inputs, k=types[0].shape[-1], axis=-1)
    elif target == "Sharding":
        found = inputs
    elif target.startswith("mhlo."):
        found = [OPERATIONS[target.removeprefix("mhlo.")](*inputs)]
    else:
        raise ValueError(f"GraphCell cannot run '{target}', a routine of the device that exported this file.")
    found = [*found, *[None] * (len(types) - len(found))]
    return [jnp.zeros(*kind) if x is None else x.astype(kind.dtype) for x, kind in zip(found, types, strict=True)]


def _lapack(routine: str, inputs: list[Array], setting: Callable[[str], Any]) -> Sequence[Array | None]:
    def letter(name: str) -> str:
        return chr(setting("mhlo.backend_config")[name])

    x = inputs[0]
    match routine:
        case "getrf":
            factors, pivots, _ = OPERATIONS["lu"](x)
            return factors, pivots + 1
        case "potrf":
            return [OPERATIONS["cholesky"](x)]
        case "geqrf":
            return OPERATIONS["geqrf"](x)
        case "orgqr" | "ungqr":
            return [OPERATIONS["householder_product"](*inputs)]
        case "syevd" | "heevd":
            return OPERATIONS["eigh"](x, lower=letter("uplo") == "L")
        case "gesdd" | "gesvd" if letter("mode") == "N":
            return None, OPERATIONS["svd"](x, full_matrices=False, compute_uv=False)
        case "gesdd" | "gesvd":
            return None, *OPERATIONS["svd"](x, full_matrices=letter("mode") == "A", compute_uv=True)
        case "geev":
            values, *vectors = OPERATIONS["eig"](x, compute_left_eigenvectors=True, compute_right_eigenvectors=True)
            return (values, *vectors) if jnp.iscomplexobj(x) else (values.real, values.imag, *vectors)
        case "gtsv":
            return None, None, None, OPERATIONS["tridiagonal_solve"](*inputs)
        case "trsm":
            return [
                OPERATIONS["triangular_solve"](
                    *inputs[:2], left_side=letter("side") == "L", lower=letter("uplo") == "L",
                    transpose_a=letter("trans_x") != "N", conjugate_a=letter("trans_x") == "C",
                    unit_diagonal=letter("diag") == "U",
                )
            ]  # fmt: skip
    raise ValueError(f"GraphCell cannot run LAPACK's '{routine}'.")
