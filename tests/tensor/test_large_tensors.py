"""Reading or writing a part of a large tensor costs that part."""

import contextlib
import tracemalloc
from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sporax as ms
from sporax import Tensor, ops
from sporax._src.backend import tuning

SHAPE = 2000, 256
ROWS = st.integers(0, SHAPE[0] - 1)


@contextlib.contextmanager
def costing_a_part():
    tracemalloc.start()
    try:
        with mock.patch.object(tuning, "jit", side_effect=AssertionError):
            yield
        assert tracemalloc.get_traced_memory()[1] < 4 * np.prod(SHAPE) / 4
    finally:
        tracemalloc.stop()


def held_by_numpy():
    x = ops.zeros(SHAPE)
    x.array = x.asnumpy()
    return x


MAKERS = {
    "plain": lambda: ops.zeros(SHAPE),
    "compiled": lambda: ms.jit(lambda x: x * 0)(ops.ones(SHAPE)),
    "parameter": lambda: ms.Parameter(ops.zeros(SHAPE), requires_grad=False),
    "from_numpy": lambda: Tensor.from_numpy(np.zeros(SHAPE, np.float32)),
    "asnumpy": held_by_numpy,
}


@pytest.mark.parametrize("maker", MAKERS)
def test_writing_rows_and_slicing_batches_neither_copies_nor_compiles(maker):
    buffer, row = MAKERS[maker](), ops.ones(SHAPE[1])
    buffer[-1] = row
    float(buffer[:32].sum())
    with costing_a_part():
        for k in range(40):
            buffer[k] = row
            assert float(buffer[k : k + 32].sum()) == SHAPE[1]


def test_a_slice_follows_the_numpy_array_that_its_base_shares():
    array = np.zeros(SHAPE, np.float32)
    rows = Tensor.from_numpy(array)[4:8]
    before = rows + 0
    array[5] = 1
    assert (rows.sum().item(), before.sum().item()) == (SHAPE[1], 0)


@given(st.lists(st.tuples(st.sampled_from(["set", "add", "copy", "double", "view"]), ROWS), max_size=12), st.randoms())
def test_a_write_in_place_changes_no_earlier_result(actions, random):
    buffer, array, results = ops.zeros(SHAPE), np.zeros(SHAPE, np.float32), []
    for number, (action, row) in enumerate(actions, 1):
        if action == "set":
            buffer[row] = array[row] = number
        elif action == "add":
            buffer[row : row + 3] += number
            array[row : row + 3] += number
        elif action == "copy":
            results.append((buffer.copy(), array.copy()))
        elif action == "double":
            results.append((buffer * 2, array * 2))
        else:
            results.append((buffer[row:], array[row:]))
    for ours, expected in random.sample([*results, (buffer, array)], len(results) + 1):
        np.testing.assert_array_equal(ours.asnumpy(), expected)


def test_a_gradient_sees_the_values_from_before_a_write():
    buffer = ops.ones(SHAPE) * 3
    buffer[0] = 3

    def loss(x):
        product = x * buffer
        buffer[1] = 100
        return product.sum()

    assert ms.grad(loss)(ops.ones(SHAPE)).max().item() == 3


def test_the_gradient_of_many_slices_does_not_make_the_whole_for_each():
    n = 8

    def loss(x):
        pairs = [(n * j + i, n * i + j) for i in range(n) for j in range(i + 1, n)]
        return ops.stack([(x[:, a : a + 1] * x[:, b : b + 1]).squeeze(1) for a, b in pairs]).sum((0, 2)).square().sum()

    x = ops.ones((300, n * n, 8))
    expected = np.broadcast_to(2 * 28 * 8 * (1 - np.eye(n)).reshape(-1, 1), x.shape)
    np.testing.assert_array_equal(ms.grad(loss)(x).asnumpy(), expected)
    with mock.patch.object(jax, "linear_transpose", wraps=jax.linear_transpose) as pads:
        np.testing.assert_array_equal(ms.jit(ms.grad(loss))(x).asnumpy(), expected)
    assert pads.call_count == 0


ITEMS = st.one_of(
    st.integers(-9, 8), st.builds(lambda k, step: slice(k, k + step, step), st.integers(1, 8), st.sampled_from([1, -1]))
)
INDICES = st.one_of(
    st.tuples(ITEMS),
    st.tuples(st.just(...), ITEMS),
    st.tuples(ITEMS, st.sampled_from([None, slice(1, None), ...]), ITEMS),
)


@given(st.lists(INDICES, min_size=1, max_size=5), st.integers(1, 5))
def test_the_gradients_of_slices_add_up(indices, repeats):
    indices, expected = indices * repeats, np.zeros((9, 9, 9))
    weights = [np.random.default_rng(seed).normal(size=expected[index].shape) for seed, index in enumerate(indices)]
    for index, weight in zip(indices, weights, strict=True):
        expected[index] += weight
    gradient = ms.grad(lambda x: sum((x[i] * Tensor(weight)).sum() for i, weight in zip(indices, weights, strict=True)))
    np.testing.assert_allclose(gradient(Tensor(expected)).asnumpy(), expected, atol=1e-12)


def test_many_tensors_are_joined_in_their_order():
    x = np.arange(42.0).reshape(2, 21)
    joined = ms.jit(lambda x: ops.concat([x[:, k : k + 1] * k for k in range(21)], -1))(Tensor(x))
    np.testing.assert_array_equal(joined.asnumpy(), x * np.arange(21))


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 1), (1, 2), 1])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_long_sum_keeps_its_digits(axes, order):
    x = Tensor(np.full((2, 1 << 20, 2), 0.1, np.float32)).transpose(order)
    np.testing.assert_allclose(x.mean(axes).asnumpy(), 0.1, rtol=1e-4)
