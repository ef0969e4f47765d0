"""Attention in half precision on a GPU: cuDNN's fused kernel, or else products of halves that add up in float32."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.arrays import is_half
from sporax._src.backend.devices import all_devices, is_deterministic, platform
from sporax._src.backend.kernels import attention as kernels
from sporax._src.backend.kernels.attention import CAUSAL, EVERYWHERE, Masks, Weighing
from sporax._src.core.ir import Array

_WIDEST_HEAD = 128
_FAR = -1e3  # a score that is this much below another has no weight
_LOWEST = -3e4  # stands for minus infinity, and leaves room for a score in float16


def _is_ampere_or_newer() -> bool:
    """Older GPUs have neither the fused kernel nor bfloat16 products. AMD's give names such as "gfx942"."""
    major = getattr(all_devices()[0], "compute_capability", "").partition(".")[0]
    return major.isdecimal() and int(major) >= 8


def _suits_cudnn(query: Array, key: Array, value: Array, masks: Masks, how: Weighing) -> bool:
    """cuDNN's dropout would not draw the numbers that eager mode and the gradient see."""
    width, lengths = query.shape[3], (query.shape[2], key.shape[2])
    return (
        is_half(query)
        and masks.kept is None
        and how.hidden_score <= 10 * _FAR
        and width == value.shape[3] <= _WIDEST_HEAD
        and width % 8 == lengths[0] % 2 == lengths[1] % 2 == 0
        and min(query.size, key.size) > 0
        and not is_deterministic()
        and _is_ampere_or_newer()
    )


def _call_cudnn(query: Array, key: Array, value: Array, **options: Any) -> Array:
    inputs = [x.swapaxes(1, 2) for x in (query, key, value)]
    return jax.nn.dot_product_attention(*inputs, implementation="cudnn", **options).swapaxes(1, 2)


def _fused(query: Array, key: Array, value: Array, masks: Masks, how: Weighing) -> Array:
    lengths = query.shape[2], key.shape[2]
    is_causal = how.band == CAUSAL and lengths[0] == lengths[1]
    if masks.bias is None and masks.hidden is None and (is_causal or how.band == EVERYWHERE):
        return _call_cudnn(query, key, value, scale=how.scale, is_causal=is_causal)
    # All else becomes one bias, in which each row has a key within reach: cuDNN is inexact for a row that has none.
    bias = jnp.zeros((1, 1, *lengths), np.float32) + (0 if masks.bias is None else masks.bias)
    if masks.hidden is not None:
        bias = jnp.where(masks.hidden, how.hidden_score, bias)
        query = jnp.where(jnp.atleast_1d(masks.hidden).all(-1, keepdims=True), 0, query)  # its scores are all equal
    bias = jnp.where(kernels.outside(how.band, *lengths, jnp), -math.inf, bias)
    top = bias.max(-1, keepdims=True)
    is_blind = top == -math.inf
    is_exact = masks.bias is None or masks.bias.dtype == query.dtype  # another is rounded, so least where it counts
    bias = jnp.where(is_blind, 0, jnp.maximum(bias - jnp.where(is_exact & (top >= _FAR), 0, top), _LOWEST))
    out = _call_cudnn(query, key, value, scale=how.scale, bias=bias.astype(query.dtype))
    return jnp.where(is_blind, 0 if how.zeroes_blind_rows else math.nan, out)


def _with_pull_back(query: Array, key: Array, value: Array, masks: Masks, how: Weighing) -> tuple[Array, Any]:
    """Both directions make this same call, so that XLA runs the forward kernel once in a training step."""
    return jax.vjp(functools.partial(_fused, masks=masks, how=how), query, key, value)


def fused(query: Array, key: Array, value: Array, masks: Masks, how: Weighing) -> Array:
    """A rule for `attention`."""
    arguments = query, key, value, masks, how
    return _with_pull_back(*arguments)[0] if _suits_cudnn(*arguments) else NotImplemented


def fused_gradient(
    query: Array, key: Array, value: Array, masks: Masks, how: Weighing, dout: Array, of_scores: bool
) -> tuple[Array, ...]:
    """A rule for `attention_gradient`."""
    arguments = query, key, value, masks, how
    return _with_pull_back(*arguments)[1](dout) if not of_scores and _suits_cudnn(*arguments) else NotImplemented


def _in_halves(plain: Callable[..., Any], query: Array, *others: Any) -> Any:
    """A plain kernel widens its inputs, and would so leave the tensor cores idle."""
    if not is_half(query) or platform() != "gpu" or not _is_ampere_or_newer():
        return NotImplemented
    with jax.default_matmul_precision("F16_F16_F32" if query.dtype == np.float16 else "BF16_BF16_F32"):
        return plain(query, *others)


in_halves = functools.partial(_in_halves, kernels.attention.plain)
gradient_in_halves = functools.partial(_in_halves, kernels.attention_gradient.plain)
