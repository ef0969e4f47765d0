"""The device that work goes to, and meshes of real devices or of virtual ones on a CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import jax.extend.backend
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from sporax._src.core.context import options
from sporax._src.core.hardware import platform as platform
from sporax._src.core.ir import Array

MOST_VIRTUAL_DEVICES = 1024  # each takes a few threads


def is_deterministic() -> bool:
    """Tell whether the program has asked for runs that repeat bit for bit, with `deterministic="ON"`."""
    return options["deterministic"] == "ON"


def all_devices() -> list[jax.Device]:
    """Return the devices, of all processes, of the kind that work goes to."""
    return jax.devices("cpu" if platform() == "cpu" else None)


def mesh_of(shape: Sequence[int]) -> Mesh:
    """Return a mesh of the first devices. One process on a CPU makes as many as it needs."""
    count = math.prod(shape)
    if len(all_devices()) < count:
        _add_virtual_devices(count)
    names = tuple(map(_axis_name, range(len(shape))))
    return Mesh(np.array(all_devices()[:count]).reshape(shape), names, axis_types=(AxisType.Auto,) * len(shape))


def any_mesh_of(shape: Sequence[int]) -> AbstractMesh:
    """Return the mesh that stands, in a constraint, for whichever of this shape a program runs on."""
    names = tuple(map(_axis_name, range(len(shape))))
    return AbstractMesh(tuple(shape), names, axis_types=(AxisType.Auto,) * len(shape))


def rows_of(mesh: Mesh) -> list[Mesh]:
    """Return a mesh for each place along the first axis."""
    rows = [mesh.devices[place, ...] for place in range(len(mesh.devices))]
    return [Mesh(row, mesh.axis_names[:-1], axis_types=mesh.axis_types[:-1]) for row in rows]


def _add_virtual_devices(count: int) -> None:
    if platform() != "cpu" or jax.process_count() > 1:
        raise RuntimeError(
            f"The plan needs {count} devices, but there are {len(all_devices())}. Lower device_num, or run it on "
            "virtual devices: in one process, with set_context(device_target='CPU'). A process that is given a "
            "device_id has only that GPU."
        )
    if count > MOST_VIRTUAL_DEVICES:
        raise RuntimeError(
            f"Sporax can plan for {count} devices, but runs at most {MOST_VIRTUAL_DEVICES} virtual ones."
        )
    jax.extend.backend.clear_backends()  # arrays that exist stay usable, and executables are compiled again
    jax.config.update("jax_num_cpu_devices", count)


def _axis_name(axis: int) -> str:
    return f"axis{axis}"


def sharding_on(mesh: Mesh | AbstractMesh, layout: Sequence[Sequence[int]]) -> NamedSharding:
    """Return the sharding that splits each dimension along some axes of a mesh."""
    return NamedSharding(mesh, PartitionSpec(*[tuple(map(_axis_name, axes)) or None for axes in layout]))


def scatter(whole: np.ndarray, sharding: NamedSharding) -> Array:
    """Copy to each device of this process its part of an array."""
    return jax.make_array_from_callback(whole.shape, sharding, lambda index: np.array(whole[index]), whole.dtype)


def from_parts(parts: Sequence[Array], shape: Sequence[int], dtype: np.dtype, sharding: NamedSharding) -> Array:
    """Return the array of which this process has some parts, or none if the mesh has no device of its."""
    placed = [jax.device_put(part, device) for part, device in zip(parts, sharding.addressable_devices, strict=True)]
    return jax.make_array_from_single_device_arrays(tuple(shape), sharding, placed, dtype=dtype)


def gather(array: Array) -> np.ndarray:
    """Return a copy of all of a sharded array. If other processes have parts of it, they must call this too."""
    if not array.is_fully_addressable:
        everywhere = jax.device_put(array, NamedSharding(array.sharding.mesh, PartitionSpec()))
        return np.array(everywhere.addressable_data(0))
    whole = np.empty(array.shape, array.dtype)
    for shard in array.addressable_shards:
        if shard.replica_id == 0:
            whole[shard.index] = shard.data
    return whole


def finish(arrays: Sequence[Array], mesh: Mesh) -> None:
    """Wait for a step on CPU devices, whose collectives can deadlock when many steps are queued."""
    if mesh.devices.flat[0].platform == "cpu":
        jax.block_until_ready(arrays)
