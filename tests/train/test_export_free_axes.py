import math

import mindspore as ms
import numpy as np
import onnxruntime
import pytest
from checks import f32, i32
from hypothesis import given
from hypothesis import strategies as st
from mindspore import Tensor, nn, ops

from sporax._src.core import tree
from sporax._src.core.lengths import SAMPLES, Lengths
from sporax._src.train.export.mindir.program import Program, Writer, filled

pytestmark = pytest.mark.filterwarnings("ignore:This MINDIR file")


def free(*shape, dtype=ms.float32):
    return Tensor(shape=list(shape), dtype=dtype)


def sample(*shape):
    return f32(np.random.default_rng(0).standard_normal(shape))


@pytest.fixture(params=["ONNX", "MINDIR"])
def exported(request):
    """Export a network, and return a function from tensors to the file's arrays."""

    def export(net, *examples):
        ms.export(net, *examples, file_name="net", file_format=request.param)
        if request.param == "MINDIR":
            cell = nn.GraphCell(ms.load("net.mindir"))
            return lambda *inputs: [y.asnumpy() for y in tree.tensors(cell(*inputs))]
        session = onnxruntime.InferenceSession("net.onnx")
        names = [x.name for x in session.get_inputs()]
        return lambda *inputs: session.run(None, {name: x.asnumpy() for name, x in zip(names, inputs, strict=True)})

    return export


def assert_agrees(run, net, *inputs):
    for got, want in zip(run(*inputs), tree.tensors(net(*inputs)), strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want.asnumpy(), rtol=1e-4, atol=1e-5)


class Detector(nn.Cell):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv2d(3, 2, 3, 2), nn.Conv2dTranspose(2, 2, 2, 2, pad_mode="valid")

    def construct(self, x):
        small = self.down(x)
        joined = ops.concat([x, ops.interpolate(small, scale_factor=2.0, recompute_scale_factor=True)], 1)
        batch, channels, height, width = joined.shape
        rows, columns = ops.meshgrid(ops.arange(height), ops.arange(width), indexing="ij")
        boxes = joined.reshape(batch, channels, -1) + (rows * columns).reshape(-1) / width
        return boxes, self.up(small), ops.interpolate(small, (height, 5), mode="bilinear")


def test_a_detector_takes_any_even_size_and_refuses_an_odd_one(exported):
    run = exported(net := Detector(), free(None, 3, None, None))
    assert_agrees(run, net, sample(1, 3, 2, 6))
    assert_agrees(run, net, sample(2, 3, 8, 4))
    with pytest.raises(Exception, match=r"test_export_free_axes.py:\d+ needs|Concat"):
        run(sample(1, 3, 5, 4))


def test_layers_that_pad_to_the_same_size_take_every_size(exported):
    cells = nn.Conv2d(1, 1, 1, 2), nn.Conv2d(1, 1, 3, 2), nn.Conv2d(1, 1, 2, 3), nn.AvgPool2d(3, 2, "same")

    def net(x):
        return [cell(x) for cell in cells], ops.scaled_dot_product_attention(x, x, x, is_causal=True)

    run = exported(net, free(1, 1, None, None))
    assert_agrees(run, net, sample(1, 1, 1, 6))
    assert_agrees(run, net, sample(1, 1, 5, 4))


class Reader(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(nn.Conv2d(3, 2, 3), nn.ReLU(), nn.MaxPool2d(2, 2, "same"))
        self.lstm = nn.LSTM(4, 3, bidirectional=True)

    def construct(self, x):
        y = self.features(x)
        return self.lstm(y.reshape(len(y), 4, -1).transpose(2, 0, 1))[0]


def test_a_text_reader_takes_any_batch_and_width_that_set_inputs_declares(exported):
    net = Reader()
    net.set_inputs(free(None, 3, 4, None))
    run = exported(net, sample(1, 3, 4, 8))
    assert_agrees(run, net, sample(2, 3, 4, 11))


class Decoder(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(9, 4), ms.Parameter(sample(40, 4))

    def construct(self, tokens, mask):
        length = tokens.shape[1]
        x = self.words(tokens) + self.places[:length]
        scores = x @ x.swapaxes(1, 2) / math.sqrt(length) + (ops.tril(ops.ones((length, length))) - 1) * 1e4
        return (ops.softmax(scores * mask[:, None]) @ x)[:, -1]


def test_inputs_share_their_lengths_and_a_table_of_positions_bounds_them(exported):
    run = exported(net := Decoder(), free(None, None, dtype=ms.int32), free(None, None))
    for batch, length in (1, 1), (2, 40):
        assert_agrees(run, net, i32(np.arange(batch * length).reshape(batch, -1) % 9), sample(batch, length))
    with pytest.raises(Exception, match=r"needs|broadcast"):
        run(i32(np.zeros((1, 41))), sample(1, 41))


def test_a_branch_on_a_length_is_never_taken_wrongly(exported):
    run = exported(lambda x: x + 1 if x.shape[0] == 1 else x * 2, free(None))
    assert run(f32([1, 5]))[0].tolist() == [2, 10]
    with pytest.raises(Exception, match=r"needs \(axis_0 != 1\)"):
        run(f32([5]))


def test_inputs_that_share_a_length_must_agree(exported):
    run = exported(lambda x, y: x + y if x.shape[0] == y.shape[0] else ops.stack([x, y]), free(None), free(None))
    assert run(f32([1, 2]), f32([3, 4]))[0].tolist() == [4, 6]
    with pytest.raises(Exception, match=r"exported for|needs"):
        run(f32([1, 2]), f32([3]))


def test_a_python_loop_over_a_free_length_is_refused(exported):
    with pytest.raises(TypeError, match="needs to know the value of axis_0"):
        exported(lambda x: sum(x[k] for k in range(x.shape[0])), free(None))


STEPS = {
    "+": lambda n, k: n + k,
    "from": lambda n, k: k - n,
    "*": lambda n, k: n * k,
    "//": lambda n, k: n // k,
    "%": lambda n, k: n % k,
    "ceil": lambda n, k: math.ceil(n / k),
    "round": lambda n, k: round(n * 1.5),
}


@given(st.lists(st.tuples(st.sampled_from(sorted(STEPS)), st.integers(1, 9)), max_size=5), st.integers(1, 10**6))
def test_a_file_computes_lengths_as_python_does(steps, length):
    found = axis = Lengths({"n": np.arange(100, 100 + SAMPLES)}).axes["n"]
    wanted, writer = length, Writer()
    for name, k in steps:
        found, wanted = STEPS[name](found, k), STEPS[name](wanted, k)
    inputs, result = [["int8", writer.plain([axis])]], writer.plain(found)
    program = Program({"inputs": inputs, "lengths": writer.lengths, "conditions": []}, {})
    assert filled(result, program.lengths_for([Tensor(np.zeros(length, np.int8))])) == wanted
