"""ONNX nodes that compute free lengths from the shapes of the inputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from sporax._src.core.ir import Shape
from sporax._src.core.lengths import Condition, FreeLength, is_free

_ONE_NODE = {
    "+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow", "max": "Max", "min": "Min", "==": "Equal", "<": "Less",
    "<=": "LessOrEqual",
}  # fmt: skip


class LengthNodes:
    """They come before all other nodes, so that a branch or a loop can use them too."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self._needs: dict[str, str] = {}  # each flag that must be true, and what it means
        self._made: dict[Any, str] = {}
        self._names: dict[int, str] = {}  # by identity, since comparing two lengths would assume something

    def _node(self, kind: str, *inputs: str, label: str = "", **attributes: Any) -> str:
        key = kind, inputs, repr(attributes)
        if key not in self._made:
            output = self._made[key] = f"lengths/{kind}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(kind, inputs, [output], label or output, **attributes))
        return self._made[key]

    def _constant(self, x: Any) -> str:
        return self._node("Constant", value=numpy_helper.from_array(np.array(x)))

    def add_input(self, name: str, shape: Shape) -> None:
        """Read the free lengths off an input."""
        for axis, length in enumerate(shape):
            if is_free(length):
                given = self._node("Gather", self._node("Shape", name), self._constant(axis))
                if given != (first := self._names.setdefault(id(length), given)):
                    self._needs[self._node("Equal", given, first)] = f"axis {axis} of {name} needs the length {length}"

    def name(self, x: Any) -> str:
        """Return the name of a 0-d int64, or of a double for a float."""
        if not is_free(x):
            return self._constant(x)
        if id(x) not in self._names:
            self._names[id(x)] = self._computed(x)
        return self._names[id(x)]

    def _computed(self, x: FreeLength) -> str:
        inputs = list(map(self.name, x.operands))
        is_real = x.kind in ("/", "**") or any(isinstance(operand, float) for operand in x.operands)
        if is_real:
            inputs = [self._node("Cast", name, to=TensorProto.DOUBLE) for name in inputs]
        if x.kind in _ONE_NODE:
            return self._node(_ONE_NODE[x.kind], *inputs)
        if x.kind == "!=":
            return self._node("Not", self._node("Equal", *inputs))
        if x.kind in ("int", "floor", "round"):
            whole = inputs[0] if x.kind == "int" else self._node(x.kind.title(), *inputs)
            return self._node("Cast", whole, to=TensorProto.INT64)
        left, right = inputs
        if is_real:
            quotient = self._node("Floor", self._node("Div", left, right))
            return quotient if x.kind == "//" else self._node("Sub", left, self._node("Mul", quotient, right))
        rest = self._node("Mod", left, right)
        return rest if x.kind == "%" else self._node("Div", self._node("Sub", left, rest), right)

    def vector(self, items: Sequence[Any]) -> str:
        """Return the name of a shape or the like."""
        parts = [
            self._node("Unsqueeze", self.name(x), self._constant([0])) if is_free(x) else self._constant([x])
            for x in items
        ]
        return self._node("Concat", *parts, axis=0)

    def checks(self, conditions: Iterable[Condition]) -> list[str]:
        """Return the names of zeros. ONNX cannot raise, so an unmet need is a bad index, in a node that names it."""
        zeros, needs = [], self._needs | {self.name(condition.holds): str(condition) for condition in conditions}
        for number, (flag, meaning) in enumerate(needs.items()):
            unmet = self._node("Cast", self._node("Not", flag), to=TensorProto.INT64)
            zeros.append(self._node("Gather", self._constant([0]), unmet, label=f"check {number}: {meaning}"))
        return zeros
