"""Writing an ONNX file."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import helper

from sporax._src.core import tree
from sporax._src.core.contents import contents
from sporax._src.core.errors import warn_once
from sporax._src.core.ir import Graph, Value
from sporax._src.core.seed import RandomState
from sporax._src.formats.files import replacing
from sporax._src.tensor.parameter import Parameter
from sporax._src.train.export.onnx import arrays, basic_arithmetic, basic_arrays, layers, math  # noqa: F401 (they fill RULES)
from sporax._src.train.export.onnx.graph import IR_VERSION, OPSET, Builder, declared
from sporax._src.train.export.traced import Traced
from sporax._src.version import __version__


def _names(kind: str, chosen: Sequence[str] | None, count: int) -> Sequence[str]:
    if chosen is not None and len(chosen) != count:
        raise ValueError(f"export needs {count} '{kind}_names', but got {len(chosen)}.")
    return chosen or ([kind] if count == 1 else [f"{kind}_{place}" for place in range(count)])


def save(path: Path, traced: Traced, input_names: Sequence[str] | None, output_names: Sequence[str] | None) -> None:
    """Write a traced network, or name every operator that stands in the way."""
    g, results = Builder(), [x.__storage__.read() for x in tree.tensors(traced.result)]
    inputs = list(map(g.named, _names("input", input_names, len(traced.arguments)), traced.arguments))
    for x in inputs:
        g.lengths.add_input(g.names[x], x.shape)
    weights = []
    for value, name in traced.weight_names().items():
        tensor = traced.weights[value]
        weights.append(Value(contents(tensor, "export"), value.shape, value.dtype))
        g.names[weights[-1]] = name
        if value in traced.written and isinstance(tensor, Parameter):
            warn_once(f"An ONNX model has no state, so each run starts from the present value of '{name}'.")
    graph = Graph(traced.graph.inputs, traced.graph.nodes, results).pruned(keep_effects=False)
    streams = {x for x, tensor in traced.weights.items() if isinstance(tensor, RandomState)}
    for node in graph.nodes:  # without state, the file would repeat one draw at every run
        if not streams.isdisjoint(node.operands):
            g.unmapped.setdefault(
                "a random draw" + (f" ({node.origin.file}:{node.origin.line})" if node.origin else "")
            )
    found = g.convert(graph, [*inputs, *weights])
    if g.unmapped:
        listed = "".join(f"\n  {use}" for use in g.unmapped)
        raise RuntimeError(f"export has no ONNX mapping for these operators; MINDIR may take them:{listed}")
    outputs = _names("output", output_names, len(found))
    if zeros := g.lengths.checks(traced.conditions):  # a runtime drops a check that no output depends on
        zero = functools.reduce(functools.partial(g, "Add"), zeros)
        found = [g.named(g("Reshape", x, g("Add", g("Shape", x), zero), allowzero=1), x) for x in found]
    g.nodes += [helper.make_node("Identity", [g.name(x)], [name]) for x, name in zip(found, outputs, strict=True)]
    takes, gives = [declared(g.names[x], x) for x in inputs], list(map(declared, outputs, found))
    model = helper.make_model(
        helper.make_graph(g.lengths.nodes + g.nodes, path.stem, takes, gives, g.used_initializers()),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="sporax",
        producer_version=__version__,
    )
    if sum(tensor.ByteSize() for tensor in g.initializers.values()) > onnx.checker.MAXIMUM_PROTOBUF:
        raise RuntimeError("export cannot put more than 2 GiB of weights in an ONNX file; MINDIR has no such limit.")
    content = model.SerializeToString()
    try:
        onnx.checker.check_model(content, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise RuntimeError(f"export cannot express this network in ONNX opset {OPSET}: {error}") from None
    with replacing(path) as draft:
        draft.write_bytes(content)
