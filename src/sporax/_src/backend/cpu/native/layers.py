"""The rules for pooling, norms, recurrences and attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array

from sporax._src.backend.arrays import namespace, widened
from sporax._src.backend.cpu.native.library import accepts, call, floats
from sporax._src.backend.cpu.native.products import window_of
from sporax._src.backend.kernels import recurrent
from sporax._src.backend.kernels.attention import Masks, Weighing, limits
from sporax._src.backend.kernels.fused import ACTIVATIONS, Activation
from sporax._src.backend.kernels.geometry import Shape, Window
from sporax._src.backend.kernels.reduction import total

_IDENTITY = Activation()


def _pool(kernel: str, inputs: Sequence[Array], shape: Shape, window: Window) -> Array:
    wide = list(map(widened, inputs))
    if len(window.size) > 3 or 0 in shape or not accepts(*wide):
        return NotImplemented
    return call(kernel, wide, floats(shape), window_of(window.size, window.geometry))[0].astype(
        inputs[0].dtype, copy=False
    )


def _pooled_shape(x: Array, window: Window) -> Shape:
    return len(x), *window.geometry.output_size(x.shape[1:-1], window.size), x.shape[-1]


def max_pool(x: Array, window: Window) -> Array:
    return _pool("max_pool", [x], _pooled_shape(x, window), window)


def max_pool_gradient(x: Array, out: Array, dout: Array, window: Window) -> Array:
    return _pool("max_pool_gradient", [x, dout], x.shape, window)


def sum_pool(x: Array, window: Window) -> Array:
    return _pool("sum_pool", [x], _pooled_shape(x, window), window)


def sum_pool_gradient(dout: Array, x_shape: Shape, window: Window) -> Array:
    return _pool("sum_pool_gradient", [dout], x_shape, window)


def activate(x: np.ndarray, activation: Activation, dout: np.ndarray | None) -> Array:
    """Works in the order in which `x` lies in memory, and keeps that order."""
    if not activation.name or not accepts(x, dout) or (dout is not None and dout.shape != x.shape):
        return NotImplemented
    order = np.argsort([-stride for stride in x.strides], kind="stable")
    inputs = [x.transpose(order), None if dout is None else dout.transpose(order)]
    (out,) = call("activation", inputs, floats(x.transpose(order).shape), [ACTIVATIONS.index(activation.name)])
    return out.transpose(np.argsort(order))


def batch_norm_then(
    x: Array, gamma: Array, beta: Array, residual: Array | None, epsilon: float, activation: Activation
) -> Sequence[Array]:
    if not accepts(x, gamma, beta, residual):
        return NotImplemented
    outputs, number = floats(x.shape, gamma.shape, gamma.shape), ACTIVATIONS.index(activation.name)
    return tuple(call("batch_norm", [x, gamma, beta, residual], outputs, [number], [epsilon]))


def batch_norm_then_gradient(
    x: Array, gamma: Array, beta: Array, residual: Array | None, mean: Array, variance: Array, dout: Array,
    epsilon: float, activation: Activation,
) -> Sequence[Array]:  # fmt: skip
    if not accepts(*(inputs := [x, gamma, beta, residual, mean, variance, dout])):
        return NotImplemented
    outputs = floats(x.shape, gamma.shape, gamma.shape, None if residual is None else x.shape)
    results = call("batch_norm_gradient", inputs, outputs, [ACTIVATIONS.index(activation.name)], [epsilon])
    return tuple(results[: 3 if residual is None else 4])


def _narrowed(results: Sequence[Array], *like: Array) -> Sequence[Array]:
    """Give the first results the types of these arrays."""
    if results is NotImplemented:
        return NotImplemented
    return *[result.astype(x.dtype) for result, x in zip(results, like, strict=False)], *results[len(like) :]


def batch_norm(x: Array, gamma: Array, beta: Array, epsilon: float) -> Sequence[Array]:
    return _narrowed(batch_norm_then(widened(x), widened(gamma), widened(beta), None, epsilon, _IDENTITY), x)


def batch_norm_gradient(
    x: Array, gamma: Array, mean: Array, variance: Array, dout: Array, epsilon: float
) -> Sequence[Array]:
    wide, scale, mean, variance, dout = map(widened, (x, gamma, mean, variance, dout))
    # Without an activation, beta is not read.
    results = batch_norm_then_gradient(wide, scale, scale, None, mean, variance, dout, epsilon, _IDENTITY)
    return _narrowed(results, x, gamma, gamma)


def layer_norm(x: Array, gamma: Array, beta: Array, epsilon: float) -> Sequence[Array]:
    if not accepts(*(inputs := list(map(widened, (x, gamma, beta))))):
        return NotImplemented
    return _narrowed(call("layer_norm", inputs, floats(x.shape, *[(*x.shape[:-1], 1)] * 2), reals=[epsilon]), x)


def layer_norm_gradient(
    x: Array, gamma: Array, mean: Array, variance: Array, dout: Array, epsilon: float
) -> Sequence[Array]:
    if not accepts(*(inputs := list(map(widened, (x, gamma, mean, variance, dout))))):
        return NotImplemented
    results = call("layer_norm_gradient", inputs, floats(x.shape, gamma.shape, gamma.shape), reals=[epsilon])
    return _narrowed(results, x, gamma, gamma)


def lstm(projected: Array, h0: Array, c0: Array, w_hh: Array) -> Sequence[Array]:
    if not accepts(projected, h0, c0, w_hh):
        return NotImplemented
    states = len(projected), *h0.shape
    return tuple(call("lstm", [projected, h0, c0, w_hh], floats(states, states, projected.shape)))


def lstm_gradient(
    h0: Array, c0: Array, w_hh: Array, hs: Array, cs: Array, gates: Array, dhs: Array, dcs: Array
) -> Sequence[Array]:
    if not accepts(*(inputs := [gates, c0, cs, dhs, dcs, w_hh])):
        return NotImplemented
    dgates, dh0, dc0 = call("lstm_gradient", inputs, floats(gates.shape, h0.shape, c0.shape))
    return dgates, dh0, dc0, recurrent.weight_gradient(dgates, h0, hs)


def gru(projected: Array, h0: Array, w_hh: Array, b_hh: Array) -> Sequence[Array]:
    if not accepts(projected, h0, w_hh, b_hh):
        return NotImplemented
    steps, (batch, hidden) = len(projected), h0.shape
    return tuple(call("gru", [projected, h0, b_hh, w_hh], floats((steps, batch, hidden), (steps, batch, 4 * hidden))))


def gru_gradient(h0: Array, w_hh: Array, hs: Array, gates: Array, dhs: Array) -> Sequence[Array]:
    if not accepts(*(inputs := [gates, h0, hs, dhs, w_hh])):
        return NotImplemented
    shape = *hs.shape[:2], len(w_hh)
    dprojected, dproducts, dh0 = call("gru_gradient", inputs, floats(shape, shape, h0.shape))
    return dprojected, dh0, recurrent.weight_gradient(dproducts, h0, hs), total(dproducts, (0, 1), False)


class _Attention:
    """The arguments that attention and its gradient share.

    Projections give, and take, the rows before the heads. Asking for that order lets XLA cancel the program's own
    transposes. Keys that outnumber their queries more likely come from a cache, and are taken as they are.
    """

    def __init__(self, query: Array, key: Array, value: Array, masks: Masks, how: Weighing) -> None:
        queries, keys = query.shape[2], key.shape[2]
        self.keys_first = queries >= keys
        bias = None if masks.bias is None else widened(masks.bias)
        self.is_accepted = keys < 2**31 and accepts(*map(widened, (query, key, value)), bias)
        rows = [mask if mask is None else self._whole_rows(mask, keys) for mask in (bias, masks.hidden, masks.kept)]
        self.inputs: list[Any] = [
            widened(query).swapaxes(1, 2),
            self.keys(widened(key)),
            self.keys(widened(value)),
            *rows,
        ]
        self.integers = [True, self.keys_first, *limits(how.band, queries, keys), how.zeroes_blind_rows]
        self.reals = [how.scale, how.hidden_score, how.keep_scale]

    def keys(self, x: Array) -> Array:
        """Change between the two orders of keys or values."""
        return x.swapaxes(1, 2) if self.keys_first else x

    @staticmethod
    def _whole_rows(mask: Array, keys: int) -> Array:
        return namespace(mask).broadcast_to(mask, (*(1, 1, 1, 1, *mask.shape)[-4:-1], keys))


def attention(query: Array, key: Array, value: Array, masks: Masks, how: Weighing) -> Array:
    if not (given := _Attention(query, key, value, masks, how)).is_accepted:
        return NotImplemented
    outputs = floats((*given.inputs[0].shape[:3], value.shape[3]))
    (out,) = call("attention", given.inputs, outputs, given.integers, given.reals)
    return out.swapaxes(1, 2).astype(query.dtype, copy=False)


def attention_gradient(
    query: Array, key: Array, value: Array, masks: Masks, how: Weighing, dout: Array, of_scores: bool
) -> Sequence[Array]:
    if not (given := _Attention(query, key, value, masks, how)).is_accepted:
        return NotImplemented
    outputs = floats(*[x.shape for x in given.inputs[:3]], (*query.shape[:3], key.shape[2]) if of_scores else None)
    inputs = [*given.inputs, widened(dout).swapaxes(1, 2)]
    dquery, dkey, dvalue, dscores = call("attention_gradient", inputs, outputs, given.integers, given.reals)
    gradients = tuple(
        [x.astype(query.dtype, copy=False) for x in (dquery.swapaxes(1, 2), given.keys(dkey), given.keys(dvalue))]
    )
    return (*gradients, dscores) if of_scores else gradients
