"""Options for XLA's CPU compiler."""

from typing import Any


def cpu_compiler_options() -> dict[str, Any]:
    """The `compiler_options` to give `jax.jit` for a program that runs on a CPU."""
    return {}
