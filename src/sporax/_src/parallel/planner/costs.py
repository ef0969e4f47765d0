"""What computing and communicating take on a described machine."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from sporax._src.parallel.planner.layouts import ALL_GATHER, ALL_REDUCE, ALL_TO_ALL, Axes, Mesh, size_of
from sporax._src.parallel.planner.strategies import Choices, Layouts


@dataclass(frozen=True)
class Hardware:
    """One device and its link to the others, in operations, bytes and seconds."""

    device_flops: float
    device_memory_capacity: float
    memory_bandwidth: float
    link_bandwidth: float
    link_latency: float

    def collective(self, kind: str, size: Any, devices: Any) -> Any:
        """Return the seconds of a ring collective that leaves `size` bytes on each device."""
        share = {ALL_REDUCE: 2 - 2 / devices, ALL_GATHER: 1 - 1 / devices, ALL_TO_ALL: 1 - 1 / devices}.get(kind, 1)
        return (devices > 1) * (self.link_latency + share * size / self.link_bandwidth)

    def __str__(self) -> str:
        return (
            f"{self.device_flops / 1e12:g} TFLOP/s and {self.device_memory_capacity / 2**30:g} GiB at "
            f"{self.memory_bandwidth / 1e9:g} GB/s, with links of {self.link_bandwidth / 1e9:g} GB/s and "
            f"{self.link_latency * 1e6:g} us"
        )


@functools.lru_cache(maxsize=4096)
def computing(hardware: Hardware, choices: Choices, gradients: int) -> np.ndarray:
    """Return the seconds of an operator under each strategy. Each gradient is taken to cost as much again."""
    signature = choices.work.signature
    local = [size / layouts.parts for size, layouts in zip(choices.work.sizes, choices.tensors, strict=True)]
    if signature.reads_part:
        local[0] = local[0] * bool(gradients) / 2 + np.minimum(local[0], local[-1])  # its gradient is dense
    moved = sum(local, np.zeros(len(choices.counts))) * (not signature.is_view)
    return (1 + gradients) * np.maximum(
        signature.flops / choices.parts / hardware.device_flops, moved / hardware.memory_bandwidth
    )


def partial_sums(choices: Choices, tensor: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of an output or an operand's gradient on each device, and how many hold a term of its sum."""
    work = choices.work
    lacking = [factor not in work.dims[tensor] for factor in work.factors]
    terms = np.array(choices.counts, float).reshape(len(choices.counts), -1)[:, lacking].prod(1)
    return work.sizes[tensor] / choices.tensors[tensor].parts, terms


def _held(mesh: Mesh, source: Axes, target: Axes) -> float:
    """Return the share of its new part of one dimension that every device holds already."""
    if source[: len(target)] != target[: len(source)]:
        return 0
    return 1 / size_of(mesh, source[len(target) :])


@functools.lru_cache(maxsize=512)
def _lacking(source: Layouts, target: Layouts) -> np.ndarray:
    held = np.ones((len(source.items), len(target.items)))
    for old, new in zip(zip(*source.items, strict=True), zip(*target.items, strict=True), strict=True):
        rows, columns = ({axes: place for place, axes in enumerate(set(side))} for side in (old, new))
        shares = np.array([[_held(source.mesh, a, b) for b in columns] for a in rows])
        held *= shares[np.ix_([rows[axes] for axes in old], [columns[axes] for axes in new])]
    return (1 - held) / target.parts


def resharding(hardware: Hardware, source: Layouts, target: Layouts, size: int) -> np.ndarray:
    """Return, for each pair of layouts, the seconds to fetch what a device lacks of a tensor of `size` bytes.

    That is a lower bound on the cost of the route, which is too slow to find for every pair.
    """
    lacking = _lacking(source, target)
    return (lacking > 0) * hardware.link_latency + lacking * (size / hardware.link_bandwidth)
