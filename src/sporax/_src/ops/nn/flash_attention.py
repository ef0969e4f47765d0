"""MindSpore's names for attention. They differ in their layouts and masks, and all apply `Attention`.

A layout names the axes: batch (B), sequence (S), heads (N), a head's width (D), all heads' width (H), and the tokens
of many sequences end to end (T). A mask hides the keys where it is not zero. `inner_precise` only tunes hardware.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sporax._src.backend.kernels.attention import CAUSAL, EVERYWHERE, Band
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    ANY,
    INTEGER,
    as_ints,
    name_of,
    require_choice,
    require_int,
    require_number,
    require_tensor,
    require_type,
)
from sporax._src.core.handle import as_tensor, constant, is_tensor
from sporax._src.core.ir import Shape
from sporax._src.core.primitive import Primitive
from sporax._src.ops.arrays.gather import gather
from sporax._src.ops.base.arithmetic import maximum
from sporax._src.ops.base.creation import positions, zeros
from sporax._src.ops.base.faults import require_in_range
from sporax._src.ops.base.identity import stop_gradient
from sporax._src.ops.base.joining import concat
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.nn.attention import Attention, attend, join_heads, split_heads
from sporax._src.ops.nn.normalization import widen

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "FlashAttentionScore", "PromptFlashAttention", "IncreFlashAttention", "flash_attention_score",
    "prompt_flash_attention", "incre_flash_attention", "speed_fusion_attention",
]  # fmt: skip

Lengths: TypeAlias = "Tensor | Sequence[int] | None"
_UNLIMITED = 2**31 - 1


def _heads_first(who: object, layout: str, heads: int, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
    """Return the three inputs in the layout BNSD."""
    named = ("query", query), ("key", key), ("value", value)
    q, k, v = inputs = [require_image(who, name, x, len(layout)) for name, x in named]
    if layout in ("BSH", "SBH"):
        groups = max(k.shape[2] * heads // max(q.shape[2], 1), 1)
        inputs = [x if layout == "BSH" else x.transpose(1, 0, 2) for x in inputs]
        return [split_heads(who, x, count) for x, count in zip(inputs, (heads, groups, groups), strict=True)]
    if q.shape[layout.index("N")] != heads:
        raise ValueError(f"{name_of(who)} needs {heads} heads in the layout {layout}, but 'query' has shape {q.shape}.")
    if layout == "BNSD":
        return inputs
    return [(x if layout == "BSND" else x.expand_dims(0)).transpose(0, 2, 1, 3) for x in (q, k, v)]


def _laid_out(layout: str, x: Tensor) -> Tensor:
    """Undo `_heads_first`."""
    if layout in ("BSH", "SBH"):
        return join_heads(x) if layout == "BSH" else join_heads(x).transpose(1, 0, 2)
    return x if layout == "BNSD" else x.transpose(0, 2, 1, 3) if layout == "BSND" else x[0].transpose(1, 0, 2)


def _cropped(who: object, name: str, x: Tensor | None, queries: int, keys: int) -> Tensor | None:
    """Return the part of a mask or a bias that these lengths need: one made for longer sequences serves too."""
    if x is None:
        return None
    x = x.expand_dims(1) if require_image(who, name, x, 2, 3, 4, kinds=ANY).ndim == 3 else x
    return x[..., :queries, :keys] if x.shape[-2] > queries or x.shape[-1] > keys else x


def _sight(op: Any, mask: Tensor | None, queries: int, keys: int) -> tuple[Band, Tensor | None]:
    """Return the band and the hidden keys for an operator's `sparse_mode`.

    In modes 2 to 4 the mask is a fixed triangle that says nothing. In the others it says all, and the tokens and the
    prefix only tell the hardware which blocks it may skip.
    """
    if op.sparse_mode in (2, 3, 4):
        lag = keys - queries
        return {2: CAUSAL, 3: (None, lag), 4: (lag - op.pre_tokens, lag + op.next_tokens)}[op.sparse_mode], None
    if mask is None and op.sparse_mode:
        raise ValueError(f"{op.name} needs an 'attn_mask' for sparse_mode={op.sparse_mode}.")
    mask = _cropped(op, "attn_mask", mask, queries, keys)
    return EVERYWHERE, mask if mask is None or mask.dtype is dtypes.bool_ else mask != 0


def _refuse(who: object, what: str, **given: Tensor | None) -> None:
    if names := [f"'{name}'" for name, x in given.items() if x is not None]:
        raise NotImplementedError(f"{name_of(who)} cannot compute {what}, but got {', '.join(names)}.")


def _kept(who: object, drop_mask: Tensor, shape: Shape) -> Tensor:
    """Unpack a dropout mask, which has a bit for each weight, lowest first, or a byte as from our `DropoutGenMask`."""
    size, flat = math.prod(shape), require_image(who, "drop_mask", drop_mask, kinds=INTEGER).reshape(-1, 1)
    if len(flat) == size:
        return flat.reshape(shape) != 0
    if len(flat) * 8 < size:
        raise ValueError(f"{name_of(who)} needs a 'drop_mask' with {size} bits, but got shape {drop_mask.shape}.")
    bits = flat & constant(1 << np.arange(8, dtype=np.uint8))
    return bits.reshape(-1)[:size].reshape(shape) != 0


@dataclass(eq=False, repr=False)
class FlashAttentionScore(Primitive):
    """Attention for training; see `flash_attention_score`.

    The results are each row's largest score and its sum of exponentials, both repeated along a last axis of 8, a
    placeholder, and the output.
    """

    head_num: int
    keep_prob: float = 1.0
    scale_value: float = 1.0
    pre_tokens: int = _UNLIMITED
    next_tokens: int = _UNLIMITED
    inner_precise: int = 0
    input_layout: str = "BSH"
    sparse_mode: int = 0

    def __post_init__(self) -> None:
        require_int(self, "head_num", self.head_num, 1)
        require_number(self, "keep_prob", self.keep_prob, 0, 1, "(]")
        self.scale_value = require_number(self, "scale_value", self.scale_value)
        require_choice(self, "input_layout", self.input_layout, ("BSH", "SBH", "BNSD", "BSND", "TND"))

    def __call__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        real_shift: Tensor | None = None,
        drop_mask: Tensor | None = None,
        padding_mask: Tensor | None = None,
        attn_mask: Tensor | None = None,
        prefix: Lengths = None,
        actual_seq_qlen: Lengths = None,
        actual_seq_kvlen: Lengths = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        require_choice(self, "sparse_mode", self.sparse_mode, range(6))
        _refuse(self, "with a 'padding_mask', which MindSpore only reserves", padding_mask=padding_mask)
        q, k, v = _heads_first(self, self.input_layout, self.head_num, query, key, value)
        if self.input_layout == "TND":
            _refuse(self, "these in the layout TND", real_shift=real_shift, drop_mask=drop_mask)
            sequences = self.__spans("actual_seq_qlen", actual_seq_qlen, q.shape[2])
            memories = self.__spans("actual_seq_kvlen", actual_seq_kvlen, k.shape[2], len(sequences))
            parts = [
                self.__attend(q[:, :, own], k[:, :, seen], v[:, :, seen], None, None, attn_mask)
                for own, seen in zip(sequences, memories, strict=True)
            ]
            out, top, total = (concat(list(results), 2) for results in zip(*parts, strict=True))
            top, total = _laid_out("TND", top), _laid_out("TND", total)
        else:
            out, top, total = self.__attend(q, k, v, real_shift, drop_mask, attn_mask)
        top, total = (stop_gradient(x).broadcast_to((*x.shape[:-1], 8)) for x in (top, total))
        return top, total, zeros(1, out.dtype), _laid_out(self.input_layout, out)

    def __spans(self, name: str, given: Lengths, tokens: int, count: int | None = None) -> list[slice]:
        ends = () if given is None else as_ints(self, name, given, count, at_least=0)
        if ends[-1:] != (tokens,) or list(ends) != sorted(ends):
            raise ValueError(
                f"{self.name} needs '{name}' to list where each sequence ends, up to {tokens}: got {ends}."
            )
        return list(itertools.starmap(slice, itertools.pairwise((0, *ends))))

    def __attend(
        self, q: Tensor, k: Tensor, v: Tensor, shift: Tensor | None, drop_mask: Tensor | None, mask: Tensor | None
    ) -> tuple[Tensor, ...]:
        band, hidden = _sight(self, mask, q.shape[2], k.shape[2])
        # Ascend adds the shift before it scales, whatever the reference says, and libraries divide by the scale for it.
        bias = None if shift is None else widen(require_image(self, "real_shift", shift)) * self.scale_value
        kept = (
            _kept(self, drop_mask, (*q.shape[:3], k.shape[2])) if drop_mask is not None and self.keep_prob < 1 else None
        )
        op = Attention(self.scale_value, band, self.keep_prob, "statistics")
        return attend(self, op, q, k, v, bias, hidden, kept)


def _lengths(who: object, name: str, given: Lengths, batch: int, longest: int) -> Tensor:
    """Return the length of each sequence, or one for all, shaped to broadcast against the scores."""
    if not is_tensor(given):
        given = as_tensor(list(as_ints(who, name, longest if given is None else given)))
    if require_image(who, name, given, kinds=INTEGER).size not in (1, batch):
        raise ValueError(f"{name_of(who)} needs '{name}' for each of {batch} sequences, but got shape {given.shape}.")
    require_in_range(who, name, given, 0, longest + 1)
    return given.reshape(-1, 1, 1, 1)


def _either(hidden: Tensor | None, more: Tensor) -> Tensor:
    return more if hidden is None else hidden | more


def _require_groups(op: Any, key: Tensor) -> None:
    if key.shape[1] != (wanted := op.num_key_value_heads or op.num_heads):
        raise ValueError(f"{op.name} needs {wanted} heads in 'key' for its 'num_key_value_heads': got {key.shape[1]}.")


def _check_settings(op: Any) -> None:
    require_int(op, "num_heads", op.num_heads, 1)
    require_int(op, "num_key_value_heads", op.num_key_value_heads, 0)
    op.scale_value = require_number(op, "scale_value", op.scale_value)
    require_choice(op, "input_layout", op.input_layout, ("BSH", "BNSD", "BSND"))


@dataclass(eq=False, repr=False)
class PromptFlashAttention(Primitive):
    """Attention over whole prompts; see `prompt_flash_attention`."""

    num_heads: int = 1
    scale_value: float = 1.0
    pre_tokens: int = _UNLIMITED
    next_tokens: int = 0
    input_layout: str = "BSH"
    num_key_value_heads: int = 0
    sparse_mode: int = 0
    inner_precise: int = 1

    def __call__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        actual_seq_lengths: Lengths = None,
        actual_seq_lengths_kv: Lengths = None,
        pse_shift: Tensor | None = None,
        deq_scale1: Tensor | None = None,
        quant_scale1: Tensor | None = None,
        deq_scale2: Tensor | None = None,
        quant_scale2: Tensor | None = None,
        quant_offset2: Tensor | None = None,
    ) -> Tensor:
        _check_settings(self)
        require_choice(self, "sparse_mode", self.sparse_mode, range(5))
        _refuse(
            self, "quantized values", deq_scale1=deq_scale1, quant_scale1=quant_scale1, deq_scale2=deq_scale2,
            quant_scale2=quant_scale2, quant_offset2=quant_offset2,
        )  # fmt: skip
        q, k, v = _heads_first(self, self.input_layout, self.num_heads, query, key, value)
        _require_groups(self, k)
        queries, keys = q.shape[2], k.shape[2]
        band, hidden = _sight(self, attn_mask, queries, keys)
        if actual_seq_lengths is not None or actual_seq_lengths_kv is not None:
            own = _lengths(self, "actual_seq_lengths", actual_seq_lengths, q.shape[0], queries)
            seen = _lengths(self, "actual_seq_lengths_kv", actual_seq_lengths_kv, q.shape[0], keys)
            rows, columns = positions(queries).reshape(-1, 1), positions(keys)
            hidden = _either(hidden, (rows >= own) | (columns >= seen))
            if self.sparse_mode in (3, 4):  # these line up the real ends of each sequence
                before, after = (_UNLIMITED, 0) if self.sparse_mode == 3 else (self.pre_tokens, self.next_tokens)
                ahead = (columns - seen) - (rows - own)
                band, hidden = EVERYWHERE, hidden | (ahead < -min(before, keys)) | (ahead > min(after, queries))
        bias = _cropped(self, "pse_shift", pse_shift, queries, keys)
        return _laid_out(self.input_layout, attend(self, Attention(self.scale_value, band), q, k, v, bias, hidden)[0])


@dataclass(eq=False, repr=False)
class IncreFlashAttention(Primitive):
    """Attention from one new token to a cache; see `incre_flash_attention`."""

    num_heads: int = 1
    input_layout: str = "BSH"
    scale_value: float = 1.0
    num_key_value_heads: int = 0
    block_size: int = 0
    inner_precise: int = 1

    def __call__(
        self,
        query: Tensor,
        key: Sequence[Tensor],
        value: Sequence[Tensor],
        attn_mask: Tensor | None = None,
        actual_seq_lengths: Lengths = None,
        pse_shift: Tensor | None = None,
        dequant_scale1: Tensor | None = None,
        quant_scale1: Tensor | None = None,
        dequant_scale2: Tensor | None = None,
        quant_scale2: Tensor | None = None,
        quant_offset2: Tensor | None = None,
        antiquant_scale: Tensor | None = None,
        antiquant_offset: Tensor | None = None,
        block_table: Tensor | None = None,
        kv_padding_size: Tensor | None = None,
    ) -> Tensor:
        _check_settings(self)
        _refuse(
            self, "quantized values", dequant_scale1=dequant_scale1, quant_scale1=quant_scale1,
            dequant_scale2=dequant_scale2, quant_scale2=quant_scale2, quant_offset2=quant_offset2,
            antiquant_scale=antiquant_scale, antiquant_offset=antiquant_offset,
        )  # fmt: skip
        caches = self.__cache("key", key, block_table), self.__cache("value", value, block_table)
        q, k, v = _heads_first(self, self.input_layout, self.num_heads, query, *caches)
        _require_groups(self, k)
        keys, hidden = k.shape[2], None
        if attn_mask is not None:
            rows = require_image(self, "attn_mask", attn_mask, 2, 3, 4, kinds=ANY)
            hidden = rows.reshape(rows.shape[0], 1, 1, rows.shape[-1])[..., :keys] != 0
        if actual_seq_lengths is not None:
            seen, places = _lengths(self, "actual_seq_lengths", actual_seq_lengths, q.shape[0], keys), positions(keys)
            if kv_padding_size is not None:  # the cache is then filled toward its end, less so many positions
                places = keys - 1 - maximum(require_tensor(self, "kv_padding_size", kv_padding_size), 0) - places
            hidden = _either(hidden, (places < 0) | (places >= seen))
        bias = _cropped(self, "pse_shift", pse_shift, q.shape[2], keys)
        return _laid_out(self.input_layout, attend(self, Attention(self.scale_value), q, k, v, bias, hidden)[0])

    def __cache(self, name: str, parts: Sequence[Tensor], block_table: Tensor | None) -> Tensor:
        whole = parts if is_tensor(parts) else concat(list(require_type(self, name, parts, tuple, list)))
        if block_table is None:
            return whole
        # Entries past the end of a sequence may be -1.
        pages = gather(whole, maximum(require_image(self, "block_table", block_table, 2, kinds=INTEGER), 0), 0)
        if self.input_layout == "BNSD" and whole.ndim == 4:
            return pages.transpose(0, 2, 1, 3, 4).reshape(len(pages), whole.shape[1], -1, whole.shape[3])
        joined = pages.reshape(len(pages), pages.shape[1] * whole.shape[1], -1)
        heads = split_heads(self, joined, self.num_key_value_heads or self.num_heads)
        return _laid_out(self.input_layout, heads)


def flash_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    real_shift: Tensor | None = None,
    drop_mask: Tensor | None = None,
    padding_mask: Tensor | None = None,
    attn_mask: Tensor | None = None,
    prefix: Lengths = None,
    actual_seq_qlen: Lengths = None,
    actual_seq_kvlen: Lengths = None,
    keep_prob: float = 1.0,
    scalar_value: float = 1.0,
    pre_tokens: int = _UNLIMITED,
    next_tokens: int = _UNLIMITED,
    inner_precise: int = 0,
    input_layout: str = "BSH",
    sparse_mode: int = 0,
) -> Tensor:
    """Return `dropout(softmax(scalar_value * (query @ key.T + real_shift))) @ value`.

    Args:
        head_num: The heads of `query`. `key` and `value` may have any number that divides it.
        attn_mask: Not zero where a key is hidden from a query.
        actual_seq_qlen: In the layout "TND", where each sequence of queries ends; `actual_seq_kvlen` likewise.
        input_layout: "BSH", "SBH", "BNSD", "BSND" or "TND".
        sparse_mode: 0, 1 and 5 follow `attn_mask`. 2 is causal from the first query and key, 3 is causal up to the last
            of each, and 4 lines up like 3 and sees `pre_tokens` back and `next_tokens` ahead.

    Example:
        >>> x = ops.ones((2, 5, 16))
        >>> ops.flash_attention_score(x, x, x, head_num=4, scalar_value=0.5, sparse_mode=2).shape
        (2, 5, 16)
    """
    op = FlashAttentionScore(
        head_num, keep_prob, scalar_value, pre_tokens, next_tokens, inner_precise, input_layout, sparse_mode
    )
    masks = real_shift, drop_mask, padding_mask, attn_mask
    return op(query, key, value, *masks, prefix, actual_seq_qlen, actual_seq_kvlen)[3]


def speed_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    *,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tokens: int = _UNLIMITED,
    next_tokens: int = _UNLIMITED,
    inner_precise: int = 0,
    prefix: Lengths = None,
    actual_seq_qlen: Lengths = None,
    actual_seq_kvlen: Lengths = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    pse_type: int = 1,
    q_start_idx: Lengths = None,
    kv_start_idx: Lengths = None,
) -> tuple[Tensor, ...]:
    """`flash_attention_score` under other names. With `pse_type` 0, `pse` is added after the scaling.

    The results are the output, the two statistics of `FlashAttentionScore`, and four placeholders.
    """
    op = FlashAttentionScore(
        head_num, keep_prob, scale, pre_tokens, next_tokens, inner_precise, input_layout, sparse_mode
    )
    if require_choice("speed_fusion_attention", "pse_type", pse_type, (0, 1)) == 0 and pse is not None:
        pse = widen(require_image("speed_fusion_attention", "pse", pse)) / scale
    *statistics, placeholder, out = op(
        query, key, value, pse, None, padding_mask, atten_mask, prefix, actual_seq_qlen, actual_seq_kvlen
    )
    return out, *statistics, placeholder, *[zeros(1, dtypes.int64) for _ in range(3)]


def prompt_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    actual_seq_lengths: Lengths = None,
    actual_seq_lengths_kv: Lengths = None,
    pse_shift: Tensor | None = None,
    deq_scale1: Tensor | None = None,
    quant_scale1: Tensor | None = None,
    deq_scale2: Tensor | None = None,
    quant_scale2: Tensor | None = None,
    quant_offset2: Tensor | None = None,
    num_heads: int = 1,
    scale_value: float = 1.0,
    pre_tokens: int = _UNLIMITED,
    next_tokens: int = 0,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 1,
) -> Tensor:
    """Return `softmax(scale_value * query @ key.T + pse_shift) @ value`, with the masks of `flash_attention_score`.

    Keys past `actual_seq_lengths_kv` are hidden, and queries past `actual_seq_lengths` give zeros. It cannot quantize.
    """
    op = PromptFlashAttention(
        num_heads, scale_value, pre_tokens, next_tokens, input_layout, num_key_value_heads, sparse_mode, inner_precise
    )
    scales = deq_scale1, quant_scale1, deq_scale2, quant_scale2, quant_offset2
    return op(query, key, value, attn_mask, actual_seq_lengths, actual_seq_lengths_kv, pse_shift, *scales)


def incre_flash_attention(
    query: Tensor,
    key: Sequence[Tensor],
    value: Sequence[Tensor],
    attn_mask: Tensor | None = None,
    actual_seq_lengths: Lengths = None,
    pse_shift: Tensor | None = None,
    dequant_scale1: Tensor | None = None,
    quant_scale1: Tensor | None = None,
    dequant_scale2: Tensor | None = None,
    quant_scale2: Tensor | None = None,
    quant_offset2: Tensor | None = None,
    antiquant_scale: Tensor | None = None,
    antiquant_offset: Tensor | None = None,
    block_table: Tensor | None = None,
    num_heads: int = 1,
    input_layout: str = "BSH",
    scale_value: float = 1.0,
    num_key_value_heads: int = 0,
    block_size: int = 0,
    inner_precise: int = 1,
    kv_padding_size: Tensor | None = None,
) -> Tensor:
    """Attend from one new token to the first `actual_seq_lengths` positions of a cache. Nothing is quantized.

    `key` and `value` are lists, whose tensors are joined along the batch. With a `block_table`, they hold pages, and
    each row of the table lists those of one sequence.
    """
    op = IncreFlashAttention(num_heads, input_layout, scale_value, num_key_value_heads, block_size, inner_precise)
    scales = (
        dequant_scale1,
        quant_scale1,
        dequant_scale2,
        quant_scale2,
        quant_offset2,
        antiquant_scale,
        antiquant_offset,
    )
    return op(query, key, value, attn_mask, actual_seq_lengths, pse_shift, *scales, block_table, kv_padding_size)
