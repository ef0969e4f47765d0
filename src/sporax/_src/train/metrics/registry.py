"""Metrics by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sporax._src.core.checks import describe, require_type
from sporax._src.core.errors import suggestion
from sporax._src.train.metrics import classification, confusion, curves, images, language, regression
from sporax._src.train.metrics.base import Metric

__all__ = ["names", "get_metric_fn"]

_METRICS: dict[str, Callable[..., Any]] = {
    "acc": classification.Accuracy,
    "accuracy": classification.Accuracy,
    "auc": curves.auc,
    "bleu_score": language.BleuScore,
    "confusion_matrix": confusion.ConfusionMatrix,
    "confusion_matrix_metric": confusion.ConfusionMatrixMetric,
    "cosine_similarity": regression.CosineSimilarity,
    "dice": images.Dice,
    "F1": classification.F1,
    "hausdorff_distance": images.HausdorffDistance,
    "loss": regression.Loss,
    "mae": regression.MAE,
    "mean_surface_distance": images.MeanSurfaceDistance,
    "mse": regression.MSE,
    "occlusion_sensitivity": images.OcclusionSensitivity,
    "perplexity": language.Perplexity,
    "precision": classification.Precision,
    "recall": classification.Recall,
    "roc": curves.ROC,
    "root_mean_square_distance": images.RootMeanSquareDistance,
    "top_1_accuracy": classification.Top1CategoricalAccuracy,
    "top_5_accuracy": classification.Top5CategoricalAccuracy,
    "topk": classification.TopKCategoricalAccuracy,
}


def names() -> list[str]:
    """Return the names that `get_metric_fn` and `Model` know."""
    return sorted(_METRICS)


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Any:
    """Make the metric of a name."""
    if require_type("get_metric_fn", "name", name, str) not in _METRICS:
        raise KeyError(f"There is no metric '{name}'.{suggestion(name, _METRICS)}")
    return _METRICS[name](*args, **kwargs)


def get_metrics(metrics: Any) -> dict[str, Metric]:
    """Return the metrics by name, from a set of names or a dict."""
    if isinstance(require_type("Model", "metrics", metrics, set, dict, type(None)), set):
        return {name: get_metric_fn(name) for name in sorted(metrics, key=str)}
    for name, metric in (metrics or {}).items():
        if not isinstance(name, str) or not isinstance(metric, Metric):
            raise TypeError(f"Model needs 'metrics' to map names to Metrics, but {name!r} is {describe(metric)}.")
    return dict(metrics or {})
