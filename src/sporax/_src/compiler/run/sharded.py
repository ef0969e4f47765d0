"""A captured function that runs on a mesh, as its plan says."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import jax

from sporax._src.backend import devices
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.executable import Shardings, compile_graph, interrupts_deferred
from sporax._src.compiler.run.program import Program
from sporax._src.core.errors import warn_once
from sporax._src.core.handle import Handle, wrap
from sporax._src.core.ir import Array
from sporax._src.parallel.planner.partition import partitioned
from sporax._src.parallel.planner.plan import Plan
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


@dataclass(eq=False)
class ShardedProgram(Program):
    """A Program with a plan. It needs devices only when it first runs."""

    plan: Plan = field(kw_only=True)
    _on_mesh: dict[bool, OnMesh] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, program: Program, arguments: Arguments) -> Self:
        """Plan a program as the parallel context says."""
        tensors = program.inputs(arguments)
        plan = Plan(task_for(program.graph, program.state_count, tensors, arguments.tensors, program.sources))
        for note in plan.unfollowed:
            warn_once(note)
        return cls(**vars(program), plan=plan)

    def on_mesh(self, donate: bool = True) -> OnMesh:
        """Return the executable. It is compiled again after more virtual devices have replaced the old ones."""
        donate = donate and not self.graph.has_effects
        if donate not in self._on_mesh or self._on_mesh[donate].mesh.devices.flat[0] != devices.all_devices()[0]:
            self._on_mesh[donate] = OnMesh(self.plan, self.can_fail, donate)
        return self._on_mesh[donate]

    def _placed(self, inputs: Sequence[Handle], executable: OnMesh) -> list[Array]:
        return list(map(placed, inputs, executable.inputs))

    def _call(self, executable: OnMesh, arrays: Sequence[Array]) -> list[Array]:
        outputs = executable.compiled(list(arrays[: self.state_count]), list(arrays[self.state_count :]))
        devices.finish(outputs, executable.mesh)
        if self.graph.has_effects:
            jax.effects_barrier()
        return outputs

    def run(self, arguments: Arguments) -> Any:
        executable, inputs, count = self.on_mesh(), self.inputs(arguments), self.state_count
        arrays = self._placed(inputs, executable)
        with interrupts_deferred() if count and not self.graph.has_effects else contextlib.nullcontext():
            outputs = list(map(Sharded, self._call(executable, arrays)))
            for tensor, new in zip(inputs[:count], outputs, strict=False):
                if tensor.__is_parameter__:
                    tensor.__storage__ = new
                else:
                    tensor.__store__(new.read())
        return self.finish(list(map(wrap, outputs[count:])))

    def stateless_executable(self) -> Any:
        def run(_: Sequence[Array], arrays: Sequence[Array]) -> list[Array]:
            executable = self.on_mesh(donate=False)
            scattered = list(map(devices.scatter, jax.device_get(arrays), executable.inputs))
            return list(map(devices.gather, self._call(executable, scattered)))

        return run
