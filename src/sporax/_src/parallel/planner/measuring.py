"""The figures of the cost model, as the devices of this process or this job show them."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sporax._src.backend import devices
from sporax._src.core.ir import Array
from sporax._src.parallel.groups import barrier, get_local_rank_size, world_size

_RUNS = 3
_LONG_ENOUGH = 0.02  # seconds, beside which a call's own cost is small
_CHAIN = 16  # collectives or passes over memory in one call, for the same reason


def _seconds(function: Callable[[Array], Array], x: Array) -> float:
    """Return the best of a fixed number of runs, so that all ranks make the same calls. The first one compiles."""
    compiled, times = jax.jit(function), []
    for _ in range(1 + _RUNS):
        start = time.perf_counter()
        compiled(x).block_until_ready()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def _flops(dtype: str) -> float:
    for side in (1 << power for power in range(9, 15)):
        seconds = _seconds(lambda x: jnp.matmul(x, x, precision="highest"), jnp.ones((side, side), dtype))
        if seconds > _LONG_ENOUGH:
            break
    return 2 * side**3 / seconds


def _memory_bandwidth(size: int) -> float:
    def in_place(x: Array) -> Array:  # a new array would time the system's paging
        return jax.lax.fori_loop(0, _CHAIN, lambda _, y: 1 - y, x)

    return _CHAIN * 2 * size / _seconds(in_place, jnp.ones(size // 4, np.float32))


def _link(mesh: Mesh, axis: str, size: int) -> tuple[float, float]:
    """Return the bandwidth and the latency that explain a large and a small all-reduce along an axis."""
    each = PartitionSpec(mesh.axis_names)

    def all_reduce(length: int, count: int) -> float:
        def chain(x: Array) -> Array:
            for _ in range(count):
                x = jax.lax.psum(x * jax.lax.axis_index(axis), axis)  # XLA skips the sum of equal terms
            return x

        zeros = np.broadcast_to(np.float32(0), mesh.size * length)
        program = jax.shard_map(chain, mesh=mesh, in_specs=each, out_specs=each, check_vma=False)
        return _seconds(program, devices.scatter(zeros, NamedSharding(mesh, each))) / count

    latency, seconds = all_reduce(1, _CHAIN), all_reduce(size // 4, 1)
    return 2 * (1 - 1 / mesh.shape[axis]) * size / max(seconds - latency, seconds / 2), latency


def _capacity(sharers: int) -> float:
    if devices.platform() != "cpu":
        return jax.local_devices()[0].memory_stats()["bytes_limit"]
    if sys.platform == "win32":
        kilobytes = ctypes.c_uint64()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value / sharers
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / sharers


def measure(dtype: str) -> dict[str, float]:
    """Return options for `set_cost_model_context`. All ranks of a job must call this, and they measure at once."""
    everyone = devices.all_devices()
    near = get_local_rank_size() if world_size() > 1 else len(everyone)
    if len(everyone) % near:
        raise RuntimeError(f"Measuring needs equal machines, but this one has {near} of the {len(everyone)} devices.")
    size = 1 << (26 if devices.platform() == "cpu" else 30)  # bytes, more than a cache holds
    barrier()
    found = {
        "device_flops": _flops(dtype),
        "memory_bandwidth": _memory_bandwidth(size),
    }
    if devices.platform() != "cpu" or hasattr(os, "sysconf"):
        found["device_memory_capacity"] = _capacity(near)
    mesh = Mesh(np.reshape(everyone, (-1, near)), ("network", "link"))
    for axis in reversed(mesh.axis_names):
        if mesh.shape[axis] > 1:
            barrier()
            found[f"{axis}_bandwidth"], found[f"{axis}_latency"] = _link(mesh, axis, size // 4)
    return found | ({"devices_per_machine": near} if mesh.shape["network"] > 1 else {})
