"""Kernels that stand for several operators, so that a platform can do the later ones while the data is in its cache."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from jax import Array

from sporax._src.backend.kernels import convolution, normalization
from sporax._src.backend.kernels.geometry import Geometry, Shape
from sporax._src.backend.kernels.matmul import matmul
from sporax._src.backend.platforms import Kernel

ACTIVATIONS = ("", "ReLU", "ReLU6", "SiLU", "ExactGeLU", "GeLU")


class _Pull(Protocol):
    def __call__(self, x: Array, dout: Array, /) -> Array: ...


class Activation(NamedTuple):
    """One of `ACTIVATIONS`, with its definition: the function, and the gradient for its input."""

    name: str = ""
    function: Callable[[Array], Array] = lambda x: x
    pull: _Pull = lambda x, dout: dout


@Kernel
def activate(x: Array, activation: Activation, dout: Array | None) -> Array:
    """An activation of `x` or, with `dout`, its gradient there."""
    return activation.function(x) if dout is None else activation.pull(x, dout)


class Epilogue(NamedTuple):
    """Turns y into `activation(y * scale + shift + residual)` or, with `at`, into the activation's gradient there.

    `scale` and `shift` have a value for each channel. With `keeps_input`, the activation's input is a second result.
    """

    scale: Array | None = None
    shift: Array | None = None
    residual: Array | None = None
    at: Array | None = None
    activation: Activation = Activation()
    keeps_input: bool = False

    def __call__(self, y: Array) -> tuple[Array, ...]:
        y = y if self.scale is None else y * self.scale
        y = _plus(_plus(y, self.shift), self.residual)
        out = self.activation.function(y) if self.at is None else self.activation.pull(self.at, y)
        return (out, y) if self.keeps_input else (out,)


def _plus(x: Array, other: Array | None) -> Array:
    return x if other is None else x + other


@Kernel
def matmul_then(a: Array, b: Array, transpose_a: bool, transpose_b: bool, epilogue: Epilogue) -> tuple[Array, ...]:
    """A product of two matrices, whose columns are the channels."""
    return epilogue(matmul(a, b, transpose_a, transpose_b))


@Kernel
def convolve_then(x: Array, weight: Array, geometry: Geometry, epilogue: Epilogue) -> tuple[Array, ...]:
    """A convolution."""
    return epilogue(convolution.convolve(x, weight, geometry))


@Kernel
def input_gradient_then(
    dout: Array, weight: Array, x_shape: Shape, geometry: Geometry, epilogue: Epilogue
) -> tuple[Array, ...]:
    """A convolution's gradient for its input."""
    return epilogue(convolution.input_gradient(dout, weight, x_shape, geometry))


@Kernel
def batch_norm_then(
    x: Array, gamma: Array, beta: Array, residual: Array | None, epsilon: float, activation: Activation
) -> tuple[Array, ...]:
    """Return `activation(batch_norm(x) + residual)`, the mean and the variance."""
    out, mean, variance = normalization.batch_norm(x, gamma, beta, epsilon)
    return activation.function(_plus(out, residual)), mean, variance


@Kernel
def batch_norm_then_gradient(
    x: Array, gamma: Array, beta: Array, residual: Array | None, mean: Array, variance: Array, dout: Array,
    epsilon: float, activation: Activation,
) -> tuple[Array, ...]:  # fmt: skip
    """The gradients of `batch_norm_then` for x, gamma, beta and, if there is one, the residual."""
    inner = activation.pull(_plus(normalization.batch_norm(x, gamma, beta, epsilon)[0], residual), dout)
    gradients = normalization.batch_norm_gradient(x, gamma, mean, variance, inner, epsilon)
    return gradients if residual is None else (*gradients, inner)
