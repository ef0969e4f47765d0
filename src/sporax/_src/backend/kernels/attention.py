"""Attention on (batch, heads, length, width), in at least float32. Consecutive heads may share keys and values."""

import math
from types import ModuleType
from typing import NamedTuple

import jax
import numpy as np

from sporax._src.backend.arrays import namespace, on_host, widened
from sporax._src.backend.platforms import Kernel
from sporax._src.core.ir import Array

# The least and the greatest that a key's position less its query's may be. None sets no limit.
Band = tuple[int | None, int | None]
EVERYWHERE: Band = (None, None)
CAUSAL: Band = (None, 0)


class Masks(NamedTuple):
    """Each is None or broadcasts to the scores: numbers to add, keys to hide, and the weights that dropout keeps."""

    bias: Array | None
    hidden: Array | None
    kept: Array | None


class Weighing(NamedTuple):
    """How products of queries and keys become weights."""

    scale: float
    band: Band = EVERYWHERE
    keep_scale: float = 1.0  # of the weights that are kept
    hidden_score: float = -math.inf
    zeroes_blind_rows: bool = True  # or else a query that sees no key gives NaN, as a softmax does


def outside(band: Band, queries: int, keys: int, xp: ModuleType = np) -> Array:
    """Return which keys lie outside the band of each query."""
    ahead = xp.arange(keys, dtype=np.int32) - xp.arange(queries, dtype=np.int32)[:, None]
    least, most = limits(band, queries, keys)
    return (ahead < least) | (ahead > most)


def limits(band: Band, queries: int, keys: int) -> tuple[int, int]:
    """Return a band as two numbers that are no further from zero than matters."""
    least, most = -queries if band[0] is None else band[0], keys if band[1] is None else band[1]
    return min(max(least, -queries), keys), min(max(most, -queries), keys)


def _stacked(x: Array, heads: int) -> Array:
    """Return (batch, heads, rows, columns), with the rows of each group of heads one below the other."""
    return x.reshape(x.shape[0], heads, x.shape[1] // heads * x.shape[2], x.shape[3])


def _times(x: Array, shared: Array) -> Array:
    """Multiply each head's matrix by that of its group, which is not copied for it."""
    return (_stacked(x, shared.shape[1]) @ shared).reshape(*x.shape[:3], shared.shape[3])


def _weigh(query: Array, key: Array, masks: Masks, how: Weighing) -> tuple[Array, Array, Array]:
    xp, scores = namespace(query), _times(widened(query) * how.scale, widened(key).mT)
    if masks.bias is not None:
        scores = scores + masks.bias.astype(scores.dtype)
    if masks.hidden is not None:
        scores = xp.where(masks.hidden, how.hidden_score, scores)
    if how.band != EVERYWHERE:
        scores = xp.where(outside(how.band, scores.shape[2], scores.shape[3], xp), -math.inf, scores)
    top = (scores if on_host(scores) else jax.lax.stop_gradient(scores)).max(-1, keepdims=True, initial=-math.inf)
    powers = xp.exp(scores - xp.where(top == -math.inf, 0, top))
    total = powers.sum(-1, keepdims=True)
    return powers / (xp.where(total == 0, 1, total) if how.zeroes_blind_rows else total), top, total


def _thinned(weights: Array, masks: Masks, how: Weighing) -> Array:
    return weights if masks.kept is None else namespace(weights).where(masks.kept, weights * how.keep_scale, 0)


def attention_with_weights(query: Array, key: Array, value: Array, masks: Masks, how: Weighing) -> tuple[Array, ...]:
    """Return the output, the weights, each row's largest score, and its sum of `exp(score - largest)`."""
    weights, top, total = _weigh(query, key, masks, how)
    weights = _thinned(weights, masks, how)
    return _times(weights, widened(value)).astype(query.dtype), weights, top, total


@Kernel
def attention(query: Array, key: Array, value: Array, masks: Masks, how: Weighing) -> Array:
    """Return `dropout(softmax(scale * query @ key.T + bias)) @ value`."""
    return attention_with_weights(query, key, value, masks, how)[0]


@Kernel
def attention_gradient(
    query: Array, key: Array, value: Array, masks: Masks, how: Weighing, dout: Array, of_scores: bool
) -> tuple[Array, ...]:
    """The gradients of `attention` for its query, key and value and, if asked, for the scores."""
    heads, dout, weights = key.shape[1], widened(dout), _weigh(query, key, masks, how)[0]
    dvalue = _stacked(_thinned(weights, masks, how), heads).mT @ _stacked(dout, heads)
    dweights = _thinned(_times(dout, widened(value).mT), masks, how)
    dscores = weights * (dweights - (dweights * weights).sum(-1, keepdims=True))
    if masks.hidden is not None:
        dscores = namespace(query).where(masks.hidden, 0, dscores)
    dquery = _times(dscores, widened(key)) * how.scale
    dkey = _stacked(dscores, heads).mT @ _stacked(widened(query) * how.scale, heads)
    gradients = tuple([x.astype(query.dtype) for x in (dquery, dkey, dvalue)])
    return (*gradients, dscores) if of_scores else gradients
