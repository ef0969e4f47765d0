"""What users and libraries name in our classes, or replace in them, leaves Sporax's own work alone."""

import numpy as np
import pytest

import sporax as ms
from sporax import Parameter, Tensor, nn, ops

MINDSPORES = {"_cells", "_params", "_buffers", "_auto_prefix", "_apply", "_phase", "_has_config_recompute"}
MINDSPORES |= {"_save_to_state_dict", "_load_from_state_dict"}


@pytest.mark.parametrize(
    "make", [nn.Cell, nn.SequentialCell, lambda: ops.ones(2)[0], lambda: Parameter(1.0), lambda: ops.Primitive("Mine")]
)
def test_no_private_name_is_taken(make):
    assert {name for name in dir(make()) if name[0] == "_" and "__" not in name} <= MINDSPORES


def test_a_cell_may_have_helpers_and_attributes_of_any_name(mode):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self._hooks, self._compute_dtype = [], ms.float16

        def _forward(self, x):
            return x + 1

        _run = _forward

        def construct(self, x):
            return self._forward(self._run(x)) * 10

    y = Net()(Tensor([1.0]))
    assert (y.item(), y.dtype) == (30, ms.float32)


def test_an_operator_may_have_members_of_any_name(mode):
    class Double(ops.Primitive):
        differentiable = False

        def __init__(self):
            self.key, self.tier = 2, "gold"

        def infer(self):
            return self.key

        def backward(self):
            raise NotImplementedError

        def kernel(self, x):
            return x * self.infer()

    double, add = Double(), ops.Add().add_prim_attr("key", 1).add_prim_attr("kernel", 3)
    assert ms.grad(lambda x: add(double(x), x))(Tensor(1.0)).item() == 3
    assert (double.tier, double.differentiable) == ("gold", False)


def test_a_subclass_of_an_operator_may_have_helpers_of_any_name():
    class Accumulate(ops.AssignAdd):
        def _updated(self):
            return "yesterday"

    total, accumulate = Parameter(1.0), Accumulate()
    assert (accumulate(total, 2.0).item(), accumulate._updated()) == (3, "yesterday")


def test_operators_ignore_a_library_s_patches_of_tensor(mode, monkeypatch):
    def work(x):
        return ops.softmax(ops.reshape(x, (-1, 3)), -1), ops.var(x), ops.cosine_similarity(x, x + 1, 0)

    def broken(*args, **kwargs):
        raise AssertionError("an operator used a patched member")

    x = Tensor(np.arange(6.0))
    expected = [y.tolist() for y in work(x)]
    first_item = Tensor.__getitem__
    for name in ("reshape", "astype", "sum", "mean", "__mul__", "__truediv__", "__sub__", "broadcast_to"):
        monkeypatch.setattr(Tensor, name, broken)
    monkeypatch.setattr(Tensor, "ndim", property(broken))
    monkeypatch.setattr(Tensor, "size", lambda self: self.shape)
    monkeypatch.setattr(Tensor, "__getitem__", lambda self, index: first_item(self, index) + 100)

    class Net(nn.Cell):
        def construct(self, x):
            place = 1
            return work(x), x.size(), x[place]

    found, size, item = Net()(x)
    for y, reference in zip(found, expected, strict=True):
        np.testing.assert_allclose(y.asnumpy(), reference)
    assert (size, item.item()) == ((6,), 101)
