"""Calling Python from an executable."""

from __future__ import annotations

from collections.abc import Callable

import jax
from jax.experimental import io_callback

from sporax._src.core.ir import Array
from sporax._src.core.state import state


def call_in_order(function: Callable[..., None], *arrays: Array) -> None:
    """Call a function on the values of some arrays at each run, once, and in program order."""
    if state.partitioning:  # JAX refuses to order the other kind on several devices
        io_callback(function, None, *arrays, ordered=True)
    else:
        jax.debug.callback(function, *arrays, ordered=True)
