"""Moving arrays between processes, by small programs that are the same on every rank."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sporax._src.backend import cluster
from sporax._src.backend.devices import platform
from sporax._src.core.ir import Array

_AXIS = "ranks"
_COMBINE: dict[str, Callable[..., Array]] = {"sum": jnp.sum, "max": jnp.max, "min": jnp.min, "prod": jnp.prod}


def all_reduce(x: Array, op: str) -> Array:
    """Combine the arrays of all ranks."""
    if op == "sum" and x.dtype != bool:
        return lax.psum(x, _AXIS)
    # There is no `pprod`, and whether `pmax` keeps a NaN depends on the rank that has it.
    return _COMBINE[op](lax.all_gather(x, _AXIS), axis=0).astype(x.dtype)


def all_gather(x: Array) -> Array:
    """Join the arrays of all ranks along the first axis."""
    return lax.all_gather(x, _AXIS, tiled=True)


def reduce_scatter(x: Array, op: str) -> Array:
    """Combine the arrays of all ranks, and keep this rank's rows."""
    if op == "sum" and x.dtype != bool:
        return lax.psum_scatter(x, _AXIS, tiled=True)
    shares = x.reshape(lax.axis_size(_AXIS), -1, *x.shape[1:])
    return _COMBINE[op](lax.all_to_all(shares, _AXIS, 0, 0), axis=0).astype(x.dtype)


def broadcast(x: Array, root: int) -> Array:
    """Take the array of one rank. It travels as integers, to which adding zeros changes no bit."""
    if x.dtype.kind == "c":
        return lax.complex(broadcast(x.real, root), broadcast(x.imag, root))
    bits = x.view(f"uint{8 * x.dtype.itemsize}")
    return lax.psum(jnp.where(lax.axis_index(_AXIS) == root, bits, 0), _AXIS).view(x.dtype)


def all_to_all(x: Array, split_axis: int, concat_axis: int) -> Array:
    """Send one part to each rank, and join the parts that arrive."""
    return lax.all_to_all(x, _AXIS, split_axis, concat_axis, tiled=True)


@functools.cache
def _program(body: Callable[..., Array], options: tuple[Any, ...], ranks: tuple[int, ...]) -> tuple[Any, NamedSharding]:
    def on_each_rank(x: Array) -> Array:
        return body(x, *options)

    backend = "cpu" if platform() == "cpu" else None
    mesh, rows = Mesh(np.array([jax.local_devices(rank, backend)[0] for rank in ranks]), (_AXIS,)), PartitionSpec(_AXIS)
    program = jax.shard_map(on_each_rank, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    return jax.jit(program), NamedSharding(mesh, rows)


def run(body: Callable[..., Array], options: tuple[Any, ...], ranks: tuple[int, ...], x: Array) -> Array:
    """Return `body(x, *options)` for one of the functions above. Each rank's `x` is some rows of one global array."""
    if not x.shape:
        return run(body, options, ranks, x.reshape(1)).reshape(())
    program, sharding = _program(body, options, ranks)
    local = jax.device_put(x, *sharding.addressable_devices)
    whole = jax.make_array_from_single_device_arrays((len(ranks) * len(x), *x.shape[1:]), sharding, [local])
    # Two groups' programs must not be in flight at once, or their members could start them in different orders.
    return cluster.uncommitted(program(whole).addressable_data(0).block_until_ready())
