"""Multi-head attention (Vaswani et al., 2017)."""

from __future__ import annotations

from typing import Any

from sporax._src.core import dtypes
from sporax._src.core.checks import (
    require_int,
    require_number,
    require_type,
)
from sporax._src.core.dtypes import DType
from sporax._src.nn.cell import Cell
from sporax._src.nn.layers.dense import Dense
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.nn.attention import Attention
from sporax._src.ops.nn.dense import dense
from sporax._src.ops.nn.multihead import as_batch, attend_in_heads, extended, joint_mask, thirds
from sporax._src.ops.nn.recurrent import require_shape
from sporax._src.tensor.initializer import initializer
from sporax._src.tensor.parameter import Parameter
from sporax._src.tensor.tensor import Tensor

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Cell):
    """Attend from `query` to `key` and `value`, each (length, batch, features) unless `batch_first` or unbatched.

    The result is a tuple: the output and, with `need_weights`, the attention weights.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: DType = dtypes.float32,
    ) -> None:
        super().__init__()
        self.embed_dim, self.num_heads = (
            require_int(self, "embed_dim", embed_dim, 1),
            require_int(self, "num_heads", num_heads, 1),
        )
        self.head_dim, rest = divmod(embed_dim, num_heads)
        if rest:
            raise ValueError(
                f"MultiheadAttention needs an 'embed_dim' that {num_heads} heads divide, but got {embed_dim}."
            )
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout = require_number(self, "dropout", dropout, 0, 1)
        self.add_zero_attn, self.batch_first = add_zero_attn, require_type(self, "batch_first", batch_first, bool)

        def parameter(wanted: bool, init: str, *shape: int) -> Any:
            return Parameter(initializer(init, shape, dtype)) if wanted else None

        packed = self.kdim == self.vdim == embed_dim
        self.q_proj_weight = parameter(not packed, "xavier_uniform", embed_dim, embed_dim)
        self.k_proj_weight = parameter(not packed, "xavier_uniform", embed_dim, self.kdim)
        self.v_proj_weight = parameter(not packed, "xavier_uniform", embed_dim, self.vdim)
        self.in_proj_weight = parameter(packed, "xavier_uniform", 3 * embed_dim, embed_dim)
        self.in_proj_bias = parameter(has_bias, "zeros", 3 * embed_dim)
        self.bias_k = parameter(add_bias_kv, "xavier_normal", 1, 1, embed_dim)
        self.bias_v = parameter(add_bias_kv, "xavier_normal", 1, 1, embed_dim)
        self.out_proj = Dense(embed_dim, embed_dim, bias_init="zeros", has_bias=has_bias, dtype=dtype)

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        require_shape(self, "query", require_image(self, "query", query, 2, 3), (*query.shape[:-1], self.embed_dim))
        require_shape(self, "key", require_image(self, "key", key, query.ndim), (*key.shape[:-1], self.kdim))
        require_shape(self, "value", value, (*key.shape[:-1], self.vdim))
        weights = thirds(self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        inputs = [as_batch(x, self.batch_first) for x in (query, key, value)]
        q, k, v = map(dense, inputs, weights, thirds(self.in_proj_bias, None, None, None))
        if q.shape[0] != k.shape[0]:
            raise ValueError(f"MultiheadAttention needs one batch size, but got shapes {query.shape} and {key.shape}.")
        scores = q.shape[0], self.num_heads, q.shape[1], k.shape[1]
        mask = joint_mask(self, scores, query.ndim == 3, key_padding_mask, attn_mask)
        k, v = extended(self, k, self.bias_k, self.add_zero_attn), extended(self, v, self.bias_v, self.add_zero_attn)
        keep_prob = 1 - self.dropout if self.training else 1.0
        op = Attention(self.head_dim**-0.5, keep_prob=keep_prob, also="weights" if need_weights else None)
        out, *attention = attend_in_heads(self, op, self.num_heads, q, k, v, mask)
        out = self.out_proj(out)
        results = [out if self.batch_first or query.ndim == 2 else out.transpose(1, 0, 2)]
        results += [x.mean(1) if average_attn_weights else x for x in attention]
        return tuple([result.squeeze(0) if query.ndim == 2 else result for result in results])
