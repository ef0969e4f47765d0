"""Random choices: among classes, among orders, and among the true elements of a mask."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from sporax._src.backend.kernels.uniform import uniform_from
from sporax._src.core import dtypes
from sporax._src.core.checks import (
    BOOL,
    FLOAT,
    REAL,
    as_ints,
    require_int,
    require_kind,
    require_rank,
    require_tensor,
    require_type,
)
from sporax._src.core.contents import static
from sporax._src.core.dispatch import apply
from sporax._src.core.handle import as_tensor, constant
from sporax._src.core.ir import Array
from sporax._src.core.primitive import Primitive
from sporax._src.core.promotion import convert
from sporax._src.core.typing import DTypeLike
from sporax._src.ops.arrays.gather import picked, require_indices
from sporax._src.ops.base.comparison import select
from sporax._src.ops.base.creation import positions
from sporax._src.ops.base.faults import fail_if, require_in_range
from sporax._src.ops.base.keywords import whichever
from sporax._src.ops.base.random_bits import Seed, bits_from, fine_uniform_from, next_key
from sporax._src.ops.base.reduction import ReduceMax
from sporax._src.ops.random.distributions import Seeded

if TYPE_CHECKING:
    from sporax._src.tensor.tensor import Tensor

__all__ = [
    "Multinomial", "RandomCategorical", "RandomShuffle", "Randperm", "RandpermV2", "RandomChoiceWithMask",
    "multinomial", "random_categorical", "shuffle", "randperm", "choice_with_mask", "MultinomialWithReplacement",
    "multinomial_with_replacement",
]  # fmt: skip


class _Choose(Primitive):
    """Draw `count` classes for each row of weights."""

    differentiable = False

    def kernel(self, key: Array, weights: Array, count: int, replacement: bool) -> Array:
        rows = weights.astype(np.float64).reshape(-1, weights.shape[-1])
        if replacement:
            totals = rows.cumsum(-1)
            chosen = jax.vmap(jnp.searchsorted)(totals, fine_uniform_from(key, (len(rows), count)) * totals[:, -1:])
        else:  # the first to arrive, if each class arrives at an exponential time of its own rate
            chosen = jax.lax.top_k(rows / -jnp.log(fine_uniform_from(key, rows.shape)), count)[1]
        return chosen.reshape(*weights.shape[:-1], count)


class _Order(Primitive):
    """Return the positions of a bool vector: those that are true in random order, and then the others."""

    differentiable = False

    def kernel(self, key: Array, first: Array) -> Array:
        return jnp.argsort(jnp.where(first, bits_from(key, first.shape) >> 1, np.uint64(1 << 63))).astype(np.int64)


class Multinomial(Seeded):
    """Draw classes with replacement, in proportion to a vector of weights or to each row of a matrix."""

    def __init__(self, seed: int = 0, seed2: int = 0, dtype: DTypeLike = dtypes.int32) -> None:
        super().__init__(seed, seed2)
        self.dtype = dtypes.as_dtype(dtype)

    def __call__(self, x: Tensor, num_samples: int | Tensor) -> Tensor:
        return self._choose(x, num_samples, replacement=True)

    def _choose(self, x: Tensor, num_samples: int | Tensor, replacement: bool) -> Tensor:
        require_rank(self, "x", require_tensor(self, "x", x).shape, 1, 2)
        require_kind(self, "x", x.dtype, REAL)
        (count,) = as_ints(self, "num_samples", num_samples, length=1, at_least=1)
        needed = 1 if replacement else count
        refusal = ValueError(f"Multinomial needs finite weights, none negative and {needed} or more positive in a row.")
        if needed > x.shape[-1]:
            raise refusal
        fail_if(~((x >= 0) & (x < math.inf)), refusal)
        fail_if((x > 0).sum(-1) < needed, refusal)
        return convert(apply(_Choose(), next_key(self._stream), x, count, replacement), self.dtype)


@dataclass(eq=False, repr=False)
class RandomCategorical(Primitive):
    """Draw `num_sample` classes for each row of logits. A seed of zero means the stream of `set_seed`."""

    dtype: DTypeLike = dtypes.int64

    def __call__(self, logits: Tensor, num_sample: int, seed: int = 0) -> Tensor:
        require_rank(self, "logits", require_tensor(self, "logits", logits).shape, 2)
        require_kind(self, "logits", logits.dtype, FLOAT)
        wide = convert(logits, dtypes.float64)
        weights = (wide - ReduceMax(keep_dims=True)(wide, -1)).exp()
        return Multinomial(dtype=self.dtype)._for_call(static(seed, "'seed'") or None)(weights, num_sample)


class RandomShuffle(Seeded):
    """Put the slices along the first axis in random order."""

    def __call__(self, x: Tensor) -> Tensor:
        if not require_tensor(self, "x", x).shape:
            return x
        return picked(x, [apply(_Order(), next_key(self._stream), constant(np.ones(len(x), bool)))])


@dataclass(eq=False, repr=False)
class Randperm(Primitive):
    """Return 0 to `n - 1` in random order, padded to `max_length`."""

    max_length: int = 1
    pad: int = -1
    dtype: DTypeLike = dtypes.int32

    def __call__(self, n: Tensor) -> Tensor:
        length = require_int(self, "max_length", self.max_length, at_least=1)
        n = require_indices(self, "n", n).reshape(())
        require_in_range(self, "n", n, 0, length + 1, error=ValueError)
        used = positions(length) < n
        return as_tensor(select(used, apply(_Order(), next_key(), used), self.pad), self.dtype)


@dataclass(eq=False, repr=False)
class RandpermV2(Primitive):
    """Return 0 to `n - 1` in random order; see `randperm`."""

    seed: int = 0
    offset: int = 0
    dtype: DTypeLike = dtypes.int64

    def __call__(self, n: int) -> Tensor:
        return randperm(n, self.seed, self.offset, self.dtype)


class RandomChoiceWithMask(Seeded):
    """Return the int32 coordinates of `count` random true elements, and a mask that is false for the padding."""

    def __init__(self, count: int = 256, seed: int = 0, seed2: int = 0) -> None:
        super().__init__(seed, seed2)
        self.count = require_int(self, "count", count, at_least=1)

    def __call__(self, input_x: Tensor) -> tuple[Tensor, Tensor]:
        require_kind(self, "input_x", require_tensor(self, "input_x", input_x).dtype, BOOL)
        require_rank(self, "input_x", input_x.shape, at_least=1)
        return apply(_ChooseTrue(), next_key(self._stream), input_x, self.count)


class _ChooseTrue(Primitive):
    differentiable = False

    def kernel(self, key: Array, mask: Array, count: int) -> tuple[Array, Array]:
        # On a CPU, the top few of float32 numbers are found far faster than the order of all.
        _, chosen = jax.lax.top_k(jnp.where(mask, uniform_from(key, mask.shape), -1).ravel(), min(count, mask.size))
        valid = jnp.arange(count) < mask.sum()
        chosen = jnp.where(valid, jnp.pad(chosen, (0, count - chosen.size)), 0)
        return jnp.stack(jnp.unravel_index(chosen, mask.shape), -1).astype(np.int32), valid


def multinomial(
    input: Tensor,
    num_samples: int | Tensor | None = None,
    replacement: bool = True,
    seed: Seed = None,
    *,
    num_sample: int | Tensor | None = None,
) -> Tensor:
    """Draw classes in proportion to weights; see `Multinomial`. `num_sample` is the earlier name of `num_samples`."""
    require_type("multinomial", "replacement", replacement, bool)
    return Multinomial()._for_call(seed)._choose(input, whichever(num_samples, num_sample), replacement)


def random_categorical(logits: Tensor, num_sample: int, seed: int = 0, dtype: DTypeLike = dtypes.int64) -> Tensor:
    """Draw `num_sample` classes for each row of logits."""
    return RandomCategorical(dtype)(logits, num_sample, seed)


def shuffle(x: Tensor, seed: Seed = None) -> Tensor:
    """Put the slices along the first axis in random order."""
    return RandomShuffle()._for_call(seed)(x)


def randperm(n: int, seed: int = 0, offset: int = 0, dtype: DTypeLike = dtypes.int64) -> Tensor:
    """Return 0 to `n - 1` in random order. A seed of 0 or -1, without an offset, means the stream of `set_seed`."""
    (n,) = as_ints("randperm", "n", n, length=1, at_least=0)
    return shuffle(as_tensor(positions(n), dtype), _offset_seed("randperm", seed, offset))


def choice_with_mask(input_x: Tensor, count: int = 256, seed: Seed = None) -> tuple[Tensor, Tensor]:
    """Choose among the true elements; see `RandomChoiceWithMask`."""
    return RandomChoiceWithMask(count)._for_call(seed)(input_x)


@dataclass(eq=False, repr=False)
class MultinomialWithReplacement(Primitive):
    """Draw int64 classes in proportion to weights. A seed of 0 or -1, without an offset, means that of `set_seed`."""

    numsamples: int
    replacement: bool = False

    def __call__(self, x: Tensor, seed: int | Tensor, offset: int | Tensor) -> Tensor:
        drawn = multinomial(x, self.numsamples, self.replacement, _offset_seed(self, seed, offset))
        return convert(drawn, dtypes.int64)


def multinomial_with_replacement(
    x: Tensor, seed: int | Tensor, offset: int | Tensor, numsamples: int, replacement: bool = False
) -> Tensor:
    """Draw classes in proportion to weights; see `MultinomialWithReplacement`."""
    return MultinomialWithReplacement(numsamples, replacement)(x, seed, offset)


def _offset_seed(who: object, seed: int | Tensor, offset: int | Tensor) -> int | None:
    (seed,), (offset,) = as_ints(who, "seed", seed, 1, at_least=-1), as_ints(who, "offset", offset, 1, at_least=0)
    return max(seed, 0) + (offset << 64) or None
