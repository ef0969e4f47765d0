"""Operators and graphs as JAX functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp

from sporax._src.backend.devices import platform
from sporax._src.core.ir import Array, Graph, Node
from sporax._src.core.primitive import Primitive


def platform_name() -> str:
    """Return what `jax.export` calls the platform that work goes to."""
    return "cpu" if platform() == "cpu" else jax.export.default_export_platform()


def kernel_of(op: Primitive) -> Callable[..., Any]:
    """Return an operator's kernel."""
    if not hasattr(op, "kernel"):
        raise RuntimeError(f"{op.name} has no kernel, so it can be compiled and planned but cannot run.")
    return op.kernel


def _run(node: Node, inputs: list[Any]) -> Any:
    cell = node.origin and node.origin.cell
    with jax.named_scope(f"{cell}/{node.op.name}" if cell else node.op.name):  # what a Profiler calls the kernel
        return kernel_of(node.op)(*inputs)


def evaluate(graph: Graph, arrays: Iterable[Array]) -> list[Array]:
    """Run the kernels of a graph on arrays that JAX is tracing."""
    return graph.evaluate(arrays, _run, lambda constant: jnp.asarray(constant.data))
