"""Compiling for an accelerator as MindSpore's options say."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax

from sporax._src.backend.devices import is_deterministic, platform
from sporax._src.backend.precision import product_precision
from sporax._src.core.context import options


def gpu_compiler_options() -> dict[str, Any]:
    """Return the `compiler_options` for `jax.jit` on a GPU."""
    # Ranks that shared the search for fast kernels would wait for one that runs another program, or has it on disk.
    chosen = {"xla_gpu_shard_autotuning": False}
    return chosen | {"xla_gpu_deterministic_ops": True} if is_deterministic() else chosen


def accelerator_jit(function: Callable[..., Any], **settings: Any) -> Any:
    """`jax.jit` for the options as they are now."""

    @functools.wraps(function)
    def precise(*arguments: Any) -> Any:
        with product_precision():
            return function(*arguments)

    return jax.jit(precise, compiler_options=gpu_compiler_options() if platform() == "gpu" else None, **settings)


def options_key() -> tuple[object, ...]:
    """Return all that the functions here depend on."""
    return platform(), options["deterministic"], options["matmul_allow_tf32"], options["conv_allow_tf32"]
