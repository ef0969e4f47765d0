"""Well-known datasets as MindRecord files, with the fields and the file names that MindSpore gives them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporax._src.core.typing import PathLike
from sporax._src.dataset import arguments
from sporax._src.dataset.dataset import Dataset
from sporax._src.dataset.records.writer import FileWriter
from sporax._src.dataset.sources.cifar import Cifar10Dataset, Cifar100Dataset
from sporax._src.dataset.sources.mnist import MnistDataset
from sporax._src.dataset.vision.writing import encode_jpeg

__all__ = ["Cifar10ToMR", "Cifar100ToMR", "MnistToMR"]

_JPEG_QUALITY = 95
_ROWS_AT_ONCE = 256


def _records(data: Dataset) -> Iterator[dict[str, Any]]:
    row: dict[str, np.ndarray]
    for row in data.create_dict_iterator(num_epochs=1, output_numpy=True):
        image = encode_jpeg(row.pop("image"), _JPEG_QUALITY).tobytes()
        yield {"data": image} | {name: int(label) for name, label in row.items()}


def _write(path: str, count: int, rows: Iterable[dict[str, Any]], indexed: Sequence[str] | None) -> None:
    writer, rows = FileWriter(path, count), iter(rows)
    first = next(rows)
    writer.add_schema({name: {"type": "bytes" if name == "data" else "int64"} for name in first})
    if indexed:
        writer.add_index(indexed)
    writer.write_raw_data([first])
    while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        writer.write_raw_data(some)
    writer.commit()


class Cifar10ToMR:
    """Converts a folder of CIFAR-10. The fields are `id`, `label` and `data`, which is a JPEG file.

    The training images go to `destination`, and the test images to that name with `_test` after it.
    """

    _source_type: type[Cifar10Dataset | Cifar100Dataset] = Cifar10Dataset

    def __init__(self, source: PathLike, destination: PathLike) -> None:
        self.source = arguments.folder(self, source)
        self.destination = arguments.path(self, "destination", destination)

    def transform(self, fields: Sequence[str] | None = None) -> None:
        """Write the files, with an index on `fields`."""
        for usage, suffix in (("train", ""), ("test", "_test")):
            rows = _records(self._source_type(self.source, usage, shuffle=False))
            _write(f"{self.destination}{suffix}", 1, ({"id": n} | row for n, row in enumerate(rows)), fields)


class Cifar100ToMR(Cifar10ToMR):
    """Converts a folder of CIFAR-100 as `Cifar10ToMR` does, with `fine_label` and `coarse_label` for `label`."""

    _source_type = Cifar100Dataset


class MnistToMR:
    """Converts a folder of MNIST. The fields are `label` and `data`, which is a JPEG file.

    The files are `destination` with `_train.mindrecord` and `_test.mindrecord`, each in `partition_number` parts.
    """

    def __init__(self, source: PathLike, destination: PathLike, partition_number: int = 1) -> None:
        self.source: Path = arguments.folder(self, source)
        self.destination = arguments.path(self, "destination", destination)
        self.partition_number = arguments.integer(self, "partition_number", partition_number, 1, 1000)

    def transform(self) -> None:
        """Write the files."""
        for usage in ("train", "test"):
            rows = _records(MnistDataset(self.source, usage, shuffle=False))
            _write(f"{self.destination}_{usage}.mindrecord", self.partition_number, rows, ["label"])
