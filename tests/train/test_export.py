import json
import subprocess
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import onnxruntime
import pytest
from checks import assert_tree, f32, i32
from mindspore import Tensor, nn, ops

from sporax._src.core import tree
from sporax._src.train.export.basic import OPERATIONS
from sporax._src.train.export.decomposition import keywords_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore:This MINDIR file")


def sample(*shape):
    return f32(np.random.default_rng(len(shape)).standard_normal(shape))


def run_onnx(*inputs):
    session = onnxruntime.InferenceSession("net.onnx")
    return session.run(None, {arg.name: x.asnumpy() for arg, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_onnx_agrees(net, *inputs):
    ms.export(net, *[ops.zeros_like(x) for x in inputs], file_name="net", file_format="ONNX")
    expected = tree.tensors(ms.jit(net)(*inputs))
    for place, (got, want) in enumerate(zip(run_onnx(*inputs), expected, strict=True)):
        assert (got.shape, got.dtype) == (want.shape, want.asnumpy().dtype), place
        np.testing.assert_allclose(got, want.asnumpy(), rtol=1e-4, atol=1e-5, err_msg=f"output {place}")


class Each(nn.Cell):
    def __init__(self, *cells):
        super().__init__()
        self.all = nn.CellList(cells)

    def construct(self, x):
        return [cell(x) for cell in self.all]


def test_onnx_activations():
    names = "ReLU ReLU6 LeakyReLU Sigmoid Tanh SiLU GELU FastGelu ELU CELU SeLU Softsign Mish HSigmoid HSwish HShrink"
    cells = [getattr(nn, name)() for name in [*names.split(), "SoftShrink", "Softmax", "LogSoftmax", "PReLU"]]
    assert_onnx_agrees(Each(*cells, nn.GELU(approximate=False)), sample(3, 5) * 3)


def test_onnx_image_layers():
    norm = nn.BatchNorm2d(4, moving_mean_init="normal", gamma_init="normal")
    net = Each(
        nn.SequentialCell(nn.Conv2d(4, 4, 3, 2, has_bias=True), norm, nn.Flatten(), nn.Dense(64, 3)),
        nn.Conv2d(4, 8, (3, 2), pad_mode="pad", padding=(1, 0, 2, 1), dilation=2, group=4),
        nn.Conv2dTranspose(4, 2, 3, 2),
        nn.Conv2dTranspose(4, 2, 2, 3, pad_mode="valid"),
        nn.MaxPool2d(3, 2, "same"),
        nn.MaxPool2d(2, 2, data_format="NHWC"),
        nn.AvgPool2d(3, 2, "same"),
        nn.AvgPool2d(3, 2, "pad", 1, ceil_mode=True),
        nn.AvgPool2d(2, 2, "pad", divisor_override=3),
        nn.AdaptiveAvgPool2d(3),
        nn.GroupNorm(2, 4),
        nn.LayerNorm((8,)),
        nn.Pad(((0, 0), (0, 0), (1, 2), (2, 0)), "REFLECT"),
        nn.ZeroPad2d(1),
        nn.Upsample(scale_factor=2.0, recompute_scale_factor=True),
        nn.Upsample((9, 5), mode="bilinear"),
        nn.Dropout(p=0.5),
    )
    assert_onnx_agrees(net, sample(2, 4, 7, 8))


def test_onnx_attention():
    encoder, layer = nn.TransformerEncoderLayer(4, 2, 3), nn.MultiheadAttention(4, 2)

    def net(x, seen):
        shared = x[None, :1]
        grouped = ops.scaled_dot_product_attention(x[None], shared, shared, seen, is_causal=True)
        return encoder(x), layer(x, x, x), grouped, ops.FlashAttentionScore(2)(x, x, x)

    assert_onnx_agrees(net, sample(3, 2, 4), Tensor([[False, True], [True, True]]))


def test_onnx_recurrent_layers():
    assert_onnx_agrees(Each(nn.LSTM(3, 4, bidirectional=True), nn.GRU(3, 4), nn.RNN(3, 2)), sample(5, 2, 3))


def test_onnx_arrays_and_arithmetic():
    def net(x, i):
        y = x * 1
        y[1:, ::2] = 7
        return (
            (y, x[1], x[..., ::-2], x[None, :, -1], x[2:1], x[:, i], x[i, i], x[0, :, [1, 0]], x[i][:, 0]),
            (x.T, x.tile((2, 1, 1)), ops.concat([x, y], 1), x.split(3, 1), ops.roll(x, 1, 2), ops.gather(x, i, 2)),
            (x.sum(1), x.mean(), x.max(1), x.argmin(2), ops.topk(x, 2), ops.sort(x), x.cumsum(1), (x > 0).any(0)),
            (x // 0.3, x % 0.3, i // 2, -i % 3, x.clamp(-0.5, 0.5), ops.where(x != y, x, 1 / y), x.abs() ** 1.5),
            (ops.one_hot(i, 3), x @ x.swapaxes(1, 2), ops.rsqrt(x.exp()), x.astype(ms.int32), ops.ones(2)),
        )

    assert_onnx_agrees(net, sample(3, 4, 5), i32([2, 1]))


def branching(x, n):
    while n > 0:
        x = x * 2 if x.sum() < 5 else x - 1
        n = n - 1
    return x


def test_onnx_control_flow():
    assert_onnx_agrees(branching, f32([1, 2]), i32(3))


def test_onnx_takes_operators_apart_that_have_no_node_of_their_own():
    def net(x, i):
        grid = x[:, :2].transpose(0, 2, 3, 1).tanh()
        return (
            (ops.grid_sample(x, grid), ops.pixel_shuffle(x, 2), ops.cumprod(x, 1), ops.tril(x), ops.flip(x, (2,))),
            (ops.atan2(x, 1 - x), ops.gather_elements(x[0, 0], 1, i[None]), ops.unfold(x, 2), x.var(1)),
            (ops.tensor_scatter_add(x, i[:, None] % 2, x), i.sqrt(), f32(1) // (x[0, 0, 0, 0] * 0 + 0.1), 7 // (i - 1)),
        )

    assert_onnx_agrees(net, sample(2, 4, 3, 3), i32([2, 1]))


def test_onnx_is_for_inference_and_leaves_the_mode_alone():
    net = nn.Dropout(p=0.5).set_train()
    ms.export(net, f32([1, 2]), file_name="net.onnx", file_format="ONNX")
    assert net.training and run_onnx(f32([3, 4]))[0].tolist() == [3, 4]


def test_one_example_given_twice_is_two_inputs():
    x = f32(1)
    ms.export(lambda a, b, unused: a - b, x, x, x, file_name="net", file_format="ONNX")
    assert run_onnx(f32(5), f32(2), f32(0)) == [3]


def test_onnx_names_every_operator_that_it_lacks_and_freezes_no_random_draw():
    with pytest.raises(RuntimeError, match=r"(?s)a random draw.*MatrixInverse \(.*test_export.py:\d+\)"):
        ms.export(lambda x: ops.inverse(x) + ops.rand(2), sample(2, 2), file_name="net", file_format="ONNX")
    assert not list(Path().iterdir())


def reloaded(net, *inputs):
    ms.export(net, *inputs, file_name="net", file_format="MINDIR")
    return nn.GraphCell(ms.load("net.mindir"))


def test_mindir_keeps_control_flow_and_the_nesting_of_results(mode):
    cell = reloaded(lambda x, n: {"y": branching(x, n), "more": (x, None, [2])}, f32([0, 0]), i32(0))
    result = cell(f32([1, 2]), i32(3))
    assert_tree(result["y"], [2, 6])
    assert result["more"][1:] == (None, [2])
    with pytest.raises(ValueError, match=r"exported for the tensors \(Float32\[2\], Int32\[\]\)"):
        cell(f32([1, 2, 3]), i32(3))


def test_mindir_trains_and_a_fault_keeps_the_state(mode):
    net = nn.Embedding(3, 1, embedding_table="ones")
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.25))
    cell = reloaded(step, i32([0]))
    assert_tree((cell(i32([1])), cell(i32([1]))), ([[1]], [[0.75]]))
    with pytest.raises(RuntimeError, match=r"in \[-?\d, 3\), but got 9"):
        cell(i32([9]))
    assert_tree(cell.parameters_dict()["embedding_table"], [[1], [0.5], [1]])
    assert_tree(net.embedding_table, [[1], [1], [1]])


def test_mindir_takes_other_weights_and_refuses_a_gradient():
    reloaded(nn.Dense(1, 1, has_bias=False), f32([[0]]))
    cell = nn.GraphCell(ms.load("net.mindir"), {"weight": ms.Parameter(f32([[3]]))})
    assert_tree(cell(f32([[2]])), [[6]])
    with pytest.raises(NotImplementedError, match="no gradient"):
        ms.grad(cell)(f32([[2]]))


def test_mindir_of_version_1_runs_in_a_process_without_its_source():
    program = f"""
import sporax as ms
cell = ms.nn.GraphCell(ms.load({str(FIXTURES / "version_1.mindir")!r}))
print(cell(ms.Tensor([2, 0])).tolist())
cell(ms.Tensor([2, 7]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[[4.0, 5.0], [0.0, 1.0]]\n" and "but got 7" in done.stderr


def survey(x):
    """Most kinds of basic operation, on an input of shape (n, 2, 4, 4). The stored files hold this function."""
    weight = ops.arange(24.0).sin().reshape(3, 2, 2, 2)
    rows, square = x.reshape(-1, 4), x[0, 0] @ x[0, 0].T + ops.eye(4)
    best, order = rows.argmax(1), ops.sort(rows)[1]
    pooled = ms.grad(lambda x: ops.max_pool2d(ops.conv2d(x, weight), 2, 1).square().sum())(x)
    return (
        (pooled, ops.avg_pool2d(x, 2, 2), ops.softmax(rows).cumsum(1), ops.topk(rows, 2), order, x.erf() // 0.3),
        (square[best], ops.tensor_scatter_add(square, best[:, None], rows), ops.pad(x, (1, 2))[..., ::-2]),
        (ops.inverse(square), ops.cholesky(square), ops.svd(square, compute_uv=False), ops.qr(square)[1].abs()),
        (branching(rows[0], best[0] + 2), (best << 2) ^ 5, x.astype(ms.float16).max()),
    )


@pytest.mark.parametrize(("version", "batches"), [(1, [2]), (2, [1, 3])])
def test_a_stored_file_of_each_version_computes_what_its_source_does(version, batches):
    cell = nn.GraphCell(ms.load(FIXTURES / f"survey_version_{version}.mindir"))
    for x in [sample(batch, 2, 4, 4) for batch in batches]:
        for got, want in zip(tree.tensors(cell(x)), tree.tensors(survey(x)), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-4, atol=1e-4)


def test_no_basic_operation_that_files_may_hold_loses_its_name_or_changes_its_keywords():
    stored = json.loads((FIXTURES / "mindir_operations.json").read_text())
    assert {name: " ".join(keywords_of(name)) for name in OPERATIONS} == stored


def test_files_that_are_no_graph_of_ours_are_refused():
    whole = (FIXTURES / "version_1.mindir").read_bytes()
    for content, reason in [
        (b"\n\x050.1.1\x12\tMindSpore", "MindSpore's own MindIR"),
        ((FIXTURES / "version_1.ckpt").read_bytes(), "is a checkpoint"),
        (whole[:-9], "was written with"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"),
    ]:
        Path("x.mindir").write_bytes(content)
        with pytest.raises(ValueError, match=reason):
            ms.load("x.mindir")


def test_export_says_what_it_cannot_do():
    with pytest.warns(UserWarning, match="MindSpore Lite cannot read it"):
        reloaded(nn.ReLU(), f32(1))
    with pytest.raises(ValueError, match="Ascend"):
        ms.export(nn.ReLU(), f32(1), file_name="x", file_format="AIR")
    with pytest.raises(RuntimeError, match="asnumpy"):
        ms.export(lambda x: Tensor(x.asnumpy()), f32(1), file_name="x", file_format="ONNX")
