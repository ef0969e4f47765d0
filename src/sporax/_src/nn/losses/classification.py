"""Losses for classes."""

from __future__ import annotations

from typing import Any

from sporax._src.core.checks import (
    require_choice,
    require_int,
    require_number,
    require_type,
)
from sporax._src.core.tensor import Tensor
from sporax._src.nn.losses.base import LossBase
from sporax._src.ops import cross_entropy as entropies
from sporax._src.ops.comparison import select
from sporax._src.ops.layout import require_image

__all__ = ["SoftmaxCrossEntropyWithLogits", "CrossEntropyLoss", "NLLLoss", "BCELoss", "BCEWithLogitsLoss", "KLDivLoss"]


def optional_weight(who: Any, name: str, weight: Tensor | None, *ranks: int) -> Tensor | None:
    """Check a tensor of weights that may be absent."""
    return None if weight is None else require_image(who, name, weight, *ranks)


class SoftmaxCrossEntropyWithLogits(LossBase):
    """The cross entropy of (batch, classes) logits with probabilities or, if `sparse`, with class numbers.

    The other keywords are those of early releases: sparse labels are smoothed by `smooth_factor`.
    """

    def __init__(
        self,
        sparse: bool = False,
        reduction: str | None = "none",
        *,
        is_grad: bool = False,
        smooth_factor: float = 0.0,
        num_classes: int | None = None,
    ) -> None:
        super().__init__(reduction)
        self.sparse = require_type(self, "sparse", sparse, bool)
        self.smooth_factor, self.num_classes = require_number(self, "smooth_factor", smooth_factor, 0, 1), num_classes
        require_choice(self, "is_grad", is_grad, (False,))
        self.softmax_cross_entropy = entropies.SoftmaxCrossEntropyWithLogits()

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.sparse and not self.smooth_factor:
            return self.get_loss(entropies.sparse_cross_entropy(self, logits, labels))
        if self.sparse:
            chosen = entropies.class_mask(self, logits, labels)
            others = self.smooth_factor / ((self.num_classes or logits.shape[1]) - 1)
            labels = select(chosen, 1 - self.smooth_factor, others).astype(logits.dtype)
        return self.get_loss(self.softmax_cross_entropy(logits, labels)[0])


class NLLLoss(LossBase):
    """Minus the log-probability of each label, with a `weight` for each class."""

    def __init__(self, weight: Tensor | None = None, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = optional_weight(self, "weight", weight, 1)
        self.ignore_index = require_int(self, "ignore_index", ignore_index)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return entropies.nll_loss(logits, labels, self.weight, self.ignore_index, self.reduction)


class CrossEntropyLoss(LossBase):
    """The cross entropy of (batch, classes, ...) logits with class numbers or with probabilities."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction)
        self.weight = optional_weight(self, "weight", weight, 1)
        self.ignore_index = require_int(self, "ignore_index", ignore_index)
        self.label_smoothing = require_number(self, "label_smoothing", label_smoothing, 0, 1)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return entropies.cross_entropy(
            logits, labels, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )


class BCELoss(LossBase):
    """The cross entropy of probabilities with those in `labels`."""

    def __init__(self, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = optional_weight(self, "weight", weight)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return entropies.binary_cross_entropy(logits, labels, self.weight, self.reduction)


class BCEWithLogitsLoss(LossBase):
    """The cross entropy of the sigmoid of each logit with `target`. `pos_weight` scales the positive term."""

    def __init__(self, reduction: str = "mean", weight: Tensor | None = None, pos_weight: Tensor | None = None) -> None:
        super().__init__(reduction)
        self.weight = optional_weight(self, "weight", weight)
        self.pos_weight = optional_weight(self, "pos_weight", pos_weight)

    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return entropies.binary_cross_entropy_with_logits(input, target, self.weight, self.pos_weight, self.reduction)


class KLDivLoss(LossBase):
    """The Kullback-Leibler divergence from log-probabilities to `labels`; see `ops.KLDivLoss`."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        self.kl_div = entropies.KLDivLoss(reduction)
        self.reduction = reduction

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.kl_div(logits, labels)
