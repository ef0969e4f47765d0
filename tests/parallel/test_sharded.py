"""Planned programs compute what one device does."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parallel.planning import (
    RandomNetwork,
    Stack,
    assert_close,
    by_hand,
    by_search,
    normal,
    plan_of,
    recipes,
    strategies_of,
    trainer,
    zeros,
)

import sporax as ms
from sporax import nn, ops


def values_and_gradients(network, *inputs):
    return ms.value_and_grad(network, 0, network.weights)(*inputs)


@settings(max_examples=15)
@given(st.sampled_from([8, 12]).flatmap(lambda devices: st.tuples(st.just(devices), recipes(devices, 6))))
def test_random_graphs_under_random_strategies_equal_one_device(case):
    devices, recipe = case
    network, x = RandomNetwork(recipe, 24), normal(24, 24)
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.PYNATIVE_MODE)
    expected = values_and_gradients(network, x)
    ms.set_context(mode=ms.GRAPH_MODE)
    by_hand(devices)
    assert_close(values_and_gradients(network, x), expected)


IMAGES, ROWS = normal(4, 4, 8, 8), normal(8, 16)
PICKS = ms.Tensor(np.arange(16, dtype=np.int32).reshape(4, 4) % 7 - 1)
ONES = ms.Tensor(np.ones(4, np.float32))
CASES = {
    "BatchMatMul": (ops.BatchMatMul(True), ((2, 2, 2, 1), (2, 2, 2, 1)), lambda op, x: op(x, x + 1), IMAGES),
    "Conv2D": (ops.Conv2D(4, 3), ((2, 2, 1, 1), (2, 2, 1, 1)), lambda op, x: op(x, x[..., :3, :3]), IMAGES),
    "Conv2D-groups": (
        ops.Conv2D(4, 3, group=2),
        ((4, 1, 1, 1), (1,) * 4),
        lambda op, x: op(x, x[:, :2, :3, :3]),
        IMAGES,
    ),
    "MaxPool": (ops.MaxPool(3, 2), ((2, 2, 1, 1),), lambda op, x: op(x), IMAGES),
    "AvgPool": (ops.AvgPool(2, 2), ((2, 4, 1, 1),), lambda op, x: op(x), IMAGES),
    "BatchNorm": (
        ops.BatchNorm(True),
        ((2, 2, 2, 1), (2,), (2,)),
        lambda op, x: op(x, ONES, ONES, None, None)[0],
        IMAGES,
    ),
    "LayerNorm": (ops.LayerNorm(), ((8, 1), (1,), (1,)), lambda op, x: op(x, x[0], x[1])[0], ROWS),
    "BiasAdd": (ops.BiasAdd(), ((2, 4), (4,)), lambda op, x: op(x, x[0]), ROWS),
    "ReduceMax": (ops.ReduceMax(), ((2, 4),), lambda op, x: op(x, 1), ROWS),
    "Gather": (ops.Gather(), ((2, 2), (2, 1)), lambda op, x: op(x, PICKS, 0), ROWS),
    "Gather-columns": (ops.Gather(), ((1, 8), (1, 1)), lambda op, x: op(x, PICKS, 1), ROWS),
    "Cut": (ops.Split(0, 2), ((1, 8),), lambda op, x: op(x)[1], ROWS),
    "GetItem": (ops.StridedSlice(), ((8, 1),), lambda op, x: op(x, (0, 2), (8, 9), (1, 2)), ROWS),
    "Border": (ops.Pad(((0, 0), (1, 2))), ((8, 1),), lambda op, x: op(x), ROWS),
    "Tile": (ops.Tile(), ((4, 1),), lambda op, x: op(x, (1, 3)), ROWS),
    "Squeeze": (ops.Squeeze(), ((2, 1, 4),), lambda op, x: op(x), normal(8, 1, 16)),
    "Attention": (
        ops.FlashAttentionScore(4, input_layout="BNSD"),
        ((2, 2, 2, 1), (2, 2, 1, 1), (2, 2, 1, 1), (2, 1, 2, 1)),
        lambda op, x: op(x, x[:, :2], x[:, 2:], attn_mask=x[:, :1] > 0)[3],
        IMAGES,
    ),
    "LogSoftmax": (ops.SoftmaxCrossEntropyWithLogits(), ((4, 1), (4, 1)), lambda op, x: op(x, x * x)[0], ROWS),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_follows_its_strategy_and_keeps_its_result(name):
    op, strategy, call, x = CASES[name]
    op.shard(strategy)
    function = ms.value_and_grad(lambda x: call(op, x).sin())
    expected = function(x)
    by_hand()
    assert_close(function(x), expected)
    found = strategies_of(ms.explain(function, x), name.partition("-")[0])
    assert any(each[: len(strategy)] == strategy[: len(each)] for each in found)


@pytest.mark.parametrize(("counts", "strategy"), [((4, 2), (4, 2)), ((2, 1, 6), (2, 2, 2))])
def test_a_strategy_for_tile_splits_the_copies(counts, strategy):
    tile = ops.Tile().shard((strategy,))
    function = ms.value_and_grad(lambda x: tile(x, counts).cumsum(-1).sin())
    expected = function(ROWS)
    by_hand()
    assert_close(function(ROWS), expected)
    (step,) = [step for step in plan_of(function, ROWS).steps.values() if step.name.startswith("Tile")]
    assert step.choices.counts[step.choice] == strategy


def test_a_split_of_the_axes_that_windows_slide_along_is_reported():
    by_hand()
    pool = ops.MaxPool(2, 2).shard(((2, 1, 4, 1),))
    with pytest.warns(UserWarning, match="MaxPool keeps dimension 2 of input 0 whole"):
        assert strategies_of(ms.explain(lambda x: pool(x), IMAGES), "MaxPool") == [((2, 1, 1, 1),)]


@pytest.mark.filterwarnings("ignore:.*windows slide along")
@settings(max_examples=8)
@given(st.data())
def test_windows_of_any_geometry_equal_one_device(data):
    """Left to itself, XLA gets gradients wrong for groups on repeating devices, and for windows across parts."""

    def pick(*options):
        return data.draw(st.sampled_from(options))

    kernel, stride, padding, groups = pick(3, 1, 2), pick(2, 1, 3), pick("same", "valid"), pick(2, 4, 1)
    counts = pick((2, 1, 1, 1), (2, 1, 2, 1), (1, 1, 2, 4), (1, 1, 4, 1), *[(1, 2, 2, 1), (2, 2, 1, 1)] * (groups == 1))
    convolve = ops.Conv2D(4, kernel, pad_mode=padding, stride=stride, dilation=pick(1, 2), group=groups)
    convolve.shard((counts, (pick(1, 2) if groups == 1 and counts[3] == 1 else 1, counts[1], 1, 1)))
    pool = pick(ops.MaxPool, ops.AvgPool)(kernel, stride, padding).shard((counts,))
    function = ms.value_and_grad(lambda x, weight: (convolve(x, weight).sin(), pool(x).sin()), (0, 1))
    weight = normal(4, 4 // groups, kernel, kernel)
    ms.reset_auto_parallel_context()
    expected = function(IMAGES, weight)
    by_hand()
    assert_close(function(IMAGES, weight), expected)


@pytest.mark.parametrize(
    "op, strategy, rule",
    [
        (ops.MatMul, ((3, 1), (1, 1)), "dimension 0 of input 0 has length 16, which 3 does not divide"),
        (ops.MatMul, ((16, 1), (1, 1)), "16 parts of dimension 0 of input 0 must divide the 8 devices"),
        (ops.MatMul, ((1, 2), (4, 1)), "dimension 1 of input 0 and dimension 0 of input 1 must be split alike"),
        (ops.MatMul, ((4, 1), (1, 4)), "make 16 parts of the work, which must divide the 8 devices"),
        (ops.MatMul, ((2, 1),), "an entry for each input"),
        (ops.Add, ((2,), (2,)), "a number for each dimension"),
        (ops.Softmax, ((1, 2),), "dimension 1 of input 0 is needed whole"),
        (ops.SquaredDifference, ((3, 1), (3, 1)), "which 3 does not divide"),
    ],
)
def test_an_impossible_strategy_names_the_operator_the_dimension_and_the_rule(op, strategy, rule):
    by_hand()
    sharded, count = op().shard(strategy), 1 if op is ops.Softmax else 2
    with pytest.raises(RuntimeError, match=f"{op.__name__} cannot take .*{rule}.*test_sharded.py"):
        ms.explain(lambda x: sharded(*[x] * count), zeros(16, 16))


def test_an_operator_without_a_signature_runs_replicated_and_the_report_says_so():
    by_hand()
    cumulative = ops.CumSum().shard(((8, 1),))
    with pytest.warns(UserWarning, match="CumSum is not followed"):
        report = ms.explain(lambda x: cumulative(x * 2, 1), ROWS)
    assert strategies_of(report, "CumSum") == [((1, 1),)]
    assert "run replicated: CumSum" in str(report)
    assert report.collectives == {"all-gather": 1}
    assert report.collective_bytes == report.predicted["collective_bytes"] == 8 * 16 * 4


def test_strategies_for_outputs_and_numbers():
    by_hand()
    product = ops.MatMul().shard(((2, 4), (4, 1)), ((8, 1),))
    scale, one_hot = ops.Mul().shard(((2, 4), ())), ops.OneHot().shard(((2, 4), (), ()))
    report = ms.explain(
        lambda x, labels: (product(x, x), scale(x, 2), one_hot(labels, 8, 1.0, 0.0)), zeros(16, 16), PICKS[0]
    )
    assert strategies_of(report, "Identity") == [((8, 1),), ((2, 4),)]
    assert strategies_of(report, "Mul") == [((2, 4), ())]


def parts_of(parameter):
    return parameter.size // parameter.__storage__.array.addressable_shards[0].data.size


def trained(network, optimizer=nn.Adam, steps=2):
    step = trainer(network, optimizer)
    return step, [step(ROWS) for _ in range(steps)]


def split_stack():
    network = Stack()
    network.layers[0].matmul.shard(((2, 1), (4, 1)))
    return network


@pytest.fixture
def on_one_device():
    step, losses = trained(Stack())
    return losses, list(step.get_parameters())


@pytest.mark.parametrize("splits_state, parts", [(False, [4, 1]), (True, [8, 8])])
def test_weights_and_their_state_stay_sharded(on_one_device, splits_state, parts):
    by_hand(enable_parallel_optimizer=splits_state)
    step, losses = trained(split_stack())
    assert [parts_of(x) for x in step.weights[::2]] == [4, 1]
    assert [parts_of(x) for x in step.optimizer.moment2[::2]] == parts
    assert_close((losses, list(step.get_parameters())), on_one_device)


def test_a_checkpoint_loads_under_another_plan_and_on_one_device(on_one_device, tmp_path):
    by_hand(enable_parallel_optimizer=True)
    ms.save_checkpoint(trained(split_stack(), steps=1)[0], str(tmp_path / "first.ckpt"))
    for choose in (ms.reset_auto_parallel_context, lambda: by_hand(4)):
        choose()
        step, _ = trained(Stack())
        ms.load_checkpoint(str(tmp_path / "first.ckpt"), step)
        assert_close((step(ROWS), list(step.get_parameters())), (on_one_device[0][1], on_one_device[1]))


def test_sharded_tensors_behave_like_any_others():
    by_hand()
    step, (loss, _) = trained(split_stack())
    weight = step.weights[0]
    before, twin, thawed = weight.asnumpy(), copy.deepcopy(weight), pickle.loads(pickle.dumps(weight))
    kept = weight.value()
    step(ROWS)
    assert_close([twin, thawed, kept], [ms.Tensor(before)] * 3)
    assert_close(weight @ ROWS.T + loss, ms.Tensor(weight.asnumpy() @ ROWS.asnumpy().T + loss.asnumpy()))
    weight[0] = 7
    step.network(ROWS)
    assert parts_of(weight) == 4
    assert weight[0, 3] == 7


@pytest.mark.parametrize("form", ["method", "function"])
def test_a_sharded_cell_is_planned_in_either_mode(mode, form):
    network = Stack()
    expected = ms.value_and_grad(network, 0, network.trainable_params())(ROWS)
    by_search()
    strategies = {"in_strategy": ((2, 1),), "parameter_plan": {"self.layers.0.weight": (4, 1)}}
    sharded = network.shard(**strategies) if form == "method" else ms.shard(network, **strategies)
    assert_close(ms.value_and_grad(sharded, 0, network.trainable_params())(ROWS), expected)
    assert_close(sharded(ROWS), expected[0])
    assert parts_of(network.layers[0].weight) == 4
    assert strategies_of(ms.explain(sharded, ROWS), "MatMul")[0] == ((2, 1), (4, 1))


def test_a_plan_for_a_parameter_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match=r"Did you mean 'layers\.0\.weight'"):
        Stack().shard(None, parameter_plan={"layers.0.wieght": (2, 1)})


def test_recomputed_cells_are_searched_and_save_memory(on_one_device):
    def recomputing(network):
        for layer in network.layers:
            layer.activation = nn.SequentialCell([layer.activation, nn.Tanh(), nn.Tanh()][: len(network.layers) - 1])
            layer.recompute()
        return network

    by_hand()
    step, losses = trained(recomputing(split_stack()))
    assert_close((losses, list(step.get_parameters())), on_one_device)
    network, x = recomputing(Stack(256, 4)), zeros(65536, 256)
    lean = ms.explain(trainer(network), x)
    for layer in network.layers:
        layer.recompute(False)
    assert len(strategies_of(lean, "MatMul")) == 4
    assert lean.predicted["bytes_per_device"] < 0.7 * ms.explain(trainer(network), x).predicted["bytes_per_device"]


def test_state_stays_sharded_when_the_update_is_conditional():
    def run():
        network = split_stack()
        scaler = nn.DynamicLossScaleUpdateCell(2.0**10, 2, 100)
        step = nn.TrainOneStepWithLossScaleCell(network, nn.Momentum(network.trainable_params(), 0.1, 0.9), scaler)
        return [step(ROWS)[0] for _ in range(3)], step.optimizer.moments[0]

    expected = run()
    by_hand()
    found = run()
    assert parts_of(found[1]) == 4
    assert_close(found, expected)


def test_strategies_hold_inside_control_flow():
    product = ops.MatMul(False, True).shard(((2, 4), (1, 4)))

    def function(x):
        while x.abs().sum() < 100:
            x = x + product(x, x) @ x
        return x.sum()

    expected = ms.value_and_grad(function)(ROWS)
    by_hand()
    assert_close(ms.value_and_grad(function)(ROWS), expected)
    assert ((2, 4), (1, 4)) in strategies_of(ms.explain(function, ROWS), "MatMul")


def test_a_cell_with_a_gradient_of_its_own_keeps_the_batch_split():
    class Doubling(nn.Cell):
        def construct(self, x):
            return x.tanh()

        def bprop(self, x, out, dout):
            return (dout * 2,)

    by_hand()
    gradient = ms.grad(Doubling())
    assert_close(gradient(ROWS), ops.full(ROWS.shape, 2.0))
    assert ms.explain(gradient, ROWS).collectives == {}


@pytest.mark.parametrize(("data", "model"), [(2, 2), (1, 4), (4, 1), (1, 2)])
def test_a_bprop_gets_the_share_of_a_gradient_that_each_copy_of_its_output_has(data, model):
    class RowSums(nn.Cell):
        def __init__(self):
            super().__init__()
            self.square, self.sum = ops.Square().shard(((data, model),)), ops.ReduceSum().shard(((data, model),))

        def construct(self, x):
            return self.sum(self.square(x.astype(ms.float32)), 1)

        def bprop(self, x, out, dout):
            return (2 * x * dout[:, None] * model,)

    by_hand(4, full_batch=True)
    assert ms.communication.get_group_size() == 4
    x = normal(4, 8)
    assert_close(ms.grad(RowSums())(x), 2 * x)


def test_second_derivatives():
    network = split_stack()
    penalty = ms.grad(lambda x: ms.grad(network)(x).square().sum() * 1e3, None, network.trainable_params())
    expected = penalty(ROWS)
    by_hand()
    assert_close(penalty(ROWS), expected)


def test_dropout_draws_what_one_device_draws():
    dropout = ops.Dropout(0.5).shard(((2, 4),))

    def draw():
        ms.set_seed(3)
        return ms.jit(lambda x: dropout(x)[0])(ROWS)

    expected = draw()
    by_hand()
    assert_close(draw(), expected)


def test_a_bad_index_raises_and_leaves_the_weights_alone():
    by_hand()
    table = nn.Embedding(16, 8).shard(None, parameter_plan={"embedding_table": (8, 1)})
    step, before = trainer(table), table.embedding_table.value()
    with pytest.raises(RuntimeError, match="but got 16"):
        step(ms.Tensor(np.arange(9, 17)))
    assert_close(table.embedding_table, before)


def test_print_happens_once_and_in_order(capsys):
    @ms.jit
    def function(x):
        print("first", (x * 2).sum())
        print("second")
        return x + 1

    by_hand()
    function(ops.ones((8, 2)))
    assert capsys.readouterr().out.split() == ["first", "32.0", "second"]


def test_an_earlier_program_survives_more_devices(on_one_device):
    import jax

    by_hand()
    step, _ = trained(split_stack(), steps=1)
    by_hand(len(jax.devices()) + 1)
    ms.jit(lambda x: x + 1)(ROWS)
    by_hand()
    assert_close((step(ROWS), list(step.get_parameters())), (on_one_device[0][1], on_one_device[1]))


@pytest.mark.parametrize("optimizer", [nn.FTRL, nn.LazyAdam])
def test_a_split_table_is_updated_by_rows(optimizer):
    class Lookup(nn.Cell):
        def __init__(self):
            super().__init__()
            self.table, self.gather = ms.Parameter(normal(16, 8)), ops.SparseGatherV2().shard(((4, 2), (1,)))

        def construct(self, rows):
            return self.gather(self.table, rows, 0).square().sum()

    def trained(network):
        step = nn.TrainOneStepCell(network, optimizer(network.trainable_params(), learning_rate=0.1))
        for first in (0, 3):
            step(ms.Tensor([first, 9, 9, 14] * 2, ms.int32))
        return network.table.value()

    network = Lookup()
    twin = copy.deepcopy(network)
    ms.reset_auto_parallel_context()
    expected = trained(twin)
    by_hand(8)
    assert_close(trained(network), expected)
