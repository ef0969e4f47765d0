"""The lowering rules: for a kernel and a platform, the first row that accepts the arguments computes it."""

from collections.abc import Callable
from typing import Any

from sporax._src.backend.cpu import fusion
from sporax._src.backend.cpu.native import arrays, layers, products
from sporax._src.backend.gpu import attention as gpu_attention
from sporax._src.backend.gpu import convolution as gpu_convolution
from sporax._src.backend.gpu import uniform as gpu_uniform
from sporax._src.backend.kernels import (
    attention,
    convolution,
    fused,
    joining,
    matmul,
    normalization,
    pooling,
    recurrent,
    reduction,
    sorting,
    uniform,
    updates,
)
from sporax._src.backend.platforms import Kernel, Rule

# These take the arrays of a program for a CPU, and NumPy's alike.
_NATIVE: tuple[tuple[Kernel[..., Any], Callable[..., Any]], ...] = (
    (fused.matmul_then, products.matmul_then),
    (convolution.convolve, products.convolve),
    (fused.convolve_then, products.convolve_then),
    (convolution.input_gradient, products.input_gradient),
    (fused.input_gradient_then, products.input_gradient_then),
    (convolution.weight_gradient, products.weight_gradient),
    (pooling.max_pool, layers.max_pool),
    (pooling.max_pool_gradient, layers.max_pool_gradient),
    (pooling.sum_pool, layers.sum_pool),
    (pooling.sum_pool_gradient, layers.sum_pool_gradient),
    (normalization.batch_norm, layers.batch_norm),
    (fused.batch_norm_then, layers.batch_norm_then),
    (normalization.batch_norm_gradient, layers.batch_norm_gradient),
    (fused.batch_norm_then_gradient, layers.batch_norm_then_gradient),
    (normalization.layer_norm, layers.layer_norm),
    (normalization.layer_norm_gradient, layers.layer_norm_gradient),
    (attention.attention, layers.attention),
    (attention.attention_gradient, layers.attention_gradient),
    (recurrent.lstm, layers.lstm),
    (recurrent.lstm_gradient, layers.lstm_gradient),
    (recurrent.gru, layers.gru),
    (recurrent.gru_gradient, layers.gru_gradient),
    (reduction.total, arrays.total),
    (sorting.order, arrays.order),
    (sorting.largest, arrays.largest),
    (updates.update, arrays.update),
)


def _on_gpus(kernel: Kernel[..., Any], lower: Callable[..., Any], native: bool = False) -> tuple[Rule, Rule]:
    """Return the rows for one GPU, and for a program that is split among devices."""
    return Rule(kernel, "GPU", lower, native), Rule(kernel, "mesh", lower, native)


RULES = (
    Rule(matmul.matmul, "CPU", products.matmul, native=True),
    Rule(matmul.matmul, "NumPy", products.matmul_of_arrays, native=True),
    Rule(uniform.uniform_from, "NumPy", arrays.uniform_from, native=True),
    Rule(fused.activate, "NumPy", layers.activate, native=True),
    *(Rule(kernel, "CPU", lower, native=True) for kernel, lower in _NATIVE),
    *(Rule(kernel, "NumPy", lower, native=True) for kernel, lower in _NATIVE),
    Rule(joining.join, "CPU", fusion.join_in_groups, native=True),
    # XLA's own kernel is very slow for groups on a CPU. When some devices repeat others' work, it counts theirs twice.
    Rule(convolution.weight_gradient, "CPU", convolution.grouped_weight_gradient),
    Rule(convolution.weight_gradient, "mesh", convolution.grouped_weight_gradient),
    Rule(attention.attention, "GPU", gpu_attention.fused, native=True),
    Rule(attention.attention_gradient, "GPU", gpu_attention.fused_gradient, native=True),
    *_on_gpus(attention.attention, gpu_attention.in_halves, native=True),
    *_on_gpus(attention.attention_gradient, gpu_attention.gradient_in_halves, native=True),
    *_on_gpus(convolution.convolve, gpu_convolution.convolve),
    *_on_gpus(convolution.input_gradient, gpu_convolution.input_gradient),
    Rule(convolution.weight_gradient, "GPU", gpu_convolution.weight_gradient),
    Rule(uniform.uniform_from, "GPU", gpu_uniform.uniform_from),
)
