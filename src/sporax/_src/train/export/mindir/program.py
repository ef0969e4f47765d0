"""A graph of basic operations as JSON, and running that. docs/export.md describes the form."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import jax.numpy as jnp
import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.ir import Array, Graph, Value
from sporax._src.core.keys import freeze
from sporax._src.core.lengths import ARITHMETIC, is_free
from sporax._src.tensor.tensor import Tensor
from sporax._src.train.export.basic import OPERATIONS

Json = Any


class Writer:
    """Turns graphs into JSON, and collects the constants and the free lengths that it refers to."""

    def __init__(self) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self.lengths: list[Json] = []
        self._names: dict[Any, str] = {}
        self._places: dict[int, int] = {}  # by identity, since comparing two lengths would assume something

    def constant(self, array: np.ndarray) -> str:
        """Return the name under which an array is stored."""
        name = self._names.setdefault(freeze(array), f"<constant {len(self._names)}>")
        self.constants[name] = array
        return name

    def plain(self, x: Any) -> Json:
        """Return the JSON of a keyword's value."""
        if is_free(x):
            if id(x) not in self._places:
                self.lengths.append([x.kind, *(self.plain(x.operands) or [x.text])])
                self._places[id(x)] = len(self.lengths) - 1
            return {"length": self._places[id(x)]}
        if isinstance(x, Graph):
            return self._block(x)
        return list(map(self.plain, x)) if isinstance(x, tuple | list) else x

    def _block(self, graph: Graph) -> Json:
        numbers = {x: number for number, x in enumerate(graph.inputs)}

        def refer(values: Sequence[Value]) -> list[int | str]:
            return [numbers[x] if x in numbers else self.constant(np.asarray(x.data)) for x in values]

        steps = []
        for node in graph.nodes:
            op: Any = node.op
            if op.operation not in OPERATIONS:
                what = "runs Python code" if "callback" in op.operation else f"needs JAX's '{op.operation}'"
                raise RuntimeError(f"export cannot store {op.used_by or 'an operator'} in a file, because it {what}.")
            steps.append([op.operation, refer(node.inputs), {name: self.plain(x) for name, x in op.keywords.items()}])
            numbers.update({x: len(numbers) + place for place, x in enumerate(node.outputs)})
        return {"steps": steps, "results": refer(graph.outputs)}


class Program:
    """A stored program, ready to run."""

    def __init__(self, stored: Json, constants: Mapping[str, np.ndarray]) -> None:
        self._stored, self._constants = stored, constants

    def _lengths(self, inputs: Sequence[Any]) -> list[Any]:
        axes: dict[int, int] = {}
        for (_, shape), x in zip(self._stored["inputs"], inputs, strict=False):
            for declared, length in zip(shape, x.shape, strict=False):
                if isinstance(declared, dict):
                    axes.setdefault(declared["length"], length)
        found: list[Any] = []
        for place, (kind, *operands) in enumerate(self._stored["lengths"]):
            with np.errstate(all="ignore"):
                found.append(
                    axes.get(place, 1) if kind == "axis" else ARITHMETIC[kind](*filled(operands, found)).item()
                )
        return found

    def lengths_for(self, inputs: Sequence[Tensor]) -> list[Any]:
        """Check that the program takes these inputs, and return the value of each of its lengths."""
        lengths, names = self._lengths(inputs), [operands[-1] for operands in self._stored["lengths"]]
        takes = [(dtypes.from_numpy(np.dtype(dtype)), shape) for dtype, shape in self._stored["inputs"]]
        if [(dtype, filled(shape, lengths)) for dtype, shape in takes] != [(x.dtype, x.shape) for x in inputs]:
            refuse_inputs([Value(None, filled(shape, names), dtype) for dtype, shape in takes], inputs)
        shapes = ", ".join(str(x.shape) for x in inputs)
        if any(
            kind == "axis" and length < 1 for (kind, *_), length in zip(self._stored["lengths"], lengths, strict=True)
        ):
            raise ValueError(f"GraphCell needs each free length to be at least 1, but got {shapes}.")
        for condition, text in self._stored["conditions"]:
            if not filled(condition, lengths):
                raise ValueError(f"GraphCell cannot take the shapes {shapes}: {text}.")
        return lengths

    def run(self, *arrays: Array) -> list[Array]:
        """Compute the results from the inputs and the weights."""
        return _run(self._stored["body"], self._lengths(arrays), self._constants, *arrays)


def refuse_inputs(wanted: Sequence[Value], given: Sequence[Tensor]) -> NoReturn:
    """Say that a file was exported for other inputs."""
    got = ", ".join(repr(Value(None, x.shape, x.dtype)) for x in given)
    raise ValueError(f"GraphCell was exported for the tensors ({', '.join(map(repr, wanted))}), but got ({got}).")


def filled(x: Json, lengths: Sequence[Any], constants: Mapping[str, Array] | None = None) -> Any:
    """Return what some JSON stands for: numbers for its lengths, and a function of arrays for a block."""
    if isinstance(x, list):
        return tuple([filled(item, lengths, constants) for item in x])
    if not isinstance(x, dict):
        return x
    return lengths[x["length"]] if "length" in x else functools.partial(_run, x, lengths, constants or {})


def _run(block: Json, lengths: Sequence[Any], constants: Mapping[str, Array], *inputs: Array) -> list[Array]:
    values = list(inputs)

    def look_up(references: list[int | str]) -> list[Array]:
        return [jnp.asarray(constants[x]) if isinstance(x, str) else values[x] for x in references]

    for name, operands, keywords in block["steps"]:
        if name not in OPERATIONS:
            raise ValueError(f"GraphCell has no operation '{name}'. A later release of Sporax wrote this file.")
        found = OPERATIONS[name](
            *look_up(operands), **{key: filled(x, lengths, constants) for key, x in keywords.items()}
        )
        values += found if isinstance(found, tuple | list) else [found]
    return look_up(block["results"])
