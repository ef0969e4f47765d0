"""What training libraries such as mindcv rely on."""

from checks import assert_tree, f32
from mindspore import Parameter, boost, nn, ops
from mindspore.boost.grad_accumulation import gradient_accumulation_op, gradient_clear_op


class EverySecondStep(boost.GradientAccumulation):
    def construct(self, grads):
        self.hyper_map(
            ops.partial(gradient_accumulation_op, self._max_accumulation_step), self._grad_accumulation, grads
        )
        self._accumulation_step += 1
        if self._accumulation_step == self._max_accumulation_step:
            self.optimizer(self._grad_accumulation)
            self.hyper_map(gradient_clear_op, self._grad_accumulation)
            self._accumulation_step = 0


def test_a_subclass_of_gradient_accumulation(mode):
    weight = Parameter(f32([0]), "w")
    step = EverySecondStep(2, nn.SGD([weight], 1.0))
    for gradient, expected in [(2, 0), (4, -3), (1, -3), (1, -4)]:
        step((f32([gradient]),))
        assert_tree(weight, [expected])


def test_no_parameter_lives_on_a_server():
    assert not any(weight.cache_enable for weight in nn.Dense(1, 1).get_parameters())
