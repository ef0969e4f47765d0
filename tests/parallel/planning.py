"""What the tests of the planner share."""

import itertools
import math

import numpy as np
from hypothesis import strategies as st

import sporax as ms
from sporax import nn, ops


def by_hand(devices=8, **settings):
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=devices, **settings)


def by_search(devices=8, **settings):
    ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=devices, **settings)


def normal(*shape, seed=0):
    return ms.Tensor(np.random.default_rng(seed).normal(size=shape).astype(np.float32) / shape[-1] ** 0.5)


def zeros(*shape, dtype=ms.float32):
    """A tensor that takes no memory."""
    return ms.Tensor(shape=shape, dtype=dtype, init=ms.common.initializer.Zero())


def assert_close(found, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    else:
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=2e-4, atol=2e-5)


def plan_of(function, *inputs):
    return ms.explain(function, *inputs)._plan


def strategies_of(report, operator):
    return [strategy for name, strategy in report.strategies.items() if f"/{operator}-op" in f"/{name}"]


def trainer(network, optimizer=nn.Adam):
    return nn.TrainOneStepCell(network, optimizer(network.trainable_params(), 0.01)).set_train()


class Stack(nn.Cell):
    def __init__(self, width=16, depth=2):
        super().__init__()
        ms.set_seed(0)
        self.layers = nn.CellList([nn.Dense(width, width, activation="tanh") for _ in range(depth)])

    def construct(self, x):
        for layer in self.layers:
            x = layer(x)
        return x.square().mean()


# Operators on square matrices: how to make one, how to call it, and its strategy for some counts.
OPERATORS = {
    "matmul": (ops.MatMul, lambda op, x, y, w: op(x, w), lambda a, b, c: ((a, b), (b, c))),
    "gram": (lambda: ops.MatMul(False, True), lambda op, x, y, w: op(x, y), lambda a, b, c: ((a, b), (c, b))),
    "add": (ops.Add, lambda op, x, y, w: op(x, y), lambda a, b, c: ((a, b), (a, b))),
    "scale": (ops.Mul, lambda op, x, y, w: op(x, w[0]), lambda a, b, c: ((a, b), (b,))),
    "tanh": (ops.Tanh, lambda op, x, y, w: op(x), lambda a, b, c: ((a, b),)),
    "softmax": (ops.Softmax, lambda op, x, y, w: op(x), lambda a, b, c: ((a, 1),)),
    "transpose": (ops.Transpose, lambda op, x, y, w: op(x, (1, 0)), lambda a, b, c: ((a, b),)),
    "centre": (lambda: ops.ReduceMean(True), lambda op, x, y, w: y - op(x, 0), lambda a, b, c: ((a, b),)),
    "join": (ops.Concat, lambda op, x, y, w: op((x, y))[::2], lambda a, b, c: ((1, b), (1, b))),
    "fold": (
        ops.Transpose,
        lambda op, x, y, w: op(x.reshape(len(x), 2, -1), (0, 2, 1)).reshape(x.shape),
        lambda a, b, c: ((a, math.gcd(b, 2), math.gcd(c, 2)),),
    ),
}


def recipes(devices, most, names=tuple(OPERATORS)):
    """Random graphs: each step names an operator, two earlier results, and counts for a valid strategy or None."""
    divisors = [n for n in range(1, devices + 1) if devices % n == 0]
    counts = [found for found in itertools.product(divisors, repeat=3) if devices % math.prod(found) == 0]
    earlier = st.integers(0, most)
    step = st.tuples(st.sampled_from(names), earlier, earlier, st.sampled_from([*counts[::-1], None]))
    return st.lists(step, min_size=2, max_size=most)


class RandomNetwork(nn.Cell):
    def __init__(self, recipe, width):
        super().__init__()
        self.weights = ms.ParameterTuple(ms.Parameter(normal(width, width, seed=n), f"w{n}") for n in (1, 2))
        self.steps = []
        for name, first, second, counts in recipe:
            make, call, strategy = OPERATORS[name]
            self.steps.append((make().shard(counts and strategy(*counts)), call, first, second))

    def construct(self, x):
        found = [x]
        for op, call, first, second in self.steps:
            found.append(call(op, found[-1 - first % len(found)], found[second % len(found)], self.weights[second % 2]))
        return found[-1] * found[-2]
