"""Exporting a network whose inputs have axes of any length."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from sporax._src.backend import free_lengths
from sporax._src.core import tree
from sporax._src.core.handle import wrap
from sporax._src.core.ir import Value
from sporax._src.core.lengths import SAMPLES, FreeLength, Lengths
from sporax._src.tensor.tensor import Tensor
from sporax._src.train.export.traced import Traced, trace

Axis = tuple[int, int]  # which input tensor, and which of its axes

# A network does not say which lengths suit it, so these are tried in turn: any, the multiples that a feature pyramid
# needs, and ones that are short enough for a table of positions.
_SIZES = (np.geomspace(130, 4000, 400).astype(int), 128 * np.arange(3, 40), np.arange(9, 33), np.arange(2, 9))
# Nor does it say which axes go together: none, the first axes of all inputs, or all that have the same place.
_GROUPINGS: tuple[Callable[[Axis], Hashable], ...] = (
    lambda axis: axis,
    lambda axis: axis if axis[1] else 0,
    lambda axis: axis[1],
)


def _free_axes(examples: Sequence[Any], declared: Sequence[Any] | None) -> list[Axis]:
    shapes = [x.shape for x in tree.tensors(examples)]
    wishes: list[Any] = []
    for example, wish in itertools.zip_longest(examples, declared or ()):
        own, given = tree.tensors(example), tree.tensors(wish)
        wishes += given if len(given) == len(own) else own
    return [
        (place, axis)
        for place, (shape, wish) in enumerate(zip(shapes, wishes, strict=True))
        for axis, length in enumerate(shape)
        if length is None or (wish.shape[axis] is None if wish.ndim == len(shape) else wish.shape == (None,))
    ]


def _attempts(axes: list[Axis], is_alone: bool) -> Iterator[tuple[Lengths, dict[Axis, FreeLength]]]:
    rng, namings = np.random.default_rng(0), []
    for group in _GROUPINGS:
        names: dict[Hashable, str] = {}
        naming = {
            axis: names.setdefault(group(axis), f"axis_{axis[1]}" if is_alone else f"input_{axis[0]}_axis_{axis[1]}")
            for axis in axes
        }
        namings += [] if naming in namings else [naming]
    for sizes, naming in itertools.product(_SIZES, namings):
        samples: dict[str, np.ndarray] = {}
        for name in dict.fromkeys(naming.values()):
            samples[name] = np.array([_apart(rng, sizes, [x[k] for x in samples.values()]) for k in range(SAMPLES)])
        lengths = Lengths(samples)
        yield lengths, {axis: lengths.axes[name] for axis, name in naming.items()}


def _apart(rng: np.random.Generator, sizes: np.ndarray, taken: list[int]) -> int:
    """Draw a length that no other axis has, or the two would seem to be equal now and then."""
    left = np.setdiff1d(sizes, taken)
    return rng.choice(left if left.size else sizes)


def with_free_axes(
    net: Callable[..., Any], examples: Sequence[Any], declared: Sequence[Any] | None, save: Callable[[Traced], None]
) -> None:
    """Capture and save a network. An axis is free if it is None in an example, or in what `set_inputs` declared."""
    if not (axes := _free_axes(examples, declared)):
        return save(trace(net, tree.map_tensors(Tensor, tuple(examples))))  # one example given twice is two inputs
    free_lengths.register()
    failures = []
    for lengths, free in _attempts(axes, len(tree.tensors(examples)) == 1):
        places = itertools.count()

        def opened(x: Any, places: Iterator[int] = places, free: dict[Axis, Any] = free) -> Any:
            place = next(places)
            return wrap(Value(None, tuple([free.get((place, axis), n) for axis, n in enumerate(x.shape)]), x.dtype))

        try:
            traced = trace(net, tree.map_tensors(opened, tuple(examples)))
            traced.conditions = lengths.conditions.values()  # a live view: writing the file may add some
            return save(traced)
        except (TypeError, ValueError, IndexError, AssertionError, RuntimeError) as error:
            failures.append((len(lengths.known), error))

    raise max(failures, key=lambda failure: failure[0])[1]  # of the attempt that came furthest
