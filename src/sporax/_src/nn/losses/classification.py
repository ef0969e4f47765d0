"""Losses for classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sporax._src.core import dtypes
from sporax._src.core.checks import (
    INTEGER,
    REAL,
    require_choice,
    require_int,
    require_number,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.handle import as_tensor
from sporax._src.nn.layers.activation import Activation, as_activation
from sporax._src.nn.losses.base import LossBase
from sporax._src.ops.arrays.gather import gather
from sporax._src.ops.base.comparison import masked, select
from sporax._src.ops.base.creation import zeros
from sporax._src.ops.base.joining import concat
from sporax._src.ops.base.layout import require_image
from sporax._src.ops.nn import cross_entropy as entropies
from sporax._src.ops.nn.ctc import ctc_loss
from sporax._src.ops.nn.softmax import log_softmax
from sporax._src.ops.random.candidates import UniformCandidateSampler
from sporax._src.tensor.tensor import Tensor

__all__ = [
    "SoftmaxCrossEntropyWithLogits", "CrossEntropyLoss", "NLLLoss", "BCELoss", "BCEWithLogitsLoss", "KLDivLoss",
    "FocalLoss", "DiceLoss", "MultiClassDiceLoss", "CTCLoss", "SampledSoftmaxLoss",
]  # fmt: skip


def optional_weight(who: Any, name: str, weight: Tensor | None, *ranks: int) -> Tensor | None:
    """Check a tensor of weights that may be absent."""
    return None if weight is None else require_image(who, name, weight, *ranks)


class SoftmaxCrossEntropyWithLogits(LossBase):
    """Return `-sum(labels * log_softmax(logits))` for each sample.

    The defaults are one-hot labels and no reduction. For PyTorch's usual loss, pass `sparse=True, reduction="mean"`.

    Args:
        sparse: The labels are class numbers, and not a probability for each class.
        reduction: "none", "mean" or "sum".
        smooth_factor, num_classes: From early releases. A sparse label gives up this much probability, in equal parts
            to the other classes.
        is_grad: From early releases. Only False is accepted.

    Shape:
        Logits `(N, C)` and labels `(N, C)`, or `(N,)` if `sparse`, to `(N,)` or one number.

    Example:
        >>> loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        >>> round(loss(ops.zeros((2, 10)), Tensor([3, 7])).item(), 4)  # log(10)
        2.3026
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
            # Segmentation programs mask their unlabelled pixels afterwards. A mean would count them.
            return self.get_loss(entropies.sparse_cross_entropy(self, logits, labels, self.reduction != "mean"))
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
    """Return minus the log-probability that the softmax of the logits gives to the labels.

    Args:
        weight: A factor for each class. With class numbers, "mean" divides by the sum of the labels' weights.
        ignore_index: A label that adds nothing to the loss, and is not counted in the mean.
        reduction: "mean", "sum" or "none".
        label_smoothing: The share of each label's probability that is spread over all classes.

    Shape:
        Logits `(N, C, ...)`, with class numbers `(N, ...)` or with probabilities shaped like the logits, to one number,
        or with "none" to `(N, ...)`.

    Example:
        >>> round(nn.CrossEntropyLoss()(ops.zeros((2, 10)), Tensor([3, -100], ms.int32)).item(), 4)  # log(10)
        2.3026
    """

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
        self.reduction = require_choice(self, "reduction", reduction, (*entropies.REDUCTIONS, "batchmean"))

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return entropies.kl_div(logits, labels, self.reduction)


class FocalLoss(LossBase):
    """The cross entropy, scaled by `(1 - p) ** gamma` so that easy cases count less (Lin et al., 2017).

    The labels are shaped like the (batch, classes, ...) logits, or hold class numbers along a second axis of length 1.
    """

    def __init__(self, weight: Tensor | None = None, gamma: float = 2.0, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.weight = None if weight is None else require_image(self, "weight", weight, 1, kinds=REAL)
        self.gamma = require_number(self, "gamma", gamma)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        batch, classes, *rest = require_image(self, "logits", logits, 2, 3, 4).shape
        if classes == 1 or require_tensor(self, "labels", labels).shape not in (logits.shape, (batch, 1, *rest)):
            raise ValueError(
                f"FocalLoss needs several classes, and labels with as many or with one along the second axis, but got "
                f"shapes {logits.shape} and {labels.shape}."
            )
        logs, labels = log_softmax(logits.reshape(batch, classes, -1), 1), labels.reshape(batch, labels.shape[1], -1)
        terms = -((1 - logs.exp()) ** self.gamma) * logs
        if self.weight is not None:
            terms = terms * self.weight.reshape(classes, 1)
        if labels.shape[1] > 1:
            return self.get_loss((terms * labels).mean(2))
        chosen = entropies.class_mask(self, logs, labels.squeeze(1).astype(dtypes.int32))
        return self.get_loss(masked(terms, chosen).sum(1).mean(1))


class DiceLoss(LossBase):
    """One less the Dice coefficient of two masks."""

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        self.smooth = require_number(self, "smooth", smooth, 0, ends="(]")

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        entropies.require_same_shape(self, logits=logits, label=label)
        return 1 - 2 * (logits * label).sum() / ((logits * logits).sum() + (label * label).sum() + self.smooth)


class MultiClassDiceLoss(LossBase):
    """The mean `DiceLoss` of the classes along the second axis, after an activation."""

    def __init__(
        self, weights: Tensor | None = None, ignore_indiex: int | None = None, activation: Activation | None = "softmax"
    ) -> None:
        super().__init__()
        self.weights = optional_weight(self, "weights", weights)
        self.ignore_indiex = require_type(self, "ignore_indiex", ignore_indiex, int, type(None))  # MindSpore's spelling
        self.binarydiceloss, self.activation = DiceLoss(), as_activation(self, activation)

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        entropies.require_same_shape(self, logits=logits, label=label)
        require_rank(self, "logits", logits.shape, at_least=2)
        classes = label.shape[1]
        if self.weights is not None and len(self.weights) != classes:
            raise ValueError(
                f"MultiClassDiceLoss needs 'weights' for {classes} classes, but got shape {self.weights.shape}."
            )
        scores, total = logits if self.activation is None else self.activation(logits), zeros((), logits.dtype)
        for number in range(classes):
            if number != self.ignore_indiex:
                loss = self.binarydiceloss(scores[:, number], label[:, number])
                total = total + (loss if self.weights is None else loss * self.weights[number])
        return total / classes


class CTCLoss(LossBase):
    """Connectionist temporal classification of (time, batch, classes) log-probabilities, or of one sequence."""

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def construct(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Tensor | Sequence[int],
        target_lengths: Tensor | Sequence[int],
    ) -> Tensor:
        settings = self.blank, self.reduction, self.zero_infinity
        if require_image(self, "log_probs", log_probs, 2, 3).ndim == 3:
            return ctc_loss(log_probs, targets, input_lengths, target_lengths, *settings)[0]
        lengths = [as_tensor(length).reshape(-1) for length in (input_lengths, target_lengths)]
        row = require_tensor(self, "targets", targets).reshape(1, -1)
        return ctc_loss(log_probs.expand_dims(1), row, lengths[0], lengths[1], *settings)[0].reshape(())


class SampledSoftmaxLoss(LossBase):
    """The cross entropy of a last Dense layer, over only the true classes and `num_sampled` random ones.

    Args:
        sampled_values: The three results of a candidate sampler, to use as they are in place of a new draw.
        remove_accidental_hits: Keep the batch's true classes out of a new draw.

    Shape:
        Weights `(C, D)`, biases `(C,)`, labels `(N, num_true)` and the layer's inputs `(N, D)`, to `(N,)`.
    """

    def __init__(
        self,
        num_sampled: int,
        num_classes: int,
        num_true: int = 1,
        sampled_values: Sequence[Tensor] | None = None,
        remove_accidental_hits: bool = True,
        seed: int = 0,
        reduction: str = "none",
    ) -> None:
        super().__init__(reduction)
        self.num_true = require_int(self, "num_true", num_true, at_least=1)
        self.num_sampled = require_int(self, "num_sampled", num_sampled, at_least=1)
        self.num_classes = require_int(self, "num_classes", num_classes, at_least=max(num_true, num_sampled))
        if sampled_values is not None and len(require_type(self, "sampled_values", sampled_values, tuple, list)) != 3:
            raise ValueError(f"{self.cls_name} needs 3 tensors in 'sampled_values', but got {len(sampled_values)}.")
        self.sampled_values = sampled_values
        self.sampler = UniformCandidateSampler(num_true, num_sampled, True, num_classes, seed, remove_accidental_hits)

    def construct(self, weights: Tensor, biases: Tensor, labels: Tensor, logits: Tensor) -> Tensor:
        require_image(self, "weights", weights, 2)
        require_image(self, "biases", biases, 1)
        require_image(self, "logits", logits, 2)
        labels = require_image(self, "labels", labels, kinds=INTEGER).reshape(len(logits), self.num_true)
        drawn, true_count, drawn_count = self.sampled_values or self.sampler(labels)
        true = (gather(weights, labels, 0) * logits.expand_dims(1)).sum(-1) + gather(biases, labels, 0)
        others = logits @ gather(weights, drawn, 0).T + gather(biases, drawn, 0)
        scores = concat([true - true_count.log(), others - drawn_count.log()], 1)
        return self.get_loss(-log_softmax(scores)[:, : self.num_true].mean(1))
