"""Wrappers that say how a network's work is to be divided. On one device they compute the same numbers in turn."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from sporax._src.compiler.flow.intrinsics import callee
from sporax._src.core import tree
from sporax._src.core.checks import require_choice, require_int, require_type
from sporax._src.core.errors import suggestion, warn_once
from sporax._src.core.state import state
from sporax._src.nn.cell import Cell
from sporax._src.parallel.context import SCHEDULERS, ParallelMode, settings
from sporax._src.tensor.tensor import Tensor

__all__ = ["GradAccumulationCell", "PipelineCell", "MicroBatchInterleaved"]


def _require_parts(who: Cell, parts: int, x: Tensor) -> None:
    if not x.shape or len(x) % parts:
        raise ValueError(f"{who.cls_name} cannot split an input of shape {x.shape} into {parts} parts.")


def micro_batch(who: Cell, parts: int, number: int, x: Tensor) -> Tensor:
    """Return one of some equal parts of a batch."""
    _require_parts(who, parts, x)
    if state.placer is not None and not isinstance(who, MicroBatchInterleaved):
        state.placer.note_micro_batch()
    size = len(x) // parts
    return x[number * size : (number + 1) * size]


def _pipelined(who: Cell, network: Callable[..., Any], parts: int | None, inputs: Any) -> tuple[Any, int] | None:
    """Return the sum over micro-batches and their number, if a pipeline is to run them."""
    for x in tree.tensors(inputs):
        _require_parts(who, parts or 1, x)
    return None if state.placer is None else state.placer.summed(parts, callee(network), inputs)


class GradAccumulationCell(Cell):
    """Split each input into `micro_size` equal parts along its first axis, and sum the network's outputs on them."""

    def __init__(self, network: Callable[..., Any], micro_size: int) -> None:
        super().__init__(auto_prefix=False)
        self.network = network
        self.micro_size = self.__parts = require_int(self, "micro_size", micro_size, at_least=1)

    def construct(self, *inputs: Any) -> Any:
        part = functools.partial(micro_batch, self, self.__parts)
        parts = (tree.map_tensors(functools.partial(part, number), inputs) for number in range(self.__parts))
        outputs = [callee(self.network)(*part) for part in parts]
        columns = zip(*map(tree.tensors, outputs), strict=True)
        return tree.with_tensors(outputs[0], [functools.reduce(operator.add, column) for column in columns])


class PipelineCell(GradAccumulationCell):
    """`GradAccumulationCell` for a network in stages, which work on different micro-batches at the same time.

    Args:
        stage_config: Maps the paths of Cells, as `cells_and_names` gives them, to their `pipeline_stage`.
        segment_config: Likewise for `pipeline_segment`.
    """

    def __init__(
        self,
        network: Callable[..., Any],
        micro_size: int,
        stage_config: dict[str, int] | None = None,
        segment_config: dict[str, int] | None = None,
    ) -> None:
        super().__init__(network, micro_size)
        cells = dict(network.cells_and_names()) if isinstance(network, Cell) else {}
        for attribute, config in (("pipeline_stage", stage_config), ("pipeline_segment", segment_config)):
            for path, number in (config or {}).items():
                if path not in cells and path != str(network):
                    raise KeyError(f"{self.cls_name} finds no Cell '{path}' in its network.{suggestion(path, cells)}")
                setattr(cells.get(path, network), attribute, number)

    def construct(self, *inputs: Any) -> Any:
        found = _pipelined(self, self.network, self.micro_size, inputs)
        return found[0] if found else super().construct(*inputs)


class AutoPipeline(Cell):
    """Average a loss over micro-batches, and leave the whole pipeline to the search of `auto_parallel`.

    The search chooses the number of micro-batches, the cuts, what to recompute and, unless `pipeline_stages` gives it,
    the number of stages. A loss that is a mean over the examples does not depend on those choices; batch norms and
    dropout masks do. In any other mode there is one micro-batch.

    Example:
        >>> network = ms.parallel.AutoPipeline(nn.WithLossCell(nn.Dense(2, 1), nn.MSELoss()))
        >>> network(ops.ones((4, 2)), ops.ones((4, 1))).shape
        ()
    """

    def __init__(self, network: Callable[..., Any]) -> None:
        super().__init__(auto_prefix=False)
        self.network = network

    def construct(self, *inputs: Any) -> Any:
        total, count = _pipelined(self, self.network, None, inputs) or (callee(self.network)(*inputs), 1)
        return tree.map_tensors(lambda x: x / count, total)


class MicroBatchInterleaved(GradAccumulationCell):
    """`GradAccumulationCell`, under the name that asks for one part's communication to overlap another's work."""

    def __init__(self, network: Callable[..., Any], interleave_num: int = 2) -> None:
        super().__init__(network, require_int("MicroBatchInterleaved", "interleave_num", interleave_num, at_least=1))


def summed_micro_batches(network: Cell) -> int:
    """Return how many gradients a network adds up, if it is in stages or asks for their accumulation."""
    cells = [cell for _, cell in network.cells_and_names() if not isinstance(cell, MicroBatchInterleaved)]
    accumulates = any(isinstance(x, GradAccumulationCell) and not isinstance(x, PipelineCell) for x in cells)
    sizes = (cell.micro_size for cell in cells if hasattr(cell, "micro_size"))
    return next(sizes, 1) if accumulates or settings["pipeline_stages"] > 1 else 1


class VirtualDatasetCell(Cell):
    """Call a network, marking its inputs as the data."""

    def __init__(self, backbone: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone

    def construct(self, *inputs: Any) -> Any:
        return callee(self._backbone)(*inputs)


class AutoParallel(Cell):
    """A network or function with parallel settings of its own, under which any Cell around it is planned too."""

    def __init__(self, network: Any, parallel_mode: str = "semi_auto") -> None:
        super().__init__(auto_prefix=False)
        require_choice(
            self, "parallel_mode", parallel_mode, ("semi_auto", "sharding_propagation", "recursive_programming")
        )
        self.network = network
        mode = ParallelMode.SEMI_AUTO_PARALLEL if parallel_mode == "semi_auto" else ParallelMode.AUTO_PARALLEL
        self.__parallel_settings__: dict[str, Any] = {"parallel_mode": mode, "pipeline_stages": 1}

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        if state.scope is None and not state.falling_back:
            return self.compile_and_run(*args, **kwargs)
        if state.scope is not None and state.placer is None:
            warn_once("AutoParallel runs on one device here: call it from a Cell that holds it, or by itself.")
        return callee(self.network)(*args, **kwargs)

    def dataset_strategy(self, config: Any) -> None:
        """Say how the inputs are split."""
        self.__parallel_settings__["dataset_strategy"] = require_type(self, "config", config, str, tuple, list)

    def comm_fusion(self, config: dict[str, Any]) -> None:
        """Say which collectives are sent together."""
        self.__parallel_settings__["comm_fusion"] = require_type(self, "config", config, dict)

    def hsdp(self, shard_size: int = -1, threshold: int = 64, optimizer_level: str = "level1") -> None:
        """Ask for the optimizer's state to be split among `shard_size` devices."""
        config = {"optimizer_weight_shard_size": shard_size, "parallel_optimizer_threshold": threshold}
        self.__parallel_settings__.update(enable_parallel_optimizer=True, parallel_optimizer_config=config)

    def pipeline(
        self, stages: int = 1, output_broadcast: bool = False, interleave: bool = False, scheduler: str = "1f1b"
    ) -> None:
        """Give the number of stages and their schedule. Every rank gets the results, whatever `output_broadcast` is."""
        self.__parallel_settings__.update(
            pipeline_stages=require_int(self, "stages", stages, at_least=1),
            pipeline_interleave=require_type(self, "interleave", interleave, bool),
            pipeline_scheduler=require_choice(self, "scheduler", scheduler, SCHEDULERS),
        )

    def get_pipeline_stages(self) -> int:
        """Return the number of stages."""
        return self.__parallel_settings__["pipeline_stages"]

    def enable_gradients_mean(self) -> None:
        """Ask for the mean of the devices' gradients rather than their sum."""
        self.__parallel_settings__["gradients_mean"] = True
