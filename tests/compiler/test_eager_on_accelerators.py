"""Where eager work goes beside an accelerator, and what it compiles. Without one, XLA's CPU stands in."""

import contextlib
from unittest import mock

import jax
import numpy as np
import pytest
import tiers
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices

import sporax as ms
from sporax import nn
from sporax._src.backend import eager, uses

pytestmark = pytest.mark.usefixtures("as_on_gpu")


@pytest.fixture(params=["immediate", "interpreted", "compiled"])
def way(request, monkeypatch):
    monkeypatch.setenv("SPORAX_DEFER", "off" if request.param == "immediate" else "on")
    with contextlib.nullcontext() if request.param == "immediate" else tiers.deferred(request.param == "compiled"):
        yield request.param


def test_numpy_gets_only_the_bookkeeping_of_a_training_step(way, monkeypatch):
    sizes, on_host = [0], eager._on_host

    def watched(op, inputs):
        result = on_host(op, inputs)
        sizes.extend(x.size for x in (result if type(result) is tuple else [result]) if x is not None)
        return result

    net = nn.SequentialCell(nn.Dense(40, 60), nn.Dropout(p=0.5), nn.Dense(60, 50))
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.SGD(net.trainable_params(), 0.1))
    x, labels = ms.Tensor(np.ones((30, 40), np.float32)), ms.Tensor(np.arange(30, dtype=np.int32))
    monkeypatch.setattr(eager, "_on_host", watched)
    assert step.set_train()(x, labels) > 0 and max(sizes) <= eager._BESIDE_ACCELERATOR
    assert isinstance(net[0].weight.__storage__.read().data, jax.Array)
    before = net[0].weight.tolist()
    with pytest.raises(RuntimeError, match="but got 50"):
        step(x, labels + 21)
    assert net[0].weight.tolist() == before


def test_new_offsets_compile_nothing(way):
    rows = np.arange(6000, dtype=np.float32).reshape(100, 60)
    data, buffer = ms.Tensor(rows), ms.Tensor(np.zeros_like(rows))

    def use(k):
        buffer[k] = data[k : k + 32].sum(0)
        gradient = ms.grad(lambda x: x[k : k + 32].sum())(data)
        assert float(buffer[k, 0]) == rows[k : k + 32, 0].sum() and float(gradient[k].sum()) == 60

    for k in range(3):
        use(k)
    with mock.patch.object(uses.tuning, "_jit_now", wraps=uses.tuning._jit_now) as compiling:
        for k in range(3, 12):
            use(k)
    assert compiling.call_count == 0


SHAPE = 9, 10, 12


@settings(max_examples=8)
@given(basic_indices(SHAPE, allow_newaxis=True))
def test_an_index_with_free_offsets_reads_writes_and_differentiates_as_in_numpy(index):
    array = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)
    x, gradient = ms.Tensor(array), np.zeros(SHAPE)
    value, found = ms.vjp(lambda x: x[index], x)
    np.testing.assert_array_equal(value.asnumpy(), array[index])
    gradient[index] = array[index]
    np.testing.assert_array_equal(found(value)[0].asnumpy(), gradient)
    x[index], array[index] = ms.Tensor(-array[index]), -array[index]
    np.testing.assert_array_equal(x.asnumpy(), array)


def test_an_int_beside_tensors_keeps_its_place_in_the_result():
    array = np.arange(np.prod(SHAPE)).reshape(SHAPE)
    found = ms.Tensor(array)[-2, 3:8, ms.Tensor([1, 5])]
    np.testing.assert_array_equal(found.asnumpy(), array[-2, 3:8, [1, 5]])
