"""Putting a network, a loss, an optimizer and a loss scale together as one training step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.core import dtypes
from sporax._src.core.checks import require_choice, require_type
from sporax._src.nn.amp.levels import LEVELS, auto_mixed_precision, get_black_list, make_islands
from sporax._src.nn.amp.scaled_step import TrainOneStepWithLossScaleCell
from sporax._src.nn.amp.scalers import DynamicLossScaleManager, LossScaleManager
from sporax._src.nn.cell import Cell
from sporax._src.nn.mixed_precision import floats_as
from sporax._src.nn.wrappers.losses import WithLossCell
from sporax._src.nn.wrappers.parallel import summed_micro_batches
from sporax._src.nn.wrappers.steps import TrainOneStepCell
from sporax._src.tensor.tensor import Tensor

__all__ = ["build_train_network"]


class _WithFloat32Loss(WithLossCell):
    def construct(self, data: Any, label: Any) -> Any:
        return callee(self._loss_fn)(*floats_as(dtypes.float32, (callee(self._backbone)(data), label)))


def build_train_network(
    network: Cell,
    optimizer: Cell,
    loss_fn: Callable[..., Tensor] | None = None,
    level: str = "O0",
    boost_level: str = "O0",
    **kwargs: Any,
) -> TrainOneStepCell:
    """Return a training step at a level of `auto_mixed_precision`. O2 also scales the loss dynamically.

    `cast_model_type`, `keep_batchnorm_fp32` and `loss_scale_manager` override what the level implies.
    """
    who = "build_train_network"
    require_type(who, "network", network, Cell)
    require_type(who, "optimizer", optimizer, Cell)
    require_choice(who, "level", level, LEVELS)
    require_choice(who, "boost_level", boost_level, ("O0", "O1", "O2"))
    if boost_level != "O0":
        raise ValueError(
            f"{who} needs 'boost_level' to be 'O0': {boost_level} trains another model, which Sporax lacks."
        )
    options: dict[str, Any] = {
        "cast_model_type": dtypes.float16 if level in ("O2", "O3") else dtypes.float32,
        "keep_batchnorm_fp32": level == "O2",
        "loss_scale_manager": DynamicLossScaleManager() if level == "O2" else None,
        "boost_config_dict": None,  # read only at the other boost levels
    }
    options |= {require_choice(who, "an option", name, options): value for name, value in kwargs.items()}
    dtype = require_choice(who, "cast_model_type", options["cast_model_type"], (dtypes.float16, dtypes.float32))
    keeps_norms = require_type(who, "keep_batchnorm_fp32", options["keep_batchnorm_fp32"], bool)
    manager = require_type(who, "loss_scale_manager", options["loss_scale_manager"], LossScaleManager, type(None))

    if dtype is dtypes.float16:
        make_islands(network.to_float(dtype), get_black_list() if keeps_norms else [], dtypes.float32, dtype)
    elif level in ("O1", "auto"):
        auto_mixed_precision(network, level)
    if loss_fn is not None:
        network = (_WithFloat32Loss if dtype is dtypes.float16 else WithLossCell)(network, loss_fn)
    if manager is not None and (update := manager.get_update_cell()) is not None:
        return TrainOneStepWithLossScaleCell(network, optimizer, update).set_train()
    # MindSpore averages the gradients of micro-batches here. With a check for overflow, above, it sums them.
    scale = 1.0 if manager is None else manager.get_loss_scale()
    return TrainOneStepCell(network, optimizer, scale / summed_micro_batches(network)).set_train()
