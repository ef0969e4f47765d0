"""MindDataset."""

from itertools import pairwise
from typing import Any

import numpy as np

from sporax._src.core.typing import Paths
from sporax._src.dataset import arguments, samplers
from sporax._src.dataset.dataset import Columns
from sporax._src.dataset.records.reader import RecordSet
from sporax._src.dataset.rows import BytesField, Row, positions
from sporax._src.dataset.run import Parallelism
from sporax._src.dataset.samplers import Population, Sampler, SamplerLike, Shuffle
from sporax._src.dataset.sources.base import DatasetCache, MappableDataset

__all__ = ["MindDataset"]


class _FileAwareSampler(Sampler):
    """Shuffles whole files, or rows within each file."""

    def __init__(self, starts: list[int], mode: Shuffle, is_sharded: bool) -> None:
        self.__spans, self.__mode, self.__is_sharded = list(pairwise(starts)), mode, is_sharded

    def __choose__(self, population: Population) -> np.ndarray:
        generator = np.random.default_rng(population.shared_seed if self.__is_sharded else population.seed)
        files = [np.arange(*span) for span in self.__spans]
        for shuffled in [files] if self.__mode is Shuffle.FILES else files:
            generator.shuffle(shuffled)
        return np.concatenate([*files, np.arange(self.__spans[-1][1], population.size)])


class MindDataset(MappableDataset):
    """Rows from MindRecord files, which `mindrecord.FileWriter` or MindSpore wrote.

    Args:
        dataset_files: One path stands for all the files written with it, and a list for just those.
        columns_list: The fields to read. By default all.
        shuffle: By default all rows are shuffled in each epoch. `Shuffle.FILES` shuffles only the order of the files,
            `Shuffle.INFILE` only within each, and False nothing.
        num_shards, shard_id, sampler, num_samples: As for `GeneratorDataset`.
        padded_sample, num_padded: So many copies of this row follow the others, to make them divide evenly among
            shards.
        cache: It changes no result.
        dataset_file: The name of `dataset_files` in MindSpore 1.

    Example:
        >>> ds.NumpySlicesDataset({"x": [1, 2], "y": [3, 4]}, shuffle=False).save("rows.mindrecord")
        >>> [y.item() for (y,) in ds.MindDataset("rows.mindrecord", ["y"], shuffle=False)]
        [3, 4]
    """

    def __init__(
        self,
        dataset_files: Paths | None = None,
        columns_list: Columns | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: SamplerLike | None = None,
        padded_sample: dict[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: DatasetCache | None = None,
        *,
        dataset_file: Paths | None = None,
    ) -> None:
        self.dataset_files = dataset_file if dataset_files is None else dataset_files  # the first is from MindSpore 1
        self.__records = RecordSet(self, self.dataset_files, columns_list)
        mode = samplers.shuffle_mode(self, shuffle)
        chosen = samplers.select(self, sampler, num_samples, mode is Shuffle.GLOBAL, num_shards, shard_id)
        if sampler is None and mode in (Shuffle.FILES, Shuffle.INFILE):
            chosen.add_child(_FileAwareSampler(self.__records.starts, mode, is_sharded=(num_shards or 1) > 1))
        super().__init__(self.__records.fields, chosen, Parallelism.of(self, num_parallel_workers))
        if (padded_sample is None) != (num_padded is None):
            raise RuntimeError("MindDataset needs 'padded_sample' and 'num_padded' together.")
        self.padded_sample = padded_sample or {}
        self.num_padded = arguments.optional_integer(self, "num_padded", num_padded) or 0
        if self.num_padded:
            positions("padded_sample", list(self.padded_sample), self.__column_names__)
            if self.__length__() % (num_shards or 1):
                raise RuntimeError(
                    f"MindDataset cannot divide {self.__length__()} padded rows among {num_shards} shards."
                )

    def __length__(self) -> int:
        return len(self.__records) + self.num_padded

    def __values(self, index: int, fields: list[str]) -> tuple[dict[str, Any], str]:
        if index >= len(self.__records):
            return self.padded_sample, "padded_sample"
        shard, row = self.__records.locate(index)
        return shard.read(row, fields), f"row {row} of {shard.path}"

    def __read__(self, index: int) -> Row:
        values, origin = self.__values(index, self.__column_names__)
        return tuple([_as_array(values[name], self.__records.schema[name], origin) for name in self.__column_names__])

    def __labels__(self, column: str) -> np.ndarray:
        positions("PKSampler", list(self.__records.schema), [column])
        return np.array([self.__values(index, [column])[0][column] for index in range(self.__length__())])


def _as_array(value: Any, field: dict[str, Any], origin: str) -> np.ndarray:
    if field["type"] == "bytes":  # one string, as in MindSpore 2.10; `tobytes()` gives all of it, final zeros too
        return BytesField.of(np.array([value], f"S{len(value)}"), origin)
    array = np.array(value, str if field["type"] == "string" else field["type"])
    return array.reshape(field["shape"]) if "shape" in field else array
