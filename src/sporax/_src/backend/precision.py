"""How exact float32 products are on an accelerator. XLA's default is TF32 on a GPU, and bfloat16 on a TPU."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import jax
from jax import lax

from sporax._src.backend.devices import platform
from sporax._src.core.context import options


def product_precision() -> AbstractContextManager[Any]:
    """Keep the products that a block traces in float32, unless MindSpore's option allows less."""
    allowed = platform() == "gpu" and options["matmul_allow_tf32"]
    return jax.default_matmul_precision("default" if allowed else "highest")


def convolution_precision() -> lax.Precision | None:
    """Return the precision of a convolution, which has an option of its own on a GPU."""
    if platform() != "gpu":
        return None
    return lax.Precision.DEFAULT if options["conv_allow_tf32"] else lax.Precision.HIGHEST
