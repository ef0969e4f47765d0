"""How the arguments of a planned program are spread over the processes of a job."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sporax._src.core.ir import Array, Shape
from sporax._src.core.placement import Counts
from sporax._src.parallel.context import is_planned, settings
from sporax._src.parallel.groups import world_size


def plans_across_processes() -> bool:
    """Tell whether compiled code is one program that all the processes of a job run together."""
    return world_size() > 1 and is_planned()


def uncompiled_gradient() -> RuntimeError:
    """Return the error for a gradient that no plan covers, with which the ranks would drift apart."""
    return RuntimeError(
        f"{settings['parallel_mode']} across processes needs gradients to be taken inside compiled code, but this runs "
        "eagerly. Use GRAPH_MODE or jit, where SPORAX_FALLBACK=error shows what does not compile; or use data_parallel."
    )


def shares_of(shapes: Sequence[Shape]) -> list[Counts]:
    """Return into how many parts `dataset_strategy` splits each dimension of each argument."""
    strategy = settings["dataset_strategy"]
    if strategy == "data_parallel":
        parts = max(1, world_size() // settings["pipeline_stages"])  # each stage's ranks share the whole batch
        return [(parts, *[1] * len(shape))[: len(shape)] for shape in shapes]
    if strategy == "full_batch" or len(strategy) != len(shapes):
        return [(1,) * len(shape) for shape in shapes]
    for counts, shape in zip(strategy, shapes, strict=True):
        if shape and (len(counts) != len(shape) or min(counts) < 1 or world_size() % math.prod(counts)):
            raise RuntimeError(
                f"dataset_strategy needs a count for each dimension of an input of shape {shape}, whose product "
                f"divides the {world_size()} processes, but got {counts}."
            )
    return [tuple(counts) if shape else () for counts, shape in zip(strategy, shapes, strict=True)]


def whole_shape(share: Shape, counts: Counts) -> Shape:
    """Return the shape of a tensor from that of one part."""
    return tuple([length * count for length, count in zip(share, counts, strict=True)])


def assembled(share: np.ndarray, counts: Counts, sharding: NamedSharding) -> Array:
    """Join the parts that the ranks have. As in MindSpore, they are in row-major order, and then start again."""
    names = [f"dim{dim}" for dim in range(len(counts))]
    arrival = NamedSharding(Mesh(sharding.mesh.devices.reshape(-1, *counts), ("copies", *names)), PartitionSpec(*names))
    own = jax.device_put(share.copy(), *arrival.addressable_devices)
    array = jax.make_array_from_single_device_arrays(whole_shape(share.shape, counts), arrival, [own])
    return jax.device_put(array, sharding).block_until_ready()
