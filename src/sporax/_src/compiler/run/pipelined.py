"""A pipeline, compiled for the devices that there are now. Each process carries out the orders for its own stages."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend import devices
from sporax._src.compiler.run.executable import Shardings, compile_graph
from sporax._src.core.ir import Array, Value
from sporax._src.parallel import exchange
from sporax._src.parallel.pipeline.pieces import Buffer, Order, Piece, Pieces
from sporax._src.parallel.planner.layouts import parts_of
from sporax._src.parallel.planner.split_tensors import gathered


class OnStages:
    """Stage by stage, the devices form meshes of one shape."""

    def __init__(self, pieces: Pieces, width: int, state_count: int, can_fail: bool) -> None:
        self.pieces, self._state_count, self._can_fail = pieces, state_count, can_fail
        self.mesh = devices.mesh_of((width, *pieces.lowered.mesh))
        self._meshes = devices.rows_of(self.mesh)
        self._own = {stage for stage, mesh in enumerate(self._meshes) if mesh.local_devices}
        self.inputs = tuple([self._sharding(x.value, x.stage) for x in pieces.inputs])
        self.executables = {piece: self._compile(piece) for piece in pieces.all if piece.stage in self._own}

    def _sharding(self, x: Value, stage: int) -> jax.sharding.NamedSharding:
        return devices.sharding_on(self._meshes[stage], self.pieces.lowered.layouts[x])

    def _compile(self, piece: Piece) -> Any:
        sides = [tuple([self._sharding(x, piece.stage) for x in side]) for side in (piece.inputs, piece.outputs)]
        count = piece.overwritten
        step = compile_graph(piece.graph, count, can_fail=False, donate=True, shardings=Shardings(*sides))
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype.numpy) for x in piece.inputs]
        with jax.set_mesh(self._meshes[piece.stage]):  # a piece may have no input to say where it runs
            return step.lower(types[:count], types[count:]).compile()

    @property
    def digest(self) -> int:
        """A number on which processes agree if they have the same pipeline, though each compiles only its own part."""
        digest = 0
        for piece in self.pieces.all:
            for node in piece.nodes:
                facts = piece.stage, piece.count, node.op.name, node.outputs
                constants = [np.asarray(x.data).tobytes() for x in node.operands if x.data is not None]
                digest = zlib.crc32(b"".join([repr(facts).encode(), *constants]), digest)
        return digest

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """Run a step. After a failure, the old state comes back, and the status in place of all results."""
        pieces = self.pieces
        buffers = dict(zip(pieces.inputs, arrays, strict=True))
        self._carry_out(pieces.orders[: pieces.checkpoint], buffers)
        if self._can_fail and gathered(status := self._array(pieces.outputs[-1], buffers))[0]:
            return [*arrays[: self._state_count], *[status] * (len(pieces.outputs) - self._state_count)]
        self._carry_out(pieces.orders[pieces.checkpoint :], buffers)
        return [self._array(x, buffers) for x in pieces.outputs]

    def _array(self, x: Buffer, buffers: dict[Buffer, Array]) -> Array:
        if x.stage in self._own:
            return buffers[x]
        return devices.from_parts([], x.value.shape, x.value.dtype.numpy, self._sharding(x.value, x.stage))

    def _carry_out(self, orders: Iterable[Order], buffers: dict[Buffer, Array]) -> None:
        for order in orders:
            if order.piece is None:
                self._copy(order.reads[0], order.writes[0], buffers)
            elif order.piece.stage in self._own:
                inputs, count = [buffers[x] for x in order.reads], order.piece.overwritten
                outputs = self.executables[order.piece](inputs[:count], inputs[count:])
                devices.finish(outputs, self.mesh)
                buffers.update(zip(order.writes, outputs, strict=True))
                if self.pieces.has_effects:
                    jax.effects_barrier()
            for x in order.frees:
                buffers.pop(x, None)

    def _copy(self, source: Buffer, target: Buffer, buffers: dict[Buffer, Array]) -> None:
        """Each device gives its part to the one in the same place of the other stage."""
        stages, x = (source.stage, target.stage), source.value
        if self._own.isdisjoint(stages):
            return
        sharding = self._sharding(x, target.stage)
        if self._own.issuperset(stages):
            buffers[target] = jax.device_put(buffers[source], sharding)
            return
        place = jax.process_index() % self._meshes[0].size
        ranks = tuple([self._meshes[stage].devices.flat[place].process_index for stage in stages])
        if source.stage in self._own:
            exchange.run(exchange.broadcast, (0,), ranks, buffers[source].addressable_data(0))
        else:
            room = jnp.zeros(sharding.shard_shape(x.shape), x.dtype.numpy)
            part = exchange.run(exchange.broadcast, (0,), ranks, room)
            buffers[target] = devices.from_parts([part], x.shape, x.dtype.numpy, sharding)

    def peaks(self) -> list[int]:
        """Return the most bytes on a device of each stage: the buffers that are alive, and XLA's figures for a run."""
        layouts, peaks = self.pieces.lowered.layouts, [0] * len(self._meshes)
        held = [0] * len(self._meshes)
        sizes = {piece: executable.memory_analysis() for piece, executable in self.executables.items()}

        def count(buffers: Iterable[Buffer], sign: int) -> None:
            for x in buffers:
                held[x.stage] += sign * x.value.nbytes // parts_of(self.pieces.lowered.mesh, layouts[x.value])

        count(self.pieces.inputs, 1)
        arguments = set(self.pieces.inputs)  # the caller holds on to them, unless they are overwritten
        for order in self.pieces.orders:
            stage = order.piece.stage if order.piece else order.writes[0].stage
            if found := sizes.get(order.piece) if order.piece else None:
                during = found.output_size_in_bytes - found.alias_size_in_bytes + found.temp_size_in_bytes
                peaks[stage] = max(peaks[stage], held[stage] + during)
            arguments.difference_update(order.reads[: order.piece.overwritten] if order.piece else ())
            count(order.writes, 1)
            count([x for x in order.frees if x not in arguments], -1)
        return peaks
