"""One direction of one recurrent layer. An LSTM's gates are in the order input, forget, cell, output."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sporax._src.backend.arrays import namespace
from sporax._src.backend.kernels.matmul import matmul
from sporax._src.backend.kernels.reduction import total
from sporax._src.backend.platforms import JaxKernel

State = tuple[Array, Array]


def _activate(gates: Array) -> Array:
    """The sigmoid of three gates and the tanh of the cell gate, as one tanh: XLA vectorizes it, but not the sigmoid."""
    scale = np.repeat(np.array([0.5, 0.5, 1, 0.5], gates.dtype), gates.shape[-1] // 4)
    return jnp.tanh(gates * scale) * scale + (1 - scale)


@JaxKernel
def lstm(projected: Array, h0: Array, c0: Array, w_hh: Array) -> tuple[Array, Array, Array]:
    """Run over `projected`, the (steps, batch, 4 * hidden) input projections with their biases.

    Returns the hidden and cell state of every step, and the activated gates.
    """

    def step(state: State, inputs: Array) -> tuple[State, tuple[Array, Array, Array]]:
        h, c = state
        gates = _activate(inputs + matmul(h, w_hh, False, True))
        i, f, g, o = jnp.split(gates, 4, -1)
        c = f * c + i * g
        h = o * jnp.tanh(c)
        return (h, c), (h, c, gates)

    return lax.scan(step, (h0, c0), projected)[1]


@JaxKernel
def lstm_gradient(
    h0: Array, c0: Array, w_hh: Array, hs: Array, cs: Array, gates: Array, dhs: Array, dcs: Array
) -> tuple[Array, Array, Array, Array]:
    """The gradients of `lstm`'s states for projected, h0, c0 and w_hh."""
    transposed = lax.optimization_barrier(w_hh.T)

    def step(carried: State, saved: tuple[Array, ...]) -> tuple[State, Array]:
        gates, c_before, c, dh, dc = saved
        i, f, g, o = jnp.split(gates, 4, -1)
        squashed = jnp.tanh(c)
        dh = dh + carried[0]
        dc = dc + carried[1] + dh * o * (1 - squashed * squashed)
        dgates = jnp.concatenate(
            [dc * g * i * (1 - i), dc * c_before * f * (1 - f), dc * i * (1 - g * g), dh * squashed * o * (1 - o)], -1
        )
        return (matmul(dgates, transposed, False, True), dc * f), dgates

    zeros = jnp.zeros_like(h0), jnp.zeros_like(c0)
    (dh0, dc0), dgates = lax.scan(step, zeros, (gates, _before(c0, cs), cs, dhs, dcs), reverse=True)
    return dgates, dh0, dc0, weight_gradient(dgates, h0, hs)


@JaxKernel
def gru(projected: Array, h0: Array, w_hh: Array, b_hh: Array) -> tuple[Array, Array]:
    """Return every step's state, and side by side its reset, update and new gates and the new one's recurrent part."""

    def step(h: Array, inputs: Array) -> tuple[Array, tuple[Array, Array]]:
        x_r, x_z, x_n = jnp.split(inputs, 3, -1)
        h_r, h_z, h_n = jnp.split(matmul(h, w_hh, False, True) + b_hh, 3, -1)
        reset, update = lax.logistic(x_r + h_r), lax.logistic(x_z + h_z)
        new = jnp.tanh(x_n + reset * h_n)
        h = new + update * (h - new)
        return h, (h, jnp.concatenate([reset, update, new, h_n], -1))

    return lax.scan(step, h0, projected)[1]


@JaxKernel
def gru_gradient(h0: Array, w_hh: Array, hs: Array, gates: Array, dhs: Array) -> tuple[Array, Array, Array, Array]:
    """The gradients of `gru`'s states for projected, h0, w_hh and b_hh."""

    def step(carried: Array, saved: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        (reset, update, new, h_n), before, dh = jnp.split(saved[0], 4, -1), saved[1], saved[2] + carried
        dnew = dh * (1 - update) * (1 - new * new)
        shared = dnew * h_n * reset * (1 - reset), dh * (before - new) * update * (1 - update)
        dinputs, dproducts = jnp.concatenate([*shared, dnew], -1), jnp.concatenate([*shared, dnew * reset], -1)
        return dh * update + matmul(dproducts, w_hh, False, False), (dinputs, dproducts)

    saved = gates, _before(h0, hs), dhs
    dh0, gradients = lax.scan(step, jnp.zeros_like(h0), saved, reverse=True)
    dprojected, dproducts = gradients
    return dprojected, dh0, weight_gradient(dproducts, h0, hs), total(dproducts, (0, 1), False)


def weight_gradient(dproducts: Array, h0: Array, hs: Array) -> Array:
    """The recurrent weights' gradient, as one product for all the steps."""
    rows = hs.shape[0] * hs.shape[1]
    return matmul(dproducts.reshape(rows, dproducts.shape[2]), _before(h0, hs).reshape(rows, hs.shape[2]), True, False)


def _before(first: Array, states: Array) -> Array:
    return namespace(states).concatenate([first[None], states])[:-1]
