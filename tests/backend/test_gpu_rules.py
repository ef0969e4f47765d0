"""The rules of a GPU, held to the plain kernels. Without a GPU, JAX's own attention stands in for cuDNN's."""

import functools
import math
import os
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sporax as ms
from sporax import ops
from sporax._src.backend.gpu import attention, convolution, uniform
from sporax._src.backend.kernels import attention as plain_attention
from sporax._src.backend.kernels import convolution as plain_convolution
from sporax._src.backend.kernels.attention import CAUSAL, Masks, Weighing
from sporax._src.backend.kernels.geometry import Geometry
from sporax._src.backend.kernels.uniform import uniform_from

RANDOM = np.random.default_rng(0)


@settings(max_examples=6)
@given(st.integers(0, 2**64 - 1), st.lists(st.integers(0, 7), max_size=4).map(tuple))
def test_a_key_gives_the_numbers_that_it_gives_on_the_host(key, shape):
    key = np.array(key, np.uint64)
    np.testing.assert_array_equal(jax.jit(uniform.uniform_from, static_argnums=1)(key, shape), uniform_from(key, shape))


def test_integer_convolutions_are_those_of_floats():
    geometry = Geometry((2, 3), ((1, 2), (0, -1)), (2, 1), 2)
    x, weight = RANDOM.integers(-9, 9, (2, 7, 8, 4)), RANDOM.integers(-9, 9, (6, 4 // geometry.groups, 2, 3))
    dout = RANDOM.integers(-9, 9, (2, *geometry.output_size((7, 8), (2, 3)), 6))

    def all_three(kernels, dtype):
        def run(x, weight, dout):
            dx = kernels.input_gradient(dout, weight, x.shape, geometry)
            return kernels.convolve(x, weight, geometry), dx, kernels.weight_gradient(x, dout, weight.shape, geometry)

        return jax.jit(run)(*[array.astype(dtype) for array in (x, weight, dout)])

    with mock.patch.dict(os.environ, SPORAX_TUNING="off"):
        of_floats = all_three(plain_convolution, float)
    for found, expected in zip(all_three(convolution, np.int32), of_floats, strict=True):
        np.testing.assert_array_equal(found, np.rint(expected).astype(np.int32), strict=True)


@pytest.fixture
def cudnn_calls(as_on_gpu, monkeypatch):
    calls, real = [], jax.nn.dot_product_attention
    has_cudnn = attention._is_ampere_or_newer()

    def noted(*inputs, implementation, **options):
        calls.append(options)
        if has_cudnn:
            return real(*inputs, implementation=implementation, **options)
        return real(*[x.astype(np.float32) for x in inputs], **options).astype(inputs[0].dtype)

    monkeypatch.setattr(jax.nn, "dot_product_attention", noted)
    monkeypatch.setattr(attention, "_is_ampere_or_newer", lambda: True)
    return calls


PADDED = np.arange(16) >= np.array([11, 0])[:, None, None, None]  # all of the second sequence
ATTENTIONS = {
    "plain": (Masks(None, None, None), Weighing(0.3)),
    "causal": (Masks(None, None, None), Weighing(0.3, CAUSAL)),
    "window": (Masks(None, None, None), Weighing(0.3, (-3, -1))),
    "bias": (Masks(RANDOM.normal(size=(4, 16, 16)).astype(jnp.bfloat16), None, None), Weighing(0.3, CAUSAL)),
    "wide bias": (Masks(RANDOM.normal(300, size=(16, 16)).astype(np.float32), None, None), Weighing(0.3)),
    "padding as a bias": (Masks(np.where(PADDED, -math.inf, 0).astype(np.float32), None, None), Weighing(0.3)),
    "padding": (Masks(None, PADDED, None), Weighing(0.3)),
    "padding with a finite score": (Masks(None, PADDED, None), Weighing(0.3, hidden_score=-1e4)),
}


@pytest.mark.parametrize(("name", "dtype"), [*((name, jnp.bfloat16) for name in ATTENTIONS), ("padding", np.float16)])
def test_fused_attention_is_the_plain_one(cudnn_calls, name, dtype):
    masks, how = ATTENTIONS[name]
    query, key, value, dout = (RANDOM.normal(size=(2, heads, 16, 8)).astype(dtype) for heads in (4, 2, 2, 4))

    def both(forward, backward, *inputs):
        return forward(*inputs, masks, how), *backward(*inputs, masks, how, dout, False)

    found = jax.jit(functools.partial(both, attention.fused, attention.fused_gradient))(query, key, value)
    plain = plain_attention.attention.plain, plain_attention.attention_gradient.plain
    for ours, expected in zip(found, both(*plain, query, key, value), strict=True):
        np.testing.assert_allclose(ours.astype(np.float32), expected.astype(np.float32), atol=0.04, rtol=0.04)


@pytest.mark.parametrize("softmax_type", [None, ms.float32])
def test_spelled_attention_in_half_precision_reaches_cudnn(cudnn_calls, softmax_type):
    def attend(x):
        scores = (x @ x.swapaxes(2, 3) * 0.25).masked_fill(ms.Tensor(~np.tri(16, dtype=bool)), -math.inf)
        return (ops.softmax(scores, -1, dtype=softmax_type).astype(x.dtype) @ x).astype(ms.float32).sum()

    x = ms.Tensor(RANDOM.normal(size=(2, 2, 16, 8)), ms.bfloat16)
    found = ms.jit(ms.value_and_grad(attend))(x)[1].astype(ms.float32).asnumpy()
    assert [call.get("is_causal") for call in cudnn_calls] == [True, True]
    np.testing.assert_allclose(found, ms.grad(attend)(x.astype(ms.float32)).asnumpy(), atol=0.1, rtol=0.05)


def test_runs_that_must_repeat_do_without_cudnn_s_attention(cudnn_calls):
    ms.set_deterministic(True)
    query = jnp.ones((1, 1, 2, 8), jnp.bfloat16)
    assert attention.fused(query, query, query, Masks(None, None, None), Weighing(1)) is NotImplemented
