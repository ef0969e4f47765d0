"""A captured function that runs on a mesh, as its plan says."""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import jax

from sporax._src.backend import devices
from sporax._src.compiler.graph.selections import with_selections
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.executable import Shardings, compile_graph, interrupts_deferred
from sporax._src.compiler.run.pipelined import OnStages
from sporax._src.compiler.run.program import Program
from sporax._src.core.errors import warn_once
from sporax._src.core.handle import Handle, wrap
from sporax._src.core.ir import Array, Graph
from sporax._src.parallel.context import settings
from sporax._src.parallel.pipeline.pieces import Pieces
from sporax._src.parallel.pipeline.plan import Pipeline
from sporax._src.parallel.pipeline.search import pipeline_for
from sporax._src.parallel.planner.annotation import Batching, Recapture
from sporax._src.parallel.planner.micro_batches import Loops
from sporax._src.parallel.planner.partition import partitioned
from sporax._src.parallel.planner.plan import Plan
from sporax._src.parallel.planner.problem import Task
from sporax._src.parallel.planner.split_tensors import Sharded, placed
from sporax._src.parallel.planner.tasks import task_for


class OnMesh:
    """A plan, compiled for the devices that there are now."""

    def __init__(self, plan: Plan, can_fail: bool, donate: bool) -> None:
        graph, count = plan.task.graph, plan.task.state_count
        self.mesh = devices.mesh_of(plan.mesh)
        sharding_of = functools.cache(functools.partial(devices.sharding_on, self.mesh))
        self.inputs = tuple([sharding_of(plan.homes[x]) for x in graph.inputs])
        shardings = Shardings(self.inputs, tuple(map(sharding_of, plan.output_layouts)))
        step = compile_graph(
            partitioned(plan, sharding_of, graph), count, can_fail=can_fail, donate=donate, shardings=shardings
        )
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype.numpy) for x in graph.inputs]
        self.compiled = step.lower(types[:count], types[count:]).compile()
        self._state_count, self._has_effects = count, graph.has_effects

    @property
    def digest(self) -> int:
        """A number on which processes agree if they have the same program."""
        return zlib.crc32(self.compiled.as_text().encode())

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """Run the plan."""
        outputs = self.compiled(list(arrays[: self._state_count]), list(arrays[self._state_count :]))
        devices.finish(outputs, self.mesh)
        if self._has_effects:
            jax.effects_barrier()
        return outputs


@dataclass(eq=False)
class ShardedProgram(Program):
    """A Program with a plan, which may be that of a pipeline's stages. It needs devices only when it first runs."""

    plan: Plan = field(kw_only=True)
    pipeline: Pipeline | None = field(kw_only=True)
    _on_mesh: dict[bool, OnMesh | OnStages] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, program: Program, arguments: Arguments, batching: Batching) -> Self:
        """Plan a program as the parallel context says."""
        tensors, graph, loops = program.inputs(arguments), program.graph, Loops(program.graph)
        if loops.leaks:
            warn_once(
                "The pipeline's micro-batches are captured one by one, and all forward passes come first, because the "
                "network has a hook or sets Python state. Return what you need from it instead."
            )
            raise Recapture(batching._replace(rolls=False))
        may_have_stages = bool(loops.all) or settings["pipeline_stages"] > 1

        def task(graph: Graph) -> Task:
            return task_for(graph, program.state_count, tensors, arguments.tensors, program.sources)

        pipeline = pipeline_for(task(with_selections(graph)), batching) if may_have_stages else None
        plan = pipeline.plan if pipeline else Plan(task(graph))
        for note in plan.unfollowed:
            warn_once(note)
        return cls(**vars(program), plan=plan, pipeline=pipeline)

    @functools.cached_property
    def _pieces(self) -> Pieces:
        assert self.pipeline is not None
        return Pieces(self.pipeline, self.can_fail)

    def on_mesh(self, donate: bool = True) -> OnMesh | OnStages:
        """Return the executable. It is compiled again after more virtual devices have replaced the old ones."""
        donate = donate and not self.graph.has_effects and not self.pipeline
        if donate not in self._on_mesh or self._on_mesh[donate].mesh.devices.flat[0] != devices.all_devices()[0]:
            self._on_mesh[donate] = (
                OnStages(self._pieces, self.pipeline.width, self.state_count, self.can_fail)
                if self.pipeline
                else OnMesh(self.plan, self.can_fail, donate)
            )
        return self._on_mesh[donate]

    def _placed(self, inputs: Sequence[Handle], shardings: Sequence[jax.sharding.NamedSharding]) -> list[Array]:
        return list(map(placed, inputs, shardings))

    def run(self, arguments: Arguments) -> Any:
        executable, inputs, count = self.on_mesh(), self.inputs(arguments), self.state_count
        arrays = self._placed(inputs, executable.inputs)
        has_effects = self._pieces.has_effects if self.pipeline else self.graph.has_effects
        with interrupts_deferred() if count and not has_effects else contextlib.nullcontext():
            outputs = list(map(Sharded, executable(arrays)))
            for tensor, new in zip(inputs[:count], outputs, strict=False):
                if tensor.__is_parameter__:
                    tensor.__storage__ = new
                else:
                    tensor.__store__(new.read())
        return self.finish(list(map(wrap, outputs[count:])))

    def stateless_executable(self) -> Any:
        if self.pipeline:
            raise RuntimeError(
                "A pipeline needs gradients to be taken inside compiled code, but this runs eagerly. Use GRAPH_MODE, "
                "or jit around the whole step."
            )

        def run(_: Sequence[Array], arrays: Sequence[Array]) -> list[Array]:
            executable = self.on_mesh(donate=False)
            scattered = list(map(devices.scatter, jax.device_get(arrays), executable.inputs))
            return list(map(devices.gather, executable(scattered)))

        return run
