"""Elementwise formulas that give many weights and moments their next values at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from sporax._src.backend.arrays import quotient
from sporax._src.backend.platforms import JaxKernel

OPERATIONS: dict[str, Callable[..., Array]] = {
    "add": jnp.add,
    "subtract": jnp.subtract,
    "multiply": jnp.multiply,
    "divide": quotient,
    "maximum": jnp.maximum,
    "minimum": jnp.minimum,
    "negate": jnp.negative,
    "square": jnp.square,
    "root": jnp.sqrt,
    "inverse root": lax.rsqrt,
}


class Formula(NamedTuple):
    """Steps on arrays of one shape and on single numbers. Its values are the arrays that it reads, then each step's."""

    reads: tuple[int, ...]  # places among all the arrays
    steps: tuple[tuple[str, tuple[int, ...]], ...]  # an operation and the values that it takes
    writes: tuple[tuple[int, int], ...]  # the place of an array, and the value that replaces it


@JaxKernel
def update(arrays: Sequence[Array], status: Array | None, formulas: Sequence[Formula]) -> Sequence[Array]:
    """Return what each formula writes, in turn, or the old arrays if the status is set."""
    results = []
    for formula in formulas:
        values = [arrays[place] for place in formula.reads]
        for operation, operands in formula.steps:
            values.append(OPERATIONS[operation](*[values[number] for number in operands]))
        for place, number in formula.writes:
            new = values[number]
            results.append(new if status is None else jnp.where(status[0] != 0, arrays[place], new))
    return results
