"""Attention (Vaswani et al., 2017) as one operator, which every function and layer of attention goes through."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from sporax._src.backend.kernels import attention as kernels
from sporax._src.backend.kernels.attention import CAUSAL, EVERYWHERE, Band
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    BOOL,
    FLOAT,
    broadcast_shapes,
    name_of,
    require_number,
    require_rank,
    require_same_dtype,
    require_type,
)
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Array, Shape, Value
from sporax._src.core.primitive import Gradient, Primitive, Tier
from sporax._src.core.signatures import Signature
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.base.random_bits import draw_uniform

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = ["scaled_dot_product_attention"]


@dataclass(eq=False, repr=False)
class Attention(Primitive):
    """Return `dropout(softmax(scale * query @ key.T + bias)) @ value`, computed in at least float32.

    All three are (batch, heads, length, width), and consecutive heads of `query` may share one of `key` and `value`.
    `bias` and the booleans `hidden` and `kept` are None or broadcast to the scores. A query sees no key that is
    `hidden` or outside the `band`, and gives zeros if it sees none. Dropout leaves the weights that are `kept`.

    The result is a tuple. `also` adds the weights to it, or each row's largest score and the sum of `exp(score - it)`.
    """

    scale: float
    band: Band = EVERYWHERE
    keep_prob: float = 1.0
    also: Literal["weights", "statistics"] | None = None
    tier = Tier.EITHER
    takes_half = True

    @property
    def weighing(self) -> kernels.Weighing:
        """The settings, as the kernels take them."""
        return kernels.Weighing(self.scale, self.band, 1 / (self.keep_prob or 1))

    def kernel(self, query: Array, key: Array, value: Array, *masks: Array | None) -> tuple[Array, ...]:
        arguments = query, key, value, kernels.Masks(*masks), self.weighing
        if not self.also:
            return (kernels.attention(*arguments),)
        out, weights, top, total = kernels.attention_with_weights(*arguments)
        return (out, weights.astype(query.dtype)) if self.also == "weights" else (out, top, total)

    def bulk(self, query: Value, key: Value, value: Value, *masks: Value | None) -> int:
        scores = math.prod(query.shape[:3]) * key.shape[2]
        return max(scores, scores * (query.shape[3] + value.shape[3]) // 256)

    def dimension_signature(self, query: Value, key: Value, value: Value, *masks: Value | None) -> Signature:
        rows, columns = (0, 1, 2, None), (0, 1, None, None)
        inputs = rows, columns, columns, *[rows[4 - len(mask.shape) :] for mask in masks if mask is not None]
        flops = 2 * math.prod(query.shape[:3]) * key.shape[2] * (query.shape[3] + value.shape[3])
        return Signature(inputs, (rows,), flops)

    def backward(self, inputs: Any, outputs: Any, douts: Any, wanted: Any) -> Sequence[Gradient]:
        if any(dout is not None for dout in douts[1:]):
            return NotImplemented
        return apply(AttentionGrad(Attention(self.scale, self.band, self.keep_prob), wanted[3]), douts[0], *inputs)


@dataclass(eq=False, repr=False)
class AttentionGrad(Primitive):
    """The gradients of `Attention` for its query, key and value and, if asked, for the scores.

    It finds the weights again, so that they need not be kept.
    """

    forward: Attention
    of_scores: bool
    tier = Tier.EITHER
    takes_half = True

    @property
    def key(self) -> Any:
        return AttentionGrad, self.forward.key, self.of_scores

    def bulk(self, dout: Value, *inputs: Any) -> int:
        return self.forward.bulk(*inputs)

    def kernel(self, dout: Array, query: Array, key: Array, value: Array, *masks: Array | None) -> tuple[Array, ...]:
        how = self.forward.weighing
        return kernels.attention_gradient(query, key, value, kernels.Masks(*masks), how, dout, self.of_scores)


def attend(
    who: object,
    op: Attention,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    hidden: Tensor | None = None,
    kept: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Check the inputs of an `Attention` in the name of `who`, and apply it. Dropout draws `kept` if it is None."""
    for name, x in (("query", query), ("key", key), ("value", value)):
        require_image(who, name, x, 4)
    require_same_dtype(who, query=query, key=key, value=value)
    (batch, heads, queries, width), (_, groups, keys, _) = query.shape, key.shape
    if key.shape != (batch, groups, keys, width) or value.shape[:3] != key.shape[:3] or not groups or heads % groups:
        raise ValueError(
            f"{name_of(who)} needs one batch size, one width for 'query' and 'key', and a 'value' for each key, in "
            "heads that divide those of 'query', but as (batch, heads, length, width) they are "
            f"{query.shape}, {key.shape} and {value.shape}."
        )
    scores = batch, heads, queries, keys
    for mask in (bias, hidden, kept):
        if mask is not None and broadcast_shapes(who, mask.shape, scores) != scores:
            raise ValueError(f"{name_of(who)} needs masks that broadcast to the scores {scores}, but got {mask.shape}.")
    if kept is None and op.keep_prob < 1:
        kept = draw_uniform(scores) < op.keep_prob
    return apply(op, query, key, value, bias, hidden, kept)


def _one_batch_axis(x: Tensor, batch: Shape) -> Tensor:
    """Return `x` with four axes. Those before its last three are broadcast to `batch` and joined."""
    matrices = (1, 1, 1, *x.shape)[-3:]
    if x.shape == (math.prod(batch), *matrices) and len(batch) == 1:
        return x
    return x.broadcast_to(batch + matrices).reshape(math.prod(batch), *matrices)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return `softmax(scale * query @ key.T + attn_mask) @ value`, as PyTorch's function of this name does.

    Args:
        attn_mask: Numbers to add to the scores, or booleans that are true where a query may see a key.
        dropout_p: The share of the weights that is dropped, in training or not.
        is_causal: Whether query i sees only the keys up to i.
        scale: By default one over the root of the width of `query`.
        enable_gqa: Whether consecutive heads of `query` may share one of `key` and `value`.

    Shape:
        `(..., heads, queries, width)`, `(..., heads, keys, width)` and `(..., heads, keys, out)` to
        `(..., heads, queries, out)`.

    Example:
        >>> x = ops.ones((2, 4, 5, 8))
        >>> ops.scaled_dot_product_attention(x, x, x, is_causal=True).shape
        (2, 4, 5, 8)
    """
    who = "scaled_dot_product_attention"
    for name, x in (("query", query), ("key", key), ("value", value)):
        require_rank(who, name, require_image(who, name, x).shape, at_least=2)
    batch = broadcast_shapes(who, query.shape[:-3], key.shape[:-3], value.shape[:-3])
    q, k, v = (_one_batch_axis(x, batch) for x in (query, key, value))
    if not require_type(who, "enable_gqa", enable_gqa, bool) and k.shape[1] not in (1, q.shape[1]):
        raise ValueError(f"{who} needs enable_gqa=True for {q.shape[1]} heads of 'query' and {k.shape[1]} of 'key'.")
    bias = hidden = None
    if attn_mask is not None:
        mask = require_image(who, "attn_mask", attn_mask, kinds=BOOL + FLOAT)
        mask = _one_batch_axis(mask, batch) if len(batch) > 1 and mask.ndim > 3 else mask
        bias, hidden = (None, ~mask) if mask.dtype is dtypes.bool_ else (mask, None)
    op = Attention(
        max(q.shape[3], 1) ** -0.5 if scale is None else require_number(who, "scale", scale),
        CAUSAL if require_type(who, "is_causal", is_causal, bool) else EVERYWHERE,
        1 - require_number(who, "dropout_p", dropout_p, 0, 1),
    )
    (out,) = attend(who, op, q, k, v, bias, hidden)
    shape = (batch + out.shape[1:])[-max(query.ndim, key.ndim, value.ndim) :]
    return out if out.shape == shape else out.reshape(shape)


def split_heads(who: object, x: Tensor, heads: int) -> Tensor:
    """Turn (batch, length, heads * width) into (batch, heads, length, width)."""
    if x.shape[2] % heads:
        raise ValueError(f"{name_of(who)} needs a last axis that {heads} heads divide, but got shape {x.shape}.")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def join_heads(x: Tensor) -> Tensor:
    """Undo `split_heads`."""
    batch, heads, length, width = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, heads * width)
