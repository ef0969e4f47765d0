"""Telling XLA's CPU compiler where not to fuse."""

import jax
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

_GROUP = 8  # the most operands of a concatenation that XLA still fuses into it
_call = jax.jit(lax.optimization_barrier)


def finished(x: Array) -> Array:
    """Return x, written to memory once instead of being computed inside the loop of each reader.

    XLA drops a barrier before it fuses, but keeps a call that it may not inline.
    """
    with set_xla_metadata(inlineable="false"):
        return _call(x)


def join_in_groups(arrays: tuple[Array, ...], axis: int) -> Array:
    """Join many arrays. XLA would compile a loop for each of them, and does with one for each group."""
    if len(arrays) <= 2 * _GROUP:
        return NotImplemented
    axis %= arrays[0].ndim
    groups = [arrays[first : first + _GROUP] for first in range(0, len(arrays), _GROUP)]
    return lax.concatenate([finished(lax.concatenate(group, axis)) for group in groups], axis)
