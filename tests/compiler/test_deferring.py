"""Eager code whose operators are deferred, and compiled when they repeat, still behaves as eager code."""

import concurrent.futures
import contextlib
import copy
import pickle
import traceback
from unittest import mock

import numpy as np
import pytest
import tiers
from hypothesis import given, settings
from hypothesis import strategies as st

import sporax as ms
from sporax import Tensor, nn, ops
from sporax._src.backend import eager, uses
from sporax._src.compiler.eager import deferring, sequences, trace
from sporax._src.compiler.run import ledger, program, waiting
from sporax._src.core import context

SIDE = 400  # a square of this side is too large to be computed at once


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """No history, and a count of the sequences that are compiled."""
    deferring.flush()
    monkeypatch.setattr(deferring._thread, "rest", 0)
    monkeypatch.setattr(sequences, "_known", sequences._Known())
    with mock.patch.object(sequences, "compile_graph", wraps=sequences.compile_graph) as spy:
        yield spy


def large(value=1.0):
    return Tensor(np.full((SIDE, SIDE), value, np.float32))


def is_pending(x):
    return x.__storage__.read().array is None


def training(dropout=0.0):
    ms.set_seed(0)
    net = nn.SequentialCell(nn.Dense(SIDE, SIDE), nn.ReLU(), nn.Dropout(p=dropout), nn.Dense(SIDE, 4)).set_train()
    loss = nn.WithLossCell(net, nn.CrossEntropyLoss())
    return net, nn.TrainOneStepCell(loss, nn.Adam(net.trainable_params(), 1e-4, eps=1e-3))


def batch(step, size=SIDE):
    random = np.random.default_rng(step)
    return Tensor(random.normal(size=(size, SIDE)), ms.float32), Tensor(random.integers(4, size=size), ms.int32)


def test_large_work_waits_for_its_reader_and_small_work_does_not():
    x = large() + 1
    assert is_pending(x) and not is_pending(ops.ones(3) + 1)
    assert (x.shape, x.dtype) == ((SIDE, SIDE), ms.float32) and is_pending(x)
    assert x[0, 0].item() == 2 and not is_pending(x)


@pytest.mark.parametrize("setting", ["SPORAX_DEFER", {"pynative_synchronize": True}, {"deterministic": "ON"}])
def test_deferring_can_be_turned_off(setting, monkeypatch):
    with mock.patch.dict(context.options):
        monkeypatch.setenv(setting, "off") if isinstance(setting, str) else ms.set_context(**setting)
        assert not is_pending(large() + 1)


def test_the_switch_shows_what_runs_and_refuses_other_words(monkeypatch, capsys):
    monkeypatch.setenv("SPORAX_DEFER", "show")
    assert (large() * 2 + 1).sum().item() == 3 * SIDE**2
    assert f"ran 3 deferred operators for {__file__}" in capsys.readouterr().err
    monkeypatch.setenv("SPORAX_DEFER", "no")
    with pytest.raises(ValueError, match="SPORAX_DEFER"):
        large() + 1


def test_no_operator_of_a_first_step_is_compiled_alone():
    net = nn.SequentialCell(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten())
    net = nn.SequentialCell(net, nn.Dropout(p=0.1), nn.Dense(16 * 24 * 24, 4))
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.Adam(net.trainable_params()))
    with mock.patch.object(uses.Use, "executable", None):
        assert np.isfinite(step.set_train()(ops.ones((32, 3, 48, 48)), ops.zeros(32, ms.int32)).item())


def test_a_steady_loop_is_compiled_and_trains_as_it_would_at_once(compiles, monkeypatch):
    def losses():
        _, step = training(dropout=0.2)
        return [step(*batch(number)).item() for number in range(8)]

    found, count = losses(), compiles.call_count
    monkeypatch.setenv("SPORAX_DEFER", "off")
    np.testing.assert_allclose(found, losses(), rtol=1e-4)
    assert 1 <= count == compiles.call_count <= 2


def test_python_and_hooks_run_at_each_step_and_see_real_values():
    net, step = training()
    seen = []
    net[0].register_forward_hook(lambda cell, inputs, output: seen.append(output.asnumpy()))
    for number in range(6):
        x, labels = batch(number)
        expected = x.asnumpy() @ net[0].weight.asnumpy().T + net[0].bias.asnumpy()
        step(x, labels)
        np.testing.assert_allclose(seen[number], expected, atol=1e-4)


def test_a_number_that_starts_to_vary_is_not_stale_and_costs_one_more_compile(compiles):
    x = large()
    for gain in [2] * 6 + list(range(3, 20)):
        assert (ops.relu(x * gain + 1) - x).mean().item() == pytest.approx(gain)
    assert compiles.call_count == 2


def test_shapes_that_keep_changing_are_never_compiled(compiles):
    _, step = training()
    for number in range(12):
        step(*batch(number, SIDE + number))
    assert compiles.call_count == 0


def test_an_operator_that_changes_after_its_call_does_not_change_the_result():
    total, x = ops.ReduceSum(keep_dims=True), large() + 1
    result = total(x, 0)
    total.add_prim_attr("keep_dims", False)
    assert result.asnumpy().shape == (1, SIDE)


def test_a_later_write_through_numpy_does_not_reach_deferred_work():
    array = np.ones((SIDE, SIDE), np.float32)
    x = Tensor.from_numpy(array)
    doubled, rows = x * 2, x[:300] + 0
    array[:] = 5
    assert doubled.max().item() == 2 and rows.max().item() == 1


def test_an_error_is_raised_at_its_line():
    x = large() + 1
    with pytest.raises(ValueError, match="MatMul") as caught:
        x @ ops.ones((3, 3))
    assert traceback.extract_tb(caught.tb)[0].line == "x @ ops.ones((3, 3))"
    assert x.mean().item() == 2


def test_an_index_out_of_range_is_raised_at_its_line_also_in_a_compiled_loop():
    table = large()
    for limit in [1] * 6 + [SIDE]:
        indices = (large(limit) + 0).astype(ms.int32)[0]
        if limit < SIDE:
            assert table[indices].sum().item() == SIDE**2
    with pytest.raises(RuntimeError, match=f"got {SIDE}"):
        table[indices]


def test_a_pending_tensor_prints_pickles_and_copies():
    for read in (str, lambda x: str(pickle.loads(pickle.dumps(x))), lambda x: str(copy.deepcopy(x))):
        assert read(large() + 6) == str(large(7))


@settings(max_examples=8)
@given(st.integers(0, 80))
def test_ctrl_c_in_deferred_work_leaves_whole_parameters(operators):
    (net, step), (twin, twin_step) = training(), training()
    twin_step(*batch(0))
    run, calls = eager.run, iter(range(10**6))

    def interrupted(op, inputs):
        if deferring._thread.trace and deferring._thread.trace.is_closed and next(calls) == operators:
            raise KeyboardInterrupt
        return run(op, inputs)

    before = [x.asnumpy().copy() for x in net.trainable_params()]
    with (
        mock.patch.object(eager, "run", interrupted),
        mock.patch.object(ledger.Ledger, "pays", return_value=False),
        contextlib.suppress(KeyboardInterrupt),
    ):
        step(*batch(0))
    for ours, old, new in zip(net.trainable_params(), before, twin.trainable_params(), strict=True):
        assert np.array_equal(ours.asnumpy(), old) or np.allclose(ours.asnumpy(), new.asnumpy(), atol=1e-6)


def test_threads_read_what_others_have_deferred():
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        x, found = large(0), []
        for _ in range(60):
            x = x + 1
            found.append(pool.submit(lambda y: (y * 2).max().item(), x))
        assert [each.result() for each in found] == list(range(2, 122, 2))


def test_a_loop_that_reads_nothing_has_bounded_pending_work(monkeypatch):
    monkeypatch.setattr(trace, "MOST_STEPS", 16)
    x = large(0)
    for _ in range(100):
        x = x + 1
        assert len(deferring._thread.trace.steps) <= 16
    assert x.max().item() == 100


def test_a_loop_that_reads_nothing_does_not_keep_its_batches(monkeypatch):
    monkeypatch.setattr(trace, "MOST_ORPHANED", 4 * SIDE**2)
    total, weights = large(0), [large() for _ in range(20)]
    for weight in weights:
        total = total + weight
    assert len(deferring._thread.trace.steps) == 20
    for _ in range(40):
        total = total + large()
        assert len(deferring._thread.trace.inputs) <= 30
    assert total.max().item() == 60


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("read", [lambda x: x * 1, lambda x: x.T.copy(), lambda x: x.reshape(-1) + 0, ops.identity])
@pytest.mark.parametrize("writer", ["numpy", "subscript", "optimizer", "set_data"])
def test_a_result_keeps_the_values_from_before_a_write(writer, read, compiled):
    weight = ms.Parameter(large(2), "weight")
    optimizer = nn.SGD([weight], 1.0)
    optimizer((large(),))
    with mock.patch.object(ledger.Ledger, "pays", return_value=compiled):
        before = read(weight)
        if writer == "numpy":
            weight.asnumpy()[:] = 0
        elif writer == "subscript":
            weight[0] = weight[1] = 0
        else:
            optimizer((large(),)) if writer == "optimizer" else weight.set_data(large(0))
        assert weight[0, 0].item() == 0 and before.min().item() == 1


def test_the_pieces_around_a_read_in_compiled_code_fall_back_and_compile(compiles):
    captures = []

    @ms.jit
    def step(x):
        captures.append(None)
        y = ops.relu(x @ x + 1)
        return ((y / float(y.asnumpy()[0, 0])) @ x + 1).mean()

    with pytest.warns(UserWarning, match="eagerly"):
        assert [step(large()).item() for _ in range(8)] == [SIDE + 1] * 8
    assert compiles.call_count == 2


def test_a_graph_that_would_compile_for_long_starts_without_that(graph_mode, monkeypatch):
    def losses():
        _, step = training(dropout=0.2)
        return [step(*batch(number, 16)).item() for number in range(4)]

    expected = losses()
    monkeypatch.setattr(ledger, "LONG_WAIT", 0)
    with mock.patch.object(program, "compile_graph", side_effect=AssertionError):
        np.testing.assert_allclose(losses(), expected, rtol=1e-4)


def test_an_optimizer_s_many_weights_do_not_put_off_its_compile(monkeypatch):
    monkeypatch.setattr(ledger, "LONG_WAIT", 1)
    monkeypatch.setattr(program, "LONG_WAIT", 1)
    weights = [ms.Parameter(ops.ones(2), f"w{number}") for number in range(70)]
    gradients = tuple(ops.ones(2) * (-1) ** (number % 3) for number in range(70))
    with mock.patch.object(program.Program, "_interpret", side_effect=AssertionError):
        ms.mint.optim.AdamW(weights, 0.5, weight_decay=0.5)(gradients)
    np.testing.assert_allclose(ops.stack(weights).asnumpy(), 0.75 - 0.5 * ops.stack(gradients).asnumpy(), rtol=1e-4)


def test_a_fault_in_an_interpreted_graph_changes_no_weight(graph_mode, monkeypatch):
    monkeypatch.setattr(ledger, "LONG_WAIT", 0)
    net, step = training()
    before = net[0].weight.asnumpy().copy()
    with pytest.raises(Exception, match="got 9"):
        step(ops.ones((2, SIDE)), Tensor([0, 9], ms.int32))
    np.testing.assert_array_equal(net[0].weight.asnumpy(), before)


def test_in_graph_mode_only_the_first_few_shapes_and_those_that_stay_are_compiled(graph_mode):
    _, step = training()
    with mock.patch.object(program, "compile_graph", wraps=program.compile_graph) as spy:
        for size in range(8, 15):
            step(*batch(0, size))
        assert spy.call_count == 3
        for _ in range(12):
            step(*batch(0, 14))
        assert spy.call_count == 4


def test_a_long_wait_says_what_is_being_compiled(monkeypatch, capsys):
    monkeypatch.setattr(waiting, "PATIENCE", 0)

    def slow(x):
        return x + 1

    ms.jit(slow)(ops.ones(2))
    assert "slow, of 1 operators, for " + __file__ in capsys.readouterr().err


@pytest.mark.parametrize("compiled", [False, True])
def test_only_values_that_are_held_are_stored(compiled):
    with tiers.deferred(compiled):
        kept = ops.ones(3) * 2
        result = ops.tanh(kept + 1) * 3
        assert result.sum().item() == pytest.approx(9 * np.tanh(3))
        (sequence,) = sequences._known.sequences.values()
        assert len(sequence._wanted) == 3 and kept.asnumpy().tolist() == [2, 2, 2]
