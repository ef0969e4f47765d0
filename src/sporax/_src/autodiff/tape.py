"""Reverse-mode differentiation. One tape serves eager code and capture, because a gradient is made of operators."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from sporax._src.autodiff.kernel_gradient import kernel_gradients
from sporax._src.autodiff.row_tensor import dense, row_tensor
from sporax._src.autodiff.sums import Sums
from sporax._src.autodiff.user_rules import bprop_of, call_bprop
from sporax._src.core.checks import broadcast_shapes
from sporax._src.core.handle import as_tensor, read, wrap
from sporax._src.core.ir import Node, Value
from sporax._src.core.primitive import Gradient
from sporax._src.core.state import changed, state
from sporax._src.ops.arrays.rows import Rows
from sporax._src.ops.base.creation import zeros_like
from sporax._src.ops.base.indexing import Patch
from sporax._src.ops.base.reduction import sum_to
from sporax._src.ops.base.tensor_hooks import Hook, through_hooks
from sporax._src.tensor.tensor import Tensor


class Tape:
    """Notes the operators that depend on some tensors, while it is active, and then runs them backward.

    Tapes nest: the backward pass of an inner one is noted on those around it.
    """

    def __init__(self, sources: Iterable[Tensor]) -> None:
        self.sources = [read(source) for source in sources]
        self.tracked = set(self.sources)
        self.nodes: list[Node] = []
        self.hooks: dict[Value, list[Sequence[Hook]]] = {}

    def active(self) -> AbstractContextManager[None]:
        """Record for the length of a block."""
        return changed(tapes=(*state.tapes, self), paused_tapes=(), no_grad=state.no_grad)

    def record(self, node: Node) -> None:
        """Keep a node if a gradient can flow through it."""
        if node.op.differentiable and not self.tracked.isdisjoint(node.operands):
            self.tracked.update(node.outputs)
            self.nodes.append(node)

    def add_hooks(self, value: Value, hooks: Sequence[Hook]) -> bool:
        """Have the whole gradient of a value pass through hooks, and tell whether it has one on this tape."""
        if value in self.tracked:
            self.hooks.setdefault(value, []).append(hooks)
        return value in self.tracked

    def _finished(self, value: Value, total: Tensor | None) -> Tensor | None:
        if total is None or value not in self.hooks:
            return total
        hooks = [hook for registered in self.hooks[value] for hook in registered]
        return fitted(through_hooks(hooks, dense(total)), value, "A Tensor's hook")

    def gradients(self, seeds: Iterable[tuple[Value, Tensor]], *, keep: bool = False) -> list[Tensor | None]:
        """Return each source's gradient, or None for zero, from pairs of an output and its gradient.

        Unless the tape is kept for another pass, it lets go of each saved value as soon as it can.
        """
        totals = Sums()
        for output, gradient in seeds:
            totals.add(output, gradient)
        for node in reversed(self.nodes) if keep else self._consume():
            douts = [self._finished(value, totals.pop(value)) for value in node.outputs]
            if any(dout is not None for dout in douts):
                found = self._pull_back(node, douts)
                for place, gradient in found if state.placer is None else state.placer.differentiate(node, found):
                    totals.add(node.inputs[place], gradient)
        return [self._finished(source, totals.get(source)) for source in self.sources]

    def adjoints(self, seeds: Iterable[tuple[Value, Tensor]], *, keep: bool = False) -> list[Tensor | None]:
        """Like `gradients`, for users: the rules transpose, but a complex gradient is to be conjugated as well."""
        found = self.gradients([(output, _conjugated(seed)) for output, seed in seeds], keep=keep)
        return [None if gradient is None else _conjugated(gradient) for gradient in found]

    def _consume(self) -> Iterator[Node]:
        while self.nodes:
            node = self.nodes.pop()
            self.tracked.difference_update(node.outputs)
            yield node

    def _pull_back(self, node: Node, douts: list[Tensor | None]) -> Iterator[tuple[int, Any]]:
        wanted = [type(x) is Value and x in self.tracked for x in node.inputs]
        gradients = zip(node.inputs, wanted, _rule(node, douts, wanted), strict=False)
        for place, (value, is_wanted, gradient) in enumerate(gradients):
            found = gradient() if is_wanted and callable(gradient) else gradient
            if is_wanted and type(found) is Patch:
                yield place, found if state.placer is None else found.whole()  # the planner places whole gradients
            elif is_wanted and found is not None:
                yield place, fitted(row_tensor(found) if isinstance(found, Rows) else found, value, node.op.name)


def _conjugated(x: Tensor) -> Tensor:
    return x.conj() if x.dtype.kind == "c" else x


def _rule(node: Node, douts: list[Tensor | None], wanted: list[bool]) -> Sequence[Gradient]:
    op = node.op
    inputs = [wrap(x) if type(x) is Value else x for x in node.inputs]
    outputs = tuple(map(wrap, node.outputs))
    gradients = op.backward(inputs, outputs, douts, wanted)
    if gradients is not NotImplemented:
        return gradients
    bprop = bprop_of(op)
    if bprop is None and not hasattr(op, "vjp"):
        return kernel_gradients(op, inputs, douts, wanted)
    out, dout = (outputs, tuple(or_zeros(douts, outputs))) if node.returns_tuple else (outputs[0], douts[0])
    if bprop is not None:
        found = iter(call_bprop(f"The bprop of {op.name}", bprop, inputs, out, dout))
        return [next(found) if isinstance(x, Tensor) else None for x in inputs]
    gradients = op.vjp(*inputs, out, dout)
    return gradients if isinstance(gradients, tuple | list) else (gradients,)


def or_zeros(gradients: Iterable[Tensor | None], primals: Iterable[Tensor]) -> list[Tensor]:
    """Return gradients with zeros in place of None."""
    return [zeros_like(x) if gradient is None else gradient for gradient, x in zip(gradients, primals, strict=True)]


def fitted(gradient: Any, primal: Value | Tensor, who: str) -> Tensor:
    """Return a gradient in the shape and type of its primal."""
    if (
        type(gradient) is Tensor
        and gradient.__storage__.shape == primal.shape
        and gradient.__storage__.dtype is primal.dtype
    ):
        return gradient
    gradient = as_tensor(gradient, None if isinstance(gradient, Tensor) else primal.dtype)
    if gradient.shape != primal.shape:
        pairs = zip(gradient.shape[::-1], primal.shape[::-1], strict=False)
        if any(m != n and 1 not in (m, n) for m, n in pairs):
            raise ValueError(f"{who} needs a gradient of shape {primal.shape}, but got one of shape {gradient.shape}.")
        stretched = broadcast_shapes("A gradient", gradient.shape, primal.shape)
        gradient = sum_to(gradient if gradient.shape == stretched else gradient.broadcast_to(stretched), primal.shape)
    return as_tensor(gradient, primal.dtype)


def no_grad() -> AbstractContextManager[None]:
    """Keep the operators of a block off every tape that is active around it."""
    return changed(tapes=(), paused_tapes=(*state.paused_tapes, *state.tapes), no_grad=True)
