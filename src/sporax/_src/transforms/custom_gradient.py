"""Gradients that the user writes: `Cell.bprop`, hooks and `InsertGradientOf`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sporax._src.autodiff.tape import no_grad, or_zeros
from sporax._src.autodiff.user_rules import call_bprop
from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.core import tree
from sporax._src.core.checks import describe
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.signatures import Dims, Signature
from sporax._src.core.state import state
from sporax._src.tensor.tensor import Tensor

__all__ = ["InsertGradientOf", "HookBackward"]

Rule = Callable[[Sequence[Tensor], Sequence[Tensor], Sequence[Tensor]], Sequence[Gradient]]


class WithGradient(Primitive):
    """Takes `count` outputs and then some inputs, and returns the outputs. `rule` gives the inputs' gradients."""

    tier = Tier.RENAME

    def __init__(self, name: str, count: int, rule: Rule) -> None:
        self.name, self.count, self._rule = name, count, rule

    @property
    def key(self) -> Hashable:
        return WithGradient, self.count

    def kernel(self, *arrays: Array) -> tuple[Array, ...]:
        return arrays[: self.count]

    def infer(self, *values: Value) -> tuple[Value, ...]:
        return tuple(Value(None, x.shape, x.dtype) for x in values[: self.count])

    def dimension_signature(self, *values: Value) -> Signature:
        leading = values[0].shape[:1] if values else ()
        found: list[Dims] = [
            tuple([0 if x.shape[: axis + 1] == leading else None for axis in range(len(x.shape))]) for x in values
        ]
        return Signature(tuple(found), tuple(found[: self.count]), is_view=True)

    def backward(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], douts: Any, wanted: Any) -> list[Gradient]:
        return [None] * self.count + list(self._rule(inputs[self.count :], outputs, or_zeros(douts, outputs)))


def call_with_bprop(who: str, forward: Callable[..., Any], bprop: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Return `forward(*args)`, whose gradients are `bprop(*args, out, dout)`."""
    with no_grad():
        if state.scope is None or state.placer is None:
            result, of_inputs, of_outputs = forward(*args), list[float](), list[float]()
        else:
            result, of_inputs, of_outputs = state.placer.with_bprop(lambda: forward(*args), args)
    outputs = tree.tensors(result)
    # Graphs keep the rule, so it holds the nesting of the arguments and none of their tensors.
    args_like, result_like = (tree.map_tensors(lambda _: _SOME_TENSOR, x) for x in (tuple(args), result))

    def rule(inputs: Sequence[Tensor], outputs: Sequence[Tensor], douts: Sequence[Tensor]) -> list[Any]:
        given = tree.with_tensors(args_like, inputs)
        out, dout = (tree.with_tensors(result_like, tensors) for tensors in (outputs, _scaled(douts, of_outputs)))
        return _scaled(call_bprop(who, bprop, given, out, dout), of_inputs)

    return tree.with_tensors(result, apply(WithGradient(who, len(outputs), rule), *outputs, *tree.tensors(args)))


_SOME_TENSOR = Tensor(0)


def _scaled(gradients: Sequence[Any], factors: Sequence[float]) -> list[Any]:
    pairs = itertools.zip_longest(gradients, factors, fillvalue=1)
    return [x if x is None or factor == 1 else x * factor for x, factor in pairs]


def on_gradient(who: str, x: Any, function: Callable[[Any], Any]) -> Any:
    """Return a tensor, or a nest of them, whose gradient passes through `function` unless that returns None."""

    def bprop(_: Any, out: Any, dout: Any) -> tuple[Any]:
        replaced = callee(function)(dout)
        return (dout if replaced is None else replaced,)

    return call_with_bprop(who, lambda same: same, bprop, [x])


class InsertGradientOf(Primitive):
    """Return the input, and pass its gradient through `f`."""

    def __init__(self, f: Callable[[Any], Any]) -> None:
        self.f = f

    def __call__(self, x: Any) -> Any:
        return on_gradient(self.name, x, self.f)


class HookBackward(Primitive):
    """Return the inputs, and pass the tuple of their gradients through `hook_fn`."""

    def __init__(self, hook_fn: Callable[[Any], Any], cell_id: str = "") -> None:
        if not callable(hook_fn):
            raise TypeError(f"HookBackward needs a function, but got {describe(hook_fn)}.")
        self.hook_fn = hook_fn

    def __call__(self, *inputs: Any) -> Any:
        outputs = on_gradient(self.name, inputs, self.hook_fn)
        return outputs[0] if len(inputs) == 1 else outputs
