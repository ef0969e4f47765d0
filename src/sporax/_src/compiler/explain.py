"""Compiling without running, to see what a function becomes."""

from __future__ import annotations

import collections
import functools
import html
import itertools
import os
import pathlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax

from sporax._src.compiler.cache import name_of
from sporax._src.compiler.graph.replay import GraphOperator
from sporax._src.compiler.jit import program_for
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.compiler.run.pipelined import OnStages
from sporax._src.compiler.run.program import Fallback, Program
from sporax._src.compiler.run.sharded import OnMesh, ShardedProgram
from sporax._src.compiler.run.staged import communicates
from sporax._src.core.ir import Graph, Value
from sporax._src.parallel.pipeline import report as pipeline_report
from sporax._src.parallel.pipeline.plan import Pipeline
from sporax._src.parallel.planner.page import page
from sporax._src.parallel.planner.plan import Plan
from sporax._src.parallel.planner.report import compiled_collectives, describe


def _lines(graph: Graph, input_names: list[str], numbers: Iterator[int]) -> Iterator[str]:
    names = dict(zip(graph.inputs, input_names, strict=True))

    def show(x: Any) -> str:
        if type(x) is not Value:
            return repr(x)
        return names.get(x) or (repr(x) if x.shape else str(x.data))

    for node in graph.nodes:
        names.update({x: f"%{next(numbers)}" for x in node.outputs})
        targets = ", ".join(f"{names[x]}: {x}" for x in node.outputs)
        origin = node.origin and f"  # {node.origin.cell} {os.path.basename(node.origin.file)}:{node.origin.line}"
        call = f"{node.op.name}({', '.join(map(show, node.inputs))})"
        yield (f"{targets} = {call}" if targets else call) + (origin or "").replace("#  ", "# ")
        for inner in node.op.graphs if isinstance(node.op, GraphOperator) else ():
            parameters = [f"%{next(numbers)}" for _ in inner.inputs]
            yield f"  graph({', '.join(parameters)}):"
            yield from (f"    {line}" for line in _lines(inner, parameters, numbers))
    yield f"return {', '.join(map(show, graph.outputs))}"


@dataclass(repr=False)
class Report:
    """What `explain` found. Print it to read the graph or, in a parallel mode, the plan."""

    _name: str
    _program: Program | Fallback
    _arguments: Arguments

    @property
    def fallbacks(self) -> list[str]:
        """Why the function would run eagerly, as `file:line: reason`. Empty if it is one executable."""
        return [str(self._program)] if isinstance(self._program, Fallback) else []

    @property
    def _plan(self) -> Plan | None:
        return self._program.plan if isinstance(self._program, ShardedProgram) else None

    @property
    def _pipeline(self) -> Pipeline | None:
        return self._program.pipeline if isinstance(self._program, ShardedProgram) else None

    @property
    def micro_batches(self) -> int:
        """Into how many parts a pipeline cuts the batch."""
        return self._pipeline.schedule.count if self._pipeline else 1

    @property
    def stages(self) -> list[list[str]]:
        """For each stage of a pipeline, the names of its forward operators, as in `strategies`."""
        if (pipeline := self._pipeline) is None:
            return []
        found: list[list[str]] = [[] for _ in range(pipeline.width)]
        for node, visit in pipeline.visit_of.items():
            if step := pipeline.plan.steps.get(node):
                found[pipeline.schedule.stages[visit]].append(step.name)
        return found

    @property
    def strategies(self) -> dict[str, tuple[tuple[int, ...], ...]]:
        """For each forward operator of a planned function, into how many parts each axis of each input is split."""
        return {step.name: step.strategy for step in self._plan.steps.values()} if self._plan else {}

    @property
    def predicted(self) -> dict[str, float]:
        """The `seconds`, `bytes_per_device` and `collective_bytes` that the planner expects. Needs no devices."""
        if (plan := self._plan) is None:
            return {}
        whole, memory = self._pipeline or plan, max(self._pipeline.memory) if self._pipeline else plan.memory
        return {"seconds": whole.seconds, "bytes_per_device": memory, "collective_bytes": whole.collective_bytes}

    @functools.cached_property
    def _compiled(self) -> Any:
        program = self._program
        if isinstance(program, Fallback) or communicates(program.graph):
            return None
        if isinstance(program, ShardedProgram):
            return found.compiled if isinstance(found := program.on_mesh(), OnMesh) else None
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype.numpy) for x in program.graph.inputs]
        return program.executable.lower(types[: program.state_count], types[program.state_count :]).compile()

    @property
    def _on_stages(self) -> OnStages | None:
        found = self._program.on_mesh() if isinstance(self._program, ShardedProgram) else None
        return found if isinstance(found, OnStages) else None

    @property
    def bytes_per_stage(self) -> list[int]:
        """The peak on a device of each stage of a pipeline: the arrays that are alive, and XLA's temporaries."""
        return self._on_stages.peaks() if self._on_stages else []

    @functools.cached_property
    def _collectives(self) -> list[tuple[str, int]]:
        if self._on_stages:
            pieces = self._on_stages.executables.items()
            return [
                x for piece, compiled in pieces for x in list(compiled_collectives(compiled.as_text())) * piece.count
            ]
        return list(compiled_collectives(self._compiled.as_text())) if self._plan else []

    @property
    def collectives(self) -> dict[str, int]:
        """How many collectives of each kind XLA compiled for a planned function."""
        return dict(collections.Counter(kind for kind, _ in self._collectives))

    @property
    def collective_bytes(self) -> int:
        """The size of the results of those collectives on one device."""
        return sum(size for _, size in self._collectives)

    @property
    def bytes_per_device(self) -> int | None:
        """Arguments, outputs and temporaries, less what they share, as XLA counts. None if it has no such count."""
        if self._compiled is None:
            return max(self.bytes_per_stage, default=None)
        sizes = self._compiled.memory_analysis()
        return (
            sizes.argument_size_in_bytes
            + sizes.output_size_in_bytes
            + sizes.temp_size_in_bytes
            - sizes.alias_size_in_bytes
        )

    def _page(self) -> str | None:
        if self._pipeline:
            return pipeline_report.html(self._pipeline, self._name)
        return page(self._plan, self._name) if self._plan else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan as a self-contained web page. A function without a plan gets its graph as text."""
        text = self._page() or f'<!doctype html><meta charset="utf-8"><pre>{html.escape(str(self))}</pre>'
        pathlib.Path(path).write_text(text, encoding="utf-8")

    def _repr_html_(self) -> str | None:
        """Draw the plan in a notebook. The frame keeps the page's style from spreading to the notebook."""
        style = "width: 100%; height: 600px; border: 0; resize: vertical"
        text = self._page()
        return text and f'<iframe sandbox title="Plan" style="{style}" srcdoc="{html.escape(text)}"></iframe>'

    def __str__(self) -> str:
        program = self._program
        if isinstance(program, Fallback):
            return f"{self._name} runs eagerly, while the Cells inside it still compile.\nFallback at {program}"
        if self._pipeline:
            return pipeline_report.describe(self._pipeline, self._name)
        if self._plan:
            return describe(self._plan, self._name)
        inputs = program.inputs(self._arguments)
        names = [f"@{getattr(x, 'name', None) or f'input{place}'}" for place, x in enumerate(inputs)]
        form = "is cut into executables at its collectives" if communicates(program.graph) else "is one executable"
        use = f"updates the first {program.state_count} of" if program.state_count else "reads"
        head = [f"{self._name} {form}. It {use} these inputs:"]
        head += [f"  {name}: {value}" for name, value in zip(names, program.graph.inputs, strict=True)]
        return "\n".join([*head, *_lines(program.graph, names, itertools.count())])

    __repr__ = __str__


def explain(function: Callable[..., Any], *inputs: Any, **keywords: Any) -> Report:
    """Capture a Cell or a function for some inputs, without running it or changing any state."""
    arguments = Arguments(inputs, keywords)
    return Report(name_of(function), program_for(function, arguments), arguments)
