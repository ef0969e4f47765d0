import functools
import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import sporax
from sporax._src.backend import tuning
from sporax._src.backend.cpu import options
from sporax._src.compat.imports import install_alias
from sporax._src.core import context, hardware

pytest_plugins = ["public_calls"]

install_alias()  # without the old NumPy of `alias_mindspore`, on which Sporax itself must not rely
os.environ.setdefault("SPORAX_CACHE", "off")

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(params=["eager", "graph"])
def mode(request):
    sporax.set_context(mode=sporax.GRAPH_MODE if request.param == "graph" else sporax.PYNATIVE_MODE)
    yield request.param
    sporax.set_context(mode=sporax.PYNATIVE_MODE)


@pytest.fixture
def graph_mode():
    sporax.set_context(mode=sporax.GRAPH_MODE)
    yield
    sporax.set_context(mode=sporax.PYNATIVE_MODE)


@pytest.fixture
def as_on_gpu(monkeypatch):
    """Sporax takes the paths of a GPU, and XLA runs them on whatever there is."""
    monkeypatch.setattr(hardware, "_kind", "gpu")
    monkeypatch.setattr(tuning, "MAY_HAVE_ACCELERATOR", True)
    with mock.patch.dict(context.options):
        yield


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch, request):
    """Code that is meant to compile must, unless the test's name says that it may fall back."""
    monkeypatch.setenv("SPORAX_FALLBACK", "warn" if "fall_back" in request.node.name else "error")
    monkeypatch.setattr("sporax._src.core.errors._warned", set())


@functools.cache
def quick_compiler_options():
    quick = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
    accepted = {name: value for name, value in quick.items() if options._accepts({name: value})}
    return options.cpu_compiler_options() | accepted


@pytest.fixture(autouse=True)
def quick_compiles(monkeypatch, request):
    """Tables of tiny cases spend their time in XLA's code generator. The other folders use it as users do."""
    if request.path.parent.name in ("core", "mint", "nn", "numpy", "ops", "scipy", "tensor", "transforms"):
        monkeypatch.setattr(tuning, "cpu_compiler_options", quick_compiler_options)
