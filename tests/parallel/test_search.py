"""The search, which needs neither values nor devices."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from parallel.planning import RandomNetwork, Stack, by_hand, by_search, plan_of, recipes, strategies_of, trainer, zeros

import sporax as ms
from sporax import ops
from sporax._src.parallel.planner import elimination
from sporax._src.parallel.planner.layouts import ALL_GATHER, ALL_TO_ALL, PERMUTE, SLICE, counts_of, primes, route
from sporax._src.parallel.planner.search import Term, evaluate, search
from sporax.parallel import set_cost_model_context


def every_total(sizes, terms, field):
    total = np.zeros([n for n in sizes if n > 1])
    for term in terms:
        total += getattr(term, field).reshape([n if v in term.scope else 1 for v, n in enumerate(sizes) if n > 1])
    return total


@st.composite
def problems(draw):
    sizes = draw(st.lists(st.integers(1, 4), min_size=2, max_size=7))
    pairs = draw(st.lists(st.sampled_from(list(itertools.combinations(range(len(sizes)), 2))), max_size=14))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    scopes = [(v,) for v in range(len(sizes))] + pairs
    shared = {}  # equal arrays in several places, as in a network of equal layers
    tables = [
        shared.setdefault((shape, rng.integers(2)), tuple(rng.random((2, *shape))))
        for shape in (tuple(sizes[v] for v in scope) for scope in scopes)
    ]
    return sizes, [Term(scope, seconds, memory) for scope, (seconds, memory) in zip(scopes, tables, strict=True)]


@settings(max_examples=200)
@given(problems())
def test_elimination_equals_brute_force(problem):
    sizes, terms = problem
    found = search(sizes, terms, [0] * len(sizes), math.inf)
    assert not found.pinned
    assert found.seconds == pytest.approx(every_total(sizes, terms, "seconds").min())


@settings(max_examples=100)
@given(problems(), st.floats(0.01, 1))
def test_under_a_cap_the_solution_fits_and_its_gap_is_true(problem, share):
    sizes, terms = problem
    terms = [Term(scope, seconds * 1e-3, memory * 1e9) for scope, seconds, memory in terms]
    seconds, memory = (every_total(sizes, terms, field) for field in ("seconds", "memory"))
    cap = memory.min() + share * np.ptp(memory) + 1
    found = search(sizes, terms, [0] * len(sizes), cap)
    assert found.memory <= cap
    assert found.seconds * (1 - found.gap) <= seconds[memory <= cap].min() * (1 + 1e-5)


@given(problems())
def test_a_pinned_search_is_never_worse_than_its_guess(problem):
    sizes, terms = problem
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elimination, "NARROW_BUDGET", 4)
        patch.setattr(elimination, "WIDE_BUDGET", 4)
        found = search(sizes, terms, [0] * len(sizes), math.inf)
    assert found.seconds <= evaluate(terms, [0] * len(sizes)).seconds + 1e-9


@given(recipes(4, 4, ("matmul", "gram", "add", "tanh", "softmax", "transpose")), st.sampled_from([512, 4096]))
def test_the_plan_of_a_small_network_equals_brute_force(recipe, width):
    by_search(4)
    network = RandomNetwork([(*step[:3], None) for step in recipe], 4)
    network.weights = ms.ParameterTuple(ms.Parameter(zeros(width, width), f"large{n}") for n in (1, 2))
    plan = plan_of(ms.grad(network, None, network.weights), zeros(width, width))
    problem = plan._problem
    assume(math.prod(problem.sizes) < 3e6)
    assert plan.solution.seconds == pytest.approx(every_total(problem.sizes, problem.terms, "seconds").min(), rel=1e-9)


@st.composite
def journeys(draw):
    mesh, rank = primes(draw(st.sampled_from([8, 16, 24, 36, 60]))), draw(st.integers(1, 4))

    def layout():
        order, dims = draw(st.permutations(range(len(mesh)))), [draw(st.integers(0, rank)) for _ in mesh]
        return tuple(tuple(axis for axis in order if dims[axis] == dim) for dim in range(rank))

    return mesh, layout(), layout()


@settings(max_examples=200)
@given(journeys())
def test_a_route_arrives_by_simple_steps_that_divide_the_tensor(journey):
    mesh, now, target = journey
    shape = np.lcm(counts_of(mesh, now), counts_of(mesh, target))
    for kind, after in route(mesh, now, target):
        changed = [(old, new) for old, new in zip(now, after, strict=True) if old != new]
        assert len(set(sum(after, ()))) == len(sum(after, ()))
        assert not (shape % counts_of(mesh, after)).any()
        assert {
            SLICE: all(new[: len(old)] == old for old, new in changed),
            ALL_GATHER: all(old[: len(new)] == new for old, new in changed),
            ALL_TO_ALL: len(changed) == 2 and sorted(sum(now, ())) == sorted(sum(after, ())),
            PERMUTE: counts_of(mesh, now) == counts_of(mesh, after),
        }[kind]
        now = after
    assert now == target


def test_a_wide_graph_is_approximated_and_says_so():
    def all_pairs(weights, x):
        heads = [ops.matmul(x, weight) for weight in weights]
        return sum((a * b).sum() for a, b in itertools.combinations(heads, 2))

    by_search(64)
    weights = ms.ParameterTuple(ms.Parameter(zeros(1024, 1024), f"w{n}") for n in range(10))
    report = ms.explain(ms.grad(lambda x: all_pairs(weights, x), None, weights), zeros(8192, 1024))
    assert "approximate" in str(report)
    assert report.predicted["seconds"] <= report._plan.data_parallel.seconds


def test_the_users_strategies_are_fixed_choices():
    by_search(16)
    network = Stack(256)
    network.layers[1].matmul.shard(((1, 2), (8, 2)))
    report = ms.explain(trainer(network), zeros(65536, 256))
    assert strategies_of(report, "MatMul")[1] == ((1, 2), (8, 2))
    assert "exact" in str(report)


def test_slow_links_keep_the_work_on_each_device_unless_all_must_be_used():
    def parts():
        return [math.prod(x) for x, _ in strategies_of(ms.explain(trainer(Stack(256)), zeros(65536, 256)), "MatMul")]

    by_search(8)
    assert parts() == [8, 8]
    set_cost_model_context(link_latency=1.0)
    assert parts() == [1, 1]
    ms.set_algo_parameters(fully_use_devices=True)
    assert "all-reduce" in str(ms.explain(trainer(Stack(256)), zeros(65536, 256))).partition("Predicted")[0]


@pytest.mark.parametrize("bad", [{"link_bandwidth": 0}, {"device_flops": -1.0}, {"link_latency": -1e-6}])
def test_impossible_hardware_is_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        set_cost_model_context(**bad)


def test_a_cap_on_memory_trades_time_for_it_until_nothing_fits():
    by_search(8)
    step, x = trainer(Stack(2048, 6)), zeros(65536, 2048)
    free = ms.explain(step, x).predicted
    set_cost_model_context(device_memory_capacity=free["bytes_per_device"] * 0.85)
    report = ms.explain(step, x)
    assert report.predicted["bytes_per_device"] <= free["bytes_per_device"] * 0.85
    assert report.predicted["seconds"] > free["seconds"]
    assert "cap on memory binds" in str(report)
    set_cost_model_context(device_memory_capacity=2**20)
    with pytest.raises(RuntimeError, match=r"fits in 1 MiB on each: the leanest needs [\d.]+ MiB"):
        ms.explain(step, x)


def test_by_hand_an_operator_without_a_strategy_splits_the_batch():
    by_hand(8)
    step = trainer(Stack())
    ms.common.api._cell_graph_executor.compile(step, zeros(32, 16))
    found = ms.common.api._cell_graph_executor._get_shard_strategy(step)
    assert found["Default/network-Stack/layers-CellList/0-Dense/MatMul-op0"] == [[8, 1], [1, 1]]


def test_set_data_parallel_keeps_the_search_out():
    by_search(8)
    network = Stack(4096)
    network.layers[0].set_data_parallel()
    first, second = strategies_of(ms.explain(trainer(network), zeros(16, 4096)), "MatMul")
    assert first == ((8, 1), (1, 1)) != second


def test_auto_parallel_brings_its_own_settings():
    from sporax.parallel.auto_parallel import AutoParallel

    ms.set_auto_parallel_context(device_num=8)
    wrapped = AutoParallel(Stack())
    assert strategies_of(ms.explain(trainer(wrapped), zeros(32, 16)), "MatMul") == [((8, 1), (1, 1))] * 2
    assert ms.get_auto_parallel_context("parallel_mode") == "stand_alone"
    wrapped.pipeline(stages=2)
    for number, layer in enumerate(wrapped.network.layers):
        layer.pipeline_stage = number
    assert strategies_of(ms.explain(wrapped, zeros(32, 16)), "MatMul") == [((4, 1), (1, 1))] * 2


def test_planning_needs_no_weights_and_no_devices():
    program = """
import jax, numpy, sporax as ms
ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=4096)
network = ms.nn.Dense(2**19, 2**19)
step = ms.nn.TrainOneStepCell(network, ms.nn.Adam(network.trainable_params()))
report = ms.explain(step, ms.Tensor(numpy.zeros((1, 2**19), "float32")))
assert 2**30 <= report.predicted["bytes_per_device"] <= 2**34 and "4096 devices" in str(report)
assert len(jax.devices()) == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
