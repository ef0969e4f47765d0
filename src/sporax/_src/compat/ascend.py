"""What only Ascend hardware can do. Libraries import and construct these, so that works; running one is an error."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from sporax._src.core.primitive import Primitive

_PAGED = "a kernel of Ascend's inference engine; a model usually does without it when built with use_past=False"
_EXPERTS = "a kernel of Ascend's that routes tokens to experts"
_KERNEL = "a kernel of Ascend's"
_RECOVERY = "a part of the fault tolerance of Ascend clusters"
_SERVER = "a message to the parameter server of an Ascend or GPU cluster"
_COUNTERS = "a view into Ascend's compiler and runtime"

# For each thing that a name is, the paths under `mindspore` with their names. Those of `ops` are on all its paths.
ASCEND_ONLY: dict[str, dict[str, str]] = {
    _PAGED: {
        "ops": """PagedAttention PagedAttentionMask ReshapeAndCache ApplyRotaryPosEmb DecoderKVCache PromptKVCache
            apply_rotary_pos_emb_ fused_infer_attention_score""",
        "_c_expression": "swap_cache",
    },
    _EXPERTS: {
        "ops": """FusedAddTopKDiv GroupTopk GroupedMatmulV4 MoeComputeExpertTokens MoeDistributeCombine
            MoeDistributeDispatch MoeFinalizeRouting MoeGatingTopKSoftmax MoeInitRouting MoeInitRoutingV2
            TopKRouter""",
    },
    _KERNEL: {
        "ops": """DSDMatmul MatmulDDS nsa_compress_attention nsa_select_attention ring_attention_update
            sparse_flash_attention""",
        "nn.transformer": "FixedSparseAttention",
        "nn.layer.flash_attention": "FlashAttention",
    },
    _RECOVERY: {
        "": "get_ckpt_path_with_strategy get_sdc_detect_result sdc_detect_start sdc_detect_stop",
        "_c_expression": "is_reboot_node",
        "train.callback": "TrainFaultTolerance",
        "train._utils": "get_parameter_redundancy remove_param_redundancy",
        "utils": "stress_detect",
    },
    _SERVER: {"ops": "Pull Push"},
    _COUNTERS: {
        "common.api": "flops_collection",
        "train.callback": "_set_cur_net",
        "train.callback._callback": "set_cur_net",
        "profiler.mstx": "mark range_start range_end",
        "ops._grad_experimental.grad_comm_ops": "get_squared_device_local_norm_param",
    },
}

_PURPOSES = {
    (path, name): purpose
    for purpose, paths in ASCEND_ONLY.items()
    for path, names in paths.items()
    for name in names.split()
}


def is_ascend_only(path: str, name: str) -> bool:
    """Tell whether the table has this name at this path."""
    return (path, name) in _PURPOSES


def purpose_of(x: object) -> str | None:
    """Return what an entry of the table is on Ascend, or None for anything else."""
    return getattr(x, "__dict__", {}).get("__ascend_only__")


@functools.cache
def placeholder(path: str, name: str) -> Callable[..., Any]:
    """Return a function that refuses to run or, for a name with a capital, a class whose instances do."""
    purpose = _PURPOSES[path, name]

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"Sporax cannot run {name}, which is {purpose}.")

    def accept(self: Any, *args: Any, **kwargs: Any) -> None:
        pass

    if name[0].islower():
        vars(refuse)["__ascend_only__"] = purpose
        return refuse
    # A callback is entered before its first hook, and a Primitive takes the `shard` that layers are given too.
    members = {"__init__": accept, "__call__": refuse, "__enter__": refuse, "__ascend_only__": purpose}
    return type(name, (Primitive,), {**members, "__module__": __name__, "__reduce__": lambda _: (_made, (path, name))})


def _made(path: str, name: str) -> Any:
    return placeholder(path, name)()
