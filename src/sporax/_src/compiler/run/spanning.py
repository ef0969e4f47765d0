"""A planned program that the processes of a job run together, each with one device."""

from __future__ import annotations

import copy
import functools
import math
import types
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jax.sharding import NamedSharding

from sporax._src.backend import devices
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.pipelined import OnStages
from sporax._src.compiler.run.program import Program
from sporax._src.compiler.run.sharded import OnMesh, ShardedProgram
from sporax._src.core.contents import contents
from sporax._src.core.handle import Handle, constant, read, wrap, write
from sporax._src.core.ir import Array, Value
from sporax._src.core.placement import Counts
from sporax._src.core.shields import is_ours
from sporax._src.ops.base.creation import zeros
from sporax._src.parallel import meetings, shares
from sporax._src.parallel.collectives import Broadcast
from sporax._src.parallel.groups import members, own_rank, world_size
from sporax._src.parallel.planner.annotation import Batching
from sporax._src.parallel.planner.split_tensors import Sharded, placed
from sporax._src.tensor.tensor import Tensor

_WHO = "A planned program"
_SAME_ON_ALL = (
    "All ranks must compile the same program, with nothing in it that depends on the rank, and give it the same "
    "tensors wherever dataset_strategy does not split them."
)


def stays_local(subject: Any) -> bool:
    """Tell whether this is a function of ours, which is compiled only for speed and stands for eager operators."""
    return isinstance(subject, types.FunctionType | types.MethodType) and is_ours(str(subject.__module__))


class Shares:
    """The arguments of a call on one rank, as parts of the `whole` arguments that the program is captured for."""

    def __init__(self, subject: Any, arguments: Arguments) -> None:
        tensors = arguments.tensors
        self.counts: list[Counts] = [(1,) * x.ndim for x in tensors]
        if getattr(subject, "__takes_data__", True):
            self.counts = shares.shares_of([x.shape for x in tensors])
        self.whole = copy.copy(arguments)
        self.whole.tensors = [
            wrap(Value(None, shares.whole_shape(x.shape, counts), x.dtype))
            for x, counts in zip(tensors, self.counts, strict=True)
        ]

    def planned(self, program: Program, batching: Batching) -> SpanningProgram:
        """Plan a program that was captured for the whole arguments."""
        found = SpanningProgram.of(program, self.whole, batching)
        found.split = {place: counts for place, counts in enumerate(self.counts) if math.prod(counts) > 1}
        if not found.split.keys().isdisjoint(program.sources[: program.state_count]):
            raise NotImplementedError(f"{_WHO} cannot write into an argument that dataset_strategy splits.")
        if found.split and all(node.placement.forward is None for node in program.graph.nodes):
            place, counts = next(iter(found.split.items()))
            found.batch = self.whole.tensors[place].shape[0], counts
        return found


@dataclass(eq=False)
class SpanningProgram(ShardedProgram):
    """Results are whole on every rank. Without gradients, those with a row for each example are split like the data."""

    split: dict[int, Counts] = field(default_factory=dict)  # by the place of an argument
    batch: tuple[int, Counts] | None = None  # the rows and the split of the first of those

    def on_mesh(self, donate: bool = True) -> OnMesh | OnStages:
        if (count := self.plan.task.devices * (self.pipeline.width if self.pipeline else 1)) != world_size():
            raise RuntimeError(f"{_WHO} needs device_num to be the job's {world_size()} processes, but got {count}.")
        return super().on_mesh(donate=False)  # a collective that raises would destroy the Parameters

    @functools.cached_property
    def _digest(self) -> int:
        return self.on_mesh().digest

    def _placed(self, inputs: Sequence[Handle], shardings: Sequence[NamedSharding]) -> list[Array]:
        splits = [self.split.get(source) for source in self.sources]
        common = 0
        for x, counts in zip(inputs, splits, strict=True):
            if counts and type(x.__storage__) is Sharded:
                raise RuntimeError(
                    f"{_WHO} needs this rank's share of the data, as dataset_strategy says, but got the whole result "
                    "of another. Compile the two as one function, or use full_batch."
                )
            if not (counts or x.__is_parameter__):
                common = zlib.crc32(contents(x, _WHO).tobytes(), common)
        # A Parameter is off the mesh at first, and again on any one rank that sets it or calls `asnumpy`.
        loose = [
            str(place) for place, x in enumerate(inputs) if x.__is_parameter__ and type(x.__storage__) is not Sharded
        ]
        purpose = f"planned program {self._digest:08x} on data {common:08x}"
        news = meetings.meet(members(_WHO), purpose, _SAME_ON_ALL, " ".join(loose))
        for place in sorted(set(map(int, " ".join(news).split()))):
            _take_from_rank_zero(inputs[place])
            placed(inputs[place], shardings[place])  # at once, so that no rank holds all the weights
        return list(map(_on_mesh, inputs, splits, shardings))

    def finish(self, outputs: Sequence[Tensor]) -> Any:
        # Counters, learning rates and random streams lie on one stage of a pipeline, and any rank may read them.
        numbers = [
            x for x in self.guard.tensors if type(x.__storage__) is Sharded and math.prod(x.__storage__.shape) <= 2
        ]
        for x in [*outputs, *(numbers if self.pipeline else ())]:
            x.__storage__.read()  # gathering takes all ranks, and later only one may look
        count = len(outputs) - self.can_fail
        return super().finish([*map(self._own_rows, outputs[:count]), *outputs[count:]])

    def _own_rows(self, x: Tensor) -> Tensor:
        if self.batch is None or x.shape[:1] != self.batch[:1]:
            return x
        counts = self.batch[1]
        part = own_rank() // math.prod(counts[1:]) % counts[0]
        return constant(np.split(contents(x, _WHO), counts[0])[part])

    def stateless_executable(self) -> Any:
        raise shares.uncompiled_gradient()


def _on_mesh(x: Handle, counts: Counts | None, sharding: Any) -> Array:
    if counts and sharding.mesh.size < world_size():  # a pipeline's stage, which takes whole arguments
        everywhere = devices.sharding_on(devices.mesh_of((world_size(),)), ())
        return devices.scatter(devices.gather(shares.assembled(contents(x, _WHO), counts, everywhere)), sharding)
    if counts:
        return shares.assembled(contents(x, _WHO), counts, sharding)
    return placed(x, sharding) if x.__is_parameter__ else devices.scatter(contents(x, _WHO), sharding)


def _take_from_rank_zero(parameter: Handle) -> None:
    """Make the copies of a Parameter agree: unseeded ranks start from different values."""
    sent = zeros(parameter.shape, parameter.dtype) if own_rank() else wrap(read(parameter))
    write(parameter, Broadcast(0)((sent,))[0])
