"""Subclasses of optimizers, wrappers, loss scalers and schedules may use any name that MindSpore leaves free."""

import numpy as np
import pytest

import sporax as ms
from sporax import amp, nn, ops

MINDSPORES = {
    "_apply", "_has_config_recompute", "_phase", "_save_to_state_dict", "_load_from_state_dict",
    "_cells", "_params", "_buffers", "_auto_prefix", "_parameters", "_target", "_set_base_target",
    "_is_dynamic_lr_or_weight_decay", "_grad_sparse_indices_deduplicate", "_backbone", "_loss_fn", "_network", "_param",
    "_loss_scale", "_drop_overflow_update", "_abc_impl", "_unique",
}  # fmt: skip
OPTIMIZERS = [kind for kind in vars(nn).values() if isinstance(kind, type) and issubclass(kind, nn.Optimizer)]


def optimizer_of(kind, net):
    weights = net.trainable_params()
    required = {
        nn.Optimizer: (0.1, weights),
        nn.Momentum: (weights, 0.1, 0.9),
        nn.Lamb: (weights, 0.1),
        nn.LARS: (nn.SGD(weights),),
        nn.thor: (net, 0.1, 0.1, 0.9),
    }
    return kind(*required.get(kind, (weights,)))


def test_no_private_name_is_taken():
    net, loss = nn.Dense(2, 2), nn.L1Loss()
    sgd = nn.SGD(net.trainable_params())
    instances = [
        *(optimizer_of(kind, net) for kind in OPTIMIZERS),
        nn.TrainOneStepCell(net, sgd), nn.TrainOneStepWithLossScaleCell(net, sgd), nn.WithLossCell(net, loss),
        nn.WithEvalCell(net, loss), nn.WithGradCell(net), nn.ForwardValueAndGrad(net), nn.ParameterUpdate(net.bias),
        nn.ClipByNorm(), nn.PipelineCell(net, 2), nn.MicroBatchInterleaved(net), nn.DistributedGradReducer([net.bias]),
        nn.DynamicLossScaleUpdateCell(2, 2, 2), amp.FixedLossScaleManager(), amp.DynamicLossScaleManager(),
        amp.DynamicLossScaler(2, 2, 2), nn.InverseDecayLR(0.1, 0.9, 2), nn.PolynomialDecayLR(0.1, 0.0, 2, 1.0),
        nn.CosineDecayLR(0.0, 0.1, 2), nn.WarmUpLR(0.1, 2), ops.GradOperation(), ops.ApplyPowerSign(),
    ]  # fmt: skip
    for instance in instances:
        assert {name for name in dir(instance) if name[0] == "_" and "__" not in name} <= MINDSPORES, type(instance)


def test_a_subclass_s_helpers_and_attributes_change_no_step(mode):
    def crowded(kind):
        names = "_update _prepare _start_step _checked _slots _each _apply _has_run _loss_and_gradients _periods"
        return type("Crowded", (kind,), dict.fromkeys(names.split(), lambda *_: pytest.fail("Sporax called it")))

    def trained(subclass, **attributes):
        net = nn.Dense(2, 1, weight_init="ones", bias_init="ones")
        optimizer = subclass(nn.LazyAdam)(net.trainable_params(), subclass(nn.InverseDecayLR)(0.1, 0.9, 2))
        for name, value in attributes.items():
            setattr(optimizer, name, value)
        subclass(nn.TrainOneStepWithLossScaleCell)(net, optimizer, ms.Tensor(4.0))(ops.ones((1, 2)))
        return net.weight.asnumpy()

    found = trained(crowded, use_amsgrad=True, grad_centralization_flags=None)
    np.testing.assert_array_equal(found, trained(lambda kind: kind))
