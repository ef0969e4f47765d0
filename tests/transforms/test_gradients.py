import numpy as np
import pytest
from checks import assert_tree, f32, i32
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_table import assert_gradients

import sporax as ms
from sporax import Parameter, Tensor, nn, ops

pytestmark = pytest.mark.usefixtures("mode")

DX, DY, DW, DU = 15, 10, 6, 0


class Product(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w, self.u = Parameter(f32(5)), Parameter(f32(1))

    def construct(self, x, y):
        return x * y * self.w


@pytest.mark.parametrize(
    "position, weights, expected",
    [
        (None, lambda net: net.w, DW),
        (None, lambda net: [net.w], (DW,)),
        ((0,), lambda net: None, DX),
        (0, lambda net: net.w, (DX, DW)),
        ((1, 0), lambda net: None, (DY, DX)),
        ((0, 1), lambda net: [net.w, net.u], ((DX, DY), (DW, DU))),
    ],
)
def test_the_nesting_of_grad(position, weights, expected):
    net = Product()
    assert_tree(ms.grad(net, position, weights(net))(f32(2), f32(3)), expected)


def test_the_nesting_of_grad_operation():
    net = Product()
    assert_tree(ops.GradOperation()(net)(f32(2), f32(3)), DX)
    assert ops.GradOperation()(net)(2, f32(3)) == ()
    assert_tree(ops.GradOperation(get_all=True)(net)(2, f32(3)), (DY,))
    assert_tree(ops.GradOperation(get_by_list=True)(net)(f32(2), f32(3)), (DW, DU))
    assert_tree(ops.GradOperation("old", True, sens_param=True)(net)(f32(2), y=f32(3), sens=2.0), (30, 20))


def test_ids_label_each_gradient():
    net = Product()
    gradients = ms.grad(net, 1, net.w, return_ids=True)(f32(2), f32(3))
    assert [label for label, _ in gradients] == [1, "w"]
    assert_tree((ms.get_grad(gradients, 1), ms.get_grad(gradients, net.w)), (DY, DW))


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="both are None"):
        ms.grad(Product(), None)
    with pytest.raises(ValueError, match="at least 0"):
        ms.grad(Product(), -1)
    with pytest.raises(IndexError, match="grad_position"):
        ms.grad(Product(), 2)(f32(1), f32(1))
    with pytest.raises(ValueError, match="several outputs"):
        ms.grad(Product(), has_aux=True)(f32(1), f32(1))
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        ops.GradOperation(sens_param=True)(ops.neg)(f32([1, 2]), f32([1, 2, 3]))


def test_nested_outputs_are_summed_and_types_are_kept():
    gradient = ms.grad(lambda x: {"a": x * 1.5, "b": (x * x, 7, [x > 0])})(i32(3))
    assert gradient.dtype == ms.int32 and gradient.item() == 7
    assert ms.grad(lambda x: x * f32(2))(Tensor(1, ms.float16)).dtype == ms.float16


def test_a_tuple_has_gradients_only_when_mutable():
    def product(pair):
        return pair[0] * pair[1]

    assert ms.grad(product)((f32(2), f32(3))) == ()
    assert_tree(ms.grad(product)(ms.mutable((f32(2), f32(3)))), (3, 2))


def test_an_inner_gradient_does_not_confuse_an_outer_one():
    assert_tree(ms.grad(lambda x: x * ms.grad(lambda y: x + y)(x))(f32(3)), 1)


def test_two_parameters_with_one_value_have_two_gradients():
    start = f32(2)
    a, b = Parameter(start), Parameter(start)
    ops.assign(b, a)
    before = a.value()
    assert_tree(ms.grad(lambda: a * 3 + b * 5 + before, None, [a, b])(), (3, 5))


def test_no_gradient_flows_through_stopped_values():
    @ms._no_grad()
    def frozen(x):
        return x * x if x > 0 else x

    def function(x):
        if x > 0:
            with ms._no_grad():
                y = x * 3
            x = x * y
        return x + frozen(x) + ops.stop_gradient((x, x))[0]

    assert_tree(ms.grad(function)(f32(2)), 6)


def test_a_write_into_an_input_leaves_its_gradient_right():
    def function(x):
        z = x * x
        x[0] = 10
        return z + x

    assert_tree(ms.grad(function)(f32([1, 3])), [2, 7])


STEPS = [ops.tanh, ops.square, lambda x: x @ x.T @ x / 4, lambda x: x - x.mean(0), lambda x: x[::-1] * x, ops.softmax]


@settings(max_examples=8)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=3), st.integers(0, 99))
def test_second_derivatives_match_finite_differences(steps, seed):
    def chain(x):
        for step in steps:
            x = step(x)
        return x * x

    assert_gradients(ms.grad(chain), [np.random.default_rng(seed).uniform(-1, 1, (2, 3))])
