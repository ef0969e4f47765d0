"""Losses for real-valued targets."""

from __future__ import annotations

from typing import Any

from sporax._src.core.checks import (
    broadcast_shapes,
    require_tensor,
)
from sporax._src.core.tensor import Tensor
from sporax._src.nn.losses.base import LossBase

__all__ = ["MSELoss", "RMSELoss", "L1Loss", "MAELoss"]


def _difference(who: Any, logits: Tensor, labels: Tensor) -> Tensor:
    broadcast_shapes(who, require_tensor(who, "logits", logits).shape, require_tensor(who, "labels", labels).shape)
    return logits - labels


class MSELoss(LossBase):
    """The squared error."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.get_loss(_difference(self, logits, labels).square())


class RMSELoss(MSELoss):
    """The root of the mean squared error."""

    def __init__(self) -> None:
        super().__init__()

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        return super().construct(logits, label).sqrt()


class L1Loss(LossBase):
    """The absolute error."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.get_loss(abs(_difference(self, logits, labels)))


class MAELoss(L1Loss):
    """The absolute error."""
