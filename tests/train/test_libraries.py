"""What training libraries such as mindcv rely on."""

import inspect

import pytest
from checks import assert_tree, f32
from mindspore import Model, Parameter, boost, nn, ops, train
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


class CountsItsOwnSteps(nn.Optimizer):
    def get_lr(self):
        rate = self.learning_rate(self.global_step).reshape(()) if self.dynamic_lr else self.learning_rate
        if self._is_dynamic_lr_or_weight_decay():
            self.assignadd(self.global_step, self.global_step_increase_tensor)
        return rate

    def construct(self, grads):
        return ops.assign_sub(self.parameters[0], self.get_lr() * grads[0])


@pytest.mark.parametrize(("rate", "expected"), [([1.0, 2.0, 4.0], -3), (1.0, -2)])
def test_an_optimizer_with_its_own_get_lr(mode, rate, expected):
    optimizer = CountsItsOwnSteps(rate, [weight := Parameter(f32([0]), "w")])
    for _ in range(2):
        optimizer((f32([1]),))
    assert_tree(weight, [expected])
    assert int(optimizer.global_step) == 2


@pytest.mark.parametrize("sink", [False, True])
def test_callbacks_find_the_step_one_level_down_in_sink_mode(sink):
    net, seen = nn.Dense(1, 1), []
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params()))
    note = train.LambdaCallback(on_train_step_end=lambda context: seen.append(context.original_args().train_network))
    Model(step).train(1, [(f32([[1]]),)], note, dataset_sink_mode=sink)
    assert (seen[0].network if sink else seen[0]) is step and seen[0].optimizer is step.optimizer
    assert list(seen[0].parameters_dict()) == list(step.parameters_dict())


def test_the_signature_of_interpolate_is_that_of_release_2():
    parameters, x = inspect.signature(ops.interpolate).parameters, f32([[[0, 2]]])
    assert "size" in parameters and "sizes" not in parameters
    assert_tree(ops.interpolate(x, roi=None, scales=None, sizes=(3,), mode="linear"), [[[0, 1, 2]]])
    with pytest.raises(TypeError, match="interpolate got an unexpected keyword argument 'shape'"):
        ops.interpolate(x, shape=(3,))
