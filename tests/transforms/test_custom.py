"""Gradients and operators that users write, and composites."""

import subprocess

import numpy as np
import pytest
from checks import assert_tree, f32

import sporax as ms
from sporax import Parameter, nn, ops
from sporax._src.backend.cpu.native.building import find_compiler

pytestmark = pytest.mark.usefixtures("mode")


def test_bprop_sees_all_and_the_cells_own_weights_get_zeros():
    class Pair(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = Parameter(f32(2))

        def construct(self, x, y):
            return x * self.w, x * y

        def bprop(self, x, y, out, dout):
            return (out[0] * dout[0] if x > 0 else y), dout[1] * x * x

    net = Pair()
    assert_tree(ms.grad(net, (0, 1), net.w)(f32(3), f32(5)), ((6, 9), 0))
    assert_tree(ms.grad(ms.grad(net, 1))(f32(-3), f32(5)), -6)


def test_a_bprop_with_too_few_results_is_refused():
    class Short(nn.Cell):
        def construct(self, x, y):
            return x * y

        def bprop(self, x, y, out, dout):
            return (dout,)

    with pytest.raises(RuntimeError, match=r"Short\.bprop.*2 inputs"):
        ms.grad(Short())(f32(1), f32(1))


def test_hooks_replace_values_until_they_are_removed():
    class Square(nn.Cell):
        def construct(self, x):
            return x * x

    net = Square()
    handles = [
        net.register_forward_pre_hook(lambda cell, inputs: inputs[0] + 1),
        net.register_forward_hook(lambda cell, inputs, output: output * 10),
        net.register_backward_pre_hook(lambda cell, grad_output: grad_output[0] * 2),
        net.register_backward_hook(lambda cell, grad_input, grad_output: (grad_input[0] + grad_output[0],)),
    ]
    assert_tree(ms.value_and_grad(net)(f32(2)), (90, 122))
    for handle in handles:
        handle.remove()
    assert_tree(ms.value_and_grad(net)(f32(2)), (4, 4))


def test_gradient_operators(capsys):
    clip, show = (
        ops.InsertGradientOf(lambda dout: dout if dout < 5 else dout * 0 + 5),
        ops.HookBackward(lambda douts: print(*douts)),
    )
    gradient = ms.grad(lambda x, y: clip(show(x)) * y)
    assert_tree((gradient(f32(1), f32(3)), gradient(f32(1), f32(8))), (3, 5))
    assert capsys.readouterr().out == "3.0\n5.0\n"


def test_recompute_keeps_values_gradients_and_statistics():
    results = []
    for recomputes in (False, True):
        ms.set_seed(0)
        net = nn.SequentialCell(nn.Dense(3, 3), nn.BatchNorm1d(3), nn.Dropout(p=0.5), nn.Tanh()).set_train()
        net.recompute(recomputes)
        results.append(
            (ms.value_and_grad(net, 0, net[0].weight)(f32(np.arange(12).reshape(4, 3) % 5)), net[1].moving_mean)
        )
    (value, (dx, dw)), mean = results[0]
    assert_tree(results[1], ((value.asnumpy(), (dx.asnumpy(), dw.asnumpy())), mean.asnumpy()), 1e-4)


def test_recompute_lowers_peak_memory():
    def peak(recomputes):
        blocks = [nn.SequentialCell([nn.Dense(64, 64, activation="tanh") for _ in range(4)]) for _ in range(5)]
        for block in blocks:
            block.recompute(recomputes)
        net = nn.SequentialCell(blocks)
        return ms.explain(ms.grad(net, None, net.trainable_params()), ops.zeros((4096, 64))).bytes_per_device

    assert peak(True) < 0.6 * peak(False)


class Widen(ops.PrimitiveWithInfer):
    @ops.prim_attr_register
    def __init__(self, times=2):
        pass

    def infer_shape(self, shape):
        return [self.times, *shape]

    def infer_dtype(self, dtype):
        return dtype

    def get_bprop(self):
        return lambda x, out, dout: (dout.sum(0) + out[0],)


def test_an_operator_without_a_kernel_compiles_but_does_not_run():
    from mindspore.common.api import _cell_graph_executor

    class Gradient(nn.Cell):
        def construct(self, x, y):
            return ms.grad(lambda x: Widen(times=3)(x) @ y)(x)

    _cell_graph_executor.compile(Gradient(), f32([1, 2]), f32([[1], [2]]))
    with pytest.raises(ValueError, match=r"\(3, 2\)"):
        _cell_graph_executor.compile(Gradient(), f32([1, 2]), f32([[1]]))
    with pytest.raises(RuntimeError, match="Widen has no kernel"):
        Gradient()(f32([1, 2]), f32([[1], [2]]))


def test_custom_calls_numpy():
    def bprop(x, out, dout):
        return (dout[0] * out[0] + dout[1],)

    op = ops.Custom(lambda x: (np.exp(x), x.sum()), lambda x: (x, ()), lambda x: (x, x), "pyfunc", bprop)
    assert_tree(ms.value_and_grad(op)(f32([0, 1])), (([1, np.e], 1), [2, np.e + 1]))
    with pytest.raises(RuntimeError, match="Custom has no gradient"):
        ms.grad(ops.Custom(np.exp))(f32(1))


ROW_SUMS = """
extern "C" int RowSums(int count, float** data, int* ranks, long long** shapes, const char** types, void*, void*) {
  if (count != 2 || ranks[0] != 2 || types[0][0] != 'f') return 3;
  for (int k = 0; k < shapes[0][0] * shapes[0][1]; ++k) data[1][k / shapes[0][1]] += data[0][k];
  return 0;
}
extern "C" int Other() { return 0; }
extern "C" int OtherInit() { return 0; }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("custom")
    (folder / "sums.cc").write_text(ROW_SUMS)
    compiler = find_compiler() or pytest.skip("there is no C++ compiler")
    subprocess.run([*compiler, "-shared", "-fPIC", "sums.cc", "-o", "sums.so"], cwd=folder, check=True)
    return folder / "sums.so"


def test_custom_calls_a_c_function(library):
    def bprop(x, out, dout):
        return (dout[:, None] * ops.ones_like(x),)

    op = ops.Custom(f"{library}:RowSums", lambda shape: shape[:1], ms.float32, "aot", bprop)
    assert_tree(ms.value_and_grad(lambda x: op(x.T))(f32([[1, 2], [3, 4]])), ([4, 6], [[1, 1], [1, 1]]))
    with pytest.raises(RuntimeError, match="returned 3"):
        op(f32([1, 2])).asnumpy()
    with pytest.raises(NotImplementedError, match="AotExtra"):
        ops.Custom(f"{library}:Other", func_type="aot")(f32(1)).asnumpy()
    with pytest.raises(TypeError, match=r"add\.so:Add"):
        ops.Custom("RowSums", func_type="aot")


def test_maps_and_dispatch():
    describe = ops.MultitypeFuncGraph("describe")
    describe.register("Number")(lambda x: "number")
    describe.register("Bool")(lambda x: "bool")
    describe.register("Tuple")(len)

    @ms.jit_class
    class Holder:
        nest = (1, (True, 2.5))

    @ops.constexpr
    def twice(n):
        return 2 * n

    @ms.ms_function
    def function():
        return ops.HyperMap(describe)(Holder.nest), ops.Map()(describe, Holder.nest), ops.Partial()(twice, 4)()

    assert function() == (("number", ("bool", "number")), ("number", 2), 8)
    with pytest.raises(ValueError, match="describe is defined for"):
        describe("text")
    with pytest.raises(ValueError, match="one length"):
        ops.HyperMap()(ops.add, (1, 2), (1,))


def test_an_operator_with_checks_has_them_run_when_compiled():
    class DoubleRow(ops.PrimitiveWithCheck):
        def check_shape(self, shape):
            if len(shape) != 1:
                raise ValueError("needs a row")

        def kernel(self, x):
            return 2 * x

    double = ms.jit(lambda x: DoubleRow()(x))
    assert_tree(double(f32([1])), [2])
    with pytest.raises(ValueError, match="needs a row"):
        double(f32([[1]]))


def test_custom_vjp(mode):
    from mindspore.ops.function.grad.grad_func import custom_vjp

    product = custom_vjp(lambda x, y: x * y)
    assert_tree(ms.grad(product, (0, 1))(f32(2), f32(3)), (3, 2))
    product.defbwd(lambda x, y, out, dout: (out * dout, x + y))
    assert_tree(ms.grad(product, (0, 1))(f32(2), f32(3)), (6, 5))


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit])
def test_a_function_class_keeps_tensors_for_its_backward_pass(mode, wrap):
    class Cube(ms.common._Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.save_for_backward(x * x)
            ctx.factor, sign = factor, x * 1
            ctx.mark_non_differentiable(sign)
            return x**3, sign

        @staticmethod
        def backward(ctx, dout, dsign):
            return ctx.saved_tensors[0] * ctx.factor * dout + dsign, None

    derivative = ms.grad(wrap(lambda x: Cube.apply(x, 10)))
    assert [derivative(f32(x)).item() for x in (2, 3)] == [40, 90]
