"""Wrappers that say how a network's work is to be divided. On one device they compute the same numbers in turn."""

from __future__ import annotations

import functools
import operator
from typing import Any

from sporax._src.compiler.runtime import callee
from sporax._src.core import tree
from sporax._src.core.checks import require_choice, require_int, require_type
from sporax._src.core.tensor import Tensor
from sporax._src.nn.cell import Cell

__all__ = ["GradAccumulationCell", "PipelineCell", "MicroBatchInterleaved"]


class GradAccumulationCell(Cell):
    """Split each input into `micro_size` equal parts along its first axis, and sum the network's outputs on them."""

    def __init__(self, network: Any, micro_size: int) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.micro_size = network, require_int(self, "micro_size", micro_size, at_least=1)

    def _part(self, number: int, x: Tensor) -> Tensor:
        if not x.shape or len(x) % self.micro_size:
            raise ValueError(f"{self.cls_name} cannot split an input of shape {x.shape} into {self.micro_size} parts.")
        size = len(x) // self.micro_size
        return x[number * size : (number + 1) * size]

    def construct(self, *inputs: Any) -> Any:
        parts = (tree.map_tensors(functools.partial(self._part, number), inputs) for number in range(self.micro_size))
        outputs = [callee(self.network)(*part) for part in parts]
        columns = zip(*map(tree.tensors, outputs), strict=True)
        return tree.with_tensors(outputs[0], [functools.reduce(operator.add, column) for column in columns])


class PipelineCell(GradAccumulationCell):
    """`GradAccumulationCell` for a network in stages. `stage_config` maps the paths of Cells to their stages."""

    def __init__(
        self, network: Any, micro_size: int, stage_config: dict[str, int] | None = None, segment_config: Any = None
    ) -> None:
        super().__init__(network, micro_size)
        self.stage_config, self.segment_config = stage_config, segment_config


class MicroBatchInterleaved(GradAccumulationCell):
    """`GradAccumulationCell`, under the name that asks for one part's communication to overlap another's work."""

    def __init__(self, network: Any, interleave_num: int = 2) -> None:
        super().__init__(network, require_int("MicroBatchInterleaved", "interleave_num", interleave_num, at_least=1))


class VirtualDatasetCell(Cell):
    """Call a network, marking its inputs as the data."""

    def __init__(self, backbone: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone

    def construct(self, *inputs: Any) -> Any:
        return callee(self._backbone)(*inputs)


class AutoParallel(Cell):
    """A network or function with parallel settings of its own, kept in `settings`. No result depends on them."""

    def __init__(self, network: Any, parallel_mode: str = "semi_auto") -> None:
        super().__init__(auto_prefix=False)
        require_choice(
            self, "parallel_mode", parallel_mode, ("semi_auto", "sharding_propagation", "recursive_programming")
        )
        self.network = network
        self.settings: dict[str, Any] = {"parallel_mode": parallel_mode, "pipeline_stages": 1}

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return callee(self.network)(*args, **kwargs)

    def dataset_strategy(self, config: Any) -> None:
        """Say how the inputs are split."""
        self.settings["dataset_strategy"] = require_type(self, "config", config, str, tuple, list)

    def comm_fusion(self, config: dict[str, Any]) -> None:
        """Say which collectives are sent together."""
        self.settings["comm_fusion"] = require_type(self, "config", config, dict)

    def hsdp(self, shard_size: int = -1, threshold: int = 64, optimizer_level: str = "level1") -> None:
        """Ask for the optimizer's state to be split among `shard_size` devices."""
        self.settings["hsdp"] = shard_size, threshold, optimizer_level

    def pipeline(
        self, stages: int = 1, output_broadcast: bool = False, interleave: bool = False, scheduler: str = "1f1b"
    ) -> None:
        """Give the number of stages, and how they take turns."""
        self.settings["pipeline_stages"] = require_int(self, "stages", stages, at_least=1)
        self.settings["pipeline"] = output_broadcast, interleave, scheduler

    def get_pipeline_stages(self) -> int:
        """Return the number of stages."""
        return self.settings["pipeline_stages"]

    def enable_gradients_mean(self) -> None:
        """Ask for the mean of the devices' gradients rather than their sum."""
        self.settings["gradients_mean"] = True
