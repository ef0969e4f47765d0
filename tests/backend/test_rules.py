"""Which lowering rule computes a kernel."""

import jax
import numpy as np
import pytest
import tiers

import sporax as ms
from sporax import nn, ops
from sporax._src.backend import uses
from sporax._src.backend.kernels.matmul import matmul
from sporax._src.backend.kernels.normalization import batch_norm
from sporax._src.backend.platforms import Kernel, Rule, use_rules, without_native_rules
from sporax._src.compiler.run import executable
from sporax._src.core.state import changed


@pytest.fixture
def which():
    kernel = Kernel(lambda x: "plain")
    use_rules([
        Rule(kernel, "GPU", lambda x: "GPU"),
        Rule(kernel, "CPU", lambda x: "native" if x.size > 2 else NotImplemented, native=True),
        Rule(kernel, "CPU", lambda x: "CPU" if x.size > 1 else NotImplemented),
        Rule(kernel, "mesh", lambda x: "mesh"),
        Rule(kernel, "NumPy", lambda x: "NumPy", native=True),
    ])  # fmt: skip
    return kernel


def array(size):
    return jax.device_put(np.zeros(size))


def test_the_first_rule_of_the_platform_that_accepts_is_used(which):
    assert [which(array(size)) for size in (3, 2, 1)] == ["native", "CPU", "plain"]
    assert which(np.zeros(3)) == "NumPy"
    with changed(partitioning=True):
        assert which(array(3)) == "mesh"
    with without_native_rules():
        assert which(array(3)) == "CPU"


def test_the_switch_leaves_the_plain_kernel(which, monkeypatch):
    monkeypatch.setenv("SPORAX_TUNING", "off")
    assert which(array(3)) == which(np.zeros(3)) == "plain"


@pytest.fixture
def native(monkeypatch):
    """Give a kernel a native rule that doubles its first input, and so shows where it was used."""

    def add(kernel):
        rule = Rule(kernel, "CPU", lambda x, *others: kernel.plain(2 * x, *others), native=True)
        monkeypatch.setitem(kernel.rules, "CPU", [rule])

    with tiers.on_xla():
        yield add
    uses._uses.clear()
    executable._cache.clear()


def test_eager_code_and_graphs_use_a_native_rule_but_vmap_and_export_do_not(native, tmp_path):
    class Square(nn.Cell):
        def construct(self, x):
            return x @ x

    native(matmul)
    x = ops.ones((7, 7))
    with pytest.warns(match="MINDIR"):
        ms.export(Square(), x, file_name=str(tmp_path / "square"), file_format="MINDIR")
    loaded = nn.GraphCell(ms.load(str(tmp_path / "square.mindir")))
    results = Square()(x), Square().compile_and_run(x), ms.vmap(Square())(x[None])[0], loaded(x)
    assert [result.asnumpy()[0, 0] for result in results] == [14, 14, 7, 7]


def test_a_derived_gradient_does_not_use_a_native_rule(native):
    def mean(x):
        return ops.BatchNorm(is_training=True)(x, ops.ones(1), ops.zeros(1), None, None)[1]

    native(batch_norm)
    value, gradient = ms.value_and_grad(mean)(ops.ones((4, 1)))
    assert (value.item(), gradient.asnumpy().sum()) == (2, 1)
