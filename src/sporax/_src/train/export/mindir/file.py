"""Our own ".mindir" file: basic operations and weights, in the container of a checkpoint."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sporax._src.backend import lowering
from sporax._src.backend.cpu.chains import with_short_chains
from sporax._src.backend.platforms import without_native_rules
from sporax._src.backend.precision import product_precision
from sporax._src.compiler.graph.passes import optimized
from sporax._src.core import tree
from sporax._src.core.checks import require_type
from sporax._src.core.contents import contents
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import constant, write
from sporax._src.core.ir import Array, Graph, Value
from sporax._src.core.lengths import holds_free
from sporax._src.core.primitive import Primitive
from sporax._src.core.state import outside_capture
from sporax._src.core.typing import PathLike
from sporax._src.formats.files import as_path, replacing
from sporax._src.nn.cell import Cell
from sporax._src.ops.base import faults
from sporax._src.tensor.parameter import Parameter, ParameterTuple
from sporax._src.tensor.tensor import Tensor
from sporax._src.train.checkpoints import ckpt
from sporax._src.train.checkpoints.matching import update_parameter
from sporax._src.train.checkpoints.snapshot import Snapshot, require_known_version
from sporax._src.train.checkpoints.store import refuse_encryption
from sporax._src.train.export.decomposition import decomposed
from sporax._src.train.export.mindir import version_1
from sporax._src.train.export.mindir.program import Program, Writer, filled
from sporax._src.train.export.traced import Traced

__all__ = ["load", "GraphCell"]

VERSION = 2
NOTICE = "This MINDIR file is in Sporax's own format. MindSpore and MindSpore Lite cannot read it."
_VERSION_1_PROGRAM = "<stablehlo>"
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "list": list}


def _outline(x: Any, outputs: list[Value], writer: Writer) -> Any:
    """Describe a result in JSON."""
    if isinstance(x, Tensor):
        return ["output", outputs.index(x.__storage__.read())]
    if isinstance(x, dict):
        return ["dict", [[_outline(part, outputs, writer) for part in pair] for pair in x.items()]]
    if isinstance(x, tuple | list):
        return ["list" if isinstance(x, list) else "tuple", [_outline(item, outputs, writer) for item in x]]
    return ["value", writer.plain(require_type("export", "a result", x, bool, int, float, str, type(None)))]


def _rebuilt(outline: Any, outputs: tuple[Tensor, ...], lengths: list[Any]) -> Any:
    kind, content = outline
    if kind == "dict":
        return {_rebuilt(key, outputs, lengths): _rebuilt(item, outputs, lengths) for key, item in content}
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](_rebuilt(item, outputs, lengths) for item in content)
    return outputs[content] if kind == "output" else filled(content, lengths)


def _fault_codes(graph: Graph) -> Iterator[int]:
    for node in graph.nodes:
        if isinstance(node.op, faults.NoteFault):
            yield node.inputs[-1]
        for inner in getattr(node.op, "graphs", ()):
            yield from _fault_codes(inner)


def _describe_fault(code: int) -> list[Any]:
    error = faults.error_of(code)
    return [code, next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"), str(error)]


def save(path: Path, traced: Traced) -> None:
    """Write a traced network."""
    graph, names, writer = traced.graph, traced.weight_names(), Writer()
    with outside_capture(), without_native_rules():
        # The passes choose by sizes, and each choice would become a condition on the free lengths.
        tuned = graph if holds_free([x.shape for x in graph.inputs]) else optimized(graph)
    with product_precision():
        body = decomposed(lambda *arrays: lowering.evaluate(tuned, arrays), graph.inputs)
    program = {
        "body": writer.plain(body),
        "inputs": [[x.dtype.numpy.name, writer.plain(x.shape)] for x in traced.arguments],
        "conditions": [[writer.plain(x.holds), str(x)] for x in traced.conditions],
        "constants": list(writer.constants),
        "lengths": writer.lengths,
    }
    entries: dict[str, Any] = {names[x]: contents(tensor, "export") for x, tensor in traced.weights.items()}
    description = {
        "version": VERSION,
        "notice": NOTICE,
        "parameters": {names[x]: w.requires_grad for x, w in traced.weights.items() if isinstance(w, Parameter)},
        "written": [list(graph.inputs).index(x) for x in traced.written],
        "result": _outline(traced.result, list(graph.outputs), writer),
        "faults": list(map(_describe_fault, sorted(set(_fault_codes(graph))))) if traced.can_fail else [],
        "program": program,
    }
    with replacing(path) as draft:
        ckpt.write(draft, Snapshot(entries | writer.constants, {"graph": description}))


class LoadedGraph(Primitive):
    """What `load` returns and `GraphCell` runs."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._description = snapshot.notes["graph"]
        require_known_version(self._description["version"], VERSION)
        self._weights = {name: np.asarray(x) for name, x in snapshot.entries.items()}
        self._program: Program | version_1.Program
        if self._description["version"] == 1:
            self._program = version_1.Program(self._weights.pop(_VERSION_1_PROGRAM).tobytes(), len(self._weights))
        else:
            stored = self._description["program"]
            self._program = Program(stored, {name: self._weights.pop(name) for name in stored["constants"]})
        self._identity = object()

    @property
    def key(self) -> Any:
        return self._identity

    def kernel(self, *arrays: Array) -> tuple[Array, ...]:
        return tuple(with_short_chains(self._program.run)(*arrays))

    def backward(self, *arguments: Any) -> Any:
        raise NotImplementedError("A GraphCell has no gradient. To train from a file, export the whole training step.")


def load(file_name: PathLike, **kwargs: Any) -> LoadedGraph:
    """Read a MINDIR file that Sporax exported, for `nn.GraphCell`."""
    refuse_encryption("load", kwargs.get("dec_key"))
    path = as_path("load", "file_name", file_name)
    if not path.is_file():
        raise ValueError(f"load cannot read '{path}': there is no such file.")
    try:
        if not ckpt.is_ours(path):
            raise ValueError(
                "Sporax did not export it. MindSpore's own MindIR is another format; "
                "load the checkpoint into the network's source, and export that with Sporax"
            )
        if "graph" not in (snapshot := ckpt.read(path)).notes:
            raise ValueError("it is a checkpoint, which load_checkpoint reads")
        return LoadedGraph(snapshot)
    except ValueError as fault:
        raise ValueError(f"load cannot read '{path}': {fault}.") from None


class GraphCell(Cell):
    """Run what `load` returned. `params_init` replaces the values of its Parameters by name."""

    def __init__(
        self, graph: LoadedGraph, params_init: Mapping[str, Tensor] | None = None, obf_random_seed: None = None
    ) -> None:
        super().__init__()
        self.graph = require_type(self, "graph", graph, LoadedGraph)
        trainable = graph._description["parameters"]
        self._state = [
            Parameter(constant(x), name, trainable[name]) if name in trainable else constant(x)
            for name, x in graph._weights.items()
        ]
        self.weights = ParameterTuple(x for x in self._state if isinstance(x, Parameter))
        own = self.parameters_dict()
        for name, value in (require_type(self, "params_init", params_init, Mapping, type(None)) or {}).items():
            if name not in own:
                raise ValueError(f"GraphCell has no Parameter '{name}' for 'params_init'.")
            update_parameter(own[name], require_type(self, name, value, Tensor), strict_load=True)

    def construct(self, *inputs: Any) -> Any:
        description, given = self.graph._description, tree.tensors(inputs)
        lengths = self.graph._program.lengths_for(given)
        operands = [*given, *self._state]
        outputs = apply(self.graph, *operands)
        for code, kind, message in description["faults"]:
            known = getattr(builtins, kind, None)
            error = known if isinstance(known, type) and issubclass(known, Exception) else RuntimeError
            faults.fail_with(outputs[-1][0] == code, outputs[-1][1], error(message))
        for place, new in zip(description["written"], outputs, strict=False):
            write(operands[place], new)
        return _rebuilt(description["result"], outputs, lengths)
