"""Samplers choose which samples of a random-access source an epoch reads, and in what order."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain, islice
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from sporax._src.core.checks import name_of, require_type
from sporax._src.core.errors import warn_once
from sporax._src.dataset import arguments, randomness

__all__ = [
    "Shuffle",
    "Sampler",
    "SequentialSampler",
    "RandomSampler",
    "DistributedSampler",
    "SubsetSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
    "PKSampler",
]


class Shuffle(str, Enum):  # noqa: UP042 (programs print and compare it as MindSpore's)
    """How much to shuffle: nothing, all rows, the order of files, or rows within each file."""

    FALSE = "false"
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    PARTIAL = "partial"
    FILES = "files"
    INFILE = "infile"


def shuffle_mode(who: object, shuffle: Any) -> Shuffle:
    if shuffle is None or shuffle in (0, 1):
        return Shuffle.GLOBAL if shuffle is None or shuffle else Shuffle.FALSE
    if not isinstance(shuffle, Shuffle):
        raise TypeError(f"{name_of(who)} needs 'shuffle' to be a bool or a Shuffle, but got {shuffle!r}.")
    return Shuffle.GLOBAL if shuffle in (Shuffle.ADAPTIVE, Shuffle.PARTIAL) else shuffle


def shard(who: object, num_shards: Any, shard_id: Any) -> tuple[int, int]:
    if (num_shards is None) != (shard_id is None):
        raise ValueError(
            f"{name_of(who)} needs 'num_shards' and 'shard_id' together, but got {num_shards} and {shard_id}."
        )
    if num_shards is None:
        return 1, 0
    count = arguments.integer(who, "num_shards", num_shards, 1)
    return count, arguments.integer(who, "shard_id", shard_id, 0, count - 1)


@dataclass(frozen=True)
class Population:
    """What a sampler draws from in one epoch."""

    size: int
    seed: int
    shared_seed: int  # the same in every process, with or without a seed
    labels: Callable[[str], np.ndarray]

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


class Sampler:
    """Subclass this and define `__iter__`, which may use `dataset_size` and `num_samples`. `reset` follows an epoch."""

    num_samples: int | None = None
    dataset_size = 0
    child_sampler: "Sampler | None" = None

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = arguments.optional_integer(self, "num_samples", num_samples)

    def __iter__(self) -> Iterator[int]:
        raise NotImplementedError(f"{type(self).__name__} needs an __iter__ method that gives indices.")

    def reset(self) -> None:
        """Called after each epoch."""

    def add_child(self, sampler: "Sampler") -> None:
        """Sample from what `sampler` chooses, rather than from the whole source."""
        if self.child_sampler is not None:
            raise RuntimeError(f"{type(self).__name__} already has a child sampler.")
        self.child_sampler = sampler

    def get_child(self) -> "Sampler | None":
        """Return the sampler given to `add_child`."""
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        """Return the limit on the number of samples in an epoch, if there is one."""
        return self.num_samples

    def __choose__(self, population: Population) -> Iterable[Any]:
        self.dataset_size = population.size
        limit = self.num_samples
        # A user's `__iter__` may count up to `num_samples`, so it is never None while that runs.
        self.num_samples = limit or population.size
        try:
            indices = iter(self)
            first = list(islice(indices, 1))
        finally:
            self.num_samples = limit
        return chain(first, indices)

    def __indices__(self, population: Population) -> Iterator[Any]:
        if self.child_sampler is None:
            yield from _python_ints(self.__choose__(population), self.num_samples)
        else:
            pool = list(self.child_sampler.__indices__(population))
            narrowed = replace(
                population,
                size=len(pool),
                seed=randomness.mix(population.seed),
                labels=lambda column: population.labels(column)[pool],
            )
            yield from (pool[k] for k in _python_ints(self.__choose__(narrowed), self.num_samples))
        self.reset()

    def __count__(self, population: Population) -> int:
        if self.child_sampler is not None:
            population = replace(population, size=self.child_sampler.__count__(population))
        if hasattr(self, "__len__"):
            self.dataset_size = population.size
            return min(len(self), self.num_samples or len(self))
        chosen = self.__choose__(population)
        if isinstance(chosen, np.ndarray | range):
            return len(chosen[: self.num_samples or None])
        return sum(1 for _ in islice(chosen, self.num_samples or None))


def _python_ints(indices: Iterable[Any], limit: int | None) -> Iterator[Any]:
    return map(_as_index, islice(indices, limit or None))


def _as_index(index: Any) -> Any:
    if isinstance(index, list | tuple | np.ndarray) and np.ndim(index):
        return np.array(index)  # for a user's source, which takes it as one index
    try:
        return operator.index(index)
    except TypeError:
        raise RuntimeError(f"A sampler must give integers, but gave {index!r}.") from None


class IterableSampler(Sampler):
    """Any object that a user passes as a sampler, and that gives indices."""

    def __init__(self, indices: Any, num_samples: int | None) -> None:
        super().__init__(num_samples)
        self.indices = list(indices) if isinstance(indices, Iterator) and not hasattr(indices, "__dict__") else indices

    def __choose__(self, population: Population) -> Iterable[Any]:
        if hasattr(self.indices, "__iter__") or not hasattr(self.indices, "__len__"):
            return iter(self.indices)
        return (self.indices[k] for k in range(len(self.indices)))

    def __count__(self, population: Population) -> int:
        if hasattr(self.indices, "__len__"):
            return min(len(self.indices), self.num_samples or len(self.indices))
        return super().__count__(population)


class SequentialSampler(Sampler):
    """Read samples in order, from `start_index`."""

    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = arguments.optional_integer(self, "start_index", start_index) or 0

    def __choose__(self, population: Population) -> range:
        if self.start_index and self.start_index >= population.size:
            raise RuntimeError(
                f"SequentialSampler starts at {self.start_index}, but there are {population.size} samples."
            )
        return range(self.start_index, population.size)


class RandomSampler(Sampler):
    """Read samples in a new random order at each epoch, with or without replacement."""

    def __init__(self, replacement: bool = False, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.replacement = require_type(self, "replacement", replacement, bool)

    def __choose__(self, population: Population) -> np.ndarray:
        return population.generator().choice(population.size, population.size, replace=self.replacement)


class DistributedSampler(Sampler):
    """Read one of `num_shards` interleaved shards.

    Short shards wrap round to the start, so that all are equally long. With an `offset` they do not, and the first
    sample goes to that shard.
    """

    def __init__(
        self, num_shards: int, shard_id: int, shuffle: bool = True, num_samples: int | None = None, offset: int = -1
    ) -> None:
        super().__init__(num_samples)
        self.num_shards, self.shard_id = shard(self, num_shards, shard_id)
        self.shuffle = shuffle_mode(self, shuffle) is not Shuffle.FALSE
        self.offset = arguments.integer(self, "offset", offset, -1, self.num_shards)

    def __choose__(self, population: Population) -> np.ndarray:
        seed = population.shared_seed if self.num_shards > 1 else population.seed
        order = np.random.default_rng(seed).permutation(population.size) if self.shuffle else np.arange(population.size)
        if self.offset >= 0:
            return order[(self.shard_id - self.offset) % self.num_shards :: self.num_shards]
        return np.resize(order, population.size + -population.size % self.num_shards)[self.shard_id :: self.num_shards]


class SubsetSampler(Sampler):
    """Read the samples at `indices`, in that order."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = np.array([indices] if isinstance(indices, Integral) else list(indices))
        if self.indices.size and (self.indices.dtype.kind not in "iu" or self.indices.ndim != 1):
            raise TypeError(f"{type(self).__name__} needs 'indices' to be integers, but got {indices!r:.80}.")

    def __choose__(self, population: Population) -> np.ndarray:
        if (outside := self.indices[(self.indices < 0) | (self.indices >= population.size)]).size:
            raise RuntimeError(f"{type(self).__name__} got the index {outside[0]} for {population.size} samples.")
        return self.indices


class SubsetRandomSampler(SubsetSampler):
    """Read the samples at `indices`, in a new random order at each epoch."""

    def __choose__(self, population: Population) -> np.ndarray:
        return population.generator().permutation(super().__choose__(population))


class WeightedRandomSampler(Sampler):
    """Draw sample `i` with a probability in proportion to `weights[i]`."""

    def __init__(self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True) -> None:
        super().__init__(num_samples)
        self.weights = np.array(arguments.sequence(self, "weights", weights), float)
        if not (np.isfinite(self.weights).all() and self.weights.min() >= 0 and self.weights.sum() > 0):
            raise ValueError("WeightedRandomSampler needs finite weights, none below 0 and at least one above.")
        self.replacement = require_type(self, "replacement", replacement, bool)

    def __choose__(self, population: Population) -> np.ndarray:
        if len(self.weights) > population.size:
            raise RuntimeError(f"WeightedRandomSampler got {len(self.weights)} weights for {population.size} samples.")
        count = population.size if self.replacement else int(np.count_nonzero(self.weights))
        return population.generator().choice(
            len(self.weights), count, self.replacement, self.weights / self.weights.sum()
        )


class PKSampler(Sampler):
    """Read `num_val` samples of each class, repeating those of a class that has fewer."""

    def __init__(
        self,
        num_val: int,
        num_class: None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        if num_class is not None:
            raise NotImplementedError("PKSampler reads every class, so 'num_class' must be None.")
        self.num_val = arguments.integer(self, "num_val", num_val, 1)
        self.shuffle, self.class_column = shuffle, class_column

    def __choose__(self, population: Population) -> np.ndarray:
        labels, generator = population.labels(self.class_column), population.generator()
        arrange: Callable[[Any], Any] = generator.permutation if self.shuffle else np.asarray
        classes = [arrange(np.flatnonzero(labels == label)) for label in arrange(np.unique(labels))]
        return np.concatenate([np.resize(members, self.num_val) for members in classes])


def is_shuffling(sampler: Sampler) -> bool:
    if isinstance(sampler, DistributedSampler | PKSampler):
        return sampler.shuffle
    return isinstance(sampler, RandomSampler | SubsetRandomSampler | WeightedRandomSampler)


SamplerLike: TypeAlias = Sampler | Iterable[int] | int  # a sampler, or the indices to read


def as_sampler(who: object, sampler: SamplerLike, num_samples: int | None = None) -> Sampler:
    if isinstance(sampler, Sampler):
        return sampler
    if isinstance(sampler, list | tuple | range | np.ndarray | Integral):
        return SubsetSampler(sampler, num_samples)
    if not (hasattr(sampler, "__iter__") or hasattr(sampler, "__getitem__")):
        raise TypeError(f"{name_of(who)} needs 'sampler' to be a Sampler or indices, but got {sampler!r}.")
    return IterableSampler(sampler, num_samples)


def select(
    who: object, sampler: SamplerLike | None, num_samples: Any, shuffle: Any, num_shards: Any, shard_id: Any
) -> Sampler:
    """The sampler that a source's arguments describe."""
    num_samples = arguments.optional_integer(who, "num_samples", num_samples)
    count, index = shard(who, num_shards, shard_id)
    is_shuffled = shuffle_mode(who, shuffle) is not Shuffle.FALSE
    if sampler is not None:
        if isinstance(sampler, Sampler) and (count > 1 or num_samples):
            raise ValueError(f"{name_of(who)} takes a 'sampler' or shards and 'num_samples', but got both.")
        if count > 1:
            warn_once(f"{name_of(who)} leaves sharding to its 'sampler', as MindSpore does, and not to 'num_shards'.")
        return as_sampler(who, sampler, num_samples)
    if num_shards is not None:
        return DistributedSampler(count, index, is_shuffled, num_samples)
    return RandomSampler(num_samples=num_samples) if is_shuffled else SequentialSampler(num_samples=num_samples)
