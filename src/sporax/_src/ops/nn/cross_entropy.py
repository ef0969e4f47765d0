"""Losses that are negative log-likelihoods of classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sporax._src.core import dtypes
from sporax._src.core.checks import (
    INTEGER,
    describe,
    name_of,
    require_choice,
    require_int,
    require_number,
    require_rank,
    require_same_dtype,
    require_tensor,
    require_type,
)
from sporax._src.core.handle import as_tensor, constant
from sporax._src.core.primitive import Primitive
from sporax._src.ops.base.comparison import masked, select
from sporax._src.ops.base.elementary import exp, log
from sporax._src.ops.base.faults import require_in_range
from sporax._src.ops.base.identity import stop_gradient
from sporax._src.ops.base.keywords import also_named
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.base.reduction import ReduceMean, ReduceSum
from sporax._src.ops.nn.activation import Softplus
from sporax._src.ops.nn.normalization import widen
from sporax._src.ops.nn.softmax import log_softmax

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogitsV2",
    "SigmoidCrossEntropyWithLogits", "NLLLoss", "BinaryCrossEntropy", "BCEWithLogitsLoss", "KLDivLoss", "cross_entropy",
    "nll_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits", "kl_div",
]  # fmt: skip

REDUCTIONS = ("none", "mean", "sum")


def reduced(who: object, losses: Tensor, reduction: str) -> Tensor:
    """Return the losses as they are, their mean or their sum."""
    if require_choice(who, "reduction", reduction, REDUCTIONS) == "none":
        return losses
    return ReduceMean()(losses) if reduction == "mean" else ReduceSum()(losses)


def require_same_shape(who: object, **operands: Tensor) -> None:
    """Check that the operands are tensors of one shape."""
    if len({require_tensor(who, name, x).shape for name, x in operands.items()}) > 1:
        found = ", ".join(f"'{name}' is {x.shape}" for name, x in operands.items())
        raise ValueError(f"{name_of(who)} needs inputs of one shape, but {found}.")


def class_mask(who: object, scores: Tensor, labels: Tensor, ignore: int | None = None) -> Tensor:
    """Check labels for (batch, classes, ...) scores, and return them one-hot, as booleans."""
    require_rank(who, "logits", require_image(who, "logits", scores).shape, at_least=2)
    batch, classes, *rest = scores.shape
    if require_image(who, "labels", labels, kinds=INTEGER).shape != (batch, *rest):
        raise ValueError(
            f"{name_of(who)} needs labels of shape {(batch, *rest)} for logits {scores.shape}, but got {labels.shape}."
        )
    require_in_range(who, "labels", labels, 0, classes, ignore=ignore)
    numbers = constant(np.arange(classes, dtype=np.int32).reshape(classes, *[1] * len(rest)))
    return as_tensor(labels, dtypes.int32).expand_dims(1) == numbers


def sparse_cross_entropy(who: object, logits: Tensor, labels: Tensor, with_markers: bool = False) -> Tensor:
    """Return each row's loss for the class that `labels` names.

    Args:
        with_markers: A label that names no class, and is negative or at least 255, marks a row that costs nothing.
            Any other is more likely a wrong count of classes, and stays an error.
    """
    classes = require_image(who, "logits", logits, 2).shape[1]
    if with_markers:
        labels = as_tensor(require_image(who, "labels", labels, kinds=INTEGER), dtypes.int64)
        labels = select((labels < 0) | (labels >= max(classes, 255)), -1, labels)
    chosen = class_mask(who, logits, labels, ignore=-1 if with_markers else None)
    return -masked(log_softmax(logits), chosen).sum(1)


class SoftmaxCrossEntropyWithLogits(Primitive):
    """Return each row's cross entropy with the probabilities in `labels`, and its gradient for the logits.

    As in MindSpore, the labels get no gradient, so programs need not detach a teacher's output.
    """

    def __call__(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        require_same_shape(self, logits=require_image(self, "logits", logits, 2), labels=labels)
        require_same_dtype(self, logits=logits, labels=labels)
        logs, labels = log_softmax(logits), stop_gradient(labels)
        return -(labels * logs).sum(1), exp(logs) - labels


@dataclass(eq=False, repr=False)
class SparseSoftmaxCrossEntropyWithLogits(Primitive):
    """Return the mean cross entropy with the classes in `labels` or, with `is_grad`, its gradient for the logits."""

    is_grad: bool = False

    def __post_init__(self) -> None:
        require_type(self, "is_grad", self.is_grad, bool)

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.is_grad:
            return sparse_cross_entropy(self, logits, labels).mean()
        chosen = class_mask(self, require_image(self, "logits", logits, 2), labels)
        return (exp(log_softmax(logits)) - chosen) / logits.shape[0]


class SparseSoftmaxCrossEntropyWithLogitsV2(Primitive):
    """Return each row's cross entropy with the class in `labels`, and its gradient for the logits.

    As in MindSpore, the labels get no gradient, so programs need not detach a teacher's output.
    """

    def __call__(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        chosen, logs = class_mask(self, require_image(self, "logits", logits, 2), labels), log_softmax(logits)
        return -masked(logs, chosen).sum(1), exp(logs) - chosen


class SigmoidCrossEntropyWithLogits(Primitive):
    """Return `-label * log(p) - (1 - label) * log(1 - p)` for `p = sigmoid(logits)`, without overflow.

    `label` holds probabilities, and gets no gradient.

    Shape:
        The two inputs and the result have one shape. For the mean loss, use `nn.BCEWithLogitsLoss`.

    Example:
        >>> losses = ops.SigmoidCrossEntropyWithLogits()(Tensor([0.0, 100.0]), Tensor([1.0, 0.0]))
        >>> [round(loss, 3) for loss in losses.tolist()]
        [0.693, 100.0]
    """

    def __call__(self, logits: Tensor, label: Tensor) -> Tensor:
        require_same_shape(self, logits=require_image(self, "logits", logits), label=label)
        return _logistic_loss(logits, stop_gradient(label))


def _logistic_loss(logits: Tensor, target: Tensor, pos_weight: Tensor | None = None) -> Tensor:
    wide = widen(logits)
    positive = target if pos_weight is None else target * pos_weight
    return as_tensor((1 - target) * Softplus()(wide) + positive * Softplus()(-wide), logits.dtype)


def _class_weights(who: object, weight: Tensor, scores: Tensor) -> Tensor:
    if require_tensor(who, "weight", weight).shape != scores.shape[1:2]:
        raise ValueError(
            f"{name_of(who)} needs a 'weight' for each of {scores.shape[1]} classes, but got shape {weight.shape}."
        )
    return as_tensor(weight, scores.dtype).reshape(weight.size, *[1] * (scores.ndim - 2))


def _likelihood_loss(
    who: object,
    logs: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Return the loss for log-probabilities, and the total weight of the labels that count."""
    dtype = require_image(who, "logits", logs).dtype
    chosen = class_mask(who, logs, labels, require_int(who, "ignore_index", ignore_index))
    logs, counts = widen(logs), labels != ignore_index
    if weight is None:
        weights = counts.astype(logs.dtype)
    else:
        weight = _class_weights(who, weight, logs)
        logs, weights = logs * weight, masked(masked(weight, chosen).sum(1), counts)
    losses = -masked(logs, chosen).sum(1)
    if require_number(who, "label_smoothing", smoothing, 0, 1):
        losses = (1 - smoothing) * losses - smoothing * logs.mean(1)
    losses, total = masked(losses, counts), weights.sum()
    loss = losses.sum() / total if reduction == "mean" else reduced(who, losses, reduction)
    return as_tensor(loss, dtype), as_tensor(total, dtype)


@dataclass(eq=False, repr=False)
class Loss(Primitive):
    """The base of losses with a `reduction`: "none", "mean" or "sum"."""

    reduction: str = "mean"

    def __post_init__(self) -> None:
        require_choice(self, "reduction", self.reduction, REDUCTIONS)


@dataclass(eq=False, repr=False)
class NLLLoss(Loss):
    """Return minus the weighted log-probability of each label, and the total weight."""

    ignore_index: int = -100

    def __call__(self, logits: Tensor, labels: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        require_image(self, "logits", logits, 2)
        return _likelihood_loss(self, logits, labels, weight, self.ignore_index, self.reduction)


class BinaryCrossEntropy(Loss):
    """The cross entropy of probabilities with those in `target`."""

    def __call__(self, input: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        require_same_shape(self, input=require_image(self, "input", input), target=target)
        wide, tiny = widen(input), 1e-12  # keeps the loss and its gradient finite at 0 and 1
        losses = -(target * log(wide + tiny) + (1 - target) * log(1 - wide + tiny))
        return as_tensor(reduced(self, losses if weight is None else losses * weight, self.reduction), input.dtype)


class BCEWithLogitsLoss(Loss):
    """The cross entropy of the sigmoid of each logit with `target`. `pos_weight` scales the positive term."""

    @also_named(posWeight="pos_weight")
    def __call__(
        self, input: Tensor, target: Tensor, weight: Tensor | None = None, pos_weight: Tensor | None = None
    ) -> Tensor:
        require_same_shape(self, input=require_image(self, "input", input), target=target)
        losses = _logistic_loss(input, target, pos_weight)
        losses = losses if weight is None else losses * weight
        if losses.shape != input.shape:
            raise ValueError(
                f"{self.name} needs weights that broadcast to {input.shape}, but they give shape {losses.shape}."
            )
        return as_tensor(reduced(self, losses, self.reduction), input.dtype)


class KLDivLoss(Loss):
    """Return `labels * (log(labels) - logits)` for log-probabilities. The labels get no gradient.

    "batchmean" divides the sum by the batch size.
    """

    def __post_init__(self) -> None:
        require_choice(self, "reduction", self.reduction, (*REDUCTIONS, "batchmean"))

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        require_same_shape(self, logits=require_image(self, "logits", logits), labels=labels)
        require_same_dtype(self, logits=logits, labels=labels)
        labels, positive = stop_gradient(labels), labels > 0
        losses = masked(labels * (log(select(positive, labels, 1)) - logits), positive)
        if self.reduction == "batchmean":
            return losses.sum() / (logits.shape[0] if logits.ndim else 1)
        return reduced(self, losses, self.reduction)


def nll_loss(
    inputs: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return minus the log-probability of each label. The classes are along the second axis of `inputs`."""
    return _of_labels("nll_loss", inputs, target, weight, ignore_index, reduction, label_smoothing)


def _of_labels(who: str, logs: Tensor, labels: Tensor, *settings: Any) -> Tensor:
    if require_tensor(who, "logits", logs).ndim == 1:
        return _likelihood_loss(who, logs.expand_dims(0), require_tensor(who, "labels", labels).reshape(-1), *settings)[
            0
        ].reshape(())
    return _likelihood_loss(who, logs, labels, *settings)[0]


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of logits, with the classes along the second axis, with labels or with probabilities."""
    who = "cross_entropy"
    logs = log_softmax(require_image(who, "input", input), 1 if input.ndim > 1 else 0)
    if require_tensor(who, "target", target).dtype.kind != "f":
        return _of_labels(who, logs, target, weight, ignore_index, reduction, label_smoothing)
    if target.shape != input.shape:
        raise ValueError(
            f"cross_entropy needs integer labels or probabilities of shape {input.shape}, but got {describe(target)}."
        )
    rows = logs if logs.ndim > 1 else logs.expand_dims(0)
    if require_number(who, "label_smoothing", label_smoothing, 0, 1):
        target = target * (1 - label_smoothing) + label_smoothing / rows.shape[1]
    terms = rows * target if weight is None else rows * target * _class_weights(who, weight, rows)
    return reduced(who, -terms.sum(1) if logs.ndim > 1 else -terms.sum(), reduction)


def binary_cross_entropy(
    logits: Tensor, labels: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """The cross entropy of probabilities with those in `labels`."""
    return BinaryCrossEntropy(reduction)(logits, labels, weight)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of the sigmoid of each logit with `target`; see `BCEWithLogitsLoss`."""
    return BCEWithLogitsLoss(reduction)(input, target, weight, pos_weight)


def kl_div(logits: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
    """The Kullback-Leibler divergence from log-probabilities to `labels`; see `KLDivLoss`."""
    return KLDivLoss(reduction)(logits, labels)
