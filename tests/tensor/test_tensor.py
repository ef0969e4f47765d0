import copy
import pickle

import numpy as np
import pytest
from checks import assert_tree, f32

import sporax as ms
from sporax import Parameter, ParameterTuple, Tensor, ops
from sporax.common import initializer as init


@pytest.mark.parametrize(
    "data, dtype",
    [
        (1.5, ms.float32), ([1, 2.0], ms.float32), ([], ms.float32), ([np.float64(1)], ms.float32), (1, ms.int64),
        ([True, 1], ms.int64), (True, ms.bool_), (1j, ms.complex128), (np.float64(1), ms.float64),
        (np.ones(1, ">i2"), ms.int16), ([Tensor(1, ms.int8)], ms.int8),
    ],
)  # fmt: skip
def test_default_types(data, dtype):
    assert Tensor(data).dtype is dtype


@pytest.mark.parametrize("data", [None, "text", {}, [[1], [1, 2]], [None]])
def test_bad_data_is_refused(data):
    with pytest.raises(TypeError, match="Tensor"):
        Tensor(data)


def test_printing():
    assert repr(Tensor(2.0)) == "Tensor(shape=[], dtype=Float32, value= 2)"
    assert repr(Tensor([1.0, -2])) == "Tensor(shape=[2], dtype=Float32, value= [ 1.00000000e+00, -2.00000000e+00])"
    assert repr(Tensor([[1], [2]])) == "Tensor(shape=[2, 1], dtype=Int64, value=\n[[1],\n [2]])"
    assert (str(f32([1, 2])), f"{f32(0.5):.2f}", str(ms.bfloat16)) == ("[1. 2.]", "0.50", "BFloat16")
    assert str(Parameter(1, "n")) == "Parameter (name=n, shape=(), dtype=Int32, requires_grad=True)"


def test_the_constructor_copies_and_from_numpy_and_asnumpy_share():
    array = np.zeros(2, np.float32)
    copied, shared = Tensor(array), Tensor.from_numpy(array)
    array[0] = 1
    shared[1] = 2
    copied.asnumpy()[1] = 5
    assert_tree((copied + 0, shared + 0), ([0, 5], [1, 2]))
    assert array.tolist() == [1, 2]


def test_a_write_through_numpy_reaches_neither_a_tape_nor_another_tensor():
    def function(x):
        y = ops.exp(x)
        twin = Tensor(y)
        y.asnumpy()
        z = y * y
        y.asnumpy()[...] = 100
        return z + twin * 0, twin

    assert_tree(ms.grad(function, has_aux=True)(f32(0)), (2, (1,)))


def test_numpy_operands_give_tensors():
    assert_tree((np.ones(2, np.float32) + f32([1, 2]), np.float64(2) * f32([1, 2])), ([2, 3], [2, 4]))
    assert (f32(1) == None, f32(1) != "text") == (False, True)  # noqa: E711


def test_a_long_chain_of_views_still_writes_through():
    x = y = f32([[1, 2]])
    for _ in range(1500):
        y = y.T
    y[0, 1] = 7
    assert_tree(x, [[1, 7]])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_whole_and_separate(duplicate):
    for x in (Tensor([1, 2], ms.bfloat16) * 1, f32([[1, 2]])[0], Parameter(init.initializer("normal", 2), "w")):
        twin = duplicate(x)
        assert type(twin) is type(x) and twin.dtype is x.dtype and twin.tolist() == x.tolist()
        twin[0] = 9
        assert x[0] != 9


def test_a_parameter_takes_no_memory_until_it_is_read():
    huge = Parameter(init.initializer("normal", (1 << 20, 1 << 20)), "huge")
    slots = ParameterTuple([huge]).clone("moment", "zeros")
    assert slots[0].name == "moment.huge" and huge.has_init
    assert ms.explain(lambda: ops.assign(slots[0], huge * 2).sum()).fallbacks == []


def test_initial_values_follow_the_seed_and_not_the_order_of_reading():
    class Own(init.Initializer):
        def _initialize(self, arr):
            arr[...] = np.random.normal(size=arr.shape)

    runs = []
    for order in (1, -1):
        ms.set_seed(7)
        tensors = [init.initializer(kind, (2, 2)) for kind in ("normal", "normal", Own())]
        runs.append([x.tolist() for x in tensors[::order]][::order])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1]


@pytest.mark.parametrize(
    "kind, deviation",
    [
        ("normal", 0.01), (init.Uniform(0.3), 0.3 / 3**0.5), (init.TruncatedNormal(0.5), 0.44),
        ("xavier_uniform", (2 / 300) ** 0.5), ("XavierNormal", (2 / 300) ** 0.5), ("he_normal", (2 / 200) ** 0.5),
        (init.HeUniform(5**0.5), 1 / 600**0.5), (init.HeNormal(mode="fan_out", nonlinearity="relu"), 0.02**0.5),
        (init.VarianceScaling(2), 0.1), ("orthogonal", 200**-0.5), (init.Sparse(0.75, 1), 0.5),
    ],
)  # fmt: skip
def test_initializers_have_their_deviation(kind, deviation):
    ms.set_seed(0)
    assert init.initializer(kind, (100, 200)).asnumpy().std() == pytest.approx(deviation, rel=0.03)


def test_structured_initializers():
    assert_tree(init.initializer("identity", (2, 3)), np.eye(2, 3))
    assert_tree(init.initializer(init.Dirac(2), (2, 1, 3)), [[[0, 1, 0]], [[0, 1, 0]]])
    with pytest.raises(ValueError, match="Did you mean 'normal'"):
        init.initializer("nromal", 1)


def test_assigning_default_input_leaves_the_weights_alone():
    parameter = Parameter(f32([1, 2]), "w")
    parameter.default_input = f32([5, 6])
    assert_tree(parameter, [1, 2])


def test_set_data_keeps_the_type_and_checks_the_shape():
    parameter = Parameter(f32([1, 2]), "w")
    assert parameter.set_data(Tensor([3, 4], ms.float64)).dtype is ms.float32
    with pytest.raises(ValueError, match=r"\(2,\) for 'w'"):
        parameter.set_data(f32([1]))
    with pytest.raises(TypeError, match="Float64"):
        ops.assign(parameter, Tensor(np.ones(2)))
    assert_tree(parameter, [3, 4])


def test_context():
    with pytest.warns(UserWarning, match="no Ascend"):
        ms.set_context(device_target="Ascend", max_call_depth=5000)
    assert ms.get_context("device_target") in ("CPU", "GPU") and ms.get_context("max_call_depth") == 5000
    with pytest.raises(ValueError, match="Did you mean 'mode'"):
        ms.set_context(moed=0)


def test_assign_value_takes_the_shape_and_the_type():
    weight = ms.Parameter(ops.ones((2, 3)), "weight")
    weight.assign_value(ops.ones(4, ms.float16))
    assert (weight.shape, weight.dtype) == ((4,), ms.float16)


def test_a_tensor_is_not_equal_to_a_list():
    assert (ops.ones(2) == []) is False
    assert (ops.ones(2) != (1, 1)) is True


def test_a_library_can_keep_a_gradient_on_a_tensor(mode):
    w = ms.Parameter(1.0)
    step = ms.jit(lambda x: x if w.grad is None else x - w.grad)
    assert step(w).item() == 1
    for gradient in (3.0, 5.0):
        w.grad = Tensor(gradient)
        assert step(w).item() == 1 - gradient
