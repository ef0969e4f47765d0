"""One row for each use of an operator, and the properties that every row must have.

A family's test module lists `Case` rows and ends with `test_operators = table(CASES)`.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import tiers

import sporax as ms
from sporax._src.core import tree


@dataclass(frozen=True)
class Random:
    """A random input. Floats are distinct and keep away from zero, where kinks are."""

    shape: tuple = (2, 3)
    low: float = -2
    high: float = 2
    dtype: type = np.float32

    def draw(self, rng):
        if self.dtype is bool:
            return np.asarray(rng.random(self.shape) < 0.5)
        if np.issubdtype(self.dtype, np.integer):
            return np.asarray(rng.integers(self.low, self.high, self.shape), self.dtype)
        values = rng.uniform(self.low, self.high, self.shape)
        return np.asarray(np.where(abs(values) < 0.01, 0.01, values), self.dtype)


@dataclass
class Case:
    """`forms` (class, function, method) take `inputs` as Tensors; `expect` takes them as arrays, or is the result."""

    name: str
    forms: Callable | list[Callable]
    inputs: list
    expect: object
    tolerance: float = 1e-5
    no_gradient: str = ""  # why finite differences do not apply to a float result
    not_compiled: str = ""  # why it cannot be captured

    def arrays(self):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [x.draw(rng) if isinstance(x, Random) else np.asarray(x) for x in self.inputs]


def assert_same(actual, expected, tolerance=1e-5, label=""):
    """Values, shapes and element types must match. A float64 reference may stand for any float type."""
    actual = tree.leaves(actual)
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    assert len(actual) == len(expected), label
    for tensor, want in zip(actual, map(np.asarray, expected), strict=True):
        got = tensor.asnumpy()
        assert got.shape == want.shape == tensor.shape and got.dtype == tensor.dtype.numpy, label
        assert got.dtype == want.dtype or (want.dtype == np.float64 and tensor.dtype.kind == "f"), label
        np.testing.assert_allclose(got.astype(np.complex128), want, rtol=tolerance, atol=tolerance, err_msg=label)


def _weighted_sum(outputs):
    floats = [x for x in tree.tensors(outputs) if x.dtype.kind == "f"]
    return sum((x * ms.Tensor(np.cos(np.arange(x.size)).reshape(x.shape), x.dtype)).sum() for x in floats)


def assert_gradients(function, arrays, tolerance=1e-4):
    """Compare each float input's gradient with central differences along a random direction, in float64."""
    rng = np.random.default_rng(0)
    arrays = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays]
    positions = tuple(place for place, x in enumerate(arrays) if x.dtype.kind == "f")

    def loss(*tensors):
        return _weighted_sum(function(*tensors))

    gradients = tree.leaves(ms.grad(loss, positions)(*map(ms.Tensor, arrays))) if positions else []
    for place, gradient in zip(positions, gradients, strict=True):
        step = 1e-6 * rng.standard_normal(arrays[place].shape)
        ends = [
            loss(*(ms.Tensor(x + sign * step if i == place else x) for i, x in enumerate(arrays))) for sign in (1, -1)
        ]
        slope, predicted = (float(ends[0]) - float(ends[1])) / 2e-6, (gradient.asnumpy() * step).sum() / 1e-6
        np.testing.assert_allclose(predicted, slope, rtol=tolerance, atol=tolerance, err_msg=f"input {place}")


def check(case):
    arrays = case.arrays()
    expected = case.expect(*arrays) if callable(case.expect) else case.expect
    forms = case.forms if isinstance(case.forms, list) else [case.forms]

    def tensors():
        return [ms.Tensor(x) for x in arrays]

    for number, form in enumerate(forms):
        assert_same(form(*tensors()), expected, case.tolerance, f"form {number}")
    with tiers.on_xla():
        assert_same(forms[0](*tensors()), expected, case.tolerance, "XLA tier")
    has_gradient = not case.no_gradient and any(x.dtype.kind == "f" for x in tree.tensors(forms[0](*tensors())))
    positions = tuple(place for place, x in enumerate(arrays) if x.dtype.kind == "f" and has_gradient)
    if positions:
        assert_gradients(forms[0], arrays)

    def value_and_gradients(*inputs):
        gradients = ms.grad(lambda *xs: _weighted_sum(forms[0](*xs)), positions)(*inputs) if positions else ()
        return forms[0](*inputs), gradients

    eagerly = tuple(x.asnumpy() for x in tree.leaves(value_and_gradients(*tensors())))
    with tiers.deferred():
        assert_same(value_and_gradients(*tensors()), eagerly, case.tolerance, "deferred")
    if not case.not_compiled:
        assert_same(ms.jit(value_and_gradients)(*tensors()), eagerly, 10 * case.tolerance, "compiled")


def table(cases):
    """Return the test of a family: every form, both eager tiers, finite differences, and compiled against eager."""

    @pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
    def test(case):
        check(case)

    return test
