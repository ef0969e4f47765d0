"""Where MindSpore's graphs accept what Python refuses. The values are those of MindSpore 2.10."""

import itertools

import mindspore as ms
import pytest
from mindspore import Tensor, ops

total, step = None, 3


def plain(x):
    return type(x)(map(plain, x)) if isinstance(x, tuple | list) else x.item() if isinstance(x, Tensor) else x


def twice(x):
    pairs, found = zip((x, x), (1, 2), strict=True), 0
    for _ in range(2):
        for a, b in pairs:
            found += a * b
    return found, len(pairs)


def lazily(x):
    numbered = zip(itertools.count(), itertools.repeat(x), strict=False)
    return next(numbered), next(numbered), next(iter(numbered)), next(n for n in itertools.count() if n > 4)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: zip((x, x), (1, 2), strict=True), ((1, 1), (1, 2))),
        (lambda x: map(lambda t: t * 2, (x, x)), (2, 2)),  # noqa: C417
        (lambda x: map(lambda t: t * 2 if t > 0 else t, [x, -x]), [2, -1]),  # noqa: C417
        (lambda x: (x * n for n in (1, 2)), [1, 2]),
        (lambda x: [enumerate(enumerate([x]))], [((0, (0, 1)),)]),
        (lambda x: filter(lambda n: n > 1, (1, 2)), [2]),
        (lambda x: ({"a": x}.keys(), {"a": x}.values(), {"a": x}.items()), (("a",), (1,), [("a", 1)])),
        (lambda x: zip((x, x * 5), (1, 2), strict=True)[1][0], 5),
        (lambda x: map(abs, (x, -5 * x))[x.astype(ms.int32)], 5),
        (lambda x: {"a": x}.values()[0], 1),
        (lambda x: (0,) + map(abs, (-x,)) + (2,), (0, 1, 2)),  # noqa: RUF005
        (lambda x: ({"one": x}.has_key("one"), {"one": x}.has_key("two")), (True, False)),
        (lambda x: range(0, 6, 2), (0, 2, 4)),
        (twice, (6, 2)),
        (lazily, ((0, 1), (1, 1), (2, 1), 5)),
    ],
)
def test_iterators_are_sequences(function, expected):
    assert plain(ms.jit(function)(Tensor(1.0))) == expected


def test_a_variable_that_is_updated_first_begins_as_the_global(monkeypatch):
    @ms.jit
    def add():
        step = step + 1  # noqa: F823
        for n in (1, 2):
            total += n  # noqa: F823
        return total * step

    monkeypatch.setitem(globals(), "total", Tensor([1.0]))
    assert (add().item(), step) == (16, 3)
    total[0] = 1
    monkeypatch.setitem(globals(), "step", 0)
    assert add().item() == 4


def test_a_whole_quotient_serves_as_an_int_as_in_early_releases():
    def shrink(x, factor):
        size = x.shape[2] / factor
        resized = ops.ResizeNearestNeighbor((size, size + 1))(x)
        return resized.shape, x.reshape(size, -1).shape, x[..., :size].shape, len(range(size)), size

    x = ops.ones((1, 1, 4, 4))
    found = ms.jit(shrink)(x, 2)
    assert found == ((1, 1, 2, 3), (2, 8), (1, 1, 4, 2), 2, 2)
    assert type(found[-1]) is float
    with pytest.raises(TypeError, match="to be an int, but got float"):
        ms.jit(shrink)(x, 8)


def test_a_method_that_was_written_without_self_does_not_get_it():
    class Net(ms.nn.Cell):
        def ratio(x, y):
            return x / y

        def shifted(this, x, by=1):
            return x + by

        @ms.jit(fullgraph=True)
        def construct(self, x):
            return self.ratio(x, 4), self.shifted(x), self.shifted(x, 2)

    assert plain(Net()(Tensor(2.0))) == (0.5, 3, 4)
