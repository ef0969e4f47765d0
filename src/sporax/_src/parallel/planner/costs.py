"""What computing and communicating take on a described machine."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sporax._src.parallel.planner.layouts import ALL_REDUCE, ALL_TO_ALL, PERMUTE, Axes, Layout, Mesh, size_of
from sporax._src.parallel.planner.strategies import Choices, Layouts, layouts_of


@dataclass(frozen=True)
class Hardware:
    """One device and its links to the others, in operations, bytes and seconds."""

    device_flops: float
    device_memory_capacity: float
    memory_bandwidth: float
    link_bandwidth: float  # inside a machine
    link_latency: float
    devices_per_machine: int  # 0 if all are in one
    network_bandwidth: float  # between machines, for each device
    network_latency: float

    def collective(self, kind: str, size: Any, devices: Any, machines: Any = 1) -> Any:
        """Return the seconds of a collective that leaves `size` bytes on each device, in and among machines."""
        near = devices / machines
        if kind == PERMUTE:
            inside, between = machines == 1, machines > 1
        elif kind == ALL_TO_ALL:
            inside, between = (1 - 1 / near) / machines, 1 - 1 / machines
        else:
            rounds = 2 if kind == ALL_REDUCE else 1
            inside, between = rounds * (1 - 1 / near), rounds * (1 - 1 / machines) / near
        latency = (machines > 1) * self.network_latency + (machines == 1) * self.link_latency
        return (devices > 1) * (latency + size * (inside / self.link_bandwidth + between / self.network_bandwidth))

    def first_inner_axis(self, mesh: Mesh) -> int:
        """Return the axis from which on a mesh stays inside a machine. Devices are numbered machine by machine."""
        return next(axis for axis in range(len(mesh) + 1) if self.devices_per_machine % math.prod(mesh[axis:]) == 0)

    def __str__(self) -> str:
        network = (
            f" among the {self.devices_per_machine} of a machine, and of {self.network_bandwidth / 1e9:g} GB/s and "
            f"{self.network_latency * 1e6:g} us between machines"
        )
        return (
            f"{self.device_flops / 1e12:g} TFLOP/s and {self.device_memory_capacity / 2**30:.4g} GiB at "
            f"{self.memory_bandwidth / 1e9:g} GB/s, with links of {self.link_bandwidth / 1e9:g} GB/s and "
            f"{self.link_latency * 1e6:g} us{network * bool(self.devices_per_machine)}"
        )


@functools.lru_cache(maxsize=1 << 14)
def layout_among_machines(hardware: Hardware, mesh: Mesh, layout: Layout) -> Layout:
    """Return what remains of a layout if each machine is seen as one device."""
    inner = hardware.first_inner_axis(mesh)
    return tuple([tuple([axis for axis in axes if axis < inner]) for axes in layout])


@functools.lru_cache(maxsize=4096)
def among_machines(hardware: Hardware, layouts: Layouts) -> Layouts:
    """Return `layout_among_machines` for each of some layouts."""
    return layouts_of(layouts.mesh, tuple([layout_among_machines(hardware, layouts.mesh, x) for x in layouts.items]))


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


@functools.lru_cache(maxsize=4096)
def partial_sums(hardware: Hardware, choices: Choices, tensor: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bytes of an output or an operand's gradient on a device, and the devices and machines with a term."""
    layouts = choices.tensors[tensor]
    machines = among_machines(hardware, choices.factors).parts / among_machines(hardware, layouts).parts
    return choices.work.sizes[tensor] / layouts.parts, choices.parts / layouts.parts, machines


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
    return 1 - held


def resharding(hardware: Hardware, source: Layouts, target: Layouts, size: int) -> np.ndarray:
    """Return, for each pair of layouts, the seconds to fetch what a device lacks of a tensor of `size` bytes.

    That is a lower bound on the cost of the route, which is too slow to find for every pair.
    """
    lacking = _lacking(source, target) / target.parts
    seconds = (lacking > 0) * hardware.link_latency + lacking * (size / hardware.link_bandwidth)
    if not hardware.first_inner_axis(source.mesh):
        return seconds
    old, new = among_machines(hardware, source), among_machines(hardware, target)
    # What a whole machine lacks comes over the network, shared among the devices that hold different parts.
    afar = _lacking(old, new) / np.maximum(target.parts, np.outer(source.parts / old.parts, new.parts))
    slower = max(0, 1 / hardware.network_bandwidth - 1 / hardware.link_bandwidth)
    return seconds + (afar > 0) * max(0, hardware.network_latency - hardware.link_latency) + afar * (size * slower)
