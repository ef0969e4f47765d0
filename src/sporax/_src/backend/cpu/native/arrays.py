"""The rules for sums, sorting, random numbers and updating weights."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from sporax._src.backend.arrays import namespace
from sporax._src.backend.cpu.native.direct import Result
from sporax._src.backend.cpu.native.library import accepts, call, floats, is_loaded
from sporax._src.backend.kernels.updates import OPERATIONS, Formula

_FORMULAS_IN_A_CALL = 64
_NUMBERS = {name: number for number, name in enumerate(OPERATIONS)}


def total(x: Array, axes: tuple[int, ...], keep_dims: bool) -> Array:
    """Takes long sums over neighbouring axes before a wide last one, such as the gradient of a bias."""
    first, end = min(axes, default=0), max(axes, default=0) + 1
    rows, columns = math.prod(x.shape[first:end]), math.prod(x.shape[end:])
    if len(axes) != end - first or min(rows, columns) < 16 or not accepts(x):
        return NotImplemented
    shape = x.shape[:first] + (1,) * len(axes) * keep_dims + x.shape[end:]
    return call("sum_of_rows", [x.reshape(-1, rows, columns)], floats(shape))[0]


def uniform_from(key: Array, shape: tuple[int, ...]) -> Array:
    return call("uniform", [key.reshape(1)], floats(shape))[0] if math.prod(shape) and is_loaded() else NotImplemented


def _first_in_order(x: Array, count: int, descending: bool) -> Array:
    kind = np.float32 if jnp.issubdtype(x.dtype, jnp.floating) else np.int32
    if not (x.size and count and x.shape[-1] < 2**31 and np.can_cast(x.dtype, kind) and is_loaded()):
        return NotImplemented
    return call("order", [x.astype(kind)], [Result((*x.shape[:-1], count), np.int32)], [descending])[0]


def order(x: Array, axis: int, descending: bool) -> Array:
    indices = _first_in_order(namespace(x).moveaxis(x, axis, -1), x.shape[axis], descending)
    return indices if indices is NotImplemented else namespace(x).moveaxis(indices, -1, axis)


def largest(x: Array, count: int) -> Array:
    return _first_in_order(x, count, True)


def update(arrays: Sequence[Array], status: Array | None, formulas: Sequence[Formula]) -> Sequence[Array]:
    """XLA's time to compile a call grows with the square of the arrays that it overwrites, so there may be several.

    The first waits for every gradient and each other one for the last, so no old weight is needed after its update.
    """
    if not accepts(*arrays):
        return NotImplemented
    if len(formulas) <= _FORMULAS_IN_A_CALL:
        return _update(arrays, status, formulas, [])
    written = {place for formula in formulas for place, _ in formula.writes}
    awaited = [x for place, x in enumerate(arrays) if place not in written]
    results: list[Array] = []
    for first in range(0, len(formulas), _FORMULAS_IN_A_CALL):
        results += _update(arrays, status, formulas[first : first + _FORMULAS_IN_A_CALL], awaited)
        awaited = results[-1:]
    return results


def _update(
    arrays: Sequence[Array], status: Array | None, formulas: Sequence[Formula], awaited: list[Array]
) -> Sequence[Array]:
    written = [place for formula in formulas for place, _ in formula.writes]
    used = dict.fromkeys([*written, *(place for formula in formulas for place in formula.reads)])
    inputs = {place: 1 + number for number, place in enumerate(used)}
    code = [len(formulas)]
    for reads, steps, writes in formulas:
        code += [len(reads), *map(inputs.__getitem__, reads), len(steps)]
        code += [n for name, operands in steps for n in (_NUMBERS[name], operands[0], operands[-1])]
        code += [len(writes), *[number for _, number in writes]]
    outputs = floats(*[arrays[place].shape for place in written])
    overwrites = {inputs[place]: number for number, place in enumerate(written)}
    return call("update", [status, *map(arrays.__getitem__, used), *awaited], outputs, code, (), overwrites)
