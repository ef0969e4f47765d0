"""Square brackets against NumPy, and views."""

import hypothesis.extra.numpy as arrays
import numpy as np
import pytest
import tiers
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_table import assert_same

import sporax as ms
from sporax import Tensor, ops

SHAPE = (3, 4, 2)
X = np.arange(24, dtype=np.float32).reshape(SHAPE)


def item_for(length):
    place = st.integers(-length, length - 1)
    return place | st.slices(length) | arrays.arrays(np.int32, st.sampled_from([(), (2,), (3, 1)]), elements=place)


@st.composite
def mixed_indices(draw):
    items = [draw(item_for(length)) for length in SHAPE]
    start = draw(st.integers(0, 3))
    if draw(st.booleans()):
        items[start : draw(st.integers(start, 3))] = [...]
    if draw(st.booleans()):
        items.insert(draw(st.integers(0, len(items))), None)
    return tuple(items)


INDICES = mixed_indices() | arrays.basic_indices(SHAPE, allow_newaxis=True).map(np.index_exp.__getitem__)


def run_everywhere(function, index, *inputs):
    """Yield `function(index, *inputs)` on both eager tiers and compiled, with the index's arrays as tensors."""

    def call(*tensors):
        remaining = iter(tensors[len(inputs) :])
        return function(
            tuple([next(remaining) if is_array else item for item, is_array in fixed]), *tensors[: len(inputs)]
        )

    fixed = [(None, True) if isinstance(item, np.ndarray) else (item, False) for item in index]
    given = [*inputs, *[item for item in index if isinstance(item, np.ndarray)]]
    yield call(*map(Tensor, given))
    with tiers.on_xla():
        result = call(*map(Tensor, given))
    yield result
    yield ms.jit(call)(*map(Tensor, given))


@settings(max_examples=15)
@given(INDICES)
def test_reading_and_its_gradient_follow_numpy(index):
    def read(index, x):
        return x[index], ms.grad(lambda x: x[index].sum())(x)

    reads = np.zeros_like(X)
    np.add.at(reads, index, 1)
    for result in run_everywhere(read, index, X):
        assert_same(result, (X[index], reads))


@settings(max_examples=15)
@given(INDICES, st.booleans())
def test_writing_follows_numpy(index, one_number):
    def write(index, x, value):
        x[index] = value
        return x

    value = np.float32(-1) if one_number else -X[index]  # so a place that is named twice gets one value
    expected = X.copy()
    expected[index] = value
    for result in run_everywhere(write, index, X, value):
        assert_same(result, expected)


@given(arrays.arrays(bool, st.sampled_from([SHAPE[:rank] for rank in range(4)])))
def test_masks_follow_numpy(mask):
    x, expected = Tensor(X), X.copy()
    assert_same(x[Tensor(mask)], X[mask])
    x[Tensor(mask)] *= 2
    x[Tensor(~mask)] = -1
    expected[mask] *= 2
    expected[~mask] = -1
    assert_same(x, expected)


@pytest.mark.parametrize(
    "index",
    [(X > 7,), (X[:, 0, 0] > 7, 1), (slice(1, None), X[0, :, 0] > 3), (..., X[0, :, 0] > 3, -1), (0, X[0] > 2, ...)],
    ids=range(5),
)
def test_a_number_is_written_through_a_mask_without_a_count(index):
    def write(index, x):
        x[index] = -1
        return x

    expected = X.copy()
    expected[index] = -1
    for result in run_everywhere(write, index, X):
        assert_same(result, expected)


def test_lists_are_index_tensors():
    for index in ([2, 0], ([0, 1], [True, False, True, False]), (..., [[1], [0]]), []):
        assert_same(Tensor(X)[index], X[index])


def test_the_gradient_of_a_write_goes_to_the_value_that_stayed():
    def written(x, value):
        x = x * 1
        x[Tensor([1, 1])] = value
        return x * Tensor([2.0, 3.0])

    assert_same(ms.grad(written, (0, 1))(ops.ones(2), ops.ones(2)), (np.float32([2, 0]), np.float32([0, 3])))


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (3, IndexError),
        ((0, 0, 0, 0), IndexError),
        ((..., ...), IndexError),
        (1.0, IndexError),
        ([True], IndexError),
        (([0, 1], [0, 1, 2]), IndexError),
        (slice(None, None, 0), ValueError),
        (slice(0.5, None), TypeError),
        ([-4], RuntimeError),
    ],
    ids=str,
)
def test_bad_indices_are_refused(index, error):
    x = Tensor(X)
    with pytest.raises(error):
        x[index]
    with pytest.raises(error):
        x[index] = 0
    assert_same(x, X)
