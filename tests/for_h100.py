"""A pytest plugin, for `make h100`: compile for an H100 that is not there, and look at the programs. Nothing runs.

It takes `h100_programs.py`, and the rows of the operator tables with their gradients. It needs JAX's CUDA plugin.
"""

import os
import re
from pathlib import Path
from types import SimpleNamespace

os.environ.update(JAX_PLATFORMS="cpu", TF_CPP_MIN_LOG_LEVEL="2")

import jax
import operator_table
import pytest
from jax._src.cudnn import fused_attention_stablehlo
from jax._src.lax import linalg
from jax.experimental import topologies

import sporax as ms
from sporax._src.backend.gpu import attention
from sporax._src.compiler.jit import program_for
from sporax._src.compiler.run.arguments import Arguments
from sporax._src.core import hardware, tree

H100 = """
    platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
    dnn_version_info { major: 9 minor: 22 } runtime_version { major: 12 minor: 9 }
    gpu_device_info {
        cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
        threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
        block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
        registers_per_core_limit: 65536 registers_per_block_limit: 65536
        shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
        l2_cache_size: 52428800 device_memory_size: 85000000000 memory_bandwidth: 3352320000000
    }
"""

# Tuning runs kernels, and cuDNN builds its attention on the device. XLA's call of it stays in the program.
WITHOUT_A_DEVICE = {"xla_gpu_autotune_level": 0, "xla_disable_hlo_passes": "cudnn-custom-call-compiler"}

# What a program must not hold. float64 is sought after XLA has folded Python's numbers away, and the rest before.
FAULTS = {
    "float64": re.compile(r"\b(f64|c128)\[\d"),
    "TF32": re.compile(r"stablehlo\.(dot_general|convolution)(?!.*(HIGHEST|algorithm)).*: \(tensor<[^,]*f32>"),
    "a native CPU call": re.compile(r"custom_call @(sporax|lapack_|cpu_)"),
}
EXCUSED = {
    # Their results jump, or must be exact, where float32 would round.
    "float64": {
        *("floor-div", "mean-int", "round-decimals", "quantile", "nan", "histc", "histogram-fixed"),
        *("linspace", "logspace", "positions"),
    },
    "a host callback": {"bessel", "logarithm"},  # XLA lacks them, so SciPy computes them
}


def device():
    jax.devices()  # which loads the plugin
    return topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1").devices[0]


def pytest_configure(config):
    global _h100
    _h100 = device()
    hardware._kind = "gpu"
    attention.all_devices = lambda: [_h100]
    fused_attention_stablehlo.check_cudnn_version = lambda: 92200  # JAX would ask the libraries themselves
    linalg.cuda_versions = SimpleNamespace(cusolver_get_version=lambda: 11705)
    operator_table.check = check
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        tests = Path(__file__).parent
        tables = [path for path in sorted(tests.glob("*/test_*.py")) if " = table(" in path.read_text("utf-8")]
        config.args = list(map(str, [tests / "h100_programs.py", *tables]))
        config.args_source = pytest.Config.ArgsSource.ARGS
    ms.device_context.gpu.conv_allow_tf32(False)  # so that no TF32 is allowed at all


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if item.function.__module__.endswith(("operator_table", "h100_programs"))]


def compiled(function, *inputs, excused=()):
    """Return what XLA makes of a call for an H100, after checking what Sporax has asked for."""
    program = program_for(function, Arguments(inputs, {}))
    on = jax.NamedSharding(jax.sharding.Mesh([_h100], "device"), jax.P())
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype.numpy, sharding=on) for x in program.graph.inputs]
    traced = program.executable.trace(types[: program.state_count], types[program.state_count :])
    if "_callback[" in str(traced.jaxpr):  # which cannot be lowered without a device
        assert "a host callback" in excused, "The program holds a host callback."
        pytest.skip("it calls the host")
    lowered = traced.lower()
    if any(x.dtype in (ms.float64, ms.complex128) for x in (*program.graph.inputs, *program.graph.outputs)):
        excused = (*excused, "float64")
    checked(lowered.as_text(), excused)
    try:
        return checked(lowered.compile(WITHOUT_A_DEVICE).as_text(), excused)
    except jax.errors.JaxRuntimeError as error:
        if "deviceless cuDNN" not in str(error):
            raise
        pytest.skip("this XLA cannot finish a call of cuDNN's attention without a device")


def checked(text, excused):
    found = [fault for fault, pattern in FAULTS.items() if fault not in excused and pattern.search(text)]
    assert not found, f"The program holds {' and '.join(found)}."
    return text


def check(case):
    if case.not_compiled:
        pytest.skip(case.not_compiled)
    form = case.forms[0] if isinstance(case.forms, list) else case.forms
    inputs = list(map(ms.Tensor, case.arrays()))
    positions = tuple(place for place, x in enumerate(inputs) if x.dtype.kind == "f" and not case.no_gradient)

    def value_and_gradients(*inputs):
        outputs = form(*inputs)
        if not positions or not any(x.dtype.kind == "f" for x in tree.tensors(outputs)):
            return outputs
        return outputs, ms.grad(lambda *xs: operator_table._weighted_sum(form(*xs)), positions)(*inputs)

    compiled(value_and_gradients, *inputs, excused=[fault for fault, names in EXCUSED.items() if case.name in names])
