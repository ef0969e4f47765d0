import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mindspore import Tensor, nn, train

X = np.array([[0.2, 0.5, 0.1], [0.3, 0.1, 0.7], [0.9, 0.6, 0.1], [0.1, 0.8, 0.3]])
Y = np.array([1, 0, 1, 1])
A, B = np.array([[3, 0, 1], [1, 3, 0], [1, 0, 2]]), np.array([[0, 2, 1], [1, 2, 1], [0, 0, 1]])

# What MindSpore 2.10 gives.
RECORDED = [
    (train.Accuracy(), (np.arange(24.0).reshape(2, 3, 4) % 5, np.arange(8).reshape(2, 4) % 3), 0.375),
    (train.TopKCategoricalAccuracy(1), (X, Y[:, None]), 0.5),
    (train.TopKCategoricalAccuracy(1), (np.ones((2, 3)), [0, 0]), 1),
    (train.Precision(), (X, Y), [0, 1, 0]),
    (train.Recall(), (X, Y), [0, 2 / 3, 0]),
    (train.F1(), (X, Y), [0, 0.8, 0]),
    (train.Fbeta(2), (X, Y), [0, 0.71428571, 0]),
    (train.Loss(), ([1.0, 2, 6],), 3),
    (train.MAE(), (X, X[::-1]), 1.15),
    (train.MSE(), (X, X[::-1]), 0.555),
    (train.Dice(), (X, X[::-1]), 0.15124528),
    (train.Perplexity(0), (X, Y), 1.60914897),
    (train.CosineSimilarity("dot", "mean", False), (X,), [0.355, 0.3725, 0.6675, 0.5275]),
    (train.ConfusionMatrix(3), (X, Y), [[0, 0, 1], [1, 2, 0], [0, 0, 0]]),
    (train.ConfusionMatrix(2, "target"), ([1, 0, 1, 0], Y), [[1, 0], [1 / 3, 2 / 3]]),
    (train.ConfusionMatrix(2), ([0.7, 0.2, 0.4, 0.9], Y), [[1, 0], [1, 2]]),
    (train.ConfusionMatrixMetric(False, "ppv"), ((X > 0.25) * 1, np.eye(3)[Y]), [0.6]),
    (train.ROC(), (X[:, 0], Y), [[0, 0, 1, 1, 1], [0, 1 / 3, 1 / 3, 2 / 3, 1], [1.9, 0.9, 0.3, 0.2, 0.1]]),
    (train.MeanSurfaceDistance(True), (A, B, 0), 0.73570226),
    (train.RootMeanSquareDistance(True), (A, B, 0), 0.91287093),
    (train.BleuScore(2, True), ([list("abcd")], [[list("abdce"), list("xbc")]]), 0.67446126),
]


@pytest.mark.parametrize(("metric", "inputs", "expected"), RECORDED, ids=[type(row[0]).__name__ for row in RECORDED])
def test_scores_match_mindspores(metric, inputs, expected):
    np.testing.assert_allclose(metric(*[Tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]), expected, 1e-6)
    metric.clear()
    with pytest.raises(RuntimeError, match="no samples"):
        metric.eval()


@pytest.mark.parametrize("name", ["acc", "top_1_accuracy", "precision", "recall", "F1", "perplexity"])
@given(cut=st.integers(1, 11), seed=st.integers(0, 99))
def test_a_score_does_not_depend_on_the_batches(name, cut, seed):
    random, metric = np.random.default_rng(seed), train.get_metric_fn(name)
    scores, labels = random.random((12, 3)), random.integers(3, size=12)
    metric.update(scores[:cut], labels[:cut])
    metric.update(scores[cut:], labels[cut:])
    np.testing.assert_allclose(metric.eval(), metric(scores, labels))


def test_multilabel_and_indexes():
    said, true = [[1, 0, 1], [0, 1, 0]], [[1, 0, 0], [0, 1, 0]]
    assert nn.Accuracy("multilabel")(said, true) == 0.5
    assert nn.Precision("multilabel").set_indexes([2, 0])(true, None, said).tolist() == [0.5, 1]


def test_rates_of_a_confusion_matrix():
    said, true = [[[1, 1, 0, 0]], [[1, 0, 0, 0]]], [[[1, 0, 1, 1]], [[1, 0, 0, 0]]]
    assert train.ConfusionMatrixMetric(False, "sensitivity")(said, true) == [0.5]
    assert train.ConfusionMatrixMetric(False, "f1 score", True)(said, true) == pytest.approx([0.7])


def test_outlines_areas_and_occlusion():
    assert train.HausdorffDistance("taxicab")([[1, 0, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 1]], 1) == 3
    assert train.auc(np.array([2, 1, 0]), np.array([2, 1, 0])) == 2
    net = nn.Dense(3, 1, Tensor([[1.0, 10, 100]]), has_bias=False)
    assert train.OcclusionSensitivity(margin=1)(net, np.ones((1, 3), np.float32), np.array(0)).tolist() == [1, 11, 110]


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match=r"\(4, 3\) and \(1,\)"):
        train.Accuracy()(X, [1])
