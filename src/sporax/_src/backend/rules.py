"""The lowering rules: for a kernel and a platform, the first row that accepts the arguments computes it."""

from sporax._src.backend.cpu.native import arrays, layers, products
from sporax._src.backend.gpu import attention as gpu_attention
from sporax._src.backend.gpu import convolution as gpu_convolution
from sporax._src.backend.gpu import uniform as gpu_uniform
from sporax._src.backend.kernels import (
    attention,
    convolution,
    fused,
    matmul,
    normalization,
    pooling,
    recurrent,
    reduction,
    sorting,
    uniform,
    updates,
)
from sporax._src.backend.platforms import Rule

RULES = (
    Rule(matmul.matmul, "CPU", products.matmul, native=True),
    Rule(fused.matmul_then, "CPU", products.matmul_then, native=True),
    Rule(convolution.convolve, "CPU", products.convolve, native=True),
    Rule(fused.convolve_then, "CPU", products.convolve_then, native=True),
    Rule(convolution.input_gradient, "CPU", products.input_gradient, native=True),
    Rule(fused.input_gradient_then, "CPU", products.input_gradient_then, native=True),
    Rule(convolution.weight_gradient, "CPU", products.weight_gradient, native=True),
    Rule(pooling.max_pool, "CPU", layers.max_pool, native=True),
    Rule(pooling.max_pool_gradient, "CPU", layers.max_pool_gradient, native=True),
    Rule(pooling.sum_pool, "CPU", layers.sum_pool, native=True),
    Rule(pooling.sum_pool_gradient, "CPU", layers.sum_pool_gradient, native=True),
    Rule(normalization.batch_norm, "CPU", layers.batch_norm, native=True),
    Rule(fused.batch_norm_then, "CPU", layers.batch_norm_then, native=True),
    Rule(normalization.batch_norm_gradient, "CPU", layers.batch_norm_gradient, native=True),
    Rule(fused.batch_norm_then_gradient, "CPU", layers.batch_norm_then_gradient, native=True),
    Rule(normalization.layer_norm, "CPU", layers.layer_norm, native=True),
    Rule(normalization.layer_norm_gradient, "CPU", layers.layer_norm_gradient, native=True),
    Rule(attention.attention, "CPU", layers.attention, native=True),
    Rule(attention.attention_gradient, "CPU", layers.attention_gradient, native=True),
    Rule(recurrent.lstm, "CPU", layers.lstm, native=True),
    Rule(recurrent.lstm_gradient, "CPU", layers.lstm_gradient, native=True),
    Rule(recurrent.gru, "CPU", layers.gru, native=True),
    Rule(recurrent.gru_gradient, "CPU", layers.gru_gradient, native=True),
    Rule(reduction.total, "CPU", arrays.total, native=True),
    Rule(sorting.order, "CPU", arrays.order, native=True),
    Rule(sorting.largest, "CPU", arrays.largest, native=True),
    Rule(updates.update, "CPU", arrays.update, native=True),
    # XLA's own kernel is very slow for groups on a CPU. When some devices repeat others' work, it counts theirs twice.
    Rule(convolution.weight_gradient, "CPU", convolution.grouped_weight_gradient),
    Rule(convolution.weight_gradient, "mesh", convolution.grouped_weight_gradient),
    Rule(attention.attention, "GPU", gpu_attention.fused, native=True),
    Rule(attention.attention_gradient, "GPU", gpu_attention.fused_gradient, native=True),
    Rule(attention.attention, "GPU", gpu_attention.in_halves, native=True),
    Rule(attention.attention, "mesh", gpu_attention.in_halves, native=True),
    Rule(attention.attention_gradient, "GPU", gpu_attention.gradient_in_halves, native=True),
    Rule(attention.attention_gradient, "mesh", gpu_attention.gradient_in_halves, native=True),
    Rule(convolution.convolve, "GPU", gpu_convolution.convolve),
    Rule(convolution.convolve, "mesh", gpu_convolution.convolve),
    Rule(convolution.input_gradient, "GPU", gpu_convolution.input_gradient),
    Rule(convolution.input_gradient, "mesh", gpu_convolution.input_gradient),
    Rule(convolution.weight_gradient, "GPU", gpu_convolution.weight_gradient),
    Rule(uniform.uniform_from, "GPU", gpu_uniform.uniform_from),
)
