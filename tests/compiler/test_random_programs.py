"""Generated programs with control flow, writes and changing state: all tiers and finite differences agree."""

import collections
import contextlib
import itertools
import linecache
import textwrap

import numpy as np
import tiers
from hypothesis import given, settings
from hypothesis import strategies as st

import sporax as ms
from sporax import Parameter, Tensor, nn, ops

VARIABLES = st.sampled_from("abc")
READS_OF_STATE = [
    "self.layers[k % 2]({}) + {}",
    "{} * self.gain + self.options['shift'] * {}",
    "{} * Tensor(self.table)[0] + {} * self.w.mask * self.factors[0]",
]
EXPRESSIONS = st.builds(
    str.format,
    st.sampled_from(
        [
            "ops.tanh({} * {})",
            "{} * 0.7 - {} * self.w",
            *READS_OF_STATE,
            "{0} if {0}.sum() > 0.3 else {1} * 0.5",
        ]
    ),
    VARIABLES,
    VARIABLES,
)
TESTS = st.builds(
    str.format,
    st.sampled_from(
        [
            "{}.sum() > {}[0] + 0.1",
            "-0.7 < {}[1] < {}[0] + 0.9",
            "{}[0] > 0.1 and not {}[1] > 0.2",
            "k > 1 or {}[0] > {}[1] + 0.05",
        ]
    ),
    VARIABLES,
    VARIABLES,
)
# Writes in place, through views and by chained subscripts.
VIEWS = [
    "m[0]",
    "m[:, 1]",
    "m.T[0]",
    "m.reshape(-1)[1:3]",
    "m.split(1)[1][0]",
    "m.unbind(1)[0]",
    "m[k % 2]",
    "m.diagonal()",
]
WRITES = st.builds(
    str.format,
    st.sampled_from(
        [
            "{0}[1] = {1}[0]",
            "{0}[0] += {1}[1] * 0.3",
            "{0}.add_({1} * 0.2)",
            "{0}.copy_(ops.tanh({0} * {1}))",
            "v = {0}\nv.mul_(ops.cos({1}))",
            "v = {0}\nm.mul_(0.8)\n{1} = {1} + v * 0.1",
            "m[k % 2] = {1} * 0.5",
            "self.buffer[k % 2].add_({0} * 0.1)",
        ]
    ),
    st.sampled_from(VIEWS),
    VARIABLES,
)
# What a program may do to Python's state between two calls.
CHANGES = [
    lambda net: setattr(net, "gain", net.gain * 0.5),
    lambda net: net.options.update(shift=net.options["shift"] + 0.1),
    lambda net: net.table.__imul__(0.7),
    lambda net: setattr(net.w, "mask", net.w.mask * 0.9),
    lambda net: net.factors.reverse(),
    lambda net: setattr(net, "layers", net.layers[::-1]),
]
_names = itertools.count()


@st.composite
def blocks(draw, depth, in_loop=False):
    def inner(loop=in_loop):
        return textwrap.indent(draw(blocks(depth - 1, loop)), "    ")

    lines = []
    for _ in range(draw(st.integers(1, 2))):
        kind = draw(st.sampled_from(["if", "while", "for", "range", "else"] * (depth > 0) + ["view", "write", "jump"]))
        i = f"i{depth}"
        if kind == "if":
            lines += [f"if {draw(TESTS)}:", inner()]
        elif kind == "else":
            lines += [f"if {draw(TESTS)}:", inner(), "else:", inner()]
        elif kind == "while":
            lines += [f"{i} = 0", f"while {i} < n and {draw(VARIABLES)}.sum() < 9:", f"    {i} += 1", inner(True)]
        elif kind in ("for", "range"):
            lines += [f"for {i} in range({'n' if kind == 'range' else 2}):", "    k += 1", inner(True)]
            lines += ["else:", "    c = c * 0.9"] * draw(st.booleans())
        elif kind == "view":
            lines += [draw(WRITES)]
        elif kind == "write":
            lines += [f"self.total += {draw(VARIABLES)}"]
        elif kind == "jump":
            jump = draw(st.sampled_from(["break", "continue"] * in_loop + ["return (a * m).sum()"]))
            lines += [f"if {draw(TESTS)}:", f"    {jump}"]
        lines += [f"{draw(VARIABLES)} = {draw(EXPRESSIONS)}"]
    return "\n".join(lines)


def network(body):
    source = "def construct(self, x, n):\n    a, b, c, k = x, x * self.w, 1 - x, 0\n    m = ops.stack([b, c])\n"
    source += textwrap.indent(body, "    ") + "\n    return (a + b * c * m).sum()\n"
    file, scope = f"<program {next(_names)}>", {"ops": ops, "Tensor": Tensor}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), scope)
    net = type("Net", (nn.Cell,), {"construct": scope["construct"]})()
    net.w, net.total = Parameter(np.array([0.6, -0.8])), Parameter(np.zeros(2))
    net.layers = (ops.tanh, lambda x: x * -0.4)
    net.gain, net.options, net.factors = 0.9, collections.UserDict(shift=0.2), collections.deque([0.4, -0.3])
    net.table, net.w.mask, net.buffer = np.full((3, 2), 0.8), Tensor([1.0, 0.5], ms.float64), Tensor(np.zeros((2, 2)))
    return net


def check(body, seed, calls):
    net, rng = network(body), np.random.default_rng(seed)
    gradient = ms.value_and_grad(net, 0, net.w)
    compiled = ms.jit(gradient)
    for turns, change in calls:
        if change:
            change(net)
        x, n = rng.normal(size=2), Tensor(turns)
        results = []
        for function, tier in [
            (gradient, contextlib.nullcontext()),
            (compiled, contextlib.nullcontext()),
            (gradient, tiers.deferred(compiled=(turns, change) == calls[-1])),
        ]:
            net.total.set_data(0)
            net.buffer.zero_()
            with tier:
                value, (dx, dw) = function(Tensor(x), n)
            results.append([np.array(t) for t in (value, dx, dw, net.total, net.buffer)])
        for at_once, *others in zip(*results, strict=True):
            np.testing.assert_allclose(others, [at_once] * len(others), rtol=1e-9, atol=1e-12)
        step = 1e-7 * rng.normal(size=2)
        rise = float(net(Tensor(x + step), n) - net(Tensor(x - step), n)) / 2
        np.testing.assert_allclose(results[1][1] @ step, rise, rtol=1e-4, atol=1e-11)


@settings(max_examples=12)
@given(blocks(depth=2), st.integers(0, 1000), st.sampled_from(CHANGES))
def test_nested_control_flow_agrees(body, seed, change):
    check(body, seed, [(0, None), (1, None), (3, change)])


@settings(max_examples=12)
@given(st.lists(WRITES, min_size=3, max_size=5), st.integers(0, 1000), st.permutations(CHANGES))
def test_writes_and_changes_of_state_agree(writes, seed, changes):
    reads = [f"c = {expression.format('a', 'c')}" for expression in READS_OF_STATE]
    check("\n".join([*writes, *reads]), seed, [(0, None), (0, changes[0]), (0, changes[1])])
