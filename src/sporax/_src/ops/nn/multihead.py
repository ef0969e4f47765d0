"""Attention with learned projections, for `nn.MultiheadAttention` and as a function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sporax._src.backend.kernels.attention import CAUSAL, EVERYWHERE
from sporax._src.core import dtypes
from sporax._src.core.checks import BOOL, FLOAT, name_of, require_int, require_number
from sporax._src.core.dispatch import apply
from sporax._src.core.ir import Shape
from sporax._src.ops.arrays.padding import padded
from sporax._src.ops.base.comparison import select
from sporax._src.ops.base.joining import Cut, concat
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.nn.attention import Attention, attend, join_heads, split_heads
from sporax._src.ops.nn.dense import dense

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor


def thirds(packed: Tensor | None, *otherwise: Tensor | None) -> Sequence[Any]:
    """Return the weights or the biases for the query, the key and the value, which may be packed into one."""
    return otherwise if packed is None else apply(Cut(0), packed, (len(packed) // 3,) * 3)


def as_batch(x: Tensor, batch_first: bool) -> Tensor:
    """Return sequences, or one, as (batch, length, features)."""
    return x.expand_dims(0) if x.ndim == 2 else x if batch_first else x.transpose(1, 0, 2)


def _additive(who: object, name: str, mask: Tensor, *shapes: Shape) -> Tensor:
    """Return a mask as numbers to add to the scores. In a boolean one, true forbids attention."""
    if require_image(who, name, mask, kinds=BOOL + FLOAT).shape not in shapes:
        raise ValueError(
            f"{name_of(who)} needs '{name}' of shape {' or '.join(map(str, shapes))}, but got {mask.shape}."
        )
    return select(mask, -math.inf, 0.0) if mask.dtype is dtypes.bool_ else mask


def joint_mask(
    who: object, scores: Shape, is_batch: bool, padding_mask: Tensor | None, attn_mask: Tensor | None
) -> Tensor | None:
    """Return what two masks add to scores of shape (batch, heads, queries, keys)."""
    (batch, heads, queries, keys), total = scores, None
    if padding_mask is not None:
        shape = (batch, keys) if is_batch else (keys,)
        total = _additive(who, "key_padding_mask", padding_mask, shape).reshape(batch, 1, 1, keys)
    if attn_mask is not None:
        mask = _additive(who, "attn_mask", attn_mask, (queries, keys), (batch * heads, queries, keys))
        mask = mask if mask.ndim == 2 else mask.reshape(scores)
        total = mask if total is None else total + mask
    return total


def extended(who: object, x: Tensor, bias: Tensor | None, add_zeros: bool) -> Tensor:
    """Add a learned position and one of zeros, where asked, to (batch, length, features) keys or values."""
    if bias is not None:
        x = concat([x, bias.broadcast_to((x.shape[0], 1, x.shape[2]))], 1)
    return padded(who, x, [(0, 1), (0, 0)]) if add_zeros else x


def attend_in_heads(
    who: object, op: Attention, heads: int, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None
) -> tuple[Tensor, ...]:
    """Apply `op` to (batch, length, features) tensors. Keys that come after those of `mask` are seen by all."""
    if mask is not None and (extra := key.shape[1] - mask.shape[-1]):
        mask = padded(who, mask, [(0, extra)])
    query, key, value = (split_heads(who, x, heads) for x in (query, key, value))
    out, *rest = attend(who, op, query, key, value, mask)
    return join_heads(out), *rest


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    k_is_v: bool = False,
    q_is_k: bool = False,
    dtype: dtypes.DType = dtypes.float32,
) -> tuple[Tensor, Tensor]:
    """Return the output and the weights of `nn.MultiheadAttention`, for (length, batch, features) inputs.

    `static_k` and `static_v`, (batch * heads, length, width), take the place of the projected keys and values. The last
    three arguments only tune MindSpore's own computation.
    """
    who, heads = "multi_head_attention_forward", require_int("multi_head_attention_forward", "num_heads", num_heads, 1)
    if require_image(who, "query", query, 2, 3).shape[-1] != embed_dim_to_check:
        raise ValueError(f"{who} needs a 'query' with {embed_dim_to_check} features, but got shape {query.shape}.")
    inputs = [as_batch(require_image(who, name, x, query.ndim), False) for name, x in (("key", key), ("value", value))]
    weights = thirds(None if use_separate_proj_weight else in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight)
    q, k, v = map(dense, [as_batch(query, False), *inputs], weights, thirds(in_proj_bias, None, None, None))
    k, v = (
        x if static is None else join_heads(static.reshape(q.shape[0], heads, *static.shape[1:]))
        for x, static in ((k, static_k), (v, static_v))
    )
    mask = joint_mask(who, (q.shape[0], heads, q.shape[1], k.shape[1]), query.ndim == 3, key_padding_mask, attn_mask)
    k, v = extended(who, k, bias_k, add_zero_attn), extended(who, v, bias_v, add_zero_attn)
    keep_prob = 1 - require_number(who, "dropout_p", dropout_p, 0, 1) if training else 1.0
    op = Attention((q.shape[2] / heads) ** -0.5, CAUSAL if is_causal else EVERYWHERE, keep_prob, "weights")
    out, attention = attend_in_heads(who, op, heads, q, k, v, mask)
    out, attention = (
        dense(out, out_proj_weight, out_proj_bias),
        attention.mean(1) if average_attn_weights else attention,
    )
    return (out.squeeze(0), attention.squeeze(0)) if query.ndim == 2 else (out.transpose(1, 0, 2), attention)
