"""Adam and its kin."""

from __future__ import annotations

from sporax._src.core.checks import require_number, require_type
from sporax._src.core.parameter import Parameter
from sporax._src.core.tensor import Tensor
from sporax._src.nn.cell import Cell
from sporax._src.nn.optim.base import Params, Rate, RuleOptimizer, scalar
from sporax._src.nn.schedules import require_positive
from sporax._src.ops import updates
from sporax._src.ops.assignment import assign

__all__ = ["Adam"]


class _TwoMoments(RuleOptimizer):
    def _set_averaging(self, beta1: float, beta2: float, eps: float) -> None:
        self.beta1 = scalar(require_number(self, "beta1", beta1, 0, 1, "[)"))
        self.beta2 = scalar(require_number(self, "beta2", beta2, 0, 1, "[)"))
        self.eps = scalar(require_positive(self, "eps", eps))


class Adam(_TwoMoments):
    """Adam (Kingma and Ba, 2015). `weight_decay` is added to the gradient."""

    def __init__(
        self,
        params: Params,
        learning_rate: Rate = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: float | Cell = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_averaging(beta1, beta2, eps)
        self.use_locking = require_type(self, "use_locking", use_locking, bool)
        self.use_nesterov = require_type(self, "use_nesterov", use_nesterov, bool)
        self.beta1_power = Parameter(scalar(1), "beta1_power")
        self.beta2_power = Parameter(scalar(1), "beta2_power")
        self.moment1, self.moment2 = self._slots("moment1"), self._slots("moment2")

    def _start_step(self) -> None:
        assign(self.beta1_power, self.beta1_power * self.beta1)
        assign(self.beta2_power, self.beta2_power * self.beta2)

    def _update(self, place: int, weight: Tensor, gradient: Tensor, rate: Tensor) -> None:
        moments = self.moment1[place], self.moment2[place]
        options = self.beta1_power, self.beta2_power, rate, self.beta1, self.beta2, self.eps
        updates.Adam(use_nesterov=self.use_nesterov)(weight, *moments, *options, gradient)
