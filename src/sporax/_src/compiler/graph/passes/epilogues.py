"""Fusing products, convolutions and batch norms with the elementwise operators around them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from sporax._src.backend.kernels import fused
from sporax._src.compiler.graph.rewriter import Pattern, Rewriter, rewritten
from sporax._src.core import dtypes
from sporax._src.core.ir import Array, Graph, Node, Shape, Value
from sporax._src.core.primitive import Primitive
from sporax._src.ops.base.arithmetic import Add, Mul, Sub
from sporax._src.ops.base.layout import is_channels_last
from sporax._src.ops.base.matmul import BatchMatMul
from sporax._src.ops.base.shape import Reshape
from sporax._src.ops.nn.activation import FUSABLE, Activation, ActivationGrad, ReLU
from sporax._src.ops.nn.convolution import ConvolutionBackward, ConvolutionForward
from sporax._src.ops.nn.dense import BiasAdd
from sporax._src.ops.nn.normalization import BatchNorm, BatchNormGrad


def with_epilogues(graph: Graph) -> Graph:
    """Return a graph whose heavy operators also do the biases, residuals and activations that follow them."""
    return _Epilogues(rewritten(graph, [Pattern(ActivationGrad, _read_less, when=_is_fusable_gradient)])).run(_PATTERNS)


def _is_fusable_gradient(rewriter: Rewriter, node: Any) -> bool:
    return type(node.op) is ActivationGrad and type(node.op.forward) in FUSABLE


def _read_less(rewriter: Rewriter, node: Any) -> None:
    """ReLU's gradient needs only its output, and the others' only their input. The other need not be kept."""
    needed = node.inputs[type(node.op.forward) is ReLU]
    rewriter.keep(node, inputs=[needed, needed, node.inputs[2]])


def _definition(op: Activation | None) -> fused.Activation:
    return fused.Activation() if op is None else op.definition


class _Fused(Primitive):
    def __init__(self, main: Any, function: Activation | None, *settings: Any) -> None:
        super().__init__(f"{main.name}Fused")
        self.main, self.function, self.settings = main, function, settings

    @property
    def key(self) -> Any:
        return type(self), self.main.key, type(self.function), self.settings


class _Product(_Fused):
    """Takes the main operator's inputs, the residual, where the gradient is taken, and an operand for each step."""

    def kernel(self, *inputs: Any) -> tuple[Array, ...]:
        main, (count, steps, shape, shapes) = self.main, self.settings
        first, second, geometry = inputs[0], inputs[1], inputs[count - 1]
        residual, at, *vectors = inputs[count:]
        scale = shift = None
        for step, vector in zip(steps, vectors, strict=True):
            vector = jnp.broadcast_to(vector.ravel(), shape[-1:])
            if step is Mul:
                scale, shift = vector if scale is None else scale * vector, None if shift is None else shift * vector
            else:
                vector = -vector if step is Sub else vector
                shift = vector if shift is None else shift + vector
        residual, at = (None if x is None else x.reshape(shape) for x in (residual, at))
        epilogue = fused.Epilogue(scale, shift, residual, at, _definition(self.function), len(shapes) > 1)
        if isinstance(main, BatchMatMul):
            results = fused.matmul_then(first, second, main.transpose_a, main.transpose_b, epilogue)
        elif isinstance(main, ConvolutionForward):
            results = fused.convolve_then(first, second, geometry, epilogue)
        else:
            results = fused.input_gradient_then(first, second, shape, geometry, epilogue)
        return tuple([result.reshape(wanted) for result, wanted in zip(results, shapes, strict=True)])


class _Norm(_Fused):
    def kernel(self, *inputs: Array) -> tuple[Array, ...]:
        kernel: Any = fused.batch_norm_then if isinstance(self.main, BatchNorm) else fused.batch_norm_then_gradient
        return kernel(*inputs, self.main.epsilon, _definition(self.function))


@dataclass
class _Chain:
    """The operators after a result that nothing else reads, as far as they have been followed."""

    end: Value
    nodes: list[Node]


def _is_per_channel(x: Value, shape: Shape) -> bool:
    return len(x.shape) <= len(shape) and (math.prod(x.shape) == 1 or math.prod(x.shape) == x.shape[-1] == shape[-1])


def _has_channels_last(node: Any) -> bool:
    return len(node.outputs[0].shape) == 2 or is_channels_last(getattr(node.op, "data_format", "no channels"))


class _Epilogues(Rewriter):
    """Knows which nodes have been fused into an earlier one."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.taken: set[Node] = set()

    def only_reader(self, chain: _Chain) -> Any:
        node = self.only_user(chain.end)
        return None if node in self.taken else node

    def take(self, chain: _Chain, node: Node) -> None:
        self.taken.add(node)
        chain.nodes.append(node)
        chain.end = node.outputs[0]

    def skip_reshapes(self, chain: _Chain) -> None:
        while (node := self.only_reader(chain)) and isinstance(node.op, Reshape):
            if node.outputs[0].shape[-1:] != chain.end.shape[-1:]:
                return
            self.take(chain, node)

    def next_operand(self, chain: _Chain) -> tuple[Any, Value] | None:
        """Return the arithmetic that comes next and keeps the shape, with its other operand."""
        node = self.only_reader(chain)
        if not node or type(node.op) not in (Add, Sub, Mul, BiasAdd) or node.outputs[0].shape != chain.end.shape:
            return None
        first, second = node.inputs
        if type(node.op) is BiasAdd and not _has_channels_last(node):
            return None
        if first is not chain.end and type(node.op) in (Sub, BiasAdd):
            return None
        return node, second if first is chain.end else first

    def next_residual(self, chain: _Chain) -> tuple[Node, Value] | None:
        found = self.next_operand(chain)
        is_residual = found and type(found[0].op) is Add and found[1].shape == chain.end.shape
        return found if found and is_residual and not self.is_scaled_input(found[1]) else None

    def is_scaled_input(self, x: Value) -> bool:
        """Tell whether a value looks like an optimizer's term, whose sum is better left to `joint_updates`."""
        scaling = self.maker(x, Mul)
        return scaling is not None and all(y.shape != x.shape or not self.maker(y) for y in scaling.operands)

    def activation_of(self, x: Value) -> Any:
        return next((node for node in self.users[x] if type(node.op) in FUSABLE and node not in self.taken), None)


def _is_fusable(rewriter: Rewriter, node: Node) -> bool:
    is_float = all(x.dtype is dtypes.float32 for x in node.operands)
    return is_float and _has_channels_last(node) and 0 not in node.outputs[0].shape


def _fuse_product(fuser: _Epilogues, node: Node) -> None:
    fuser.keep(node)
    chain, steps, vectors = _Chain(node.outputs[0], []), [], []
    fuser.skip_reshapes(chain)
    while (found := fuser.next_operand(chain)) and _is_per_channel(found[1], chain.end.shape):
        steps.append(type(found[0].op))
        vectors.append(found[1])
        fuser.take(chain, found[0])
        fuser.skip_reshapes(chain)
    residual = at = function = None
    if found := fuser.next_residual(chain):
        residual = found[1]
        fuser.take(chain, found[0])
        fuser.skip_reshapes(chain)
    outputs = [chain.end]
    if after := fuser.activation_of(chain.end):
        function, outputs = after.op, [*after.outputs] + outputs * (fuser.only_user(chain.end) is None)
        fuser.take(chain, after)
    elif (after := fuser.only_reader(chain)) and _is_fusable_gradient(fuser, after):
        function, at, outputs = after.op.forward, after.inputs[0], [*after.outputs]
        fuser.take(chain, after)
    if steps or residual or function:
        settings = len(node.inputs), tuple(steps), node.outputs[0].shape, tuple([x.shape for x in outputs])
        fuser.redefine(outputs, _Product(node.op, function, *settings), [*node.inputs, residual, at, *vectors])


def _gradient_of(fuser: _Epilogues, norm: Any, after: Any) -> tuple[Node, Node] | None:
    """Find the activation's gradient, and the norm's that reads it."""
    x, gamma, _ = norm.inputs
    for last in fuser.users[norm.outputs[1]]:
        if isinstance(last.op, BatchNormGrad) and last.op.epsilon == norm.op.epsilon:
            first: Any = fuser.maker(last.inputs[1], ActivationGrad)
            read = after.outputs[0] if type(after.op) is ReLU else after.inputs[0]
            is_ours = [last.inputs[0], *last.inputs[2:]] == [x, gamma, *norm.outputs[1:]]
            if is_ours and first and first.inputs[0] is read and type(first.op.forward) is type(after.op):
                return first, last
    return None


def _fuse_norm(fuser: _Epilogues, node: Any) -> None:
    fuser.keep(node)
    found, inner, residual = fuser.next_residual(_Chain(node.outputs[0], [])), node.outputs[0], None
    if found and fuser.can_wait_for(found[0], node.outputs[1:]):
        inner, residual = found[0].outputs[0], found[1]
        fuser.taken.add(found[0])
    after = fuser.activation_of(inner)
    backward = after and _gradient_of(fuser, node, after)
    if not after or not fuser.is_read_only_by(inner, [after, *(backward or ())[:1]]):
        if residual:
            fuser.redefine([inner, *node.outputs[1:]], _Norm(node.op, None), [*node.inputs, residual])
        return
    fuser.taken.add(after)
    fuser.redefine([*after.outputs, *node.outputs[1:]], _Norm(node.op, after.op), [*node.inputs, residual])
    if backward and (residual or type(after.op) is not ReLU or fuser.only_user(backward[0].outputs[0])):
        first, last = backward
        fuser.taken.add(first)
        inputs = [*node.inputs, residual, *node.outputs[1:], first.inputs[2]]
        fuser.redefine([*last.outputs, *first.outputs[: bool(residual)]], _Norm(last.op, after.op), inputs)


_PATTERNS = (
    Pattern(BatchMatMul | ConvolutionForward | ConvolutionBackward, _fuse_product, when=_is_fusable),
    Pattern(BatchNorm, _fuse_norm, when=_is_fusable),
)
