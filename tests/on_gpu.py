"""A pytest plugin, for `make gpu-test`: run the tests on the GPU that is present, except those of the CPU."""

import importlib.util
import os
import time
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
# What a GPU does differently comes first, so that a run which is cut short has seen it.
FIRST = (
    "backend/test_gpu_rules.py",
    "compiler/test_eager_on_accelerators.py",
    "compiler/test_late_faults.py",
    "ops/test_attention.py",
    "ops/test_network_operators.py",
    "ops/test_gather_scatter.py",
    "ops/test_reductions.py",
    "ops/test_random.py",
)
FOLDERS = "ops", "nn", "transforms", "compiler", "tensor", "mint", "numpy", "scipy", "train"
OF_THE_CPU = {
    "test_channels_last.py",
    "test_deferring.py",
    "test_fusion.py",
    "test_large_tensors.py",
    "test_long_chains.py",
}
SHORT_SECONDS = 6 * 60
_began = time.monotonic()


def pytest_addoption(parser):
    parser.addoption("--short", action="store_true", help="start no test after six minutes")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    """The tests spend their time compiling, so several processes share the GPU where pytest-xdist is at hand."""
    if importlib.util.find_spec("xdist") and config.option.numprocesses is None and not hasattr(config, "workerinput"):
        config.option.numprocesses = min(os.cpu_count() // 2, 8)


def pytest_configure(config):
    import sporax as ms

    if ms.get_context("device_target") != "GPU":
        raise pytest.UsageError('There is no GPU that JAX can use. Install "sporax[cuda12]" or "sporax[cuda13]".')
    ms.device_context.gpu.conv_allow_tf32(False)  # the tests' tolerances are those of float32
    if config.args_source is not pytest.Config.ArgsSource.ARGS:
        others = [path for folder in FOLDERS for path in sorted((TESTS / folder).glob("test_*.py"))]
        paths = dict.fromkeys([*map(TESTS.joinpath, FIRST), *others])
        config.args = [str(path) for path in paths if path.name not in OF_THE_CPU]
        config.args_source = pytest.Config.ArgsSource.ARGS


def pytest_report_header():
    import jax

    return f"JAX {jax.__version__} on {jax.local_devices()[0].device_kind}"


@pytest.fixture(autouse=True)
def _errors_at_once(request, monkeypatch):
    """Most tests expect a step's error from its own call."""
    if request.path.name != "test_late_faults.py":
        monkeypatch.setattr("sporax._src.compiler.run.late_faults.may_wait", lambda: False)


def pytest_runtest_setup(item):
    if item.config.getoption("short") and time.monotonic() - _began > SHORT_SECONDS:
        pytest.skip("the time of --short is up")
