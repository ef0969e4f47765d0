"""The search for a pipeline finds what trying everything finds."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parallel.planning import Stack, by_search, trainer, zeros

import sporax as ms
from sporax import nn
from sporax._src.parallel.pipeline.cuts import Cost, Span, best_spans, cost_of


@st.composite
def layer_costs(draw):
    forward, backward, arrival, once, resting, spared, entering = (draw(st.integers(0, 9)) for _ in range(7))
    return Cost(1 + forward, backward, arrival, once, resting, spared + entering, entering)


def all_spans(length, width):
    for cuts in itertools.combinations(range(1, length), width - 1):
        ends = itertools.pairwise([0, *cuts, length])
        yield from itertools.product(*([Span(a, kept, b) for kept in range(a, b + 1)] for a, b in ends))


@settings(max_examples=60)
@given(st.lists(layer_costs(), min_size=3, max_size=6), st.integers(1, 3), st.integers(1, 6), st.integers(20, 90))
def test_cuts_and_recomputation_equal_brute_force(layers, width, count, capacity):
    in_flight = [min(count, width - stage) for stage in range(width)]

    def seconds(spans):
        stages = [cost_of(layers, span) for span in spans]
        if any(x.resting + held * x.saved + room > capacity for (x, room), held in zip(stages, in_flight, strict=True)):
            return math.inf
        first = sum(x.forward + x.backward for x, _ in stages)
        return first + max((count - 1) * (x.forward + x.backward) + x.once for x, _ in stages)

    found = best_spans(layers, in_flight, count, capacity)
    assert (seconds(found) if found else math.inf) == min(map(seconds, all_spans(len(layers), width)))


def predicted(network, batch):
    return ms.explain(trainer(network, nn.SGD), batch)._pipeline.estimate


def test_searched_cuts_equal_the_best_of_all_stages_by_hand():
    class Uneven(Stack):
        def __init__(self, stages=()):
            super().__init__()
            widths = [64, 512, 32, 256, 256, 16]
            self.layers = nn.CellList([nn.Dense(*pair, activation="tanh") for pair in itertools.pairwise(widths)])
            for layer, stage in zip(self.layers, stages, strict=False):
                layer.pipeline_stage = stage

    by_search(3, pipeline_stages=3)
    ms.parallel.set_cost_model_context(device_flops=1e9)
    assignments = [x for x in itertools.combinations_with_replacement(range(3), 5) if len(set(x)) == 3]
    searched, *by_hand = (predicted(nn.PipelineCell(Uneven(x), 4), zeros(32, 64)) for x in [(), *assignments])
    assert searched == pytest.approx(min(by_hand)) and max(by_hand) > 1.2 * searched


@pytest.mark.parametrize("network_bandwidth", [1e5, 3e6, 1e9])
def test_the_numbers_of_stages_and_micro_batches_equal_brute_force(network_bandwidth):
    ms.parallel.set_cost_model_context(device_flops=1e8, devices_per_machine=2, network_bandwidth=network_bandwidth)

    def given_shape(width, count):
        by_search(4, pipeline_stages=width)
        return predicted(nn.PipelineCell(Stack(64, 4), count), zeros(8, 64))

    by_search(4)
    searched = predicted(ms.parallel.AutoPipeline(Stack(64, 4)), zeros(8, 64))
    pipelines = list(itertools.starmap(given_shape, itertools.product([2, 4], [1, 2, 4, 8])))
    by_search(4, pipeline_stages=1)
    without_stages = ms.explain(trainer(Stack(64, 4), nn.SGD), zeros(8, 64)).predicted["seconds"]
    assert searched == pytest.approx(min(without_stages, *pipelines), rel=1e-3)
