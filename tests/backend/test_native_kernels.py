"""Each native kernel against the plain one, on odd, tiny and empty shapes. SPORAX_EXAMPLES asks for more of them."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sporax._src.backend.cpu.native.products import method_for
from sporax._src.backend.kernels import attention, convolution, fused, normalization, pooling, recurrent, sorting
from sporax._src.backend.kernels.geometry import Geometry, Window
from sporax._src.backend.kernels.matmul import matmul
from sporax._src.backend.kernels.reduction import total
from sporax._src.backend.kernels.updates import OPERATIONS, Formula, update
from sporax._src.backend.platforms import without_native_rules
from sporax._src.compiler.graph.passes.epilogues import _definition
from sporax._src.ops.nn.activation import FUSABLE

ACTIVATIONS = [_definition(None), *[_definition(kind()) for kind in FUSABLE]]


def on_random_cases(test):
    examples = settings(max_examples=int(os.environ.get("SPORAX_EXAMPLES", "5")))
    return examples(given(draw=st.integers(0, 2**32).map(Draw))(test))


class Draw:
    def __init__(self, seed):
        self.seed, self.random = seed, np.random.default_rng(seed)

    def __repr__(self):
        return f"Draw({self.seed})"

    def __call__(self, low, high, count=None):
        numbers = self.random.integers(low, high + 1, count).tolist()
        return numbers if count is None else tuple(numbers)

    def one_of(self, *choices):
        return choices[self(0, len(choices) - 1)]

    def size(self, most):
        """Small sizes as often as large ones."""
        return int(most ** self.random.random() + 0.5)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def maybe(self, x):
        return self.one_of(None, x)

    def epilogue(self, shape):
        """Its arrays, and a function that makes it of them."""
        arrays = [self.maybe(self.normal(*wanted)) for wanted in (shape[-1:], shape[-1:], shape, shape)]
        rest = self.one_of(*ACTIVATIONS), self.one_of(False, True)
        return arrays, lambda arrays: fused.Epilogue(*arrays, *rest)


def assert_native_matches_plain(function, *inputs, tolerance=2e-5, is_native=True):
    native = jax.jit(lambda *xs: function(*xs)).lower(*inputs)
    with without_native_rules():
        plain = jax.jit(lambda *xs: function(*xs)).lower(*inputs)
    assert ("@sporax" in native.as_text(), "@sporax" in plain.as_text()) == (is_native, False)
    executable = native.compile()
    results = executable(*inputs), executable(*inputs), plain.compile({"xla_backend_optimization_level": 0})(*inputs)
    for got, again, wanted in zip(*map(jax.tree.leaves, results), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        assert np.asarray(got).tobytes() == np.asarray(again).tobytes()
        got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
        np.testing.assert_allclose(got, wanted, 0, tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=1))


@on_random_cases
def test_products_with_an_epilogue(draw):
    rows, depth, columns, flips = draw.size(300), draw.size(3000), draw.size(600), draw(0, 1, 2)
    a, b = draw.normal(rows, depth) / np.float32(depth**0.5), draw.normal(depth, columns)
    arrays, epilogue = draw.epilogue((rows, columns))
    stored = a.T if flips[0] else a, b.T if flips[1] else b
    assert_native_matches_plain(lambda a, b, xs: fused.matmul_then(a, b, *flips, epilogue(xs)), *stored, arrays)


@on_random_cases
def test_stacks_of_products_broadcast(draw):
    batch, (rows, depth, columns), flips = draw(1, 3, draw(1, 3)), [draw.size(70) for _ in range(3)], draw(0, 1, 2)
    stacks = [[draw.one_of(1, n) for n in batch[draw(0, 1) :]] for _ in range(2)]
    a, b = draw.normal(*stacks[0], rows, depth), draw.normal(*stacks[1], depth, columns)
    assert_native_matches_plain(lambda a, b: matmul(a, b, *flips), a.mT if flips[0] else a, b.mT if flips[1] else b)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, jnp.bfloat16])
@pytest.mark.parametrize("rows", [1, 3, 9])
def test_few_rows_times_weights_of_each_type(dtype, rows):
    a, b = Draw(0).normal(rows, 301).astype(dtype), Draw(1).normal(203, 301).astype(dtype)
    b[0, :3] = 1e-6, -6e-5, 300  # subnormal in float16
    both = lambda a, b: (matmul(a, b, False, True), matmul(a, b.T, False, False))  # noqa: E731
    assert_native_matches_plain(both, a, b, tolerance=2e-5 if dtype == np.float32 else 1e-2)


def convolution_case(draw, kind):
    rank = 2 if kind == "winograd" else draw.one_of(1, 2, 2, 3)
    taps, strides, dilation = draw(1, 7 if rank < 3 else 3, rank), draw(1, 3, rank), draw(1, 2, rank)
    groups, channels, filters = draw.one_of(1, 1, 2, 3), draw.size(70), draw.size(90)
    size = [gap * (n - 1) + draw.size(12) for n, gap in zip(taps, dilation, strict=True)]
    padding = tuple(draw(0, 3, 2) for _ in taps)
    if kind == "pointwise":
        taps, padding, channels = (1,) * rank, ((0, 0),) * rank, draw.size(300)
    elif kind == "depthwise":
        groups, channels, filters = 1 + draw.size(90), 1, 1
    elif kind == "winograd":
        taps, strides, dilation, groups, size = (3, 3), (1, 1), (1, 1), 1, draw.one_of(draw(9, 12, 2), draw(9, 40, 2))
        channels, filters = draw(16, 140, 2)
    x_shape, weight_shape = (draw(2, 3), *size, groups * channels), (groups * filters, channels, *taps)
    return x_shape, weight_shape, Geometry(strides, padding, dilation, groups)


@pytest.mark.parametrize("kind", ["direct", "pointwise", "depthwise", "winograd"])
@on_random_cases
def test_convolutions_and_their_gradients(kind, draw):
    x_shape, weight_shape, geometry = convolution_case(draw, kind)
    assert kind in ("direct", "pointwise", method_for(x_shape, weight_shape, geometry))
    shape = x_shape[0], *geometry.output_size(x_shape[1:-1], weight_shape[2:]), weight_shape[0]
    (forward_arrays, forward), (backward_arrays, backward) = draw.epilogue(shape), draw.epilogue(x_shape)

    def results(x, weight, dout, forward_arrays, backward_arrays):
        return (
            fused.convolve_then(x, weight, geometry, forward(forward_arrays)),
            fused.input_gradient_then(dout, weight, x_shape, geometry, backward(backward_arrays)),
            convolution.weight_gradient(x, dout, weight_shape, geometry),
        )

    weight = draw.normal(*weight_shape) / np.float32(np.prod(weight_shape[1:]) ** 0.5)
    inputs = draw.normal(*x_shape), weight, draw.normal(*shape), forward_arrays, backward_arrays
    assert_native_matches_plain(results, *inputs, tolerance=5e-5)


@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "dtype", "is_native"),
    [
        ((2, 6, 6, 4), (4, 4, 3, 3), jnp.bfloat16, True),
        ((2, 6, 6, 4), (4, 4, 3, 3), np.float64, False),
        ((0, 6, 6, 4), (3, 4, 3, 3), np.float32, False),
        ((2, 6, 6, 0), (3, 0, 3, 3), np.float32, False),
    ],
)
def test_convolutions_of_other_types_and_of_nothing(x_shape, weight_shape, dtype, is_native):
    geometry = Geometry((1, 1), ((1, 1), (1, 1)), (1, 1), 1)

    def results(x, weight):
        out = convolution.convolve(x, weight, geometry)
        return out, convolution.input_gradient(out, weight, x_shape, geometry)

    inputs = [Draw(0).normal(*shape).astype(dtype) for shape in (x_shape, weight_shape)]
    assert_native_matches_plain(results, *inputs, tolerance=2e-2, is_native=is_native)


@pytest.mark.parametrize(("kind", "stride", "groups"), [("direct", 2, 1), ("depthwise", 1, 16), ("winograd", 1, 1)])
def test_a_nan_stays_in_its_sample(kind, stride, groups):
    x_shape, weight_shape = (3, 11, 11, 16), (16, 16 // groups, 3, 3)
    geometry = Geometry((stride, stride), ((1, 1), (1, 1)), (1, 1), groups)
    assert method_for(x_shape, weight_shape, geometry) == kind
    x, weight = Draw(0).normal(*x_shape), Draw(1).normal(*weight_shape)
    x[0] = np.nan

    def there_and_back(x):
        return convolution.input_gradient(convolution.convolve(x, weight, geometry), weight, x_shape, geometry)

    result = jax.jit(there_and_back)(x)
    assert np.isnan(result[0]).any()
    assert np.isfinite(result[1:]).all()


@on_random_cases
def test_pooling(draw):
    size = draw(1, 4, draw.one_of(1, 2, 2, 3))
    window = Window(size, draw(1, 3, len(size)), tuple(draw(0, length - 1, 2) for length in size))
    x = np.round(draw.normal(draw(1, 3), *draw(4, 11, len(size)), draw.size(40)))  # full of ties
    dout = draw.normal(len(x), *window.geometry.output_size(x.shape[1:-1], size), x.shape[-1])

    def results(x, dout):
        out, spoiled = pooling.max_pool(x, window), pooling.max_pool(jnp.where(x > 2, np.nan, x), window)
        gradients = pooling.max_pool_gradient(x, out, dout, window), pooling.sum_pool_gradient(dout, x.shape, window)
        return out, spoiled, pooling.sum_pool(x, window), gradients

    assert_native_matches_plain(results, x, dout)


@on_random_cases
def test_batch_norm_with_a_residual_and_an_activation(draw):
    shape, activation = (3 + draw.size(3000), draw.size(100)), draw.one_of(*ACTIVATIONS)

    def results(dout, *inputs):
        out, *statistics = fused.batch_norm_then(*inputs, 1e-3, activation)
        return out, statistics, fused.batch_norm_then_gradient(*inputs, *statistics, dout, 1e-3, activation)

    vectors = draw.normal(2, shape[1]) * 3
    inputs = draw.normal(*shape), draw.normal(*shape) + 2, *vectors, draw.maybe(draw.normal(*shape))
    assert_native_matches_plain(results, *inputs)


@pytest.mark.parametrize(("name", "weight_type"), [("batch_norm", np.float32), ("layer_norm", np.float16)])
def test_norms_in_half_precision(name, weight_type):
    def results(x, dout, gamma, beta):
        out, *statistics = getattr(normalization, name)(x, gamma, beta, 1e-3)
        return out, statistics, getattr(normalization, f"{name}_gradient")(x, gamma, *statistics, dout, 1e-3)

    draw = Draw(0)
    inputs = *draw.normal(2, 9, 5).astype(np.float16), *draw.normal(2, 5).astype(weight_type)
    assert_native_matches_plain(results, *inputs, tolerance=2e-3)


@on_random_cases
def test_sums(draw):
    x, keep_dims = draw.normal(draw.size(5), draw(4, 30), draw(4, 30), 15 + draw.size(100)), draw.one_of(False, True)
    assert_native_matches_plain(lambda x: (total(x, (1, 2), keep_dims), total(x, (0, 1, 2), keep_dims)), x)


@on_random_cases
def test_layer_norm(draw):
    shape = draw.size(600), draw.size(300)

    def results(x, dout, gamma, beta):
        out, *statistics = normalization.layer_norm(x, gamma, beta, 1e-2)
        return out, statistics, normalization.layer_norm_gradient(x, gamma, *statistics, dout, 1e-2)

    assert_native_matches_plain(results, *draw.normal(2, *shape), *draw.normal(2, shape[1]))


@on_random_cases
def test_recurrences(draw):
    steps, batch, n = draw.size(6), draw.size(20), draw.size(300)

    def results(projected, w_hh, h0, c0, dhs, dcs, bias):
        states, w_gru = recurrent.lstm(projected, h0, c0, w_hh), w_hh[: 3 * n]
        saved = recurrent.gru(projected[..., : 3 * n], h0, w_gru, bias)
        gradients = recurrent.lstm_gradient(h0, c0, w_hh, *states, dhs, dcs)
        return states, gradients, saved, recurrent.gru_gradient(h0, w_gru, *saved, dhs)

    weights = draw.normal(4 * n, n) / np.float32(n**0.5)
    inputs = *draw.normal(2, batch, n), *draw.normal(2, steps, batch, n), draw.normal(3 * n)
    assert_native_matches_plain(results, 3 * draw.normal(steps, batch, 4 * n), weights, *inputs)


@pytest.mark.parametrize("most_keys", [20, 600])
@on_random_cases
def test_attention(most_keys, draw):
    (batch, groups, sharers), width, out = draw(1, 2, 3), draw.size(40), draw.size(40)
    queries, keys = draw.size(120), draw.size(most_keys)
    scores = batch, groups * sharers, queries, keys

    def mask():
        return draw.normal(*[draw.one_of(1, n, n) for n in scores[draw(0, 3) :]])

    masks = attention.Masks(draw.maybe(mask()), draw.maybe(mask() > 0.5), draw.maybe(mask() > -1))
    band = draw.maybe(draw(-30, 3)), draw.maybe(draw(-3, 30))
    how = attention.Weighing(width**-0.5, band, 1.25, draw.one_of(-np.inf, -1e4))
    of_scores = draw.one_of(False, True)

    def results(dout, *inputs):
        return attention.attention(*inputs, how), attention.attention_gradient(*inputs, how, dout, of_scores)

    shapes = (*scores[:3], out), (*scores[:3], width), (batch, groups, keys, width), (batch, groups, keys, out)
    assert_native_matches_plain(results, *[draw.normal(*shape) for shape in shapes], masks)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float16, np.uint8])
@on_random_cases
def test_sorting(dtype, draw):
    x = draw.normal(draw.size(5), draw.size(3000)) * draw.one_of(3, 1000)
    x = np.round(x).astype(np.int32).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[draw(0, x.size - 1, 5),] = np.nan, -np.nan, np.inf, -np.inf, -0.0
    axis, descending, count = draw(0, 1), draw.one_of(False, True), draw.size(x.shape[1])
    order, largest = jax.jit(lambda x: (sorting.order(x, axis, descending), sorting.largest(x, count)))(x)
    np.testing.assert_array_equal(order, sorting.order(x, axis, descending), strict=True)
    np.testing.assert_array_equal(largest, sorting.largest(x, count), strict=True)


@pytest.mark.parametrize("status", [None, np.array([0, 0]), np.array([3, 0])])
def test_updates(status):
    draw = Draw(0)
    arrays = [abs(draw.normal(*shape)) + 1 for shape in [(300, 301), (300, 301), (1,), (5,)]]
    steps = [(name, (0, 1) if place < 6 else (place + 2,)) for place, name in enumerate(OPERATIONS)]
    steps += [("add", (place, place + 9 if place > 3 else 2)) for place in range(3, 13)]
    small = Formula((3, 2), (("divide", (0, 1)),), ((3, 2),))
    formulas = Formula((0, 1, 2), tuple(steps), ((0, 2 + len(steps)), (1, 3))), small
    assert_native_matches_plain(lambda arrays, status: update(arrays, status, formulas), arrays, status)
