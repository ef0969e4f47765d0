"""Finding attention that a program spells as a product, a scale, masks, a softmax, dropout and a product.

Its gradient is in the graph already, as that of each step. Every value that is redefined here has been checked to be
that function of the queries, keys and values; the scores are then pruned, because nothing reads them any more.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sporax._src.backend.kernels import attention as kernels
from sporax._src.backend.platforms import current_platform
from sporax._src.compiler.graph.rewriter import Pattern, Rewriter, rewritten
from sporax._src.core import dtypes
from sporax._src.core.ir import Array, Graph, Node, Value
from sporax._src.core.primitive import Primitive
from sporax._src.ops.base.arithmetic import Add, Div, Mul, RealDiv, Sub
from sporax._src.ops.base.comparison import LogicalNot, Select
from sporax._src.ops.base.identity import Cast
from sporax._src.ops.base.matmul import BatchMatMul
from sporax._src.ops.base.reduction import ReduceSum
from sporax._src.ops.math.bitwise import Invert
from sporax._src.ops.nn.softmax import Softmax

_HALVES = dtypes.float16, dtypes.bfloat16


def with_fused_attention(graph: Graph) -> Graph:
    """Return a graph in which attention that was spelled out is one operator, and its gradient another."""
    return rewritten(graph, [Pattern(Softmax, _fuse, when=_is_over_keys)])


class _Matrix(NamedTuple):
    value: Value
    is_transposed: bool = False

    @property
    def transposed(self) -> _Matrix:
        return _Matrix(self.value, not self.is_transposed)


class _Mask(NamedTuple):
    """Keeps elements where `condition` is `keeps`, and puts a number elsewhere."""

    condition: Value
    keeps: bool
    number: float

    def is_undone_by(self, other: _Mask) -> bool:
        """Tell whether `other` zeroes the same elements, as this mask's gradient does."""
        if self.condition.data is not None and other.condition.data is not None:  # `~constant` was computed at once
            ours, theirs = (np.asarray(mask.condition.data) == mask.keeps for mask in (self, other))
            return other.number == 0 and np.array_equal(ours, theirs)
        return other == self._replace(number=0)

    def is_causal(self, scores: Value) -> bool:
        """Tell whether this is a constant that hides just the later keys, which a kernel can then skip."""
        data, lengths = self.condition.data, scores.shape[-2:]
        if data is None or self.number != -math.inf or data.shape[-2:] != lengths:
            return False
        return bool(((np.asarray(data) == self.keeps) == np.tri(lengths[0], lengths[1], dtype=np.bool)).all())


@dataclass(eq=False, repr=False)
class SpelledAttention(Primitive):
    """Takes query, key, value, the three masks and perhaps the output's gradient, all as the program has them."""

    how: kernels.Weighing
    transposed: tuple[bool, ...]  # whether each of the first three is
    negated: tuple[bool, bool]  # whether the conditions are the opposites of `hidden` and `kept`
    results: tuple[tuple[int, bool], ...]  # which of the kernel's it gives, and whether transposed

    @property
    def key(self) -> Hashable:
        return SpelledAttention, self.how, self.transposed, self.negated, self.results

    def kernel(self, *inputs: Any) -> tuple[Array, ...]:
        rank = inputs[0].ndim
        query, key, value = [
            _with_heads(x.mT if flag else x, rank) for x, flag in zip(inputs, self.transposed, strict=False)
        ]
        conditions = [~x if flag else x for x, flag in zip(inputs[4:6], self.negated, strict=True)]
        masks = kernels.Masks(*[x if x is None else _with_heads(x, rank) for x in (inputs[3], *conditions)])
        if len(inputs) == 6:
            found = (kernels.attention(query, key, value, masks, self.how),)
        else:
            of_scores = any(place == 3 for place, _ in self.results)
            found = kernels.attention_gradient(
                query, key, value, masks, self.how, _with_heads(inputs[6], rank), of_scores
            )
        results = [found[place].mT if flag else found[place] for place, flag in self.results]
        return tuple([(x[:, 0] if rank == 3 else x).astype(query.dtype) for x in results])


def _with_heads(x: Array, rank: int) -> Array:
    return x[:, None] if rank == x.ndim == 3 else x


def _is_over_keys(rewriter: Rewriter, node: Node) -> bool:
    scores, axes = node.inputs
    rank = len(scores.shape)
    fused_types = _HALVES if current_platform() == "GPU" else (dtypes.float32,)
    is_fused_type = _unwidened(rewriter, scores).dtype in fused_types
    return type(node.op) is Softmax and is_fused_type and rank in (3, 4) and axes == (rank - 1,)


def _unwidened(rewriter: Rewriter, x: Value) -> Value:
    """See through a cast from half precision, as in `softmax(scores.float()).to(scores.dtype)`."""
    cast = rewriter.maker(x, Cast) if current_platform() == "GPU" and x.dtype is dtypes.float32 else None
    return cast.inputs[0] if cast and cast.inputs[0].dtype in _HALVES else x


def _number(x: Value) -> float | None:
    return float(x.data.item()) if x.data is not None and x.data.size == 1 else None


def _factor(node: Node | None) -> tuple[Value, float] | None:
    """Read a node as a value times a constant."""
    if node and type(node.op) in (Mul, Div, RealDiv):
        for x, other in [node.inputs, node.inputs[::-1]][: 2 if type(node.op) is Mul else 1]:
            if (number := _number(other)) and x.shape == node.outputs[0].shape:
                return x, number if type(node.op) is Mul else 1 / number
    return None


def _masking(rewriter: Rewriter, node: Node | None) -> tuple[Value, _Mask] | None:
    """Read a node as a value under a mask."""
    if node and type(node.op) is Select:
        for keeps, (x, other) in ((True, node.inputs[1:]), (False, node.inputs[:0:-1])):
            if (number := _number(other)) is not None and x.shape == node.outputs[0].shape:
                condition = node.inputs[0]
                while opposite := rewriter.maker(condition, Invert) or rewriter.maker(condition, LogicalNot):
                    condition, keeps = opposite.inputs[0], not keeps
                return x, _Mask(condition, keeps, number)
    return None


def _factors(node: Any) -> tuple[_Matrix, _Matrix] | None:
    """Read a node as a product of two stacks that do not broadcast."""
    if not node or not isinstance(node.op, BatchMatMul) or node.inputs[0].shape[:-2] != node.inputs[1].shape[:-2]:
        return None
    return _Matrix(node.inputs[0], node.op.transpose_a), _Matrix(node.inputs[1], node.op.transpose_b)


class _Match:
    """The steps around one softmax. `nodes` are those that the fused operators make needless."""

    def __init__(self, rewriter: Rewriter, softmax: Node) -> None:
        self.rewriter, self.weights, self.nodes = rewriter, softmax.outputs[0], [softmax]
        self.hidden = self.kept = None
        scores = _unwidened(rewriter, softmax.inputs[0])
        self.dtype = scores.dtype
        if found := _masking(rewriter, rewriter.maker(scores)):
            scores, self.hidden = found
        self.bias, self.scale, self.product = None, 1.0, None
        adding = rewriter.maker(scores, Add)
        for x, bias in (adding.inputs, adding.inputs[::-1]) if adding else [(scores, None)]:
            scale = 1.0
            while factor := _factor(rewriter.maker(x)):
                x, scale = factor[0], scale * factor[1]
            if x.shape == scores.shape and (product := _factors(rewriter.maker(x))):
                self.bias, self.scale, self.product = bias, scale, product
                break
        self.narrow_weights = self.narrowed(self.weights)
        self.thinned, self.keep_scale = self.narrow_weights, 1.0
        for node in rewriter.users[self.narrow_weights]:
            after = rewriter.only_user(node.outputs[0]) if (factor := _factor(node)) else None
            if factor and after and (found := _masking(rewriter, after)) and found[1].number == 0:
                self.thinned, self.keep_scale, self.kept = after.outputs[0], factor[1], found[1]
                self.nodes += [node, after]
                break

    def narrowed(self, x: Value) -> Value:
        """Follow a value of the softmax's type through its cast to that of the scores, if there is one."""
        for node in self.rewriter.users[x]:
            if type(node.op) is Cast and node.outputs[0].dtype is self.dtype:
                self.nodes.append(node)
                return node.outputs[0]
        return x

    def product_of(self, left: _Matrix, right: _Matrix) -> tuple[Node, bool] | None:
        """Find the node that multiplies two matrices, and tell whether it gives the transpose."""
        for node in self.rewriter.users[left.value]:
            if (found := _factors(node)) in ((left, right), (right.transposed, left.transposed)):
                return node, found != (left, right)
        return None

    def softmax_gradient(self) -> tuple[Value, Value] | None:
        """Find `weights * (g - sum(g * weights))`, and return g and that."""
        maker = self.rewriter.maker
        for last in self.rewriter.users[self.weights]:
            difference = maker(last.inputs[1], Sub) if type(last.op) is Mul else None
            total: Any = difference and maker(difference.inputs[1], ReduceSum)
            first = total and maker(total.inputs[0], Mul)
            if not (difference and first and total.op.keep_dims and total.inputs[1] == (len(self.weights.shape) - 1,)):
                continue
            if last.inputs[0] is self.weights and list(first.inputs) == [difference.inputs[0], self.weights]:
                self.nodes += [first, last]
                return _unwidened(self.rewriter, difference.inputs[0]), self.narrowed(last.outputs[0])
        return None

    def output_gradient(self, dweights: Value, value: _Matrix) -> Value | None:
        """Follow the weights' gradient back through the dropout to `dout @ value.T`."""
        if self.kept:
            factor = _factor(self.rewriter.maker(dweights))
            found = factor and _masking(self.rewriter, self.rewriter.maker(factor[0]))
            if not (factor and found and factor[1] == self.keep_scale and self.kept.is_undone_by(found[1])):
                return None
            dweights = found[0]
        product = _factors(self.rewriter.maker(dweights))
        return product[0].value if product and product[1] == value.transposed and not product[0].is_transposed else None

    def unmasked(self, dscores: Value) -> Value | None:
        """Follow the softmax's gradient through the mask."""
        if not self.hidden:
            return dscores
        node = self.rewriter.only_user(dscores)
        found = _masking(self.rewriter, node)
        is_undone = found and found[0] is dscores and self.hidden.is_undone_by(found[1])
        return node.outputs[0] if node and is_undone else None

    def scaled(self, dscores: Value) -> tuple[Value, list[Node]] | None:
        """Follow the scores' gradient through the scale."""
        scale = 1.0
        nodes: list[Node] = []
        while not math.isclose(scale, self.scale, rel_tol=1e-9):
            found = [(node, factor) for node in self.rewriter.users[dscores] if (factor := _factor(node))]
            if not found:
                return None
            (node, (_, number)), *_ = found
            dscores, scale, nodes = node.outputs[0], scale * number, [*nodes, node]
        return dscores, nodes


def _fuse(rewriter: Rewriter, softmax: Node) -> None:
    rewriter.keep(softmax)
    match = _Match(rewriter, softmax)
    mixes = [node for node in rewriter.users[match.thinned] if (_factors(node) or [None])[0] == _Matrix(match.thinned)]
    if not match.product or not mixes or match.thinned.dtype is not match.dtype:
        return
    query, key, value = match.product[0], match.product[1].transposed, _factors(mixes[0])[1]  # type: ignore[index]
    match.nodes.append(mixes[0])
    backward = _gradients(match, query, key, value)
    if not all(rewriter.is_read_only_by(x, match.nodes) for x in (match.weights, match.narrow_weights, match.thinned)):
        return
    hidden, kept, band = match.hidden, match.kept, kernels.EVERYWHERE
    if hidden and hidden.is_causal(match.weights):
        hidden, band = None, kernels.CAUSAL
    hidden_score = hidden.number if hidden else -math.inf
    how = kernels.Weighing(match.scale, band, match.keep_scale, hidden_score, zeroes_blind_rows=False)
    negated = bool(hidden and hidden.keeps), bool(kept and not kept.keeps)
    flags = (query.is_transposed, key.is_transposed, value.is_transposed), negated
    inputs = [query.value, key.value, value.value, match.bias, hidden and hidden.condition, kept and kept.condition]
    rewriter.redefine(mixes[0].outputs, SpelledAttention(how, *flags, ((0, False),)), inputs)
    if backward:
        dout, results = backward
        rewriter.redefine(list(results), SpelledAttention(how, *flags, tuple(results.values())), [*inputs, dout])


def _gradients(
    match: _Match, query: _Matrix, key: _Matrix, value: _Matrix
) -> tuple[Value, dict[Value, tuple[int, bool]]] | None:
    """Return the output's gradient, and for each value that follows from it, which result of the kernel that is."""
    before = len(match.nodes)
    found = match.softmax_gradient()
    dout, dscores = found and match.output_gradient(found[0], value), found and match.unmasked(found[1])
    if not dout or not dscores or dscores.dtype is not match.dtype:
        del match.nodes[before:]
        return None
    dproducts, scalings = match.scaled(dscores) or (None, [])
    products = [None, None, match.product_of(_Matrix(match.thinned, True), _Matrix(dout))]
    if dproducts:
        products[:2] = match.product_of(_Matrix(dproducts), key), match.product_of(_Matrix(dproducts, True), query)
    results = {product[0].outputs[0]: (place, product[1]) for place, product in enumerate(products) if product}
    match.nodes += [*scalings, *[product[0] for product in products if product]]
    if not all(match.rewriter.is_read_only_by(x, match.nodes) for x in (dscores, *[n.outputs[0] for n in scalings])):
        results[dscores] = 3, False  # a bias gets its gradient from this
    return dout, results
