"""Names that training scripts import from places where MindSpore has them only by the way."""

import mindspore as ms
import numpy as np
import pytest
from checks import assert_tree, f32
from mindspore.common.initializer import _calculate_correct_fan
from mindspore.common.seed import _get_graph_seed
from mindspore.dataset.vision import Border, py_transforms_util
from mindspore.train.callback._callback import Callback
from mindspore.train.model import ParallelMode
from mindspore.train.serialization import Tensor
from PIL import Image


def test_other_paths_give_the_same_objects():
    assert (Callback, ParallelMode, Tensor) == (ms.train.Callback, ms.ParallelMode, ms.Tensor)
    assert [_calculate_correct_fan((8, 4, 3, 3), mode) for mode in ("fan_in", "FAN_OUT")] == [36, 72]


def test_seed_is_both_a_module_and_a_function():
    ms.common.seed.set_seed(7)
    assert ms.get_seed() == 7
    assert ms.common.seed() == ms.initial_seed()


def test_options_of_other_compilers_change_nothing():
    assert_tree(ms.jit(lambda x: x + 1, jit_config=ms.JitConfig(jit_level="O2"))(f32(1)), 2)
    assert ms.get_context("enable_ge") is False
    with pytest.raises(ValueError, match="jit_level"):
        ms.JitConfig("O9")


def test_types_named_like_builtins_are_not_exported():
    assert (ms.float, ms.int, ms.bool, ms.common.dtype.float) == (ms.float32, ms.int32, ms.bool_, ms.float32)
    assert not {"float", "int", "bool"} & set(dir(ms))


def test_a_users_dropouts_differ_from_each_other_and_repeat_under_a_seed():
    def masks():
        ms.set_seed(5)
        return [ms.ops.Dropout(0.5, *_get_graph_seed(0, "dropout"))(ms.ops.ones(64))[1].tolist() for _ in range(2)]

    first, second = masks()
    assert first != second and masks() == [first, second] and _get_graph_seed(3, "dropout") == (5, 3)


def test_transforms_as_functions():
    image = Image.new("RGB", (4, 4), (100, 50, 20))
    assert py_transforms_util.adjust_brightness(image, 0.5).getpixel((0, 0)) == (50, 25, 10)
    assert py_transforms_util.adjust_saturation(image, 0).getpixel((0, 0)) == (62, 62, 62)
    assert py_transforms_util.rotate(image.resize((2, 1)), 90, 0, True, None, 0).size == (1, 2)
    padded = py_transforms_util.random_crop(image, (6, 6), 1, False, 0, Border.CONSTANT)
    assert np.count_nonzero(np.array(padded)[..., 0]) == 16 and padded.size == (6, 6)


def test_identity_is_an_operator_class():
    assert ms.ops.operations.identity()(Tensor(3.0)).item() == ms.ops.identity(Tensor(3.0)).item() == 3.0


def test_parameter_server_operators_can_be_built():
    pull, push = ms.ops.Pull(), ms.ops.Push("Adam", [0, 1, 2]).add_prim_attr("use_nesterov", True)
    assert (pull.name, push.name) == ("Pull", "Push")
    with pytest.raises(NotImplementedError, match="parameter server"):
        pull(Tensor(1.0), Tensor(1.0))


def test_cell_has_private_phase(mode):
    class Net(ms.nn.Cell):
        def construct(self, x):
            return x + 1 if self._phase == "train" else x

    net = Net()
    assert [net.set_train(is_on)(Tensor(1.0)).item() for is_on in (True, False, True)] == [2, 1, 2]


def test_operators_that_give_views():
    x = Tensor(np.arange(6).reshape(2, 3))
    assert ms.ops.TransposeView()(x, input_perm=(1, 0)).tolist() == [[0, 3], [1, 4], [2, 5]]
    assert ms.ops.operations.TransposeExtView()(x, 0, 1).tolist() == [[0, 3], [1, 4], [2, 5]]
    ms.ops.SelectView()(x, 1, 2).fill_(9)
    assert x.tolist() == [[0, 1, 9], [3, 4, 9]]
