"""The two kinds of source: those that can read any sample, and those that stream files."""

from __future__ import annotations

import copy
import glob
import itertools
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sporax._src.core.checks import name_of, require_type
from sporax._src.core.typing import Paths
from sporax._src.dataset import arguments, samplers
from sporax._src.dataset.dataset import Dataset
from sporax._src.dataset.rows import Row, positions
from sporax._src.dataset.run import Parallelism, Run
from sporax._src.dataset.samplers import Population, Sampler, SamplerLike, Shuffle
from sporax._src.dataset.stages import shuffled
from sporax._src.dataset.tasks import Task

__all__ = ["DatasetCache", "MappableDataset"]

_SHUFFLE_BUFFER_ROWS = 10_000


class DatasetCache:
    """Names a session of MindSpore's cache server. Sporax has none and reads the data again, with the same result."""

    def __init__(
        self,
        session_id: int,
        size: int = 0,
        spilling: bool = False,
        hostname: str | None = None,
        port: int | None = None,
        num_connections: int | None = None,
        prefetch_size: int | None = None,
    ) -> None:
        self.session_id = arguments.integer(self, "session_id", session_id)
        self.size, self.spilling = size, spilling


class MappableDataset(Dataset):
    """A source that can read any sample by its index, so a sampler can choose among them."""

    def __init__(self, columns: list[str], sampler: Sampler, parallelism: Parallelism | None = None) -> None:
        """`parallelism` is None for samples that are already in memory."""
        super().__init__()
        self.__column_names__, self.sampler = columns, sampler
        self.__parallelism = parallelism
        self.__subset: np.ndarray | None = None

    def __length__(self) -> int:
        raise NotImplementedError

    def __read__(self, index: int) -> Row:
        raise NotImplementedError

    def __task__(self) -> Task:
        return Task(type(self).__name__, self.__read__, items_are_indices=True)

    def __labels__(self, column: str) -> np.ndarray:
        (k,) = positions("PKSampler", self.__column_names__, [column])
        read = self.__task__().make_row
        return np.array([read(index)[k].item() for index in range(self.__length__())])

    def __population(self, seed: int = 0, shared_seed: int = 0) -> Population:
        subset = self.__subset
        if subset is None:
            return Population(self.__length__(), seed, shared_seed, self.__labels__)
        return Population(len(subset), seed, shared_seed, lambda column: self.__labels__(column)[subset])

    def __indices__(self, run: Run, epoch: int) -> Iterator[int]:
        indices = self.sampler.__indices__(
            self.__population(run.order_seed_for(epoch), run.order_seed_for(epoch, True))
        )
        return indices if self.__subset is None else map(self.__subset.item, indices)

    def __within_range(self, indices: Iterator[int]) -> Iterator[int]:
        length = self.__length__()
        for index in indices:
            if type(index) is not int or not 0 <= index < length:
                raise RuntimeError(f"{type(self).__name__} has {length} samples, but its sampler gave {index}.")
            yield index

    def __rows__(self, run: Run, epoch: int) -> Iterator[Row]:
        task, indices = self.__task__(), self.__indices__(run, epoch)
        if not task.runs_user_code:  # a user's source decides for itself which indices it has
            indices = self.__within_range(indices)
        if self.__parallelism is None:
            return map(self.__read__, indices)
        return run.apply(self, task, self.__parallelism, indices, epoch)

    def __size__(self) -> int | None:
        return self.sampler.__count__(self.__population())

    def __part__(self, positions: np.ndarray, seed: int) -> Dataset:
        chosen = np.fromiter(self.__indices__(Run(self, seed), 0), int)
        part = copy.copy(self)
        part.__subset, part.dataset_size = chosen[positions], None
        is_shuffled = samplers.is_shuffling(self.sampler)
        part.sampler = samplers.RandomSampler() if is_shuffled else samplers.SequentialSampler()
        return part

    def get_col_names(self) -> list[str]:
        return list(self.__column_names__)

    def use_sampler(self, new_sampler: SamplerLike) -> None:
        """Replace the sampler."""
        self.sampler, self.dataset_size = samplers.as_sampler("use_sampler", new_sampler), None

    def add_sampler(self, new_sampler: Sampler) -> None:
        """Sample again from what the present sampler chooses."""
        require_type("add_sampler", "new_sampler", new_sampler, Sampler).add_child(self.sampler)
        self.use_sampler(new_sampler)


class FilesDataset(Dataset):
    """A source that streams the records of several files, one file after another."""

    def __init__(
        self,
        dataset_files: Paths,
        num_samples: int | None,
        shuffle: bool | Shuffle | None,
        num_shards: int | None,
        shard_id: int | None,
    ) -> None:
        super().__init__()
        self.dataset_files = find_files(self, dataset_files)
        self.num_samples = arguments.optional_integer(self, "num_samples", num_samples) or None
        self.num_shards, self.shard_id = samplers.shard(self, num_shards, shard_id)
        self.__shuffle = samplers.shuffle_mode(self, shuffle)
        if self.__shuffle is Shuffle.INFILE:
            raise ValueError(f"{type(self).__name__} shuffles with Shuffle.GLOBAL or Shuffle.FILES, but got INFILE.")
        self.__has_equal_shards__ = True
        self.__counts: dict[Path, int] = {}

    def __records__(self, path: Path) -> Iterator[Any]:
        """The records of a file, still unparsed where that is cheaper."""
        raise NotImplementedError

    def __parse__(self, record: Any) -> Row:
        raise NotImplementedError

    def __count_records__(self, path: Path) -> int:
        return sum(1 for _ in self.__records__(path))

    def __count(self, path: Path) -> int:
        if path not in self.__counts:
            self.__counts[path] = self.__count_records__(path)
        return self.__counts[path]

    def __shard_size(self) -> int:
        if self.__has_equal_shards__:
            return -(-sum(map(self.__count, self.dataset_files)) // self.num_shards)
        return sum(map(self.__count, self.dataset_files[self.shard_id :: self.num_shards]))

    def __equal_shard(self, files: list[Path]) -> Iterator[Any]:
        """A run of consecutive records, which wraps round to the first file."""
        remaining = self.__shard_size()
        skip = remaining * self.shard_id
        for path in itertools.cycle(files):
            if remaining == 0:
                return
            if taken := min(max(self.__count(path) - skip, 0), remaining):
                yield from itertools.islice(self.__records__(path), skip, skip + taken)
            skip, remaining = max(skip - self.__count(path), 0), remaining - taken

    def __rows__(self, run: Run, epoch: int) -> Iterator[Row]:
        cuts_files = self.num_shards > 1 and self.__has_equal_shards__
        files = list(self.dataset_files) if cuts_files else self.dataset_files[self.shard_id :: self.num_shards]
        if self.__shuffle is not Shuffle.FALSE:
            random.Random(run.order_seed_for(epoch, is_shared=cuts_files)).shuffle(files)
        records = (
            self.__equal_shard(files) if cuts_files else itertools.chain.from_iterable(map(self.__records__, files))
        )
        records = itertools.islice(records, self.num_samples)
        if self.__shuffle is Shuffle.GLOBAL:
            records = shuffled(records, _SHUFFLE_BUFFER_ROWS, run.order_seed_for(epoch))
        return map(self.__parse__, records)

    def __size__(self) -> int:
        size = self.__shard_size()
        return min(size, self.num_samples or size)


def is_hidden(name: str) -> bool:
    """Whether a file is what a desktop or an archiver leaves beside data: `.DS_Store`, `._a.jpg`, `Thumbs.db`."""
    return name.startswith(".") or name.lower() in ("thumbs.db", "desktop.ini", "__macosx")


def find_files(who: object, patterns: Any) -> list[Path]:
    """The files that paths or glob patterns name, sorted."""
    listed = patterns if isinstance(patterns, list | tuple) else [patterns]
    found = []
    for pattern in arguments.sequence(who, "dataset_files", listed):
        if (path := arguments.path(who, "dataset_files", pattern)).is_file():
            found.append(path)
            continue
        matches = [Path(match).absolute() for match in glob.glob(os.fspath(pattern), recursive=True)]
        if not (files := [match for match in matches if match.is_file() and not is_hidden(match.name)]):
            raise ValueError(f"{name_of(who)} cannot find a file that matches '{pattern}'.")
        found += files
    return sorted(found)
