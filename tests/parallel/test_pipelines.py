"""Pipelines give what one device gives, and hold on each stage only what it needs."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from parallel.planning import assert_close, by_hand, by_search, normal, trainer, zeros

import sporax as ms
from sporax import nn, ops
from sporax._src.parallel.pipeline.schedule import Schedule


class Block(nn.Cell):
    def __init__(self, width, extra=None):
        super().__init__()
        self.widen, self.narrow = nn.Dense(width, 2 * width), nn.Dense(2 * width, width)
        self.extra = extra or nn.Identity()

    def construct(self, x):
        return x + self.narrow(self.extra(ops.tanh(self.widen(x))))


class Language(nn.Cell):
    """Its first and last layers share a table."""

    def __init__(self, stages, width=8, extra=lambda width: None, split=None):
        super().__init__()
        ms.set_seed(0)
        self.words = nn.Embedding(16, width)
        self.blocks = nn.CellList([Block(width, extra(2 * width)) for _ in stages])
        for block, stage in zip(self.blocks, stages, strict=True):
            if stage is not None:
                block.pipeline_stage = stage
            if split:
                block.widen.matmul.shard(((split[0], 1), (split[1], 1)))
                block.narrow.matmul.shard((split, (1, split[1])))

    def construct(self, tokens, labels):
        x = self.words(tokens)
        for block in self.blocks:
            x = block(x)
        return ops.cross_entropy(ops.MatMul(transpose_b=True)(x, self.words.embedding_table), labels)


def batch(size):
    return [ms.Tensor(np.random.default_rng(seed).integers(0, 16, size), ms.int32) for seed in (1, 2)]


def momentum(network):
    return nn.TrainOneStepCell(network, nn.Momentum(network.trainable_params(), 0.1, 0.9)).set_train()


def trained(step, data, steps=2):
    losses = [step(*data) for _ in range(steps)]
    return [*(loss[0] if isinstance(loss, tuple) else loss for loss in losses), *step.get_parameters()]


def assert_equals_one_device(make_step, data, plan):
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.PYNATIVE_MODE)
    expected = trained(make_step(), data)
    ms.set_context(mode=ms.GRAPH_MODE)
    plan()
    step = make_step()
    assert_close(trained(step, data), expected)
    return step


@st.composite
def pipelines(draw):
    width, laps = draw(st.sampled_from([(2, 1), (3, 1), (2, 2)]))
    split = draw(st.sampled_from([(2, 2), (2, 1), (1, 2), (1, 1)]))
    return width, laps, split, draw(st.integers(1, 5)), draw(st.sampled_from(["1f1b", "gpipe"])), draw(st.booleans())


@settings(max_examples=2)
@example((3, 1, (2, 2), 4, "1f1b", True))
@given(pipelines())
def test_losses_and_gradients_equal_one_device(case):
    width, laps, split, count, scheduler, recomputes = case

    def gradients():
        network = Language(list(range(width)) * laps, split=split)
        network.blocks[0].recompute(recomputes)
        weights = network.trainable_params()
        return ms.value_and_grad(nn.PipelineCell(network, count), None, weights)(*batch(4 * count))

    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.PYNATIVE_MODE)
    expected = gradients()
    ms.set_context(mode=ms.GRAPH_MODE)
    config = {"pipeline_interleave": laps > 1, "pipeline_scheduler": scheduler}
    by_hand(width * split[0] * split[1], pipeline_stages=width, pipeline_config=config)
    assert_close(gradients(), expected)


def test_state_passes_from_one_micro_batch_to_the_next_without_holding_up_the_stages():
    def extra(width):
        return nn.SequentialCell(nn.BatchNorm1d(width), nn.Dropout(p=0.3))

    def make_step():
        return momentum(nn.PipelineCell(Language([0, 1], extra=extra), 3))

    step = assert_equals_one_device(make_step, batch(24), lambda: by_hand(4, pipeline_stages=2))
    assert passes_of(step, batch(24)) == ["FFBFBB", "FBFBFB"]


def passes_of(step, data):
    pieces = ms.explain(step, *data)._on_stages.pieces
    runs = [order.piece for order in pieces.orders if order.piece and order.piece.spot.loop]
    return ["".join("FB"[x.spot.is_backward] for x in runs if x.stage == stage) for stage in (0, 1)]


class Clipped(nn.TrainOneStepWithLossScaleCell):
    """A step as libraries write it, whose update depends on all stages' gradients."""

    def construct(self, *inputs):
        loss = self.network(*inputs)
        status, scale = self.start_overflow_check(loss, self.scale_sense)
        gradients = self.grad(self.network, self.weights)(*inputs, ops.ones_like(loss) * scale)
        gradients = ops.clip_by_global_norm([x / scale for x in gradients], 0.1)
        if not self.process_loss_scale(self.get_overflow_status(status, gradients)):
            self.optimizer(gradients)
        return loss


def test_a_conditional_update_leaves_each_weight_and_its_state_on_its_stage():
    def make_step():
        network = nn.PipelineCell(Language([0, 1]), 2)
        return Clipped(network, nn.Adam(network.trainable_params()), nn.DynamicLossScaleUpdateCell(4, 2, 1))

    step = assert_equals_one_device(make_step, batch(8), lambda: by_hand(2, pipeline_stages=2))
    assert passes_of(step, batch(8)) == ["FFBB", "FBFB"]
    on_stages = ms.explain(step, *batch(8))._on_stages
    copied = {order.reads[0].value.shape for order in on_stages.pieces.orders if order.piece is None}
    assert {shape for shape in copied if len(shape) > 1} == {(4, 8), (16, 8)}  # activations and the shared table
    step(*batch(8))
    for parameter in step.get_parameters():
        if "blocks" in parameter.name:
            assert [x.id for x in parameter.__storage__.array.devices()] == [int("blocks.1" in parameter.name)]


class Accumulating(nn.TrainOneStepCell):
    """A step as MindSpore's pipelines are written: it finds its gradients in Parameters with a special name."""

    def __init__(self, network):
        super().__init__(network, nn.Momentum(network.trainable_params(), 0.1, 0.9))
        self.totals = self.weights.clone(prefix="accu_grads", init="zeros")

    def construct(self, *inputs):
        loss = self.network(*inputs)
        self.grad(self.network, self.weights)(*inputs, ops.ones_like(loss))
        self.optimizer(self.totals)
        for total in self.totals:
            ops.assign(total, ops.zeros_like(total))
        return loss


@pytest.mark.parametrize(("wrapper", "stages"), [(nn.PipelineCell, 2), (nn.GradAccumulationCell, 1)])
def test_gradients_arrive_in_the_parameters_named_accu_grads(wrapper, stages):
    expected = trained(momentum(wrapper(Language([0, 1]), 2)), batch(8))
    by_hand(2, pipeline_stages=stages)
    step = Accumulating(wrapper(Language([0, 1]), 2))
    assert_close(trained(step, batch(8))[:4], expected[:4])
    assert all(total.__storage__.array.devices() == weight.__storage__.array.devices()
               for total, weight in zip(step.totals[2:], step.weights[2:], strict=True))  # fmt: skip


def test_a_models_step_averages_the_gradients_of_micro_batches():
    whole = momentum(Language([0, 1]))
    whole(*batch(8))
    by_hand(2, pipeline_stages=2)
    network = nn.PipelineCell(Language([0, 1]), 4)
    ms.amp.build_train_network(network, nn.Momentum(network.trainable_params(), 0.1, 0.9))(*batch(8))
    assert_close(network.trainable_params(), whole.network.trainable_params())


def test_one_process_can_name_the_group_of_a_pipelines_ranks():
    by_hand(4, pipeline_stages=2, full_batch=True)
    ms.communication.create_group("stages", [0, 2])
    with pytest.raises(NotImplementedError, match="cannot be part of a planned program"):
        ops.AllReduce(group="stages")(normal(2))
    ms.communication.destroy_group("stages")


class Dense(nn.Cell):
    def __init__(self, depth, width):
        super().__init__()
        ms.set_seed(0)
        self.layers = nn.SequentialCell([nn.Dense(width, width, activation="tanh") for _ in range(depth)])

    def construct(self, x):
        return self.layers(x).square().mean()


def in_two_stages(count, width, **settings):
    by_hand(2, pipeline_stages=2, **settings)
    stages = {f"layers.{number}": number // 2 for number in range(4)}
    return momentum(ms.parallel.nn.Pipeline(Dense(4, width), count, stage_config=stages))


def test_by_xlas_figures_a_stage_holds_only_its_own_weights():
    report, weight = ms.explain(in_two_stages(2, 256), zeros(2, 256)), 256 * 256 * 4
    for piece, compiled in report._on_stages.executables.items():
        assert len(compiled.runtime_executable().local_devices()) == 1
        assert compiled.memory_analysis().argument_size_in_bytes < 2 * 3.1 * weight, piece  # with gradient and moment
    assert all(2 * 3 * weight < size < 2 * 4.1 * weight for size in report.bytes_per_stage)


def test_by_xlas_figures_only_gpipes_activations_grow_with_the_micro_batches():
    def beside_the_batch(count, scheduler):
        step, x = in_two_stages(count, 8, pipeline_scheduler=scheduler), zeros(512 * count, 8)
        first, second = ms.explain(step, x).bytes_per_stage
        return first - x.nbytes, second

    assert beside_the_batch(16, "1f1b") == beside_the_batch(4, "1f1b")
    assert beside_the_batch(16, "gpipe")[0] > 3 * beside_the_batch(4, "1f1b")[0]


def test_devices_sum_a_products_gradient_once_a_step():
    def reduced(count):
        network = Dense(2, 64)
        by_hand(4, pipeline_stages=2)
        step = momentum(nn.PipelineCell(network, count, {"layers.0": 0, "layers.1": 1}))
        return ms.explain(step, zeros(4 * count, 64)).collective_bytes

    assert 2 * 64 * 64 * 4 < reduced(8) < 2.5 * 64 * 64 * 4


@pytest.mark.parametrize(("width", "laps", "count"), list(itertools.product([2, 4], [1, 3], [4, 8])))
def test_a_schedule_idles_only_while_its_pipe_fills_and_drains(width, laps, count):
    timeline = Schedule(tuple(range(width)) * laps, count).timeline([1] * width * laps, [2] * width * laps)
    assert max(end for _, end in timeline.values()) == 3 * (count * laps + width - 1)


@pytest.mark.parametrize(("width", "laps"), [(2, 1), (4, 1), (2, 2), (4, 3)])
def test_ranks_that_wait_for_each_other_at_every_copy_still_keep_the_schedule(width, laps):
    by_hand(width, pipeline_stages=width, pipeline_config={"pipeline_interleave": True})
    stages = {f"layers.{number}": number % width for number in range(width * laps)}
    step = momentum(nn.PipelineCell(Dense(width * laps, 4), 8, stages))
    clocks = [0] * width
    for order in ms.explain(step, zeros(8, 4))._program._pieces.orders:
        if order.piece is None:
            source, target = order.reads[0].stage, order.writes[0].stage
            clocks[source] = clocks[target] = max(clocks[source], clocks[target])
        elif order.piece.spot.loop:
            clocks[order.piece.stage] += 1 + order.piece.spot.is_backward
    filling = (3 if laps == 1 else 5) * (width - 1)
    assert max(clocks) == 3 * 8 * laps + filling


def test_a_failed_step_changes_no_weight():
    by_hand(2, pipeline_stages=2)
    step, (tokens, labels) = momentum(nn.PipelineCell(Language([0, 1]), 2)), batch(8)
    step(tokens, labels)
    before = [x.copy() for x in step.get_parameters()]
    labels[1] = 99
    with pytest.raises(RuntimeError, match="but got 99"):
        step(tokens, labels)
    assert_close(list(step.get_parameters()), before)


def test_stages_need_no_pipeline_cell_and_print_in_order(capsys):
    network = Language([0, 1])
    for number, block in enumerate(network.blocks):
        block.register_forward_hook(lambda *_, number=number: print(ms.Tensor(number)))
    expected = network(*batch(4))
    printed = capsys.readouterr().out
    by_hand(4, pipeline_stages=2)
    assert_close(network(*batch(4)), expected)
    assert capsys.readouterr().out == printed
    assert [any("blocks.1" in name for name in stage) for stage in ms.explain(network, *batch(4)).stages] == [
        False,
        True,
    ]


def test_a_network_that_keeps_a_tensor_has_its_micro_batches_unrolled():
    class Keeping(Language):
        def construct(self, tokens, labels):
            self.loss = super().construct(tokens, labels)
            return self.loss

    with pytest.warns(UserWarning, match="captured one by one"):
        assert_equals_one_device(
            lambda: momentum(nn.PipelineCell(Keeping([0, 1]), 2)), batch(4), lambda: by_hand(2, pipeline_stages=2)
        )


def test_a_gradient_that_needs_the_whole_loss_waits_for_it():
    def gradients():
        network = nn.PipelineCell(Dense(2, 4), 3, {"layers.0": 0, "layers.1": 1})
        return ms.grad(lambda x: network(x).sqrt(), 0, network.trainable_params())(normal(6, 4))

    expected = gradients()
    by_hand(2, pipeline_stages=2)
    assert_close(gradients(), expected)


@pytest.mark.parametrize(
    ("stages", "devices", "message"),
    [
        ([0, 2], 2, r"blocks.1 \(Block\) has pipeline_stage=2, but with pipeline_stages=2 the last is 1"),
        ([1, 0], 2, r"blocks.1 \(Block\) is in pipeline stage 0, but needs a result of .*blocks.0 \(Block\)"),
        ([0, 0], 2, r"no Cell has pipeline_stage=1. There is .*blocks.1 \(Block\) in stage 0"),
        ([None, None], 2, "has no Cell with a pipeline_stage"),
        ([0, 1], 3, "pipeline_stages=2 must divide the 3 devices"),
    ],
)
def test_an_impossible_assignment_names_the_cell(stages, devices, message):
    by_hand(devices, pipeline_stages=2)
    with pytest.raises(RuntimeError, match=message):
        nn.PipelineCell(Language(stages), 2).compile(*batch(4))


def test_stages_are_checked_where_they_are_set_and_where_a_tensor_decides():
    network = Language([0, 1])
    with pytest.raises(KeyError, match=r"no Cell 'block.0'.*blocks.0"):
        nn.PipelineCell(network, 2, {"block.0": 0})
    with pytest.raises(ValueError, match="Block needs 'pipeline_stage'"):
        network.blocks[0].pipeline_stage = -1
    by_hand(2, pipeline_stages=2)
    with pytest.raises(RuntimeError, match=r"must stay in one pipeline stage, but .*Block of stage 0"):
        ms.jit(lambda x: network.blocks[0](x) if x.sum() > 0 else network.blocks[1](x))(normal(2, 8))


def test_a_searched_pipeline_that_recomputes_equals_one_device():
    def plan():
        by_search(2, pipeline_stages=2)
        ms.parallel.set_cost_model_context(device_memory_capacity=60_000)

    def make_step():
        return momentum(nn.PipelineCell(Language([None] * 6, extra=lambda _: nn.Dropout(p=0.2)), 4))

    step = assert_equals_one_device(make_step, batch(256), plan)
    assert "layers" in str(ms.explain(step, *batch(256))).partition("Recomputed")[2]


def test_the_search_chooses_stages_and_micro_batches_where_machines_are_far_apart(tmp_path):
    def plan(**hardware):
        by_search(4)
        slow = {"device_flops": 1e6, "devices_per_machine": 2, "network_bandwidth": 1e4, "network_latency": 0}
        ms.parallel.set_cost_model_context(**slow | hardware)

    def make_step():
        return trainer(ms.parallel.AutoPipeline(Dense(4, 32)), nn.SGD)

    report = ms.explain(assert_equals_one_device(make_step, [normal(16, 32)], plan), normal(16, 32))
    assert len(report.stages) > 1 and report.micro_batches > 1
    report.save(tmp_path / "plan.html")
    assert (tmp_path / "plan.html").read_text().count("<rect") == len(report.stages) * (2 * report.micro_batches + 1)
    plan(devices_per_machine=4)
    assert len(ms.explain(make_step(), normal(16, 32)).stages) == 1
