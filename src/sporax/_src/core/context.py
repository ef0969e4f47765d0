"""The execution mode and the device."""

from __future__ import annotations

import copy
import re
from collections.abc import Hashable
from typing import Any

from sporax._src.core import hardware
from sporax._src.core.checks import require_choice, require_int, require_type
from sporax._src.core.errors import suggestion

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "STRICT", "COMPATIBLE", "LAX", "set_context", "get_context", "set_device"]

GRAPH_MODE, PYNATIVE_MODE = 0, 1
STRICT, COMPATIBLE, LAX = 0, 1, 2

# Options that tune Ascend hardware or MindSpore's own compiler, with their defaults. None of them changes a result.
IGNORED_OPTIONS: dict[str, Any] = {
    "aoe_config": None,
    "aoe_tune_mode": "",
    "ascend_config": None,
    "auto_tune_mode": "NO_TUNE",
    "backend_policy": "ms",
    "bias_add_comm_swap": False,
    "check_bprop": False,
    "compile_cache_path": "",
    "compute_communicate_fusion_level": 0,
    "conv_dgrad_algo": "normal",
    "conv_fprop_algo": "normal",
    "conv_wgrad_algo": "normal",
    "cur_step_num": 0,
    "dataset_broadcast_opt_level": 0,
    "debug_level": 0,
    "disable_format_transform": False,
    "enable_allreduce_slice_to_reducescatter": False,
    "enable_auto_mixed_precision": False,
    "enable_begin_end_inline_opt": False,
    "enable_compile_cache": False,
    "enable_concat_eliminate_opt": False,
    "enable_debug_runtime": False,
    "enable_dump": False,
    "enable_flash_attention_load_balance": False,
    "enable_fused_cast_add_opt": False,
    "enable_ge": False,
    "enable_grad_comm_opt": False,
    "enable_graph_kernel": False,
    "enable_interleave_parallel_branch": False,
    "enable_interleave_split_concat_branch": False,
    "enable_loop_sink": True,
    "enable_mem_reuse": True,
    "enable_offloading_packed_experts": True,
    "enable_opt_shard_comm_opt": False,
    "enable_profiling": False,
    "enable_reduce_precision": True,
    "enable_sparse": False,
    "enable_task_opt": False,
    "enable_task_sink": True,
    "env_config_path": "",
    "exec_order": "bfs",
    "graph_kernel_flags": "",
    "hccl_watchdog": True,
    "host_scheduling_max_threshold": "",
    "infer_boost": "off",
    "inter_op_parallel_num": 0,
    "interleaved_layernorm_comm": False,
    "interleaved_matmul_comm": False,
    "jit_config": {},
    "jit_enable_inplace_ops": False,
    "jit_level": "",
    "jit_syntax_level": LAX,
    "last_triggered_step": 0,
    "load_compile_cache": False,
    "matmul_grad_comm_overlap": "",
    "max_call_depth": 1000,
    "memory_offload": "OFF",
    "memory_optimize_level": "O0",
    "mempool_block_size": "1GB",
    "need_ckpt": False,
    "op_debug_option": "",
    "op_timeout": 900,
    "pp_1f1b_overlap": "",
    "print_file_path": "",
    "profiling_options": "",
    "recompute_allgather_overlap_fagrad": False,
    "recompute_comm_overlap": "",
    "reserve_class_name_in_scope": True,
    "runtime_num_threads": 30,
    "save_checkpoint_steps": 0,
    "save_compile_cache": False,
    "save_dump_path": ".",
    "save_graphs": False,
    "save_graphs_path": ".",
    "support_binary": False,
    "topo_order": "",
    "variable_memory_max_size": "0",
}

_TARGETS = ("CPU", "GPU", "Ascend", "Davinci")
_GPU_CONFIG = ("conv_allow_tf32", "matmul_allow_tf32", "conv_fprop_algo", "conv_dgrad_algo", "conv_wgrad_algo")
options: dict[str, Any] = {
    "mode": PYNATIVE_MODE,
    "grad_for_scalar": False,
    "device_id": 0,
    "max_device_memory": "1024GB",
    "deterministic": "OFF",
    "pynative_synchronize": False,
    "gpu_config": None,
    "matmul_allow_tf32": False,
    "conv_allow_tf32": True,
    **IGNORED_OPTIONS,
}


def set_context(**settings: Any) -> None:
    """Choose how and where the program runs. The settings hold for the whole process.

    Options that only tune Ascend hardware or MindSpore's compiler, such as `save_graphs`, are accepted and ignored.
    An unknown one is a ValueError.

    Keyword Args:
        mode: With `PYNATIVE_MODE`, the default, each operator runs when Python reaches it. With `GRAPH_MODE`, a call of
            a Cell or of a gradient is compiled whole, once for each set of input shapes.
        device_target: "CPU", "GPU" or "Ascend". A device that is not there becomes the best one that is, with a
            warning.
        device_id: Which of the visible GPUs to use. After `init()`, each rank has its own.
        max_device_memory: Such as "8GB": the most that the GPU's memory pool may grow to.
        deterministic: With "ON", a GPU uses only kernels that give the same bits in each run. A CPU always does.
        gpu_config: A dict, in which `matmul_allow_tf32` (False by default) and `conv_allow_tf32` (True) let a GPU
            round float32 factors to 10 bits.
        pynative_synchronize: Run each eager operator at once, and wait for each compiled step on a GPU, so that its
            error comes from its own call.
        grad_for_scalar: Give gradients for Python numbers among a function's arguments too.

    Example:
        >>> ms.set_context(mode=ms.GRAPH_MODE)
        >>> nn.ReLU()(Tensor([-1.0, 2.0])).tolist()  # compiled
        [0.0, 2.0]
    """
    for name, value in settings.items():
        _require_known("set_context", name)
        if name == "mode":
            require_choice("set_context", name, value, (GRAPH_MODE, PYNATIVE_MODE))
        elif name == "device_id":
            require_int("set_context", name, value, at_least=0)
        elif name == "device_target":
            require_choice("set_context", name, require_type("set_context", name, value, str), _TARGETS)
        elif name == "jit_config":
            for key in require_type("set_context", name, value, dict):
                require_choice("set_context", name, key, ("jit_level", "infer_boost"))
        elif name == "gpu_config" and value is not None:
            for key, chosen in require_type("set_context", name, value, dict).items():
                if require_choice("set_context", name, key, _GPU_CONFIG).endswith("_tf32"):
                    require_choice("set_context", key, chosen, (False, True))
        elif name.endswith("_tf32"):
            require_choice("set_context", name, value, (False, True))
        elif name == "deterministic":
            require_choice("set_context", name, require_type("set_context", name, value, str), ("ON", "OFF"))
        elif name == "max_device_memory":
            _as_bytes(name, value)
    if "device_id" in settings:
        hardware.choose_gpu(settings["device_id"])
    if "max_device_memory" in settings:
        hardware.bound_memory(_as_bytes("max_device_memory", settings["max_device_memory"]))
    if target := settings.pop("device_target", None):
        hardware.choose_target(target)
    options.update(copy.deepcopy(settings | settings.get("jit_config", {}) | (settings.get("gpu_config") or {})))


def get_context(attr_key: str) -> Any:
    """Return an option of `set_context`. `device_target` is the device really in use, whichever was asked for.

    Example:
        >>> ms.get_context("mode") == ms.PYNATIVE_MODE
        True
    """
    _require_known("get_context", attr_key)
    if attr_key == "device_target":
        return hardware.platform().upper()
    return copy.copy(options[attr_key])


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Choose the device; one that is not there becomes the best one that is."""
    set_context(device_target=device_target, **({} if device_id is None else {"device_id": device_id}))


def _as_bytes(name: str, size: object) -> int:
    found = re.fullmatch(r"(\d*\.?\d+)GB", str(require_type("set_context", name, size, str)))
    if not found or not float(found[1]):
        raise ValueError(f"set_context needs '{name}' to be a positive size such as '3.5GB', but got {size!r}.")
    return int(float(found[1]) * 2**30)


def _require_known(who: str, name: str) -> None:
    if name not in options and name != "device_target":
        raise ValueError(f"{who} has no option '{name}'.{suggestion(name, [*options, 'device_target'])}")


_parallel_settings: dict[str, Hashable] = {}


def note_parallel_settings(name: str, summary: Hashable) -> None:
    """Make captured graphs depend on a table of parallel settings. None stands for its defaults."""
    _parallel_settings[name] = summary
    if summary is None:
        del _parallel_settings[name]


def capture_key() -> Hashable:
    """Return the settings that a captured graph depends on."""
    return options["mode"], options["grad_for_scalar"], *_parallel_settings.values()
