"""Names that training scripts import from places where MindSpore has them only by the way."""

import mindspore as ms
import pytest
from checks import assert_tree, f32
from mindspore.common.initializer import _calculate_correct_fan
from mindspore.train.callback._callback import Callback
from mindspore.train.model import ParallelMode
from mindspore.train.serialization import Tensor


def test_other_paths_give_the_same_objects():
    assert (Callback, ParallelMode, Tensor) == (ms.train.Callback, ms.ParallelMode, ms.Tensor)
    assert [_calculate_correct_fan((8, 4, 3, 3), mode) for mode in ("fan_in", "FAN_OUT")] == [36, 72]


def test_options_of_other_compilers_change_nothing():
    assert_tree(ms.jit(lambda x: x + 1, jit_config=ms.JitConfig(jit_level="O2"))(f32(1)), 2)
    assert ms.get_context("enable_ge") is False
    with pytest.raises(ValueError, match="jit_level"):
        ms.JitConfig("O9")
