"""Batch and layer normalization. Statistics are computed, and returned, in at least float32."""

import jax.numpy as jnp
from jax import Array, lax

from sporax._src.backend.arrays import on_host, widened
from sporax._src.backend.platforms import JaxKernel, Kernel


def _channel_variance(x: Array, mean: Array) -> Array:
    axes = tuple(range(x.ndim - 1))

    def centred() -> Array:
        return jnp.square(x - mean).mean(axes)

    def from_squares() -> Array:
        # On a CPU, centring writes a copy of x. It is needed only when the subtraction below cancels many bits.
        variance = (x * x).mean(axes) - mean * mean
        return lax.cond(jnp.all(mean * mean <= 16 * variance), lambda: variance, centred)

    return lax.platform_dependent(cpu=from_squares, default=centred)


@JaxKernel
def batch_norm(x: Array, gamma: Array, beta: Array, epsilon: float) -> tuple[Array, Array, Array]:
    """Normalize over all axes but the last; return the output, the mean and the biased variance."""
    axes = tuple(range(x.ndim - 1))
    wide = widened(x)
    mean = wide.mean(axes)
    variance = _channel_variance(wide, mean)
    out = (wide - mean) * (gamma * lax.rsqrt(variance + epsilon)) + beta
    return out.astype(x.dtype), mean, variance


@JaxKernel
def batch_norm_gradient(
    x: Array, gamma: Array, mean: Array, variance: Array, dout: Array, epsilon: float
) -> tuple[Array, Array, Array]:
    """The gradients of `batch_norm`'s output for x, gamma and beta."""
    axes = tuple(range(x.ndim - 1))
    count = x.size // max(x.shape[-1], 1)
    wide, dout = widened(x), widened(dout)
    scale = lax.rsqrt(widened(variance) + epsilon)
    dbeta = dout.sum(axes)
    # Centring x first would gain little: the mean's own rounding error is as large as what cancels here.
    dgamma = ((dout * wide).sum(axes) - mean * dbeta) * scale
    dx = (dout - dbeta / count - (wide - mean) * (dgamma * scale / count)) * (gamma * scale)
    return dx.astype(x.dtype), dgamma.astype(gamma.dtype), dbeta.astype(gamma.dtype)


def _rsqrt(x: Array) -> Array:
    return x**-0.5 if on_host(x) else lax.rsqrt(x)


@Kernel
def layer_norm(x: Array, gamma: Array, beta: Array, epsilon: float) -> tuple[Array, Array, Array]:
    """Normalize along the last axis; return the output, and the mean and biased variance with that axis kept."""
    wide = widened(x)
    mean = wide.mean(-1, keepdims=True)
    centred = wide - mean
    variance = (centred * centred).mean(-1, keepdims=True)
    out = centred * _rsqrt(variance + epsilon) * gamma + beta
    return out.astype(x.dtype), mean, variance


@Kernel
def layer_norm_gradient(
    x: Array, gamma: Array, mean: Array, variance: Array, dout: Array, epsilon: float
) -> tuple[Array, Array, Array]:
    """The gradients of `layer_norm`'s output for x, gamma and beta."""
    scale = _rsqrt(widened(variance) + epsilon)
    normal, dout = (widened(x) - mean) * scale, widened(dout)
    dnormal = dout * gamma
    dx = (dnormal - dnormal.mean(-1, keepdims=True) - normal * (dnormal * normal).mean(-1, keepdims=True)) * scale
    rows = tuple(range(x.ndim - 1))
    return dx.astype(x.dtype), (dout * normal).sum(rows).astype(gamma.dtype), dout.sum(rows).astype(gamma.dtype)
