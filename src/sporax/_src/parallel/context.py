"""The settings of parallel training."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from sporax._src.core import context
from sporax._src.core.checks import require_choice, require_int, require_number, require_type
from sporax._src.core.errors import suggestion

__all__ = [
    "ParallelMode", "set_auto_parallel_context", "get_auto_parallel_context", "reset_auto_parallel_context",
    "set_algo_parameters", "get_algo_parameters", "reset_algo_parameters",
]  # fmt: skip


class ParallelMode:
    """The values of `parallel_mode`, for `set_auto_parallel_context`.

    - `STAND_ALONE`: one device.
    - `DATA_PARALLEL`: each process has the whole network and its own data, and a training step combines the gradients.
    - `HYBRID_PARALLEL`: the same, for a network with Parameters that are `layerwise_parallel`.
    - `SEMI_AUTO_PARALLEL`: compiled code is split among devices by the strategies given to `shard`. Other operators
      split the batch.
    - `AUTO_PARALLEL`: a search chooses the strategies that are not given.

    Example:
        >>> ms.ParallelMode.DATA_PARALLEL
        'data_parallel'
    """

    STAND_ALONE = "stand_alone"
    DATA_PARALLEL = "data_parallel"
    HYBRID_PARALLEL = "hybrid_parallel"
    SEMI_AUTO_PARALLEL = "semi_auto_parallel"
    AUTO_PARALLEL = "auto_parallel"
    MODE_LIST = [STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL]  # noqa: RUF012


SCHEDULERS = ("1f1b", "gpipe", "seqpipe", "seqvpp", "seqsmartvpp", "zero_bubble_v")  # the last four run as the first
_OLD_NAMES = {
    "mirror_mean": "gradients_mean",
    "cast_before_mirror": "gradient_fp32_sync",
    "auto_parallel_search_mode": "search_mode",
}
_CHOICES = {
    "parallel_mode": ParallelMode.MODE_LIST,
    "search_mode": ("dynamic_programming", "recursive_programming", "sharding_propagation"),
    "pipeline_scheduler": SCHEDULERS,
    "communi_parallel_mode": ("all_group_parallel", "same_server_group_parallel", "no_group_parallel"),
}
_LEAST = {
    "device_num": 1,
    "global_rank": 0,
    "pipeline_stages": 1,
    "pipeline_segments": 1,
    "grad_accumulation_step": 1,
    "devices_per_machine": 0,
}
_POSITIVE = ("device_flops", "device_memory_capacity", "memory_bandwidth", "link_bandwidth", "network_bandwidth")


class Settings:
    """Named options, each of the type of its default. A call that is refused changes none."""

    def __init__(self, name: str, **defaults: Any) -> None:
        self._name, self._defaults = name, defaults
        self.given: dict[str, Any] = {}

    def _known(self, who: str, name: str) -> str:
        name = _OLD_NAMES.get(name, name)
        if name not in self._defaults:
            raise ValueError(f"{who} has no option '{name}'.{suggestion(name, list(self._defaults))}")
        return name

    def _checked(self, who: str, name: str, value: Any) -> Any:
        kind = type(self._defaults[name])
        if name == "dataset_strategy" and isinstance(value, tuple):
            return value
        if name == "dataset_strategy":
            return require_choice(
                who, name, require_type(who, name, value, str, tuple), ("data_parallel", "full_batch")
            )
        if kind is int:
            return require_int(who, name, value, _LEAST.get(name))
        if name in _POSITIVE or name in ("link_latency", "network_latency"):
            return require_number(who, name, value, 0, ends="(]" if name in _POSITIVE else "[]")
        if kind is float:
            return require_number(who, name, value)
        require_type(who, name, value, *((list, tuple) if kind is list else (kind,)))
        return require_choice(who, name, value, _CHOICES[name]) if name in _CHOICES else copy.deepcopy(value)

    def set(self, options: dict[str, Any]) -> None:
        """Change some options."""
        who = f"set_{self._name}"
        named = {self._known(who, name): value for name, value in options.items()}
        self.given.update({name: self._checked(who, name, value) for name, value in named.items()})
        context.note_parallel_settings(self._name, repr(sorted(self.given.items())))

    @contextlib.contextmanager
    def overridden(self, options: dict[str, Any]) -> Iterator[None]:
        """Change some options for the length of a block."""
        before, self.given = self.given, self.given | options
        try:
            yield
        finally:
            self.given = before

    def change_defaults(self, **defaults: Any) -> None:
        """Change what some options are while they are not given."""
        self._defaults.update(defaults)

    def __contains__(self, name: str) -> bool:
        return _OLD_NAMES.get(name, name) in self._defaults

    def __getitem__(self, name: str) -> Any:
        name = self._known(f"get_{self._name}", name)
        return copy.deepcopy(self.given.get(name, self._defaults[name]))

    def reset(self) -> None:
        """Give every option its default."""
        self.given.clear()
        context.note_parallel_settings(self._name, None)


settings = Settings(
    "auto_parallel_context",
    all_reduce_fusion_config=[],
    auto_parallel_new_interface=False,
    auto_pipeline=False,
    comm_fusion={},
    communi_parallel_mode="all_group_parallel",
    dataset_strategy="data_parallel",
    device_num=1,
    dump_device_local_norm=False,
    dump_local_norm=False,
    dump_local_norm_path="",
    enable_alltoall=False,
    enable_parallel_optimizer=False,
    force_fp32_communication=False,
    full_batch=False,
    full_batch_is_set=False,
    global_rank=0,
    grad_accumulation_step=1,
    gradient_fp32_sync=True,
    gradients_mean=False,
    group_ckpt_save_file="",
    init_param_in_compile=True,
    loss_repeated_mean=True,
    optimizer_weight_shard_aggregated_save=False,
    optimizer_weight_shard_size=-1,
    parallel_mode=ParallelMode.STAND_ALONE,
    parallel_optimizer_config={},
    parameter_broadcast=False,
    pipeline_config={},
    pipeline_interleave=False,
    pipeline_result_broadcast=False,
    pipeline_scheduler="1f1b",
    pipeline_segments=1,
    pipeline_stages=1,
    search_mode="recursive_programming",
    sharding_propagation=False,
    strategy_ckpt_config={},
    strategy_ckpt_load_file="",
    strategy_ckpt_save_file="",
)
algorithm = Settings(
    "algo_parameters",
    algo_approxi_epsilon=0.1,
    elementwise_op_strategy_follow=False,
    enable_algo_approxi=False,
    fully_use_devices=False,
    tensor_slice_align_enable=False,
    tensor_slice_align_size=16,
)
cost_model = Settings(
    "cost_model_context",
    costmodel_allreduce_fusion_algorithm=0,
    costmodel_allreduce_fusion_allreduce_bandwidth=0.1,
    costmodel_allreduce_fusion_allreduce_inherent_time=0.1,
    costmodel_allreduce_fusion_computation_time_parameter=0.1,
    costmodel_allreduce_fusion_tail_percent=0.1,
    costmodel_allreduce_fusion_tail_time=0.1,
    costmodel_allreduce_fusion_times=0,
    costmodel_alpha=1.0,
    costmodel_beta=400.0,
    costmodel_communi_bias=1024.0,
    costmodel_communi_const=3072.0,
    costmodel_communi_threshold=2048.0,
    costmodel_gamma=0.001,
    device_flops=100e12,
    device_memory_capacity=16.0 * 2**30,
    devices_per_machine=0,
    link_bandwidth=25e9,
    link_latency=10e-6,
    memory_bandwidth=900e9,
    multi_subgraphs=False,
    network_bandwidth=12.5e9,
    network_latency=20e-6,
    run_phase=0,
)


def set_auto_parallel_context(**options: object) -> None:
    """Choose how training is divided among devices. Call it before the training step is built.

    MindSpore's other options are accepted too. A call that is refused changes none.

    Keyword Args:
        parallel_mode: One of `ParallelMode`, by default "stand_alone".
        device_num: The number of devices. After `communication.init` it is by default the number of processes.
        gradients_mean: In data parallelism, average the processes' gradients. By default they are summed, where PyTorch
            averages.
        parameter_broadcast: Start every process from the Parameters of the first.
        dataset_strategy: How the arguments of a planned step arrive: "data_parallel", "full_batch", or for each one the
            number of parts along each axis.
        enable_parallel_optimizer: In a plan, split an optimizer's state among the devices that hold copies of its
            weight.
        pipeline_stages: Into how many stages the devices are divided; see `Cell.pipeline_stage` and `nn.PipelineCell`.
        pipeline_config: `pipeline_interleave` lets the data come back to a stage, and `pipeline_scheduler` is "1f1b" or
            "gpipe".
        auto_pipeline: In "auto_parallel", the search chooses the number of stages for a `PipelineCell`.

    Example:
        >>> ms.set_auto_parallel_context(parallel_mode=ms.ParallelMode.DATA_PARALLEL, gradients_mean=True)
        >>> ms.get_auto_parallel_context("parallel_mode")
        'data_parallel'
    """
    who = "set_auto_parallel_context"
    if (steps := require_int(who, "grad_accumulation_step", options.get("grad_accumulation_step", 1))) > 1:
        raise ValueError(
            f"{who} needs 'grad_accumulation_step' to be 1, but got {steps}. Add up the gradients in the training step."
        )
    settings.set(_implied_by(who, options) | options)


def _implied_by(who: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that say the same as some of `options` under other names."""
    files, pipeline = (
        require_type(who, name, options.get(name, {}), dict) for name in ("strategy_ckpt_config", "pipeline_config")
    )
    implied = {f"strategy_ckpt_{name}": files[name] for name in ("load_file", "save_file") if name in files}
    implied |= {name: pipeline[name] for name in ("pipeline_interleave", "pipeline_scheduler") if name in pipeline}
    if "dataset_strategy" in options:
        implied["full_batch"] = options["dataset_strategy"] == "full_batch"
    elif options.get("full_batch") or ("full_batch" in options and settings["dataset_strategy"] == "full_batch"):
        implied["dataset_strategy"] = "full_batch" if options["full_batch"] else "data_parallel"
    return implied | ({"full_batch_is_set": True} if "full_batch" in options else {})


def get_auto_parallel_context(attr_key: str) -> Any:
    """Return an option of `set_auto_parallel_context`, or its default if it was not set.

    Example:
        >>> ms.get_auto_parallel_context("parallel_mode"), ms.get_auto_parallel_context("device_num")
        ('stand_alone', 1)
    """
    return settings[attr_key]


def reset_auto_parallel_context() -> None:
    """Give every option of `set_auto_parallel_context` its default. The process stays in the job that it has joined.

    Example:
        >>> ms.set_auto_parallel_context(gradients_mean=True)
        >>> ms.reset_auto_parallel_context()
        >>> ms.get_auto_parallel_context("gradients_mean")
        False
    """
    settings.reset()


def set_algo_parameters(**options: object) -> None:
    """Set options of the search for strategies."""
    algorithm.set(options)


def get_algo_parameters(attr_key: str) -> Any:
    """Return an option of the search for strategies."""
    return algorithm[attr_key]


def reset_algo_parameters() -> None:
    """Give every option of the search for strategies its default."""
    algorithm.reset()


def set_cost_model_context(**options: object) -> None:
    """Describe a device to the planner, in operations, bytes and seconds.

    It reads `device_flops`, `device_memory_capacity`, `memory_bandwidth`, `link_bandwidth` and `link_latency`. With
    `devices_per_machine`, those links are the ones inside a machine, and `network_bandwidth` and `network_latency` hold
    between machines.
    """
    cost_model.set(options)


def get_cost_model_context(attr_key: str) -> Any:
    """Return a constant of the cost model."""
    return cost_model[attr_key]


def reset_cost_model_context() -> None:
    """Give every constant of the cost model its default."""
    cost_model.reset()


def reduces_gradients() -> bool:
    """Tell whether each process computes gradients of its own, which a training step has to combine."""
    return settings["parallel_mode"] in (ParallelMode.DATA_PARALLEL, ParallelMode.HYBRID_PARALLEL)


def is_planned() -> bool:
    """Tell whether compiled code is to be split among devices."""
    return settings["parallel_mode"] in (ParallelMode.SEMI_AUTO_PARALLEL, ParallelMode.AUTO_PARALLEL)
