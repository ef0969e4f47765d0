"""Whole programs for `make h100`, whose plugin checks each for what must not be in it."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from for_h100 import compiled

import sporax as ms
from sporax import nn, ops

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import train_mindspore
from workloads import LARGE, STANDARD, WORKLOADS

X = ops.ones((4, 4))


def attention_calls(text):
    """Count the calls of cuDNN's attention, forward and backward."""
    names = re.findall(r'custom_call_target="__cudnn\$fmha(\w+)"', text)
    backward = sum(name.endswith("Backward") for name in names)
    return len(names) - backward, backward


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, "float32") for name in STANDARD), *((name, "bfloat16") for name in LARGE)]
)
def test_a_step_of_the_benchmark(graph_mode, name, dtype):
    step = train_mindspore.training(train_mindspore.built(name, dtype), WORKLOADS[name])
    text = compiled(step, *map(ms.Tensor, WORKLOADS[name].batch()))
    if name == "gpt-large":
        assert attention_calls(text) == (6, 6)


@pytest.mark.parametrize(("dropout", "calls"), [(0.0, (1, 1)), (0.1, (0, 0))])
def test_a_transformer_layer_in_half_precision(dropout, calls):
    layer = nn.TransformerEncoderLayer(128, 2, 256, dropout, batch_first=True).set_train().to_float(ms.bfloat16)
    step = ms.value_and_grad(lambda x, hidden: layer(x, None, hidden).sum(), None, layer.trainable_params())
    text = compiled(ms.jit(step), ops.ones((4, 64, 128)), ops.zeros((4, 64), ms.bool_))
    assert attention_calls(text) == calls


def test_convolutions_of_integers():
    def both(x, weight):
        return ops.Conv2DTranspose(4, 3)(ops.Conv2D(4, 3)(x, weight), weight, x.shape)

    assert "__cudnn" not in compiled(ms.jit(both), ops.ones((2, 4, 8, 8), ms.int32), ops.ones((4, 4, 3, 3), ms.int32))


def test_tf32_is_noticed(monkeypatch):
    monkeypatch.setitem(ms._src.core.context.options, "matmul_allow_tf32", True)
    with pytest.raises(AssertionError, match="TF32"):
        compiled(ms.jit(lambda x: x @ x @ x), X)


def test_float64_is_noticed():
    with pytest.raises(AssertionError, match="float64"):
        compiled(ms.jit(lambda x: (x.astype(ms.float64) * np.pi).exp().astype(ms.float32)), X)


def test_a_host_callback_is_noticed():
    with pytest.raises(AssertionError, match="host callback"):
        compiled(ms.jit(lambda x: ops.print_(x)), X)
