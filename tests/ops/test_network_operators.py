import numpy as np
import pytest
from operator_table import Case, Random, assert_gradients, table
from recorded import recorded
from scipy import special

import sporax as ms
from sporax import Tensor, nn, ops

SCORES, SHARES, WEIGHT = Random((3, 4)), Random((3, 4), 0.05, 0.95), Random((4,), 0.5, 2)
LABELS, SIGNS, ROW = np.int32([2, 0, 3]), Tensor([1.0, -1.0, -1.0]), Random((3,))
STEPS = Random((5, 2, 4))
SPARSE = [np.int64([[0, 0], [0, 1], [0, 2], [1, 0]]), np.int32([1, 1, 0, 2]), np.int32([5, 3])]


def targets(logits):
    return Tensor(np.arange(1, 13).reshape(4, 3).T / 26, logits.dtype)


def ctc(logits, labels):
    lengths = Tensor([5, 3], ms.int32), Tensor([3, 1], ms.int32)
    return ops.ctc_loss(ops.log_softmax(logits), labels, *lengths)[0]


def sparse_ctc(*inputs):
    return [ops.CTCLoss(*flags)(*inputs)[0] for flags in ((False, True), (True, False))]


CASES = [
    recorded("dense", ops.dense, [Random((2, 2, 4)), SCORES, ROW]),
    recorded("bidense", ops.bidense, [Random((2, 3)), Random((2, 4)), Random((2, 3, 4)), Random((2,))]),
    recorded("softmax-cross-entropy", lambda x: ops.SoftmaxCrossEntropyWithLogits()(x, targets(x)), [SCORES]),
    recorded(
        "sparse-cross-entropy",
        lambda *inputs: [ops.SparseSoftmaxCrossEntropyWithLogits(flag)(*inputs) for flag in (False, True)],
        [SCORES, LABELS],
    ),
    recorded("nll", ops.NLLLoss(), [SCORES, LABELS, WEIGHT]),
    recorded("cross-entropy", lambda x, y, w: ops.cross_entropy(x, y, w, 0, "mean", 0.2), [SCORES, LABELS, WEIGHT]),
    recorded(
        "cross-entropy-pixels",
        lambda x, y: ops.cross_entropy(x, y, None, 7, "none"),
        [Random((1, 3, 2, 2)), np.int32([[[0, 7], [2, 1]]])],
    ),
    recorded(
        "cross-entropy-soft", lambda x, y, w: ops.cross_entropy(x, y, w, label_smoothing=0.1), [SCORES, SHARES, WEIGHT]
    ),
    recorded(
        "binary",
        lambda x, y, p: (
            ops.SigmoidCrossEntropyWithLogits()(x, targets(x)),
            ops.BCEWithLogitsLoss()(x, y, p, p),
            ops.BinaryCrossEntropy("sum")(p, y, p),
            ops.kl_div(x, targets(x), "batchmean"),
        ),
        [SCORES, SHARES, SHARES],
    ),
    recorded(
        "regression",
        lambda x, y: (
            ops.mse_loss(x, y),
            ops.l1_loss(x, y, "sum"),
            ops.SmoothL1Loss(0.7)(x, y),
            ops.huber_loss(x, y, delta=0.7),
            ops.L2Loss()(x),
            ops.gaussian_nll_loss(x, y, y, True),
        ),
        [SCORES, SHARES],
    ),
    recorded(
        "margins",
        lambda x, y: (
            ops.hinge_embedding_loss(x, SIGNS),
            ops.margin_ranking_loss(x, y, SIGNS, 0.5),
            ops.soft_margin_loss(x, y),
        ),
        [ROW, ROW],
    ),
    recorded(
        "embeddings",
        lambda x, y, z: (
            ops.cosine_embedding_loss(x, y, SIGNS, -0.5),
            ops.triplet_margin_loss(x, y, z, 2.0, swap=True),
        ),
        [SCORES] * 3,
    ),
    recorded(
        "multi-margin",
        lambda x, y, w: ops.multi_margin_loss(x, y, 2, 1.5, w),
        [SCORES, LABELS.astype(np.int64), WEIGHT],
    ),
    recorded(
        "multilabel",
        lambda x, y, p: (ops.multilabel_margin_loss(x, y), ops.multilabel_soft_margin_loss(x, p)),
        [SCORES, np.int32([[3, 0, -1, 1], [1, 2, 3, -1], [2, -1, 0, 0]]), SHARES],
    ),
    recorded("ctc", ctc, [STEPS, np.int32([[1, 1, 2], [3, 0, 0]])]),
    recorded("ctc-sparse", sparse_ctc, [STEPS, *SPARSE]),
    recorded(
        "ctc-decoder",
        [ops.CTCGreedyDecoder(), ops.ctc_greedy_decoder],
        [STEPS, SPARSE[2]],
        no_gradient="it decodes",
        not_compiled="the labels' number varies",
    ),
    recorded(
        "lstm",
        lambda *inputs: ops.LSTM(2, 2, 2, True, False, 0.0)(*inputs)[:3],
        [Random((3, 1, 2)), Random((2, 1, 2)), Random((2, 1, 2)), Random((80, 1, 1), -1, 1)],
    ),
    recorded(
        "nll_loss",
        lambda x, y, w: (
            ops.nll_loss(x, y),
            ops.nll_loss(x, y, w, 0),
            ops.nll_loss(x, y, w, 0, "none"),
            ops.nll_loss(x, y, w, reduction="sum", label_smoothing=0.2),
        ),
        [SCORES, LABELS, WEIGHT],
    ),
    recorded("nll_loss-pixels", ops.nll_loss, [Random((1, 3, 2, 2)), np.int32([[[0, -100], [2, 1]]]), Random((3,), 1)]),
    Case(
        "binary_cross_entropy",
        [ops.binary_cross_entropy, lambda p, y, w: nn.BCELoss(w)(p, y)],
        [SHARES] * 3,
        lambda p, y, w: -np.mean(w * (y * np.log(p) + (1 - y) * np.log(1 - p))),
    ),
    Case(
        "smooth_l1_loss",
        lambda x, y: ops.smooth_l1_loss(x, y, 0.7),
        [SCORES, SHARES],
        lambda x, y: special.huber(0.7, x - y) / 0.7,
    ),
]

test_operators = table(CASES)


def draw(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in shapes]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_dynamic_rnn_orders_its_gates_input_cell_forget_output():
    x, w, b, h, c = arrays = draw((1, 2, 3), (5, 8), (8,), (1, 2, 2), (1, 2, 2))
    i, j, f, o = np.split(np.concatenate([x, h], 2) @ w + b, 4, 2)
    cell = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j)
    tensors = list(map(Tensor, arrays))
    results = ops.DynamicRNN(forget_bias=1.0)(*tensors[:3], None, *tensors[3:])
    np.testing.assert_allclose(results[0].asnumpy(), sigmoid(o) * np.tanh(cell))
    np.testing.assert_allclose(results[2].asnumpy(), cell)


def test_dynamic_gru_honours_its_gate_order():
    x, w, u, b, h = arrays = draw((1, 2, 3), (3, 6), (2, 6), (6,), (2, 2))
    (x_z, x_r, x_n), (h_z, h_r, h_n) = np.split(x @ w + b, 3, 2), np.split(h @ u, 3, 1)
    update = sigmoid(x_z + h_z)
    tensors = list(map(Tensor, arrays))
    out = ops.DynamicGRUV2(gate_order="zrh")(*tensors[:4], None, None, tensors[4])[0]
    np.testing.assert_allclose(out.asnumpy(), (1 - update) * np.tanh(x_n + sigmoid(x_r + h_r) * h_n) + update * h)


def test_lstm_takes_weights_in_the_layout_for_a_gpu_too():
    layer, x, state = nn.LSTM(3, 2, bidirectional=True), ops.ones((2, 1, 3)), ops.ones((2, 1, 2))
    pairs = [*zip(layer.w_ih_list, layer.w_hh_list, strict=True), *zip(layer.b_ih_list, layer.b_hh_list, strict=True)]
    weights = ops.concat([weight.reshape(-1) for pair in pairs for weight in pair])
    out = ops.LSTM(3, 2, 1, True, True, 0.0)(x, state, state, weights)[0]
    np.testing.assert_allclose(out.asnumpy(), layer(x, (state, state))[0].asnumpy())


def test_the_gradient_of_an_lstm_is_differentiable_in_turn():
    def outputs(x, state, weights):
        return ops.LSTM(1, 1, 1, True, False, 0.0)(x, state, state, weights)[0]

    assert_gradients(ms.jit(ms.grad(outputs, (0, 1, 2))), draw((3, 1, 1), (1, 1, 1), (12, 1, 1)))


@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(), nn.SoftmaxCrossEntropyWithLogits(sparse=True)], ids=repr)
def test_a_label_out_of_range_is_an_error(loss, mode):
    with pytest.raises(RuntimeError, match=r"'labels' in \[0, 3\), but got 3"):
        loss(ops.ones((2, 3)), Tensor([0, 3]))


def test_marked_rows_cost_nothing_unless_they_would_count_in_a_mean(mode):
    logits, labels = ops.zeros((3, 2)), Tensor([255, 1, -1])
    losses, gradient = ms.value_and_grad(nn.SoftmaxCrossEntropyWithLogits(sparse=True))(logits, labels)
    assert losses.tolist() == pytest.approx([0, np.log(2), 0])
    assert gradient.flatten().tolist() == pytest.approx([0, 0, 0.5, -0.5, 0, 0])
    with pytest.raises(RuntimeError, match="but got"):
        nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")(logits, labels)


def test_sparse_labels_stand_for_one_hot_ones():
    logits = Tensor(draw((3, 4))[0])
    sparse = ops.SparseSoftmaxCrossEntropyWithLogitsV2()(logits, Tensor(LABELS))
    for got, want in zip(sparse, ops.SoftmaxCrossEntropyWithLogits()(logits, Tensor(np.eye(4)[LABELS])), strict=True):
        np.testing.assert_allclose(got.asnumpy(), want.asnumpy())


def test_an_impossible_alignment_costs_infinity_or_zero():
    inputs = ops.log_softmax(ops.ones((2, 1, 3))), Tensor([[1, 1]]), (2,), (2,)
    assert float(ops.ctc_loss(*inputs)[0]) == np.inf
    assert float(ops.ctc_loss(*inputs, zero_infinity=True)[0]) == 0


def test_embedding_leaves_the_padding_row_untrained_and_limits_norms_in_place():
    weight, ids = ms.Parameter([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]]), Tensor([0, 1, 1])
    assert ms.grad(lambda w: ops.embedding(ids, w, 0))(weight).asnumpy()[:, 0].tolist() == [0, 2, 0]
    assert ms.grad(lambda w: ops.embedding(ids, w, scale_grad_by_freq=True))(weight).asnumpy()[:, 0].tolist() == [
        1,
        1,
        0,
    ]
    ops.embedding(ids, weight, max_norm=1.0)
    np.testing.assert_allclose(weight.asnumpy(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)


@pytest.mark.parametrize(
    "loss", [nn.SoftmaxCrossEntropyWithLogits(), ops.SigmoidCrossEntropyWithLogits(), nn.KLDivLoss(), ops.kl_div]
)
def test_a_teacher_that_is_not_detached_gets_no_gradient(loss):
    student, teacher = map(Tensor, draw((3, 4), (3, 4)))
    gradients = ms.grad(lambda x, y: loss(x, ops.softmax(y)), (0, 1))(student, teacher)
    assert [bool(x.asnumpy().any()) for x in gradients] == [True, False]
